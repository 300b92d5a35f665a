//! A large installation. It has a control plane of its own, because every operator watches all of it.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{GIT_REPO, JOB};
use e2e::proxy::{Fault, Proxy};
use e2e::{
    Crds, GitServer, Mark, Object, Operator, Replica, Scenario, eventually_within, patience,
};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fixture::{Fleet, report_deployment};

const GITREPOS: usize = 1000;
const URLS: usize = 10;
const CLUSTERS: usize = 2000;
const REQUESTS_AT_ONCE: usize = 16;

async fn on_a_plane_of_its_own() -> Result<Fleet> {
    let crds = Crds::plain(&[Operator::FleetGitops])?;
    Fleet::with(
        Scenario::dedicated(Operator::FleetGitops, &crds).await?,
        GitServer::start().await?,
    )
    .await
}

async fn for_each_index(count: usize, work: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    stream::iter(0..count)
        .map(|index| work(index))
        .buffer_unordered(REQUESTS_AT_ONCE)
        .try_collect()
        .await
}

/// The status of a GitRepo that has deployed its commit, as the operator leaves it.
async fn settled_status(fleet: &Fleet) -> Result<Value> {
    let operator = fleet.start().await?;
    fleet.add("model", json!({})).await?;
    fleet.deploy("model", &fleet.first).await?;
    let is_summed_up =
        |repo: &Value| repo["status"]["display"] == json!({"readyBundleDeployments": "0/0"});
    let status = fleet.wait_for(GIT_REPO, "model", is_summed_up).await?["status"].take();
    fleet.delete(GIT_REPO, "model").await?;
    fleet.wait_gone(GIT_REPO, "model").await?;
    operator.stop().await?;
    Ok(status)
}

/// Like `eventually`, for a probe that is costly and a condition that takes many passes.
async fn at_length<T>(what: &str, probe: impl AsyncFn() -> Result<T>) -> Result<T> {
    eventually_within(what, patience() * 5, async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        probe().await
    })
    .await
}

/// Once every GitRepo has had an answer: how many they have had in all.
async fn answers(operator: &Replica) -> Result<f64> {
    let metrics = operator.metrics().await?;
    let series = metrics.samples("fleet_gitrepo_fetch_latest_commit_success_total", &[]);
    ensure!(series.len() == GITREPOS, "{} have had one", series.len());
    Ok(series.iter().map(|sample| sample.value).sum())
}

#[tokio::test]
async fn a_thousand_gitrepos_share_their_lookups_and_outlive_conflicts_and_a_new_leader()
-> Result<()> {
    let fleet = on_a_plane_of_its_own().await?;
    let mut repositories = Vec::new();
    for index in 0..URLS {
        let repository = fleet.git.create(&format!("team/{index}")).await?;
        fleet
            .repository
            .git(&["push", &repository.bare_dir().to_string_lossy(), "main"])
            .await?;
        repositories.push(repository);
    }
    let mut status = settled_status(&fleet).await?;
    // However slow this test, no poll's time falls due to be written.
    status["lastPollingTriggered"] =
        json!(format!("{:.0}", Timestamp::now() + Duration::from_mins(9)));
    for_each_index(GITREPOS, async |index| {
        let spec = json!({"repo": repositories[index % URLS].url(), "pollingInterval": "2s"});
        let mut gitrepo = fleet.gitrepo(&format!("app-{index}"), &spec);
        gitrepo["metadata"]["labels"]["url"] = json!((index % URLS).to_string());
        gitrepo["metadata"]["finalizers"] = json!(["fleet.cattle.io/gitrepo-finalizer"]);
        let created = fleet.create(gitrepo).await?;
        fleet
            .patch_status(GIT_REPO, created.name(), status.clone())
            .await
            .map(drop)
    })
    .await?;

    let mark = Mark::now();
    let launch = || {
        fleet
            .launch()
            .args(["--max-running-jobs=1", "--workers=16"])
    };
    let leader = launch().start().await?;
    let before = at_length("an answer for each", async || answers(&leader).await).await?;

    // Each lookup serves a hundred GitRepos. The margin allows for lookups that were in flight when
    // the counts were read.
    let lookups = fleet.git.lookups();
    fleet.wait_lookups(3 * URLS).await?;
    let lookups = u32::try_from(fleet.git.lookups() - lookups)?;
    let answered = answers(&leader).await? - before;
    assert!(
        answered / f64::from(lookups) > 60.0,
        "{lookups} lookups gave {answered} answers"
    );
    assert_eq!(fleet.writes_since(mark)?.len(), 0);

    let proxy = Proxy::start(fleet.identity()).await?;
    proxy.inject_first(50, Fault::Refuse(409), |exchange| {
        exchange.is_work() && exchange.is_for("status")
    });
    leader.stop().await?;
    launch().kubeconfig(proxy.kubeconfig()).start().await?;
    let pushed = repositories[0].commit(&[]).await?;
    at_length("the push to reach its GitRepos", async || {
        let repos = fleet.list_labelled(GIT_REPO, "url=0").await?;
        let seen = repos
            .iter()
            .filter(|repo| repo["status"]["pollingCommit"] == pushed)
            .count();
        ensure!(seen == GITREPOS / URLS, "{seen} have seen it");
        Ok(())
    })
    .await?;
    proxy.wait_faults(50).await?;
    assert_eq!(fleet.list(JOB).await?.len(), 1, "the cap held");
    fleet.finish().await
}

#[tokio::test]
async fn fifty_resources_on_two_thousand_clusters_fit_in_a_status_with_exact_counts() -> Result<()>
{
    let fleet = on_a_plane_of_its_own().await?;
    let resource =
        |index| json!({"apiVersion": "v1", "kind": "Service", "name": format!("web-{index}")});
    let resources: Vec<_> = (0..50).map(resource).collect();
    let status = json!({"ready": true, "nonModified": true, "resources": resources, "resourceCounts": {"desiredReady": 50, "ready": 50}});
    for_each_index(CLUSTERS, async |index| {
        report_deployment(
            &fleet,
            fleet.namespace(),
            &format!("downstream-cluster-{index}"),
            status.clone(),
        )
        .await
    })
    .await?;
    fleet.start().await?;
    fleet.add("app", json!({})).await?;

    let repo = fleet
        .wait_for(GIT_REPO, "app", |repo| {
            repo["status"]["readyClusters"] == CLUSTERS
        })
        .await?;
    assert_eq!(repo["status"]["resourceCounts"]["ready"], 50 * CLUSTERS);
    assert_eq!(repo.items("/status/resources").len(), 50);
    assert_eq!(
        repo["status"]["perClusterResourceCounts"]
            .as_object()
            .map(serde_json::Map::len),
        Some(CLUSTERS)
    );
    assert!(repo["metadata"]["managedFields"].is_array());
    assert!(repo.to_string().len() < 1536 << 10);
    fleet.finish().await
}
