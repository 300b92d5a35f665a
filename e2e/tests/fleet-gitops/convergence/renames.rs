//! Objects that pass from one Bundle to another. The peers tier shows why Fleet's agent needs each of these.

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, BUNDLE_DEPLOYMENT, GIT_REPO};
use e2e::{Object, consistently, eventually};
use serde_json::{Value, json};

use crate::fixture::{A_WHILE, API_VERSION, Fleet};

const MANIFEST: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n";

/// The Bundles `app-old`, with a ConfigMap, and `app-other`. Returns their commit too.
async fn with_old_folder() -> Result<(Fleet, String)> {
    let fleet = Fleet::new().await?;
    let files = [("old/map.yaml", MANIFEST), ("other/app.yaml", "a: 1")];
    let commit = fleet.repository.commit(&files).await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    fleet.wait_built("app", &commit).await?;
    Ok((fleet, commit))
}

async fn rename(fleet: &Fleet, to: &str) -> Result<String> {
    fleet.repository.git(&["mv", "old/map.yaml", to]).await?;
    fleet.push().await
}

async fn rename_folder(fleet: &Fleet) -> Result<String> {
    fleet.repository.git(&["mv", "old", "new"]).await?;
    fleet.push().await
}

/// Plays Fleet's controller and agent for one Bundle, as it is stored now.
async fn report(fleet: &Fleet, bundle: &str, mut status: Value) -> Result<()> {
    let stored = fleet.get(BUNDLE, bundle).await?;
    let mut labels = stored["metadata"]["labels"].clone();
    labels["fleet.cattle.io/bundle-name"] = bundle.into();
    labels["fleet.cattle.io/bundle-namespace"] = fleet.namespace().into();
    let id = format!("generation-{}", stored["metadata"]["generation"]);
    let options =
        json!({"forceSyncGeneration": stored["spec"]["forceSyncGeneration"].as_i64().unwrap_or(0)});
    fleet
        .apply(json!({
            "apiVersion": API_VERSION,
            "kind": "BundleDeployment",
            "metadata": {"name": bundle, "labels": labels},
            "spec": {"deploymentID": id, "stagedDeploymentID": id, "options": options, "stagedOptions": options},
        }))
        .await?;
    status["appliedDeploymentID"] = id.into();
    let patched = fleet.patch_status(BUNDLE_DEPLOYMENT, bundle, status);
    patched.await.map(drop)
}

