//! What a GitRepo costs on the way to its first Job, and what waits while many Jobs are started.

use anyhow::{Context, Result};
use e2e::kinds::GIT_REPO;
use e2e::proxy::{Exchange, Fault, Proxy};
use e2e::{Mark, Object, eventually};
use serde_json::json;

use crate::fixture::Fleet;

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

#[tokio::test]
async fn a_new_gitrepo_gets_its_finalizer_first_and_is_not_searched_for_children() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    launch.start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_status("app", "commit", &fleet.first).await?;

    let steps = steps(&fleet, &proxy.exchanges());
    let from_first_write = steps.iter().skip_while(|step| step.starts_with("GET"));
    assert_eq!(
        from_first_write.take(8).collect::<Vec<_>>(),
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
    eventually("the lookup", async || {
        fleet.git.requests().pop().context("none yet")
    })
    .await?;

    fleet.delete(GIT_REPO, "app").await?;
    fleet.wait_gone(GIT_REPO, "app").await?;
    assert_eq!(fleet.writes_since(mark)?.len(), 0);
    fleet.finish().await
}

#[tokio::test]
async fn a_report_gives_way_to_other_jobs_once_and_loses_nothing() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    proxy.inject_first(1, Fault::Hang, |exchange| {
        exchange.method == "POST" && exchange.is_for("jobs")
    });
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    launch.arg("--api-timeout=1h").start().await?;
    fleet.add("stuck", json!({})).await?;
    proxy.wait_faults(1).await?;
    let before = proxy.exchanges().len();

    fleet.add("app", json!({})).await?;
    let repo = fleet.wait_status("app", "commit", &fleet.first).await?;
    assert_eq!(repo["status"]["gitJobStatus"], "InProgress");
    let steps = steps(&fleet, &proxy.exchanges()[before..]);
    let from_job = steps.iter().skip_while(|step| *step != "POST jobs");
    assert_eq!(
        from_job.take(4).collect::<Vec<_>>(),
        ["POST jobs", "GET gitrepos", "GET jobs", "PATCH status"]
    );

    fleet.deploy("app", &fleet.first).await?;
    fleet.wait_event(GIT_REPO, "app", "JobDeleted").await?;
    let events = fleet.events(GIT_REPO, "app").await?;
    let mut reasons: Vec<_> = events.iter().map(|event| event.text("/reason")).collect();
    reasons.sort_unstable();
    assert_eq!(reasons, ["Created", "GotNewCommit", "JobDeleted"]);
    fleet.stays_at_jobs(1).await?;
    fleet.finish().await
}
