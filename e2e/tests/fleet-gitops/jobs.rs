//! Jobs that fail, cannot start or are overtaken, and the objects around them.

use anyhow::Result;
use e2e::kinds::{GIT_REPO, JOB, POD, ROLE, SECRET};
use e2e::proxy::{Exchange, Fault, Proxy};
use e2e::{Mark, Object};
use serde_json::{Value, json};

use crate::fixture::{Fleet, error_line, failed_pod};

const RETRIES: &str = "fleet.cattle.io/retries";

fn creates_a_job(exchange: &Exchange) -> bool {
    exchange.method == "POST" && exchange.is_for("jobs")
}

#[tokio::test]
async fn a_failed_job_is_retried_unaided_until_it_succeeds() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .launch()
        .arg("--job-retry-delay=500ms")
        .start()
        .await?;
    fleet.add("app", json!({})).await?;

    let mut job = fleet.wait_job("app", &fleet.first).await?;
    for retries in ["1", "2"] {
        fleet
            .fail(
                &job,
                &error_line(&format!("503 from the chart server, time {retries}")),
            )
            .await?;
        job = fleet
            .wait_job_where("app", |job| {
                job["metadata"]["annotations"][RETRIES] == retries
            })
            .await?;
    }
    fleet.deploy("app", &fleet.first).await?;

    assert_eq!(
        fleet.get(GIT_REPO, "app").await?.condition("Stalled")["status"],
        "False"
    );
    // However short the delay, no failure goes unreported.
    let events = fleet.events(GIT_REPO, "app").await?;
    let failures = events.iter().filter(|event| event["reason"] == "JobFailed");
    let notes: Vec<_> = failures.map(|event| event.text("/note")).collect();
    assert_eq!(
        notes,
        [
            "503 from the chart server, time 1",
            "503 from the chart server, time 2"
        ]
    );
    assert_eq!(fleet.jobs_created()?, 3);
    fleet.finish().await
}

#[tokio::test]
async fn a_failure_shows_its_own_pods_message_and_deleting_the_job_retries_it() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.without_retries().start().await?;
    let address = fleet.repository.url().replace("://", "://me:url-password@");
    fleet.plant_secret("url-password");
    fleet.add("app", json!({"repo": address})).await?;
    let job = fleet.wait_job("app", &fleet.first).await?;

    // Newer pods with the Job's label: one in another namespace, and one in this.
    fleet.wait_pod(&job).await?;
    for api in [
        fleet.extra_namespace("other").await?,
        fleet.in_namespace(fleet.namespace()),
    ] {
        api.wait_exists(e2e::kinds::SERVICE_ACCOUNT, "default")
            .await?;
        let metadata = json!({"name": "stranger", "labels": {"job-name": job.name()}});
        let spec =
            json!({"containers": [{"name": "fleet", "image": "fleet"}], "restartPolicy": "Never"});
        api.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
            .await?;
        api.patch_status(POD, "stranger", failed_pod(&error_line("not ours")))
            .await?;
    }

    let log = format!(
        "cloning\n{}",
        error_line(&format!("{address}: unexpected }} in {{{{ .Values }}}}"))
    );
    fleet.fail(&job, &log).await?;
    let failed = fleet.wait_status("app", "gitJobStatus", "Failed").await?;
    let shown = fleet.repository.url().replace("://", "://***@");
    assert_eq!(
        failed.condition("Stalled")["message"],
        format!("{shown}: unexpected }} in {{{{ .Values }}}}")
    );
    assert_eq!(failed.condition("Reconciling")["status"], "False");

    operator.restart().await?;
    fleet.stays_at_jobs(1).await?;
    assert_eq!(
        fleet.get(GIT_REPO, "app").await?.condition("Stalled"),
        failed.condition("Stalled")
    );

    fleet.delete(JOB, job.name()).await?;
    fleet.wait_job("app", &fleet.first).await?;
    fleet
        .wait_status("app", "gitJobStatus", "InProgress")
        .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_refused_creation_leaves_the_commit_as_it_was_and_is_tried_again() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    let operator = fleet
        .launch()
        .kubeconfig(proxy.kubeconfig())
        .start()
        .await?;
    fleet.add("app", json!({})).await?;
    fleet.deploy("app", &fleet.first).await?;

    proxy.inject(|exchange| creates_a_job(exchange).then_some(Fault::Refuse(500)));
    let second = fleet.push().await?;
    proxy.wait_faults(3).await?;
    let refused = fleet
        .wait_message("app", "Accepted", "False", "cannot create Job")
        .await?;
    assert_eq!(refused["status"]["commit"], fleet.first);
    assert_eq!(refused["status"]["pollingCommit"], second);
    assert!(
        operator
            .metrics()
            .await?
            .value("fleet_gitjobs_created_failure_total", &[("name", "app")])
            >= Some(2.0)
    );

    proxy.heal();
    fleet.deploy("app", &second).await?;
    fleet
        .wait_condition(GIT_REPO, "app", "Accepted", "True")
        .await?;
    fleet.finish().await
}

