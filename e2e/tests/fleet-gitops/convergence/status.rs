//! A failure shows where people look: in Ready, whose message is the STATUS column, and in the metrics.

use anyhow::{Result, ensure};
use e2e::eventually;
use serde_json::json;

use crate::fixture::Fleet;

#[tokio::test]
async fn a_wrong_password_makes_it_unready_until_it_is_mended() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.git.require_basic_auth("ci", "the right password");
    fleet
        .put_basic_auth("git", "ci", "a wrong password")
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"clientSecretName": "git"})).await?;
    fleet
        .wait_message("app", "Ready", "False", "authentication failed")
        .await?;

    fleet
        .put_basic_auth("git", "ci", "the right password")
        .await?;
    fleet.wait_message("app", "Ready", "True", "").await?;
    fleet.ensure_bundles(&[("app", &fleet.first)]).await?;

    // What is deployed is still fine, but nothing says any more that it is what Git has.
    fleet.git.require_basic_auth("ci", "a rotated password");
    fleet
        .wait_message("app", "Ready", "False", "authentication failed")
        .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_broken_fleet_yaml_makes_it_unready_and_counts_as_a_failure() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    fleet.wait_message("app", "Ready", "True", "").await?;

    fleet
        .repository
        .commit(&[("fleet.yaml", "helm: [\n")])
        .await?;
    fleet
        .wait_message("app", "Ready", "False", "fleet.yaml:")
        .await?;
    eventually("one success, and a failure", async || {
        let metrics = operator.metrics().await?;
        let [successes, failures] = ["success", "failure"].map(|outcome| {
            metrics.value(
                &format!("fleet_gitjobs_created_{outcome}_total"),
                &[("name", "app")],
            )
        });
        ensure!(
            successes == Some(1.0) && failures >= Some(1.0),
            "{successes:?} and {failures:?}"
        );
        Ok(())
    })
    .await?;
    fleet.finish().await
}
