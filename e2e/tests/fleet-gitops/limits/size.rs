//! Limits count what a GitRepo uses. `cargo xtask bench` shows the memory that each of these takes.

use anyhow::Result;
use e2e::kinds::BUNDLE;
use e2e::{Object, random_hex};
use serde_json::json;

use super::files;
use crate::fixture::Fleet;

#[tokio::test]
async fn what_lies_beside_the_paths_counts_only_where_the_server_must_send_it() -> Result<()> {
    let fleet = Fleet::new().await?;
    let content = [
        ("deploy/map.yaml", "a: 1"),
        ("picture", &random_hex(3 << 20)?),
    ];
    fleet.repository.commit(&content).await?;
    fleet.native().arg("--cache-size=2Mi").start().await?;
    fleet.add("app", json!({"paths": ["deploy"]})).await?;
    fleet
        .wait_message("app", "Stalled", "True", "raise --cache-size")
        .await?;

    fleet.repository.allow_filters().await?;
    fleet.wait_built("app", &fleet.push().await?).await?;
    assert_eq!(files(&fleet, "app-deploy").await?, ["map.yaml"]);
    fleet.finish().await
}

#[tokio::test]
async fn three_hundred_bundles_with_two_hundred_targets_are_stored() -> Result<()> {
    let fleet = Fleet::new().await?;
    let paths: Vec<_> = (0..300)
        .map(|index| format!("apps/{index}/a.yaml"))
        .collect();
    let content: Vec<_> = paths.iter().map(|path| (path.as_str(), "a: 1")).collect();
    let commit = fleet.repository.commit(&content).await?;
    let targets: Vec<_> = (0..200)
        .map(|index| json!({"clusterName": format!("edge-{index}")}))
        .collect();
    fleet.native().start().await?;
    fleet
        .add("app", json!({"paths": ["apps/*"], "targets": targets}))
        .await?;
    // On a busy machine, 300 large writes outlast one wait. They come in the order of their names.
    for index in [150, 200, 250, 30, 70] {
        fleet
            .wait_exists(BUNDLE, &format!("app-apps-{index}"))
            .await?;
    }
    let repo = fleet.wait_built("app", &commit).await?;
    assert!(
        repo.condition("BundlesStored")
            .text("/message")
            .starts_with("300 ")
    );
    assert_eq!(
        fleet
            .get(BUNDLE, "app-apps-299")
            .await?
            .items("/spec/targets")
            .len(),
        200
    );
    fleet.finish().await
}

#[tokio::test]
async fn a_small_file_that_expands_beyond_the_memory_fails_only_its_own_gitrepo() -> Result<()> {
    let fleet = Fleet::new().await?;
    let target = "- &a {clusterSelector: {matchLabels: {a: b, c: d, e: f}}}\n";
    let settings = format!("overrideTargets:\n{target}{}", "- *a\n".repeat(25_000));
    let content = [
        ("bomb/fleet.yaml", &*settings),
        ("bomb/a.yaml", ""),
        ("web/a.yaml", ""),
    ];
    let commit = fleet.repository.commit(&content).await?;
    fleet.native().start().await?;
    for name in ["bomb", "web"] {
        fleet.add(name, json!({"paths": [name]})).await?;
    }
    fleet
        .wait_message(
            "bomb",
            "Stalled",
            "True",
            "bomb/fleet.yaml: needs more than",
        )
        .await?;
    fleet.wait_built("web", &commit).await?;
    fleet.finish().await
}

#[tokio::test]
async fn builds_go_on_after_the_cache_directory_is_lost() -> Result<()> {
    let fleet = Fleet::new().await?;
    let cache = fleet.scratch().unique("cache");
    fleet
        .native()
        .arg(format!("--cache-dir={}", cache.display()))
        .start()
        .await?;
    fleet.add("app", json!({})).await?;
    for text in ["a: 1", "a: 2"] {
        let commit = fleet.repository.commit(&[("a.yaml", text)]).await?;
        fleet.wait_built("app", &commit).await?;
        std::fs::remove_dir_all(&cache)?;
    }
    fleet.finish().await
}
