//! From a commit to objects in the cluster, and back out again.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, BUNDLE_DEPLOYMENT, GIT_REPO};
use e2e::{Jaeger, Protocol, consistently, eventually};
use serde_json::json;

use crate::installation::{APP, Builder, Installation};
use crate::workloads::manifest;

/// Long enough for the agent to do something that it should not.
pub const A_WHILE: Duration = Duration::from_secs(5);

/// Installs, updates, prunes and deletes raw YAML, a kustomization and a chart.
pub async fn whole_life(builder: Builder) -> Result<()> {
    let fleet = Installation::start(builder).await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({})).await?;
    fleet.wait_each_format(&commit, "1").await?;
    fleet.wait_ready().await?;

    let commit = fleet.push_each_format("2").await?;
    fleet.wait_each_format(&commit, "2").await?;

    // One whole Bundle goes, and one object of another.
    fleet.repository.git(&["rm", "-r", "kustomized"]).await?;
    let replaced = [("raw/map.yaml", &*manifest("other", "3"))];
    let commit = fleet.repository.commit(&replaced).await?;
    fleet
        .wait_deployed(&commit, &[("chart", "chart", "2"), ("other", "raw", "3")])
        .await?;
    fleet.wait_ready().await?;

    fleet.delete(GIT_REPO, APP).await?;
    fleet.wait_gone(GIT_REPO, APP).await?;
    ensure!(fleet.list(BUNDLE).await?.is_empty(), "a Bundle is left");
    eventually("everything to be uninstalled", async || {
        let left = (fleet.config_maps().await?, fleet.release_records().await?);
        ensure!(left.0.is_empty() && left.1.is_empty(), "{left:?}");
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn each_format_is_installed_updated_pruned_and_deleted() -> Result<()> {
    whole_life(Builder::Native).await
}

#[tokio::test]
async fn a_commit_waits_while_the_gitrepo_is_paused() -> Result<()> {
    let fleet = Installation::start(Builder::Native).await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({})).await?;
    fleet.wait_each_format(&commit, "1").await?;
    let before = fleet.config_maps().await?;

    fleet.set_paused(true).await?;
    let commit = fleet.push_each_format("2").await?;
    for name in ["app-chart", "app-kustomized", "app-raw"] {
        let is_staged = |deployment: &serde_json::Value| {
            deployment["spec"]["stagedDeploymentID"] != deployment["spec"]["deploymentID"]
        };
        fleet
            .cluster
            .wait_for(BUNDLE_DEPLOYMENT, name, is_staged)
            .await?;
    }
    assert_eq!(fleet.config_maps().await?, before);

    fleet.set_paused(false).await?;
    fleet.wait_each_format(&commit, "2").await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_deleted_bundle_is_deployed_again() -> Result<()> {
    let fleet = Installation::start(Builder::Native).await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({})).await?;
    fleet.wait_each_format(&commit, "1").await?;

    let uid = fleet.get(BUNDLE, "app-chart").await?["metadata"]["uid"].take();
    fleet.delete(BUNDLE, "app-chart").await?;
    fleet
        .wait_for(BUNDLE, "app-chart", |bundle| {
            bundle["metadata"]["uid"] != uid
        })
        .await?;
    fleet.wait_each_format(&commit, "1").await?;
    let restored = fleet.config_maps().await?;
    consistently("it stays deployed", A_WHILE, async || {
        ensure!(fleet.config_maps().await? == restored);
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_pushs_trace_lasts_until_the_agent_has_deployed_it() -> Result<()> {
    let (fleet, jaeger) = tokio::try_join!(Installation::without_operator(), Jaeger::start())?;
    let launch = fleet.launch().arg("--bundle-builder=native");
    launch.traced(&jaeger, Protocol::Grpc).start().await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({})).await?;
    fleet.wait_each_format(&commit, "1").await?;

    let commit = fleet.push_each_format("2").await?;
    let trace = jaeger.wait_whole(&commit[..32], |_| true).await?;
    let (root, outline) = (trace.ensure_one_timeline()?, trace.outline());
    let mut clusters = trace
        .spans
        .iter()
        .filter(|span| span.name.starts_with("cluster "));
    ensure!(
        clusters.next().is_some_and(|span| !span.time.is_empty()),
        "{outline}"
    );
    ensure!(
        clusters.next().is_none() && root.tag("error").is_empty(),
        "{outline}"
    );
    fleet.wait_each_format(&commit, "2").await?;
    fleet.finish().await
}
