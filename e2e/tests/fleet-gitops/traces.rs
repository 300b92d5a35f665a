//! What a real Jaeger shows of a push, and of each ordinary failure.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use e2e::jaeger::Trace;
use e2e::kinds::{BUNDLE_DEPLOYMENT, GIT_RECEIVER, GIT_REPO};
use e2e::{Api, Jaeger, Object, Operator, Protocol, Replica, Scenario, web};
use serde_json::{Value, json};

use crate::fixture::{Fleet, report_deployment};
use crate::webhook::{TOKEN, github, push_body, signature};

const SERVICE: &str = "fleet-gitops-operator";
const REVISION: &str = "vcs.ref.head.revision";
const SENDER: &str = "abababababababababababababababab";

/// An operator that has built the GitRepo `app`, and finished that trace.
async fn start(spec: Value) -> Result<(Fleet, Jaeger, Replica)> {
    let (fleet, jaeger) = tokio::try_join!(Fleet::new(), Jaeger::start())?;
    fleet.put_webhook_secret().await?;
    let operator = fleet
        .native()
        .traced(&jaeger, Protocol::Grpc)
        .start()
        .await?;
    fleet.add("app", spec).await?;
    jaeger.wait_trace(SERVICE, has_root("edit")).await?;
    Ok((fleet, jaeger, operator))
}

fn has_root(name: &str) -> impl Fn(&Trace) -> bool {
    move |trace| trace.root().is_some_and(|root| root.name == name)
}

fn has_spans<'a>(names: &'a [&str]) -> impl Fn(&Trace) -> bool + 'a {
    move |trace| names.iter().all(|name| trace.span(name).is_some())
}

async fn ids(jaeger: &Jaeger, tags: &[(&str, &str)]) -> Result<BTreeSet<String>> {
    let traces = jaeger.traces_tagged(SERVICE, tags).await?;
    Ok(traces
        .into_iter()
        .map(|trace| format!("{:0>32}", trace.id))
        .collect())
}

/// Does to a cluster's deployment what Fleet's controller does when its Bundle changes.
async fn hand_over(api: &Api, cluster: &str, commit: &str) -> Result<Value> {
    let patch = json!({
        "metadata": {"labels": {"fleet.cattle.io/commit": commit}},
        "spec": {"deploymentID": commit, "stagedDeploymentID": commit},
    });
    api.patch(BUNDLE_DEPLOYMENT, cluster, patch).await
}

async fn deliver_forged_then_signed(
    front: &Api,
    listener: &Replica,
    fleet: &Fleet,
    commit: &str,
) -> Result<()> {
    let receiver = front
        .wait_condition(GIT_RECEIVER, "hook", "Ready", "True")
        .await?;
    let url = format!(
        "http://{}{}",
        listener.webhook_address(),
        receiver.text("/status/webhookPath")
    );
    let body = json!({"ref": "refs/heads/main", "after": commit, "repository": {"clone_url": fleet.repository.url()}}).to_string();
    let traceparent = format!("00-{SENDER}-cdcdcdcdcdcdcdcd-01");
    for (token, code) in [("forged", 404), (TOKEN, 202)] {
        let signature = format!("sha256={}", signature(token, &body));
        let headers = [
            ("X-GitHub-Event", "push"),
            ("X-Hub-Signature-256", &signature),
            ("traceparent", &traceparent),
        ];
        assert_eq!(web::post(&url, &headers, body.clone()).await?.status, code);
    }
    Ok(())
}

