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
        .commit(&[("a/x.yaml", "a: 1"), ("b/x.yaml", "a: 1")])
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
