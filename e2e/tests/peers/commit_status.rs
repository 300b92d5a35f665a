//! Real Gitea shows what Fleet's real controller and agent make of each commit.

use anyhow::Result;
use e2e::gitea::Gitea;
use e2e::kinds::GIT_REPO;
use serde_json::json;

use crate::installation::{APP, Builder, Installation};
use crate::workloads::manifest;

#[tokio::test]
async fn a_commit_turns_green_only_once_the_agent_has_installed_it() -> Result<()> {
    let (fleet, gitea) = tokio::try_join!(Installation::start(Builder::Native), Gitea::start())?;
    let repository = gitea.create("app").await?;
    fleet
        .put_secret(
            "status",
            &[
                ("provider", "gitea"),
                ("token", &gitea.token("write:repository").await?),
            ],
        )
        .await?;
    let green = async |commit: &str, version: &str| {
        repository
            .wait_status(commit, "success: 1/1 clusters ready")
            .await?;
        let installed = fleet.config_maps().await?;
        anyhow::ensure!(
            installed
                .iter()
                .any(|map| map.ends_with(&format!("at {version}"))),
            "{installed:?}"
        );
        Ok(())
    };
    let commit = repository
        .push_file("map.yaml", &manifest("web", "1"))
        .await?;
    fleet
        .follow(json!({"repo": repository.url(), "paths": null}))
        .await?;
    let annotations = json!({"fleet-gitops.quintet.dev/commit-status": "status"});
    fleet
        .patch(
            GIT_REPO,
            APP,
            json!({"metadata": {"annotations": annotations}}),
        )
        .await?;
    green(&commit, "1").await?;

    // This one changes no Bundle.
    green(
        &repository
            .push_file("map.yaml", &manifest("web", "1"))
            .await?,
        "1",
    )
    .await?;

    fleet.set_paused(true).await?;
    let commit = repository
        .push_file("map.yaml", &manifest("web", "2"))
        .await?;
    repository
        .wait_status(&commit, "pending: paused, 0/1 clusters ready")
        .await?;
    fleet.set_paused(false).await?;
    green(&commit, "2").await?;

    let commit = repository
        .push_file("map.yaml", &manifest("Not_A_Name", "3"))
        .await?;
    repository
        .wait_status(&commit, "failure: 1 of 1 clusters failed")
        .await?;
    fleet.finish().await
}
