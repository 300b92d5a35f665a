//! One object moves between Bundles. Helm deletes it by name with the old release's upgrade, whoever owns it by then.

use anyhow::{Context, Result};
use serde_json::json;

use crate::installation::{Builder, Installation};
use crate::workloads::manifest;

/// ConfigMaps, each with its folder.
type Layout<'a> = &'a [(&'a str, &'a str)];

/// Pushes one layout after the other, and sees each deployed.
async fn deploy_in_order(layouts: &[Layout<'_>]) -> Result<()> {
    let fleet = Installation::start(Builder::Native).await?;
    for (index, layout) in layouts.iter().enumerate() {
        let repository = &fleet.repository;
        repository
            .git(&["rm", "-r", "--ignore-unmatch", "."])
            .await?;
        let files: Vec<_> = layout
            .iter()
            .map(|(name, folder)| (format!("{folder}/{name}.yaml"), manifest(name, "1")))
            .collect();
        let files: Vec<_> = files
            .iter()
            .map(|(path, text)| (&**path, &**text))
            .collect();
        let commit = repository.commit(&files).await?;
        if index == 0 {
            fleet.follow(json!({})).await?;
        }
        let expected: Vec<_> = layout
            .iter()
            .map(|&(name, folder)| (name, folder, "1"))
            .collect();
        let deployed = fleet.wait_deployed(&commit, &expected).await;
        deployed.with_context(|| format!("layout {index}: {layout:?}"))?;
    }
    fleet.wait_ready().await?;
    fleet.finish().await
}

#[tokio::test]
async fn an_object_moves_back_and_forth_between_bundles_that_stay() -> Result<()> {
    let in_a: Layout = &[("one", "a"), ("two", "b"), ("moved", "a")];
    let in_b: Layout = &[("one", "a"), ("two", "b"), ("moved", "b")];
    deploy_in_order(&[in_a, in_b].repeat(4)).await
}

#[tokio::test]
async fn an_object_moves_out_to_a_new_bundle_and_back_from_a_pruned_one() -> Result<()> {
    let together: Layout = &[("one", "m"), ("moved", "m")];
    let before: Layout = &[("one", "m"), ("moved", "a")];
    let after: Layout = &[("one", "m"), ("moved", "z")];
    deploy_in_order(&[together, before, together, after, together]).await
}

#[tokio::test]
async fn two_bundles_swap_their_objects() -> Result<()> {
    let straight: Layout = &[("one", "a"), ("two", "b")];
    let swapped: Layout = &[("one", "b"), ("two", "a")];
    deploy_in_order(&[straight, swapped].repeat(2)).await
}