#[tokio::test]
async fn frozen_caches_a_lost_reply_and_a_crash_never_double_a_job() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    let launch = || {
        fleet
            .launch()
            .arg("--leader-elect=false")
            .env("GITREPO_SYNC_PERIOD", "300ms")
    };
    let operator = launch().kubeconfig(proxy.kubeconfig()).start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_job("app", &fleet.first).await?;

    proxy.freeze_watches();
    fleet.deploy("app", &fleet.first).await?;
    proxy.inject_first(1, Fault::LoseReply, creates_a_job);
    fleet.deploy("app", &fleet.push().await?).await?;

    // The Job is made and finishes, but the process never hears of it.
    proxy.inject(|exchange| creates_a_job(exchange).then_some(Fault::WithholdReply));
    let third = fleet.push().await?;
    let job = fleet.wait_job("app", &third).await?;
    operator.kill().await?;
    fleet.succeed(&job).await?;
    fleet
        .wait_for(JOB, job.name(), |job| {
            job.condition("Complete")["status"] == "True"
        })
        .await?;

    launch().start().await?;
    fleet.wait_gone(JOB, job.name()).await?;
    assert_eq!(fleet.get(GIT_REPO, "app").await?["status"]["commit"], third);
    fleet.stays_at_jobs(3).await?;
    fleet.finish().await
}

#[tokio::test]
async fn an_overtaken_jobs_pod_is_gone_before_the_next_job_starts() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.start().await?;
    fleet.add("app", json!({})).await?;
    let pod = fleet
        .wait_pod(&fleet.wait_job("app", &fleet.first).await?)
        .await?;
    let hold = |finalizers: Value| {
        fleet.patch(
            POD,
            pod.name(),
            json!({"metadata": {"finalizers": finalizers}}),
        )
    };
    hold(json!(["example.com/slow-to-stop"])).await?;

    fleet.push().await?;
    fleet
        .wait_status("app", "gitJobStatus", "Terminating")
        .await?;
    let third = fleet.push().await?;
    fleet.wait_status("app", "pollingCommit", &third).await?;
    fleet.stays_at_jobs(1).await?;

    hold(Value::Null).await?;
    fleet.wait_job("app", &third).await?;
    fleet.wait_status("app", "commit", &third).await?;
    assert_eq!(fleet.jobs_created()?, 2);
    fleet.finish().await
}

