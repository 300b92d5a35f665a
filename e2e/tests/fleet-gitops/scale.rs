//! A large installation. It has a control plane of its own, because every operator watches all of it.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::git::Repository;
use e2e::kinds::{GIT_REPO, JOB};
use e2e::proxy::{Fault, Proxy};
use e2e::{
    Crds, GitServer, Mark, Object, Operator, Replica, Scenario, eventually_within, patience,
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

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

/// Waits until every GitRepo has seen one of `commits`.
async fn wait_seen(fleet: &Fleet, commits: &[String]) -> Result<()> {
    eventually_within(
        "every GitRepo to have its commit",
        patience() * 5,
        async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let repos = fleet.list(GIT_REPO).await?;
            let is_settled = |repo: &&serde_json::Value| {
                commits
                    .iter()
                    .any(|commit| repo["status"]["pollingCommit"] == *commit)
                    && repo.condition("Ready")["status"] == "True"
            };
            let seen = repos.iter().filter(is_settled).count();
            ensure!(seen == GITREPOS, "{seen} of {GITREPOS}");
            Ok(())
        },
    )
    .await
}

/// How many lookups have served the GitRepos, counted once for each of them.
async fn answers(operator: &Replica) -> Result<f64> {
    let metrics = operator.metrics().await?;
    Ok(metrics
        .samples("fleet_gitrepo_fetch_latest_commit_success_total", &[])
        .iter()
        .map(|sample| sample.value)
        .sum())
}

#[tokio::test]
async fn a_thousand_gitrepos_share_their_lookups_and_outlive_conflicts_and_a_new_leader()
-> Result<()> {
    let fleet = on_a_plane_of_its_own().await?;
    let (mut repositories, mut commits) = (Vec::<Repository>::new(), Vec::new());
    for index in 0..URLS {
        let repository = fleet.git.create(&format!("team/{index}")).await?;
        commits.push(repository.commit(&[]).await?);
        repositories.push(repository);
    }
    for_each_index(GITREPOS, async |index| {
        let spec = json!({"repo": repositories[index % URLS].url(), "pollingInterval": "2s"});
        fleet.add(&format!("app-{index}"), spec).await.map(drop)
    })
    .await?;

    let proxy = Proxy::start(fleet.identity()).await?;
    let launch = || {
        fleet.launch().args([
            "--max-running-jobs=1",
            "--workers=16",
            "--leader-elect-retry-period=1s",
        ])
    };
    let leader = launch().start().await?;
    wait_seen(&fleet, &commits).await?;

    // Lookups in flight are counted at one end and not the other, hence the margin.
    let (mark, lookups, answered) = (Mark::now(), fleet.git.lookups(), answers(&leader).await?);
    fleet.wait_lookups(3 * URLS).await?;
    let answered = answers(&leader).await? - answered;
    let lookups = u32::try_from(fleet.git.lookups() - lookups)?;
    assert!(
        answered / f64::from(lookups) > 60.0,
        "{lookups} lookups gave {answered} answers"
    );
    assert_eq!(fleet.writes_since(mark)?.len(), 0);

    proxy.inject_first(50, Fault::Refuse(409), |exchange| {
        exchange.is_work() && exchange.is_for("status")
    });
    launch().kubeconfig(proxy.kubeconfig()).start().await?;
    leader.stop().await?;
    commits[0] = repositories[0].commit(&[]).await?;
    wait_seen(&fleet, &commits).await?;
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