#[tokio::test]
async fn a_push_is_one_trace_from_gitreceiver_to_the_last_cluster() -> Result<()> {
    let (fleet, jaeger) = tokio::try_join!(Fleet::new(), Jaeger::start())?;
    let front = Scenario::new(Operator::GitReceiver).await?;
    front.put_secret("hook", &[("token", TOKEN)]).await?;
    let receiver = json!({
        "apiVersion": GIT_RECEIVER.api_version, "kind": GIT_RECEIVER.kind,
        "metadata": {"name": "hook"}, "spec": {"type": "github", "secretRef": {"name": "hook"}},
    });
    front.apply(receiver).await?;
    front
        .create(fleet.gitrepo("app", &json!({"pollingInterval": "1h"})))
        .await?;
    let operator = fleet
        .native()
        .traced(&jaeger, Protocol::Grpc)
        .start()
        .await?;
    let listener = front
        .launch()
        .with_webhook()
        .traced(&jaeger, Protocol::Http)
        .start()
        .await?;
    jaeger.wait_trace(SERVICE, has_root("edit")).await?;
    let healthy = json!({"ready": true, "nonModified": true});
    for cluster in ["east", "west"] {
        report_deployment(&front, front.namespace(), cluster, healthy.clone()).await?;
    }

    let commit = fleet
        .repository
        .commit(&[("b.yaml", "kind: Secret")])
        .await?;
    deliver_forged_then_signed(&front, &listener, &fleet, &commit).await?;
    let is_built = |repo: &Value| {
        repo["status"]["commit"] == commit && repo["status"]["gitJobStatus"] == "Current"
    };
    front.wait_for(GIT_REPO, "app", is_built).await?;
    for cluster in ["east", "west"] {
        hand_over(&front, cluster, &commit).await?;
        front
            .patch_status(
                BUNDLE_DEPLOYMENT,
                cluster,
                json!({"appliedDeploymentID": commit}),
            )
            .await?;
    }

    let steps = [
        "delivery",
        "wake GitRepo",
        "poll",
        "git.fetch",
        "PUT bundles",
        "rollout",
        "cluster fleet-default/east",
        "cluster fleet-default/west",
    ];
    let trace = jaeger.wait_whole(&commit[..32], has_spans(&steps)).await?;
    let outline = trace.outline();
    assert_eq!(trace.ensure_one_timeline()?.name, "push");
    let services: BTreeSet<_> = trace.spans.iter().map(|span| &*span.service).collect();
    assert_eq!(services, [SERVICE, "gitreceiver-operator"].into());
    assert_eq!(trace.span("delivery").unwrap().links, [SENDER]);
    ensure!(
        trace.spans.iter().all(|span| span.tag("error").is_empty()),
        "{outline}"
    );
    assert_eq!(
        ids(&jaeger, &[(REVISION, &commit)]).await?,
        [commit[..32].to_owned()].into()
    );
    jaeger
        .wait_error("gitreceiver-operator", "hook", "does not match")
        .await?;

    let events = front.events(GIT_REPO, "app").await?;
    let is_traced = |event: &Value| {
        event
            .text("/note")
            .contains(&format!("(trace {commit:.32})"))
    };
    ensure!(events.iter().any(is_traced), "{events:#?}");
    let metrics = operator.metrics().await?;
    for histogram in [
        "quintet_push_to_bundle_seconds_count",
        "quintet_push_to_ready_seconds_count",
    ] {
        assert_eq!(metrics.value(histogram, &[]), Some(1.0), "{histogram}");
    }
    let ready = [
        ("kind", "GitRepo"),
        ("resource_name", "app"),
        ("type", "Ready"),
    ];
    assert_eq!(
        metrics.value("quintet_resource_condition", &ready),
        Some(1.0)
    );
    front.finish().await?;
    fleet.finish().await
}