/// The agent retries only when a Bundle's options change, and `forceSyncGeneration` is the only
/// option without another effect.
async fn is_deployed_again_after(fleet: &Fleet, bundle: &str, status: Value) -> Result<()> {
    let before = fleet.get(BUNDLE, bundle).await?["spec"].take();
    report(fleet, bundle, status).await?;
    let is_forced =
        |now: &Value| now["spec"]["forceSyncGeneration"] != before["forceSyncGeneration"];
    let after = fleet.wait_for(BUNDLE, bundle, is_forced).await?;
    assert_eq!(after["spec"]["resources"], before["resources"]);
    fleet
        .wait_event(GIT_REPO, "app", "BundleRedeployed")
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_renamed_bundle_is_created_only_once_the_old_one_has_gone() -> Result<()> {
    let (fleet, first) = with_old_folder().await?;
    let finalizers = |names: Value| json!({"metadata": {"finalizers": names}});
    let hold = finalizers(json!(["example.com/hold"]));
    fleet.patch(BUNDLE, "app-old", hold).await?;
    let second = rename_folder(&fleet).await?;
    let is_going = |bundle: &Value| !bundle["metadata"]["deletionTimestamp"].is_null();
    fleet.wait_for(BUNDLE, "app-old", is_going).await?;
    consistently("the new Bundle waits", A_WHILE, async || {
        let expected = [("app-old", &*first), ("app-other", &*second)];
        fleet.ensure_bundles(&expected).await?;
        let repo = fleet.get(GIT_REPO, "app").await?;
        ensure!(repo["status"]["gitJobStatus"] != "Current", "{repo}");
        Ok(())
    })
    .await?;

    fleet
        .patch(BUNDLE, "app-old", finalizers(Value::Null))
        .await?;
    fleet.wait_built("app", &second).await?;
    let expected = [("app-new", &*second), ("app-other", &*second)];
    fleet.ensure_bundles(&expected).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_rename_during_a_pause_prunes_nothing_until_the_pause_ends() -> Result<()> {
    let (fleet, first) = with_old_folder().await?;
    fleet.edit("app", json!({"paused": true})).await?;
    fleet.wait_built("app", &first).await?;
    let second = rename_folder(&fleet).await?;
    let is_held = async || {
        let expected = [("app-old", &*first), ("app-other", &*second)];
        fleet.ensure_bundles(&expected).await
    };
    eventually("the other Bundle to be written", is_held).await?;
    consistently("the old Bundle stays", A_WHILE, is_held).await?;

    fleet.edit("app", json!({"paused": false})).await?;
    fleet.wait_built("app", &second).await?;
    let expected = [("app-new", &*second), ("app-other", &*second)];
    fleet.ensure_bundles(&expected).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_bundle_that_takes_objects_from_a_missing_path_waits_for_it() -> Result<()> {
    let (fleet, first) = with_old_folder().await?;
    fleet
        .edit("app", json!({"paths": ["old", "other"]}))
        .await?;
    fleet.wait_built("app", &first).await?;
    let second = rename(&fleet, "other").await?;
    fleet
        .wait_reason(GIT_REPO, "app", "Stalled", "PathNotFound")
        .await?;
    consistently("neither Bundle changes", A_WHILE, async || {
        let expected = [("app-old", &*first), ("app-other", &*first)];
        fleet.ensure_bundles(&expected).await
    })
    .await?;

    fleet.edit("app", json!({"paths": ["other"]})).await?;
    fleet.wait_built("app", &second).await?;
    fleet.ensure_bundles(&[("app-other", &second)]).await?;
    fleet.finish().await
}

#[tokio::test]
async fn an_install_that_met_the_old_release_is_tried_again() -> Result<()> {
    let (fleet, _) = with_old_folder().await?;
    fleet
        .wait_built("app", &rename_folder(&fleet).await?)
        .await?;
    let message = r#"not installed: ConfigMap "web" in namespace "default" exists and cannot be imported into the current release: invalid ownership metadata; annotation validation error"#;
    let conditions = ["Installed", "Ready"]
        .map(|type_| json!({"type": type_, "status": "False", "message": message}));
    let status = json!({"ready": false, "nonModified": true, "conditions": conditions});
    is_deployed_again_after(&fleet, "app-new", status).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_moved_object_that_its_old_release_deleted_is_deployed_again() -> Result<()> {
    let (fleet, _) = with_old_folder().await?;
    let kept = fleet.repository.commit(&[("old/app.yaml", "a: 1")]).await?;
    fleet.wait_built("app", &kept).await?;
    for bundle in ["app-old", "app-other"] {
        report(&fleet, bundle, json!({"ready": true, "nonModified": true})).await?;
    }
    let is_counted = |repo: &Value| repo["status"]["summary"]["ready"] == 2;
    fleet.wait_for(GIT_REPO, "app", is_counted).await?;

    fleet
        .wait_built("app", &rename(&fleet, "other").await?)
        .await?;
    let missing = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "web", "missing": true});
    let status = json!({"ready": true, "nonModified": false, "modifiedStatus": [missing]});
    is_deployed_again_after(&fleet, "app-other", status).await?;
    fleet.finish().await
}

/// While `overwrites` names an object, the agent answers its loss by uninstalling the whole release.
#[tokio::test]
async fn no_overwrites_outlast_the_next_commit() -> Result<()> {
    let (fleet, _) = with_old_folder().await?;
    fleet
        .wait_built("app", &rename_folder(&fleet).await?)
        .await?;
    // As Fleet's Job, or an earlier version of the operator, leaves it.
    let overwrites = json!({"spec": {"overwrites": [{"kind": "ConfigMap", "name": "web"}]}});
    fleet.patch(BUNDLE, "app-new", overwrites).await?;
    fleet.wait_built("app", &fleet.push().await?).await?;
    let bundle = fleet.get(BUNDLE, "app-new").await?;
    assert!(bundle.items("/spec/overwrites").is_empty(), "{bundle}");
    fleet.finish().await
}

#[tokio::test]
async fn a_rename_that_would_delete_a_volume_waits_until_the_name_is_kept() -> Result<()> {
    let (fleet, _) = with_old_folder().await?;
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n";
    let first = fleet
        .repository
        .commit(&[("old/claim.yaml", claim)])
        .await?;
    fleet.wait_built("app", &first).await?;

    let second = rename_folder(&fleet).await?;
    fleet
        .wait_message("app", "Stalled", "True", "write `name: app-old`")
        .await?;
    let expected = [("app-old", &*first), ("app-other", &*second)];
    fleet.ensure_bundles(&expected).await?;

    let kept = [("new/fleet.yaml", "name: app-old")];
    let third = fleet.repository.commit(&kept).await?;
    fleet.wait_built("app", &third).await?;
    let expected = [("app-old", &*third), ("app-other", &*third)];
    fleet.ensure_bundles(&expected).await?;
    fleet.finish().await
}
