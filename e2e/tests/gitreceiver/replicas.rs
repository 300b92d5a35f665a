//! Standbys and shutdown.

use anyhow::{Result, ensure};
use e2e::kinds::GIT_RECEIVER;
use e2e::{Signal, eventually};
use tokio::net::TcpStream;

use crate::fixture::{add_receiver, add_shop, commit, scenario, wait_events, webhook_commit};
use crate::hook::{Hook, push_body};

#[tokio::test]
async fn a_standby_serves_deliveries_and_notices_a_rotation() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let start = async || {
        scenario
            .launch()
            .with_webhook()
            .arg("--leader-elect")
            .start()
            .await
    };
    let leader = start().await?;
    scenario
        .wait_condition(GIT_RECEIVER, "hook", "Ready", "True")
        .await?;
    let standby = start().await?;

    let hook = Hook::ready(&scenario, &standby, "hook").await?;
    assert_eq!(hook.push(&commit(1)).await?, 202);
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));

    scenario
        .put_secret("hook", &[("token", "another-s3cr3t")])
        .await?;
    assert_eq!(hook.push(&commit(2)).await?, 404);
    for replica in [&leader, &standby] {
        let moved = Hook::derived(&scenario, replica, "hook", "another-s3cr3t");
        moved.push_until(&commit(3), 202).await?;
    }
    wait_events(
        &scenario,
        "hook",
        &["Normal Succeeded", "Warning WebhookPathChanged"],
    )
    .await?;
    let leads = standby
        .metrics()
        .await?
        .value("leader_election_master_status", &[]);
    assert_eq!(leads, Some(0.0));
    scenario.finish().await
}

#[tokio::test]
async fn shutdown_finishes_a_delivery_in_progress() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario
        .launch()
        .with_webhook()
        .arg("--leader-elect")
        .start()
        .await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    let body = push_body("refs/heads/main", &commit(1));
    let mut upload = hook.stall(&body).await?;

    operator.signal(Signal::TERM)?;
    eventually("the listener to close", async || {
        ensure!(TcpStream::connect(hook.address).await.is_err());
        Ok(())
    })
    .await?;
    upload.send(&body).await?;
    assert_eq!(upload.status().await?, 202);
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
    assert!(operator.exited().await?.success());
    scenario.finish().await
}