#[tokio::test]
async fn idle_polls_add_no_trace_and_a_forced_sync_or_a_rollback_has_its_own() -> Result<()> {
    let (fleet, jaeger, _) = start(json!({})).await?;
    let before = ids(&jaeger, &[]).await?;
    fleet.wait_lookups(10).await?;
    assert_eq!(ids(&jaeger, &[]).await?, before);

    let commit = fleet.push().await?;
    let push = jaeger
        .wait_whole(&commit[..32], has_spans(&["poll", "git.fetch"]))
        .await?;
    push.ensure_one_timeline()?;
    ensure!(push.span("delivery").is_none());
    assert_eq!(ids(&jaeger, &[]).await?.len(), before.len() + 1);

    let annotations =
        json!({"tracing.k8s.io/traceparent": format!("00-{SENDER}-cdcdcdcdcdcdcdcd-01")});
    let edit =
        json!({"metadata": {"annotations": annotations}, "spec": {"forceSyncGeneration": 1}});
    fleet.patch(GIT_REPO, "app", edit).await?;
    let is_forced =
        |trace: &Trace| has_root("edit")(trace) && trace.root().unwrap().tag(REVISION) == commit;
    let forced = jaeger.wait_trace(SERVICE, is_forced).await?;
    assert_eq!(forced.ensure_one_timeline()?.links, [&push.id, SENDER]);

    // The annotation is still there, but this edit is not its author's.
    let edit = json!({"spec": {"forceSyncGeneration": 2}});
    fleet.patch(GIT_REPO, "app", edit).await?;
    let is_later = |trace: &Trace| is_forced(trace) && trace.id != forced.id;
    let later = jaeger.wait_trace(SERVICE, is_later).await?;
    assert_eq!(later.ensure_one_timeline()?.links, [&*push.id]);

    let next = fleet.push().await?;
    fleet.wait_built("app", &next).await?;
    fleet
        .repository
        .git(&["push", "--force", "origin", &format!("{commit}:main")])
        .await?;
    let is_rollback =
        |trace: &Trace| has_root("push")(trace) && trace.root().unwrap().links == [&*push.id];
    jaeger
        .wait_trace(SERVICE, is_rollback)
        .await?
        .ensure_one_timeline()?;
    assert_eq!(
        jaeger.wait_whole(&push.id, |_| true).await?.spans.len(),
        push.spans.len()
    );
    fleet.finish().await
}

#[tokio::test]
async fn a_restart_in_a_rollout_goes_on_in_the_same_trace_and_a_failed_cluster_is_red() -> Result<()>
{
    let (fleet, jaeger, operator) = start(json!({"pollingInterval": "1h"})).await?;
    report_deployment(
        &fleet,
        fleet.namespace(),
        "east",
        json!({"ready": true, "nonModified": true}),
    )
    .await?;
    let commit = fleet.push().await?;
    fleet.deliver(&operator, "main", &commit).await?;
    fleet.wait_built("app", &commit).await?;
    hand_over(&fleet, "east", &commit).await?;
    fleet
        .wait_condition(GIT_REPO, "app", "Ready", "False")
        .await?;
    operator.stop().await?;

    let next = fleet
        .native()
        .traced(&jaeger, Protocol::Grpc)
        .start()
        .await?;
    next.wait_reconciles(1.0).await?;
    let conditions = json!([{"type": "Deployed", "status": "False", "message": "quota exceeded"}]);
    fleet
        .patch_status(BUNDLE_DEPLOYMENT, "east", json!({"conditions": conditions}))
        .await?;
    let steps = ["delivery", "git.fetch", "cluster fleet-default/east"];
    let trace = jaeger.wait_whole(&commit[..32], has_spans(&steps)).await?;
    assert_eq!(trace.ensure_one_timeline()?.tag("error"), "true");
    jaeger.wait_error(SERVICE, "app", "quota exceeded").await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_workload_that_breaks_after_its_rollout_is_red() -> Result<()> {
    let (fleet, jaeger, _) = start(json!({"pollingInterval": "1h"})).await?;
    let summary =
        json!({"state": "failed", "error": true, "message": ["Job has reached its limit"]});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "migrate", "summary": summary});
    let status = json!({"ready": false, "nonModified": true, "nonReadyStatus": [job]});
    report_deployment(&fleet, fleet.namespace(), "east", status).await?;
    jaeger
        .wait_error(SERVICE, "app", "reached its limit")
        .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_jobs_push_is_one_trace_too() -> Result<()> {
    let (fleet, jaeger) = tokio::try_join!(Fleet::new(), Jaeger::start())?;
    fleet.put_webhook_secret().await?;
    let operator = fleet
        .launch()
        .traced(&jaeger, Protocol::Grpc)
        .start()
        .await?;
    fleet.add("app", json!({"disablePolling": true})).await?;
    fleet.deploy("app", &fleet.first).await?;
    let commit = fleet.push().await?;
    fleet.deliver(&operator, "main", &commit).await?;
    fleet.deploy("app", &commit).await?;
    let trace = jaeger
        .wait_whole(&commit[..32], has_spans(&["delivery", "poll", "POST jobs"]))
        .await?;
    trace.ensure_one_timeline()?;
    fleet.finish().await
}

