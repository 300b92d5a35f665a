//! A renamed folder is a new Bundle, whose objects the old Bundle's release still owns.

use anyhow::{Context, Result, ensure};
use e2e::kinds::{BUNDLE, BUNDLE_DEPLOYMENT, CONFIG_MAP, CRD, GIT_REPO};
use e2e::{Kind, Object, consistently};
use serde_json::{Value, json};

use crate::delivery::A_WHILE;
use crate::installation::{APP, Builder, Installation, start_agent};
use crate::workloads::manifest;

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");

/// The ConfigMap `web`, deployed from the folder `old`.
async fn with_old_folder() -> Result<Installation> {
    let fleet = Installation::start(Builder::Native).await?;
    let files = [("old/map.yaml", &*manifest("web", "1"))];
    let commit = fleet.repository.commit(&files).await?;
    fleet.follow(json!({})).await?;
    fleet.wait_deployed(&commit, &[("web", "old", "1")]).await?;
    Ok(fleet)
}

async fn wait_seen(fleet: &Installation, commit: &str) -> Result<()> {
    let is_seen = |repo: &Value| repo["status"]["pollingCommit"] == commit;
    fleet.wait_for(GIT_REPO, APP, is_seen).await.map(drop)
}

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

#[tokio::test]
async fn thirty_renames_beside_ten_other_bundles_all_end_deployed() -> Result<()> {
    let fleet = Installation::start(Builder::Native).await?;
    let others: Vec<_> = (0..10).map(|n| format!("other{n}")).collect();
    for name in &others {
        let file = (&*format!("{name}/map.yaml"), &*manifest(name, "1"));
        fleet.repository.commit(&[file]).await?;
    }
    let files = [("web0/map.yaml", &*manifest("web", "1"))];
    let mut commit = fleet.repository.commit(&files).await?;
    fleet.follow(json!({})).await?;

    for round in 0..=30 {
        let folder = format!("web{round}");
        if round > 0 {
            let before = format!("web{}", round - 1);
            commit = fleet.rename(&before, &folder, &[]).await?;
        }
        let mut expected: Vec<_> = others.iter().map(|name| (&**name, &**name, "1")).collect();
        expected.push(("web", &folder, "1"));
        let deployed = fleet.wait_deployed(&commit, &expected).await;
        deployed.with_context(|| format!("after {round} renames"))?;
    }
    fleet.wait_ready().await?;
    fleet.finish().await
}

