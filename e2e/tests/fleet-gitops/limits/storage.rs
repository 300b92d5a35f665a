//! OCI storage, in a real registry.

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, SECRET};
use e2e::oci_registry::OciRegistry;
use e2e::{Object, eventually, random_hex};
use serde_json::json;

use crate::fixture::Fleet;

async fn artifact(fleet: &Fleet, bundle: &str) -> Result<String> {
    let bundle = fleet.get(BUNDLE, bundle).await?;
    ensure!(bundle["spec"]["resources"].is_null());
    Ok(bundle.text("/spec/contentsId").to_owned())
}

#[tokio::test]
async fn an_artifact_stays_exactly_as_long_as_a_bundle_has_it() -> Result<()> {
    let (fleet, registry) = (Fleet::new().await?, OciRegistry::start().await?);
    fleet.plant_secret(OciRegistry::LOGIN.1);
    fleet.apply(registry.secret("ocistorage")).await?;
    let commit = fleet
        .repository
        .commit(&[("a/x.yaml", "a: shared"), ("b/x.yaml", "a: shared")])
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    fleet.wait_built("app", &commit).await?;
    let shared = artifact(&fleet, "app-a").await?;
    assert!(registry.has(&shared) && shared == artifact(&fleet, "app-b").await?);
    assert_eq!(
        fleet
            .get(SECRET, &shared)
            .await?
            .items("/metadata/ownerReferences")
            .len(),
        2
    );

    // This is too large for the API server.
    let commit = fleet
        .repository
        .commit(&[("a/large", &random_hex(6 << 20)?)])
        .await?;
    fleet.wait_built("app", &commit).await?;
    assert!(registry.has(&artifact(&fleet, "app-a").await?) && registry.has(&shared));
    assert_eq!(
        fleet
            .get(SECRET, &shared)
            .await?
            .items("/metadata/ownerReferences")
            .len(),
        1
    );

    let commit = fleet.repository.commit(&[("b/x.yaml", "a: 2")]).await?;
    fleet.wait_built("app", &commit).await?;
    fleet.wait_gone(SECRET, &shared).await?;
    eventually("the artifact to be deleted", async || {
        ensure!(!registry.has(&shared));
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_missing_secret_or_a_wrong_password_is_named_and_stores_nothing() -> Result<()> {
    let (fleet, registry) = (Fleet::new().await?, OciRegistry::start().await?);
    let commit = fleet.repository.commit(&[("x.yaml", "a: 1")]).await?;
    fleet.native().start().await?;
    fleet
        .add("app", json!({"ociRegistrySecret": "own"}))
        .await?;
    fleet
        .wait_message("app", "Stalled", "True", "ociRegistrySecret names")
        .await?;
    let mut wrong = registry.secret("own");
    wrong["stringData"]["password"] = "wrong".into();
    fleet.apply(wrong).await?;
    fleet.wait_message("app", "Stalled", "True", "401").await?;
    assert!(fleet.list(BUNDLE).await?.is_empty());

    fleet.apply(registry.secret("own")).await?;
    fleet.wait_built("app", &commit).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_renamed_bundle_is_stored_only_once_its_artifact_is_back() -> Result<()> {
    let (fleet, registry) = (Fleet::new().await?, OciRegistry::start().await?);
    fleet.apply(registry.secret("ocistorage")).await?;
    let manifest = "kind: ConfigMap\nmetadata: {name: web}";
    let commit = fleet.repository.commit(&[("old/x.yaml", manifest)]).await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    fleet.wait_built("app", &commit).await?;
    let id = artifact(&fleet, "app-old").await?;

    // Fleet's controller deletes the artifact, and then lets the Bundle go.
    let finalizers = |names| json!({"metadata": {"finalizers": names}});
    fleet
        .patch(BUNDLE, "app-old", finalizers(json!(["example.com/hold"])))
        .await?;
    fleet.repository.git(&["mv", "old", "new"]).await?;
    fleet.push().await?;
    fleet
        .wait_message("app", "Reconciling", "True", "app-old has been deleted")
        .await?;
    registry.forget(&id)?;
    fleet
        .patch(BUNDLE, "app-old", finalizers(json!(null)))
        .await?;
    fleet.wait_for(BUNDLE, "app-new", |_| true).await?;
    assert!(registry.has(&id));
    fleet.finish().await
}

#[tokio::test]
async fn a_volume_does_not_move_between_bundles_in_a_registry() -> Result<()> {
    Box::pin(move_a_volume(false, "moves from the Bundle app-a to app-b")).await?;
    Box::pin(move_a_volume(
        true,
        "of the Bundle app-b may come from app-a",
    ))
    .await
}

async fn move_a_volume(is_fleets: bool, message: &str) -> Result<()> {
    let (fleet, registry) = (Fleet::new().await?, OciRegistry::start().await?);
    fleet.apply(registry.secret("ocistorage")).await?;
    let claim = "kind: PersistentVolumeClaim\nmetadata: {name: moving}";
    let files = [
        ("a/claim.yaml", claim),
        ("a/x.yaml", "a: moving"),
        ("b/x.yaml", "b: moving"),
    ];
    let first = fleet.repository.commit(&files).await?;
    fleet.native().start().await?;
    // `keepResources` protects a deleted Bundle's objects, but not an object that is removed from a
    // Bundle.
    fleet
        .add("app", json!({"paths": ["*"], "keepResources": true}))
        .await?;
    fleet.wait_built("app", &first).await?;
    if is_fleets {
        let unnoted = json!({"metadata": {"annotations": null}});
        fleet
            .patch(SECRET, &artifact(&fleet, "app-a").await?, unnoted)
            .await?;
    }
    fleet.repository.git(&["mv", "a/claim.yaml", "b"]).await?;
    fleet.push().await?;
    fleet
        .wait_message("app", "Stalled", "True", message)
        .await?;
    fleet
        .ensure_bundles(&[("app-a", &*first), ("app-b", &*first)])
        .await?;
    fleet.finish().await
}

#[tokio::test]
async fn an_artifact_that_another_namespace_has_stays() -> Result<()> {
    let (fleet, registry) = (Fleet::new().await?, OciRegistry::start().await?);
    let other = fleet.extra_namespace("other").await?;
    let first = fleet
        .repository
        .commit(&[("x.yaml", "in: two namespaces")])
        .await?;
    fleet.native().start().await?;
    for (api, spec) in [
        (&other, json!({"revision": first, "branch": null})),
        (&**fleet, json!({})),
    ] {
        api.apply(registry.secret("ocistorage")).await?;
        api.create(fleet.gitrepo("app", &spec)).await?;
        let is_built = |repo: &serde_json::Value| repo["status"]["gitJobStatus"] == "Current";
        api.wait_for(e2e::kinds::GIT_REPO, "app", is_built).await?;
    }
    let id = artifact(&fleet, "app").await?;
    fleet
        .wait_built(
            "app",
            &fleet.repository.commit(&[("x.yaml", "in: one")]).await?,
        )
        .await?;
    e2e::consistently("the artifact stays", crate::fixture::A_WHILE, async || {
        ensure!(registry.has(&id));
        Ok(())
    })
    .await?;
    fleet.finish().await
}