#[tokio::test]
async fn each_ordinary_failure_is_found_by_its_objects_name_and_only_once() -> Result<()> {
    let (fleet, jaeger, operator) = start(json!({})).await?;
    let locked = e2e::GitServer::start().await?;
    let repository = locked.create("locked").await?;
    repository.commit(&[("a.yaml", "kind: ConfigMap")]).await?;
    locked.require_basic_auth("me", "right-password");
    fleet
        .put_basic_auth("login", "me", "wrong-password")
        .await?;
    let failures = [
        ("no-secret", json!({"clientSecretName": "absent"}), "absent"),
        ("bad-path", json!({"paths": ["nowhere"]}), "nowhere"),
        ("mistyped", json!({"branch": "mian"}), "mian"),
        (
            "password",
            json!({"repo": repository.url(), "clientSecretName": "login"}),
            "rejected the password",
        ),
    ];
    for (name, spec, _) in &failures {
        fleet.add(name, spec.clone()).await?;
    }
    let forged = push_body(&fleet, "refs/heads/main", &"f".repeat(40));
    assert_eq!(github(&operator, &forged, Some("forged")).await?, 401);
    jaeger.wait_error(SERVICE, "app", "does not match").await?;
    ensure!(
        jaeger
            .query(&format!("traces/{}", "f".repeat(32)))
            .await
            .is_err()
    );

    for (name, _, cause) in failures {
        jaeger.wait_error(SERVICE, name, cause).await?;
    }
    let lasting = async || {
        let mut counts = Vec::new();
        for name in ["no-secret", "bad-path", "mistyped", "password"] {
            counts.push(
                ids(&jaeger, &[("error", "true"), ("name", name)])
                    .await?
                    .len(),
            );
        }
        anyhow::Ok(counts)
    };
    fleet.wait_lookups(15).await?;
    assert_eq!(lasting().await?, [1; 4]);
    fleet.finish().await
}

#[tokio::test]
async fn an_unsigned_delivery_stays_out_and_an_overtaken_push_shows_its_clusters() -> Result<()> {
    let (fleet, jaeger) = tokio::try_join!(Fleet::new(), Jaeger::start())?;
    let launch = fleet.native().arg("--allow-unsigned-webhooks");
    let operator = launch.traced(&jaeger, Protocol::Grpc).start().await?;
    fleet.add("app", json!({"pollingInterval": "1h"})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    report_deployment(&fleet, fleet.namespace(), "offline", json!({})).await?;
    let mut commits = Vec::new();
    for _ in 0..2 {
        let commit = fleet.push().await?;
        let body = push_body(&fleet, "refs/heads/main", &commit);
        assert_eq!(github(&operator, &body, None).await?, 200);
        fleet.wait_built("app", &commit).await?;
        commits.push(commit);
    }
    let steps = ["cluster fleet-default/offline"];
    let trace = jaeger
        .wait_whole(&commits[0][..32], has_spans(&steps))
        .await?;
    assert_eq!(
        trace.span("deploy GitRepo").unwrap().tag("outcome"),
        "Overtaken"
    );
    ensure!(trace.span("delivery").is_none(), "{}", trace.outline());
    fleet.finish().await
}

#[tokio::test]
async fn a_build_with_more_spans_than_the_exporter_takes_still_ends() -> Result<()> {
    let (fleet, closed) = (Fleet::new().await?, e2e::Port::reserve()?);
    let names: Vec<_> = (0..260)
        .flat_map(|number| ["fleet", "app"].map(|file| format!("{number}/{file}.yaml")))
        .collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), "{}")).collect();
    let commit = fleet.repository.commit(&files).await?;
    let launch = fleet
        .native()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", closed.url());
    let operator = launch.env("OTEL_BSP_MAX_QUEUE_SIZE", "64").start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &commit).await?;
    operator.wait_log("dropped").await?;
    fleet.finish().await
}
