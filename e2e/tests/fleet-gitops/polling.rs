//! Lookups that are shared, fail or hang.

use std::time::Duration;

use anyhow::Result;
use e2e::kinds::GIT_REPO;
use e2e::{GitServer, Object, web};
use serde_json::json;

use crate::fixture::Fleet;

#[tokio::test]
async fn stalled_follows_the_lookup_whatever_else_happens() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.start().await?;
    fleet.add("app", json!({})).await?;
    let job = fleet.wait_job("app", &fleet.first).await?;

    fleet
        .git
        .intercept(async |_, _| web::response(503, "down for maintenance"));
    let failing = fleet
        .wait_message("app", "GitPolling", "False", "503")
        .await?;
    assert_eq!(failing.condition("GitPolling")["reason"], "Error");
    assert_eq!(
        fleet
            .wait_event(GIT_REPO, "app", "FailedToCheckCommit")
            .await?["action"],
        "CheckCommit"
    );

    // The running Job is still seen to its end, and that pass does not hide the failure.
    fleet.deploy("app", &fleet.first).await?;
    let stalled = fleet.get(GIT_REPO, "app").await?;
    assert_eq!(
        stalled.condition("Stalled")["message"],
        failing.condition("GitPolling")["message"]
    );
    assert_eq!(
        stalled["status"]["commit"],
        job["metadata"]["annotations"]["commit"]
    );

    fleet.git.stop_intercepting();
    let recovered = fleet
        .wait_condition(GIT_REPO, "app", "GitPolling", "True")
        .await?;
    assert_eq!(recovered.condition("Stalled")["status"], "False");

    let metrics = operator.metrics().await?;
    for series in ["success_total", "failure_total", "duration_seconds_count"] {
        let series = format!("fleet_gitrepo_fetch_latest_commit_{series}");
        assert!(
            metrics.value(
                &series,
                &[("name", "app"), ("namespace", fleet.namespace())]
            ) >= Some(1.0),
            "{series}"
        );
    }
    fleet.finish().await
}

#[tokio::test]
async fn gitrepos_on_a_missing_branch_each_say_so_and_recover_together() -> Result<()> {
    let fleet = Fleet::new().await?;
    let names: Vec<_> = (0..10).map(|index| format!("app-{index}")).collect();
    for name in &names {
        fleet.add(name, json!({"branch": "next"})).await?;
    }
    fleet.launch().arg("--max-running-jobs=1").start().await?;
    for name in &names {
        fleet
            .wait_message(name, "Stalled", "True", "commit not found for branch: next")
            .await?;
    }

    fleet
        .repository
        .git(&["push", "origin", "HEAD:refs/heads/next"])
        .await?;
    for name in &names {
        let recovered = fleet
            .wait_status(name, "pollingCommit", &fleet.first)
            .await?;
        assert_eq!(recovered.condition("Stalled")["status"], "False");
    }
    fleet.finish().await
}

#[tokio::test]
async fn a_hanging_host_delays_no_other() -> Result<()> {
    let fleet = Fleet::new().await?;
    let hanging = GitServer::start().await?;
    hanging.intercept(async |_, _| std::future::pending().await);
    fleet
        .put_config_map("fleet-controller", "config", "gitClientTimeout: 1h")
        .await?;
    fleet.start().await?;
    for index in 0..20 {
        fleet
            .add(
                &format!("stuck-{index}"),
                json!({"repo": format!("{}/{index}.git", hanging.url())}),
            )
            .await?;
    }
    fleet.add("app", json!({})).await?;
    fleet.wait_job("app", &fleet.first).await?;
    fleet
        .wait_status("app", "pollingCommit", &fleet.push().await?)
        .await?;

    assert_eq!(hanging.lookups(), 16, "the host's share of lookups");
    fleet.delete(GIT_REPO, "stuck-0").await?;
    fleet.wait_gone(GIT_REPO, "stuck-0").await?;
    fleet.finish().await
}

#[tokio::test]
async fn the_configured_timeout_bounds_each_lookup_and_changes_without_a_restart() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.git.intercept(async |request, backend| {
        tokio::time::sleep(Duration::from_millis(500)).await;
        backend.answer(request).await
    });
    fleet
        .put_config_map(
            "fleet-controller",
            "config",
            r#"{"gitClientTimeout": "200ms"}"#,
        )
        .await?;
    let operator = fleet.start().await?;
    fleet.add("app", json!({})).await?;
    fleet
        .wait_message("app", "GitPolling", "False", "200ms")
        .await?;

    fleet
        .put_config_map("fleet-controller", "config", "{broken")
        .await?;
    operator
        .wait_log("the previous settings stay in force")
        .await?;

    fleet
        .put_config_map("fleet-controller", "config", "gitClientTimeout: 1m")
        .await?;
    fleet.wait_job("app", &fleet.first).await?;
    fleet.finish().await
}
