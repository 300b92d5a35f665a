//! Settings, shards, and running in the place of Fleet's own `gitjob`.

use anyhow::Result;
use e2e::kinds::{BUNDLE, GIT_REPO, LEASE, NAMESPACE, ROLE};
use e2e::pki::Authority;
use e2e::{ControlPlane, Crds, GitServer, Object, Operator, Replica, Scenario};
use serde_json::{Value, json};

use crate::deletion::{IMAGE_SCAN, image_scan};
use crate::fixture::{Fleet, SHARD, arguments, bundle, error_line, report_deployment, wait_metric};

#[tokio::test]
async fn a_bad_setting_ends_the_process_and_is_named() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .put_config_map("fleet-controller", "config", "{broken")
        .await?;
    for (launch, named) in [
        (
            fleet.launch().env("GITREPO_SYNC_PERIOD", "2d"),
            "--sync-period",
        ),
        (
            fleet.launch().env("GITREPO_RECONCILER_WORKERS", "0"),
            "--workers",
        ),
        (
            fleet.launch().env("GITOPS_METRICS_BIND_ADDRESS", "8081"),
            "GITOPS_METRICS_BIND_ADDRESS",
        ),
        (
            fleet.launch().env("CATTLE_ELECTION_RENEW_DEADLINE", "1h"),
            "--leader-elect-renew-deadline",
        ),
        (
            fleet.launch().arg("--shard-node-selector=[1]"),
            "--shard-node-selector",
        ),
        (fleet.launch().arg("agentmanagement"), "gitjob"),
        (fleet.launch(), "ConfigMap fleet-controller"),
    ] {
        let operator = launch.spawn().await?;
        assert_eq!(operator.exited().await?.code(), Some(1), "{named}");
        assert!(
            operator.logs().contains(named),
            "{named}: {}",
            operator.logs()
        );
    }
    fleet.finish().await
}

#[tokio::test]
async fn each_shard_has_its_own_lease_and_a_relabelled_gitrepo_changes_hands() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (east, west) = (fleet.namespace(), &format!("{}-west", fleet.namespace()));
    let first = fleet.start().await?;
    let second = fleet
        .launch()
        .arg(format!("--shard-id={west}"))
        .start()
        .await?;
    for shard in [east, west] {
        fleet
            .wait_exists(
                LEASE,
                &format!("fleet-gitops-leader-election-shard-{shard}"),
            )
            .await?;
    }

    let created = "fleet_gitjobs_created_success_total";
    fleet.add("app", json!({})).await?;
    assert_eq!(
        fleet.wait_job("app", &fleet.first).await?["metadata"]["labels"][SHARD],
        east
    );
    wait_metric(&first, created, "app", Some(1.0)).await?;

    report_deployment(
        &fleet,
        east,
        "one",
        json!({"ready": true, "nonModified": true}),
    )
    .await?;
    let shows = |counts: &'static str| {
        move |repo: &Value| repo["status"]["display"]["readyBundleDeployments"] == counts
    };
    fleet.wait_for(GIT_REPO, "app", shows("1/1")).await?;
    fleet
        .patch_status(GIT_REPO, "app", json!({"display": null}))
        .await?;

    // The new shard has cached neither the Job nor the deployment, and takes both on.
    fleet
        .patch(
            GIT_REPO,
            "app",
            json!({"metadata": {"labels": {SHARD: west}}}),
        )
        .await?;
    wait_metric(&first, created, "app", None).await?;
    fleet.wait_for(GIT_REPO, "app", shows("1/1")).await?;
    fleet.deploy("app", &fleet.first).await?;
    assert_eq!(
        fleet.wait_job("app", &fleet.push().await?).await?["metadata"]["labels"][SHARD],
        *west
    );
    wait_metric(&second, created, "app", Some(1.0)).await?;
    fleet.stays_at_jobs(2).await?;
    fleet.finish().await
}

/// Our manifests, with the rights that Fleet's chart gives its `gitjob` in place of ours.
async fn with_the_charts_rights() -> Result<Vec<Value>> {
    let rule = |group: &str, resources: &str, verbs: &str| {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)})
    };
    let (fleet, rbac) = ("fleet.cattle.io", "rbac.authorization.k8s.io");
    let rules = json!([
        rule("batch", "jobs", "*"),
        rule("", "secrets configmaps", "*"),
        rule(fleet, "gitrepos gitrepos/status", "*"),
        rule("events.k8s.io", "events", "*"),
        rule("", "pods", "get list watch"),
        rule("apps", "deployments", "get list watch"),
        rule(fleet, "gitreporestrictions policies", "get list watch"),
        rule(
            fleet,
            "bundles bundledeployments contents imagescans",
            "get list watch update delete"
        ),
        rule(rbac, "roles", "get list watch create update escalate bind"),
        rule(rbac, "rolebindings", "get list watch create update"),
        rule("", "serviceaccounts", "create"),
        rule("", "namespaces", "create delete"),
    ]);
    let mut manifests = Operator::FleetGitops.render("").await?;
    for role in manifests
        .iter_mut()
        .filter(|object| object["kind"] == "ClusterRole")
    {
        role["rules"] = rules.clone();
    }
    Ok(manifests)
}

