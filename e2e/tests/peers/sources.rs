//! What comes from submodules, Git, archives and a registry is installed by Fleet's agent.

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, IMAGE_SCAN};
use e2e::oci_registry::OciRegistry;
use e2e::sources::Sources;
use e2e::{Object, eventually};
use serde_json::json;

use crate::installation::{APP, Builder, Installation};
use crate::workloads::manifest;

#[tokio::test]
async fn every_kind_of_source_is_deployed() -> Result<()> {
    let fleet = Installation::without_operator().await?;
    let launch = fleet.launch().arg("--bundle-builder=native");
    launch.env("IMAGESCAN_ENABLED", "true").start().await?;
    let sources = Sources::push(&fleet.git, &fleet.repository, true).await?;
    fleet
        .put_secret(
            "paths",
            &[("secrets-path.yaml", &Sources::logins_by_path())],
        )
        .await?;
    fleet.follow(Sources::spec()).await?;
    let names = Sources::DIRECTORIES.map(|directory| (format!("{APP}-{directory}"), directory));
    let expected = names
        .each_ref()
        .map(|(name, directory)| (&**name, *directory, "1"));
    fleet.wait_deployed(&sources.commit, &expected).await?;
    ensure!(fleet.list(IMAGE_SCAN).await?.len() == 1);
    fleet.finish().await
}

#[tokio::test]
async fn what_is_stored_in_a_registry_is_deployed_updated_and_renamed() -> Result<()> {
    let (fleet, registry) = (
        Installation::start(Builder::Native).await?,
        OciRegistry::start().await?,
    );
    fleet.apply(registry.secret("ocistorage")).await?;
    let mut ids = Vec::new();
    for version in ["1", "2"] {
        let commit = fleet
            .repository
            .commit(&[("old/map.yaml", &manifest("web", version))])
            .await?;
        if ids.is_empty() {
            fleet.follow(json!({})).await?;
        }
        fleet
            .wait_deployed(&commit, &[("web", "old", version)])
            .await?;
        ids.push(
            fleet
                .get(BUNDLE, "app-old")
                .await?
                .text("/spec/contentsId")
                .to_owned(),
        );
    }

    // Fleet's controller deletes the old Bundle's artifact, which is also the new one's.
    let commit = fleet.rename("old", "new", &[]).await?;
    fleet.wait_deployed(&commit, &[("web", "new", "2")]).await?;
    eventually("only the artifact in use to be left", async || {
        ensure!(!registry.has(&ids[0]) && registry.has(&ids[1]));
        Ok(())
    })
    .await?;
    fleet.finish().await
}