#[tokio::test]
async fn the_cap_on_running_jobs_holds_across_a_restart_and_a_timeout_frees_it() -> Result<()> {
    let fleet = Fleet::new().await?;
    let capped = || fleet.without_retries().arg("--max-running-jobs=1");
    let operator = capped().start().await?;
    fleet.add("z-first", json!({})).await?;
    let job = fleet.wait_job("z-first", &fleet.first).await?;
    for name in ["second", "third"] {
        fleet.add(name, json!({})).await?;
        let waiting = fleet
            .wait_message(name, "Reconciling", "True", "--max-running-jobs")
            .await?;
        assert!(waiting["status"]["commit"].is_null());
    }

    operator.stop().await?;
    capped().arg("--job-timeout=1s").start().await?;
    fleet.stays_at_jobs(1).await?;

    fleet.succeed(&job).await?;
    for name in ["second", "third"] {
        fleet
            .wait_message(name, "Stalled", "True", "deadline")
            .await?;
    }
    fleet.finish().await
}

#[tokio::test]
async fn our_role_is_repaired_and_somebody_elses_is_left_alone() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.start().await?;
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "git-app"}});
    let foreign = fleet.create(role).await?;
    fleet.add("app", json!({})).await?;
    fleet
        .wait_message(
            "app",
            "Accepted",
            "False",
            "git-app already exists and belongs to someone else",
        )
        .await?;
    assert_eq!(fleet.get(ROLE, "git-app").await?, foreign);

    fleet.delete(ROLE, "git-app").await?;
    fleet.deploy("app", &fleet.first).await?;
    let rules = fleet.get(ROLE, "git-app").await?["rules"].clone();
    fleet.patch(ROLE, "git-app", json!({"rules": []})).await?;
    fleet.wait_job("app", &fleet.push().await?).await?;
    assert_eq!(fleet.get(ROLE, "git-app").await?["rules"], rules);
    fleet.finish().await
}

#[tokio::test]
async fn jobs_run_where_fleets_controller_may_and_share_its_pull_secrets() -> Result<()> {
    let fleet = Fleet::new().await?;
    let system = fleet.extra_namespace("system").await?;
    let pod = json!({
        "containers": [{"name": "fleet", "image": "fleet"}],
        "nodeSelector": {"role": "infra"},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "pull"}, {"name": "own"}, {"name": "absent"}],
    });
    let labels = json!({"app": "fleet"});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    system.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "fleet-controller"}, "spec": spec})).await?;
    for name in ["pull", "own"] {
        system
            .put_secret(name, &[("login", "of-the-system")])
            .await?;
    }
    let own = fleet.put_secret("own", &[("login", "of-the-team")]).await?;

    let flags = [
        &format!("--namespace={}", system.namespace()),
        "--leader-elect=false",
        r#"--shard-node-selector={"pool":"east"}"#,
    ];
    fleet.launch().args(flags).start().await?;
    for name in ["one", "two"] {
        fleet.add(name, json!({})).await?;
        let job = fleet.wait_job(name, &fleet.first).await?;
        let spec = &job["spec"]["template"]["spec"];
        assert_eq!(
            spec["nodeSelector"],
            json!({"kubernetes.io/os": "linux", "pool": "east", "role": "infra"})
        );
        assert_eq!(spec["tolerations"][2], pod["tolerations"][0]);
        assert_eq!(spec["imagePullSecrets"], pod["imagePullSecrets"]);
    }
    assert_eq!(fleet.secret_data("pull").await?["login"], "of-the-system");
    assert_eq!(fleet.get(SECRET, "own").await?, own);

    let mark = Mark::now();
    fleet.delete(GIT_REPO, "one").await?;
    let owners = |secret: &Value| {
        secret
            .items("/metadata/ownerReferences")
            .iter()
            .map(|owner| owner["name"].clone())
            .collect::<Vec<_>>()
    };
    fleet
        .wait_for(SECRET, "pull", |secret| owners(secret) == ["two"])
        .await?;
    fleet.delete(GIT_REPO, "two").await?;
    fleet.wait_gone(SECRET, "pull").await?;
    assert!(
        fleet
            .writes_since(mark)?
            .iter()
            .all(|write| write.resource != "secrets")
    );
    fleet.finish().await
}