async fn start_as_the_chart_does(fleet: &Fleet) -> Result<Replica> {
    let environment = [
        ("NAMESPACE", fleet.namespace()),
        ("CATTLE_ELECTION_LEASE_DURATION", "40s"),
        ("CATTLE_ELECTION_RETRY_PERIOD", "10s"),
        ("CATTLE_ELECTION_RENEW_DEADLINE", "25s"),
        ("HTTP_PROXY", "http://127.0.0.1:1"),
        ("HTTPS_PROXY", "http://127.0.0.1:1"),
        ("NO_PROXY", "127.0.0.0/8,10.0.0.0/8,.svc,.cluster.local"),
        ("GITREPO_SYNC_PERIOD", "2h"),
        ("GITREPO_RECONCILER_WORKERS", "50"),
        ("IMAGESCAN_ENABLED", "true"),
        ("CATTLE_DEV_MODE", "true"),
    ];
    let flags = "gitjob --gitjob-image rancher/fleet:v0.16.0 --debug --debug-level 1 --insecure-skip-host-key-checks";
    let launch = fleet.launch().unconfined().args(flags.split(' '));
    environment
        .into_iter()
        .fold(launch, |launch, (name, value)| launch.env(name, value))
        .start()
        .await
}

#[tokio::test]
async fn a_whole_life_under_ranchers_ca_and_the_charts_rights_arguments_and_environment()
-> Result<()> {
    // Rancher's certificates have a fixed place, and an unsharded operator takes any GitRepo.
    let plane = ControlPlane::start(&Crds::plain(&[Operator::FleetGitops])?).await?;
    let scenario = Scenario::builder(Operator::FleetGitops)
        .on(&plane)
        .manifests(with_the_charts_rights().await?);
    let authority = Authority::new()?;
    let git = GitServer::start_tls(&authority.issue(&["127.0.0.1"])?).await?;
    let fleet = Fleet::with(scenario.build().await?, git).await?;

    let operator = start_as_the_chart_does(&fleet).await?;
    let lease = fleet
        .wait_exists(LEASE, "fleet-gitops-leader-election-shard")
        .await?;
    assert_eq!(lease["spec"]["leaseDurationSeconds"], 40);

    fleet.add("sharded", json!({})).await?;
    let target = fleet.extra_namespace("target").await?;
    let mut gitrepo = fleet.gitrepo(
        "app",
        &json!({"targetNamespace": target.namespace(), "deleteNamespace": true}),
    );
    gitrepo["metadata"]["labels"] = Value::Null;
    fleet.create(gitrepo).await?;
    fleet
        .wait_message("app", "GitPolling", "False", "certificate")
        .await?;

    fleet
        .apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cattle-system"}}),
        )
        .await?;
    let rancher = fleet.in_namespace("cattle-system");
    rancher
        .put_secret("tls-ca-additional", &[("misnamed", "pem")])
        .await?;
    fleet
        .wait_message(
            "app",
            "Accepted",
            "False",
            "no field ca-additional.pem found",
        )
        .await?;
    rancher
        .put_secret(
            "tls-ca",
            &[("cacerts.pem", Authority::new()?.certificate().trim_end())],
        )
        .await?;
    rancher
        .put_secret(
            "tls-ca-additional",
            &[("ca-additional.pem", &authority.certificate())],
        )
        .await?;

    let job = fleet.wait_job("app", &fleet.first).await?;
    let container = &job["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "rancher/fleet:v0.16.0");
    assert!(
        container
            .items("/env")
            .contains(&json!({"name": "HTTPS_PROXY", "value": "http://127.0.0.1:1"}))
    );
    assert!(arguments(&job, "containers").starts_with("apply --debug --debug-level 9"));
    assert!(
        fleet.secret_data("app-rancher-cabundle").await?["cacerts"]
            .ends_with(&authority.certificate())
    );
    operator.wait_log("DEBUG").await?;

    fleet.fail(&job, &error_line("bad chart")).await?;
    fleet.wait_event(GIT_REPO, "app", "JobFailed").await?;
    fleet.patch(ROLE, "git-app", json!({"rules": []})).await?;
    fleet
        .edit("app", json!({"targets": [{"clusterName": "local"}]}))
        .await?;
    fleet
        .wait_job_where("app", |job| {
            job["metadata"]["annotations"]["generation"] == "2"
        })
        .await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet.allow_deletion(target.namespace(), "app").await?;
    fleet.create(bundle("app-web", "app")).await?;
    fleet.create(image_scan("app-image", "app")).await?;
    fleet.delete(GIT_REPO, "app").await?;
    fleet.wait_gone(GIT_REPO, "app").await?;
    assert_eq!(
        [
            fleet.list(BUNDLE).await?.len(),
            fleet.list(IMAGE_SCAN).await?.len()
        ],
        [0, 0]
    );
    // The chart's role may delete a Namespace, but not read its consent.
    let kept = fleet.wait_event(GIT_REPO, "app", "NamespaceKept").await?;
    assert!(kept.text("/note").contains("may not read it"), "{kept}");
    assert_eq!(
        fleet.get(NAMESPACE, target.namespace()).await?["status"]["phase"],
        "Active"
    );
    assert!(fleet.get(GIT_REPO, "sharded").await?["status"].is_null());
    fleet.allow_forbidden("namespaces");
    // Nor may it read a ServiceAccount, so the RoleBinding that was made with it stands for it.
    fleet.allow_forbidden("serviceaccounts");
    fleet.finish().await
}
