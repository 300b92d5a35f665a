//! What a GitRepo costs on the way to its first Job, and what waits while many Jobs are started.

use std::sync::Arc;

use anyhow::{Context, Result};
use e2e::kinds::{BUNDLE, GIT_REPO, JOB};
use e2e::proxy::{Exchange, Fault, Proxy};
use e2e::{Mark, Object, eventually};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::fixture::{Fleet, bundle};

/// The method and resource of each request for one object in the test's namespace, Events aside.
fn steps(fleet: &Fleet, exchanges: &[Exchange]) -> Vec<String> {
    let scope = format!("/namespaces/{}/", fleet.namespace());
    let step = |exchange: &Exchange| {
        let (_, path) = exchange.path.split_once(&scope)?;
        let mut segments = path.split('/');
        let resource = segments.next()?;
        let resource = segments.nth(1).unwrap_or(resource);
        let is_step = !exchange.is_watch()
            && !exchange.is_list()
            && !["events", "leases"].contains(&resource);
        is_step.then(|| format!("{} {resource}", exchange.method))
    };
    exchanges.iter().filter_map(step).collect()
}

async fn wait_for_lookup(fleet: &Fleet) -> Result<()> {
    let asked = async || fleet.git.requests().pop().context("none yet");
    eventually("the lookup", asked).await.map(drop)
}

#[tokio::test]
async fn a_new_gitrepo_gets_its_finalizer_first_and_is_neither_read_nor_searched() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    launch.start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_status("app", "commit", &fleet.first).await?;

    let steps = steps(&fleet, &proxy.exchanges());
    let is_setting = |step: &&String| ["GET configmaps", "GET secrets"].contains(&step.as_str());
    let after_settings = steps.iter().skip_while(is_setting);
    assert_eq!(
        after_settings.take(8).collect::<Vec<_>>(),
        [
            "PATCH gitrepos",
            "GET deployments",
            "POST roles",
            "POST rolebindings",
            "POST configmaps",
            "POST serviceaccounts",
            "POST jobs",
            "PATCH status",
        ]
    );
    fleet.finish().await
}

#[tokio::test]
async fn a_new_gitrepo_is_not_written_to_before_its_remote_answers() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .git
        .intercept(async |_, _| std::future::pending().await);
    fleet.start().await?;
    let mark = Mark::now();
    fleet.add("app", json!({})).await?;
    wait_for_lookup(&fleet).await?;

    fleet.delete(GIT_REPO, "app").await?;
    fleet.wait_gone(GIT_REPO, "app").await?;
    assert_eq!(fleet.writes_since(mark)?.len(), 0);
    fleet.finish().await
}

/// Leaves the operator with a copy of the new GitRepo "app" that no watch will update. Its lookup
/// is answered once the gate is closed.
async fn frozen_before_lookup(fleet: &Fleet) -> Result<(Proxy, Arc<Semaphore>)> {
    let gate = Arc::new(Semaphore::new(0));
    let held = Arc::clone(&gate);
    fleet.git.intercept(move |request, backend| {
        let held = Arc::clone(&held);
        async move {
            drop(held.acquire().await);
            backend.answer(request).await
        }
    });
    let proxy = Proxy::start(fleet.identity()).await?;
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    launch.start().await?;
    fleet.add("app", json!({})).await?;
    wait_for_lookup(fleet).await?;
    proxy.freeze_watches();
    Ok((proxy, gate))
}

/// Waits until a pass has had its finalizer refused with `code`, and another has tried again.
async fn wait_refused_twice(proxy: &Proxy, code: u16) -> Result<()> {
    let is_refused = |call: &Exchange| call.path.ends_with("/app") && call.answer == Some(code);
    eventually("two refused finalizers", async || {
        let mut refused = proxy.exchanges().into_iter().filter(is_refused);
        refused.nth(1).map(drop).context("fewer")
    })
    .await
}

#[tokio::test]
async fn an_outdated_copy_of_a_new_gitrepo_starts_no_job() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (proxy, gate) = frozen_before_lookup(&fleet).await?;
    fleet.edit("app", json!({"paths": ["other"]})).await?;
    gate.close();
    wait_refused_twice(&proxy, 409).await?;
    fleet.stays_at_jobs(0).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_copy_of_a_deleted_gitrepo_gets_no_job_and_no_event() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (proxy, gate) = frozen_before_lookup(&fleet).await?;
    fleet.delete(GIT_REPO, "app").await?;
    gate.close();
    wait_refused_twice(&proxy, 404).await?;
    fleet.stays_at_jobs(0).await?;
    assert_eq!(fleet.events(GIT_REPO, "app").await?, [] as [Value; 0]);
    fleet.finish().await
}

#[tokio::test]
async fn a_first_report_that_cannot_read_the_job_still_announces_it() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    let mut is_reported = false;
    proxy.inject(move |call| {
        if call.path.ends_with("/app/status") && !std::mem::replace(&mut is_reported, true) {
            return Some(Fault::Refuse(409));
        }
        call.path.contains("/jobs/").then_some(Fault::Refuse(500))
    });
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    launch.start().await?;
    fleet.add("app", json!({})).await?;

    fleet.wait_event(GIT_REPO, "app", "Created").await?;
    let repo = fleet.get(GIT_REPO, "app").await?;
    assert_eq!(repo.condition("Accepted")["status"], "False");
    fleet.finish().await
}