#[tokio::test]
async fn each_format_is_renamed_in_one_commit() -> Result<()> {
    let fleet = Installation::start(Builder::Native).await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({})).await?;
    fleet.wait_each_format(&commit, "1").await?;

    fleet.repository.git(&["mv", "raw", "a"]).await?;
    fleet.repository.git(&["mv", "kustomized", "b"]).await?;
    let commit = fleet.rename("chart", "z", &[]).await?;
    let expected = [
        ("raw", "a", "1"),
        ("kustomized", "b", "1"),
        ("chart", "z", "1"),
    ];
    fleet.wait_deployed(&commit, &expected).await?;
    fleet.wait_ready().await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_rename_waits_for_an_old_bundle_that_is_held_back() -> Result<()> {
    let fleet = with_old_folder().await?;
    let held = ["fleet.cattle.io/bundle-finalizer", "example.com/hold"];
    fleet.patch(BUNDLE, "app-old", finalizers(&held)).await?;
    let commit = fleet.rename("old", "new", &[]).await?;
    fleet
        .wait_for(BUNDLE, "app-old", |bundle| {
            bundle["metadata"]["finalizers"] == json!(["example.com/hold"])
        })
        .await?;
    ensure!(fleet.find(BUNDLE, "app-new").await?.is_none(), "too early");

    fleet.patch(BUNDLE, "app-old", finalizers(&[])).await?;
    fleet.wait_deployed(&commit, &[("web", "new", "1")]).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_rename_during_a_pause_leaves_the_workload_until_the_pause_ends() -> Result<()> {
    let fleet = with_old_folder().await?;
    let before = fleet.config_maps().await?;
    fleet.set_paused(true).await?;
    fleet
        .wait_for(BUNDLE, "app-old", |bundle| bundle["spec"]["paused"] == true)
        .await?;
    let commit = fleet.rename("old", "new", &[]).await?;
    wait_seen(&fleet, &commit).await?;
    consistently("the workload stays", A_WHILE, async || {
        ensure!(fleet.config_maps().await? == before, "it was uninstalled");
        Ok(())
    })
    .await?;

    fleet.set_paused(false).await?;
    fleet.wait_deployed(&commit, &[("web", "new", "1")]).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_rename_that_the_listed_paths_follow_in_two_steps_ends_deployed() -> Result<()> {
    let fleet = with_old_folder().await?;
    let before = fleet.config_maps().await?;
    let list = async |paths: &[&str]| {
        let spec = json!({"spec": {"paths": paths}});
        fleet.patch(GIT_REPO, APP, spec).await
    };
    list(&["old", "new"]).await?;
    let commit = fleet.rename("old", "new", &[]).await?;
    wait_seen(&fleet, &commit).await?;
    consistently("the workload stays", A_WHILE, async || {
        ensure!(fleet.config_maps().await? == before, "it was uninstalled");
        Ok(())
    })
    .await?;

    list(&["new"]).await?;
    fleet.wait_deployed(&commit, &[("web", "new", "1")]).await?;
    fleet.finish().await
}

/// As a volume claim does while a pod uses it.
#[tokio::test]
async fn a_rename_ends_deployed_though_an_object_outlasts_its_release() -> Result<()> {
    let fleet = with_old_folder().await?;
    let target = &fleet.target;
    target
        .patch(CONFIG_MAP, "web", finalizers(&["example.com/hold"]))
        .await?;
    let commit = fleet.rename("old", "new", &[]).await?;
    fleet
        .cluster
        .wait_condition(BUNDLE_DEPLOYMENT, "app-new", "Installed", "False")
        .await?;

    target.patch(CONFIG_MAP, "web", finalizers(&[])).await?;
    fleet.wait_deployed(&commit, &[("web", "new", "1")]).await?;
    fleet.finish().await
}

/// When it is back, the agent installs the new Bundle before it looks for releases to remove.
#[tokio::test]
async fn a_rename_ends_deployed_though_the_agent_was_away() -> Result<()> {
    let fleet = Installation::start(Builder::Native).await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({})).await?;
    fleet.wait_each_format(&commit, "1").await?;

    fleet.agent.kill().await?;
    let commit = fleet.rename("raw", "new", &[]).await?;
    let cluster = &fleet.cluster;
    cluster.wait_gone(BUNDLE_DEPLOYMENT, "app-raw").await?;
    cluster.wait_exists(BUNDLE_DEPLOYMENT, "app-new").await?;
    start_agent(&fleet, cluster).await?;
    let expected = [
        ("raw", "new", "1"),
        ("kustomized", "kustomized", "1"),
        ("chart", "chart", "1"),
    ];
    fleet.wait_deployed(&commit, &expected).await?;
    fleet.finish().await
}

#[tokio::test]
async fn an_object_that_goes_missing_long_after_a_rename_costs_no_volume() -> Result<()> {
    let fleet = Installation::start(Builder::Native).await?;
    let claim = json!({
        "apiVersion": CLAIM.api_version, "kind": CLAIM.kind, "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
    });
    // A default from the CRD would make every stored spec differ, and so be replaced whole.
    let crd = fleet.get(CRD, "bundles.fleet.cattle.io").await?.to_string();
    let settings = if crd.contains(r#""default":"FirstMatch""#) {
        "targetCustomizationMode: FirstMatch"
    } else {
        "{}"
    };
    let files = [
        ("old/map.yaml", &*manifest("web", "1")),
        ("old/fleet.yaml", settings),
    ];
    let commit = fleet.repository.commit(&files).await?;
    fleet.follow(json!({})).await?;
    fleet.wait_deployed(&commit, &[("web", "old", "1")]).await?;

    let renamed = [("web", "new", "1")];
    // A rename that moved the claim would be held back.
    let added = [("new/claim.yaml", &*claim.to_string())];
    let commit = fleet.rename("old", "new", &added).await?;
    fleet.wait_deployed(&commit, &renamed).await?;
    let uid = fleet.target.get(CLAIM, "data").await?["metadata"]["uid"].take();
    for _ in 0..2 {
        let commit = fleet.repository.commit(&[]).await?;
        fleet.wait_deployed(&commit, &renamed).await?;
    }

    fleet.target.delete(CONFIG_MAP, "web").await?;
    let has_noticed = |deployment: &Value| !deployment.items("/status/modifiedStatus").is_empty();
    fleet
        .cluster
        .wait_for(BUNDLE_DEPLOYMENT, "app-new", has_noticed)
        .await?;
    consistently("the claim is the same one", A_WHILE, async || {
        let metadata = &fleet.target.get(CLAIM, "data").await?["metadata"];
        ensure!(metadata["uid"] == uid && metadata["deletionTimestamp"].is_null());
        Ok(())
    })
    .await?;
    fleet.finish().await
}