#[tokio::test]
async fn the_unreadable_job_of_an_earlier_gitrepo_is_not_announced() -> Result<()> {
    let fleet = Fleet::new().await?;
    let owner = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepo", "name": "app", "uid": "gone",
    });
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {
            "name": "old", "ownerReferences": [owner], "finalizers": ["example.com/hold"],
            "labels": {"fleet.cattle.io/gitrepo-generation": "1"},
        },
        "spec": {"template": {"spec": pod}},
    });
    fleet.create(job).await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    proxy.inject(|call| call.path.contains("/jobs/").then_some(Fault::Refuse(500)));
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    launch.start().await?;
    // As restored from a backup: with the finalizer, it might have a Job.
    let mut repo = fleet.gitrepo("app", &json!({}));
    repo["metadata"]["finalizers"] = json!(["fleet.cattle.io/gitrepo-finalizer"]);
    fleet.create(repo).await?;

    // A report publishes its failure last.
    let events = eventually("a warning", async || {
        let events = fleet.events(GIT_REPO, "app").await?;
        let has_warning = events.iter().any(|event| event["type"] == "Warning");
        has_warning.then_some(events).context("none yet")
    })
    .await?;
    assert!(events.iter().all(|event| event["reason"] != "Created"));
    fleet.finish().await
}

#[tokio::test]
async fn a_restored_gitrepo_takes_its_bundles_along_even_before_its_remote_answers() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .git
        .intercept(async |_, _| std::future::pending().await);
    fleet
        .put_config_map("fleet-controller", "config", "gitClientTimeout: 1h")
        .await?;
    fleet.create(bundle("app-web", "app")).await?;
    fleet.add("app", json!({})).await?;
    fleet.start().await?;
    let is_held = |repo: &Value| !repo.items("/metadata/finalizers").is_empty();
    fleet.wait_for(GIT_REPO, "app", is_held).await?;

    fleet.delete(GIT_REPO, "app").await?;
    fleet.wait_gone(BUNDLE, "app-web").await?;
    fleet.finish().await
}

#[tokio::test]
async fn only_a_first_report_gives_way_to_other_jobs_and_nothing_is_lost() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    proxy.inject_first(1, Fault::Hang, |exchange| {
        exchange.method == "POST" && exchange.is_for("jobs")
    });
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    let launch = launch.args(["--api-timeout=1h", "--workers=4"]);
    launch.start().await?;
    fleet.add("stuck", json!({})).await?;
    proxy.wait_faults(1).await?;

    // GitRepos share locks at random, so either may have to wait for the stuck one.
    fleet.add("app-x", json!({})).await?;
    fleet.add("app-y", json!({})).await?;
    let repo = eventually("a report", async || {
        let mut repos = fleet.list(GIT_REPO).await?.into_iter();
        let reported = repos.find(|repo| repo["status"]["commit"] == fleet.first);
        reported.context("none yet")
    })
    .await?;
    assert_eq!(repo["status"]["gitJobStatus"], "InProgress");
    let name = repo.name();
    let after_latest_job = || {
        let mut exchanges = proxy.exchanges();
        exchanges.retain(|exchange| {
            exchange.path.contains(name) || String::from_utf8_lossy(&exchange.body).contains(name)
        });
        let steps = steps(&fleet, &exchanges);
        let after = steps.rsplit(|step| step == "POST jobs").next();
        after.unwrap_or_default().to_vec()
    };
    assert_eq!(
        after_latest_job()[..3],
        ["GET gitrepos", "GET jobs", "PATCH status"]
    );
    let mut calls = proxy.exchanges().into_iter();
    let first_word = calls.find(|call| call.is_for("events") || call.path.contains("/status"));
    assert!(first_word.is_some_and(|call| !call.is_for("events")));

    fleet.deploy(name, &fleet.first).await?;
    fleet.wait_event(GIT_REPO, name, "JobDeleted").await?;
    let events = fleet.events(GIT_REPO, name).await?;
    let mut reasons: Vec<_> = events.iter().map(|event| event.text("/reason")).collect();
    reasons.sort_unstable();
    assert_eq!(reasons, ["Created", "GotNewCommit", "JobDeleted"]);

    let pushed = fleet.push().await?;
    fleet.wait_status(name, "commit", &pushed).await?;
    assert_eq!(after_latest_job()[0], "PATCH status");
    fleet.finish().await
}

#[tokio::test]
async fn a_deletion_does_not_wait_in_line_with_first_reports() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    let mut has_started = false;
    // One Job never finishes starting, and the report at the head of the line never ends.
    proxy.inject(move |call| {
        let is_start = call.method == "POST" && call.is_for("jobs");
        let is_stuck = is_start && !std::mem::replace(&mut has_started, true);
        (is_stuck || call.is_for("status")).then_some(Fault::Hang)
    });
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    let launch = launch.args(["--api-timeout=1h", "--workers=8"]);
    launch.start().await?;
    fleet.add("stuck", json!({})).await?;
    proxy.wait_faults(1).await?;

    // GitRepos share locks at random, so one is a spare.
    let names = ["app-x", "app-y", "app-z"];
    for name in names {
        fleet.add(name, json!({})).await?;
    }
    proxy.wait_faults(2).await?;
    let second_job = async || fleet.list(JOB).await?.into_iter().nth(1).context("fewer");
    eventually("a second Job", second_job).await?;

    for name in names {
        fleet.delete(GIT_REPO, name).await?;
    }
    eventually("the deletion of a Job", async || {
        let mut calls = proxy.exchanges().into_iter();
        let deletion = calls.find(|call| call.method == "DELETE" && call.is_for("jobs"));
        deletion.context("none yet")
    })
    .await?;
    fleet.finish().await
}
