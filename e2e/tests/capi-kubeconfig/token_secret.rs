//! `--token-source=secret`, on plain Kubernetes.

use anyhow::{Result, ensure};
use e2e::kinds::SECRET;
use e2e::{Launch, Mark, Object, Scenario, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    EXPIRY, LAST_REFRESH, OUTPUT, TOKEN_SECRET, age_token_secret, assert_no_writes,
    create_token_secret, launch, plain, published, wait_note, wait_synced, wait_working,
};

fn from_secret(scenario: &Scenario) -> Launch<'_> {
    launch(scenario).arg("--token-source=secret")
}

fn last_refresh(secret: &Value) -> Option<Timestamp> {
    let stamp = secret["metadata"]["annotations"][LAST_REFRESH].as_str()?;
    stamp.parse().ok()
}

/// Waits until the token Secret is filled and the kubeconfig holds what it holds.
async fn wait_followed(scenario: &Scenario) -> Result<()> {
    eventually("the kubeconfig to follow", async || {
        let source = scenario.secret_data(TOKEN_SECRET).await?;
        let kubeconfig = published(scenario).await?;
        ensure!(source.get("token") == Some(&kubeconfig.token));
        ensure!(source.get("ca.crt") == Some(&kubeconfig.ca));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_old_token_is_cleared_and_refilled_in_the_same_secret() -> Result<()> {
    let scenario = plain().await?;
    let created = create_token_secret(&scenario).await?;
    let operator = from_secret(&scenario).start().await?;
    wait_followed(&scenario).await?;

    let aged = last_refresh(&age_token_secret(&scenario).await?);
    let rotated = |secret: &Value| last_refresh(secret) > aged;
    let secret = scenario.wait_for(SECRET, TOKEN_SECRET, rotated).await?;
    assert_eq!(secret["metadata"]["uid"], created["metadata"]["uid"]);
    wait_note(&scenario, "TokenRotated", TOKEN_SECRET).await?;
    wait_followed(&scenario).await?;
    wait_working(&scenario, |_| true).await?;

    operator.stop().await?;
    let mark = Mark::now();
    operator.restart().await?;
    wait_synced(&operator, true).await?;
    assert_no_writes(&scenario, mark).await?;
    scenario.finish().await
}

#[tokio::test]
async fn rotation_has_a_timer_of_its_own() -> Result<()> {
    let scenario = plain().await?;
    create_token_secret(&scenario).await?;
    // Kubernetes does not put this back, so its absence shows that the data was cleared.
    let marker = json!({"stringData": {"marker": "x"}});
    scenario.patch(SECRET, TOKEN_SECRET, marker).await?;
    let launch = from_secret(&scenario).arg("--token-max-age=5s");
    launch.start().await?;

    let stamped = |secret: &Value| last_refresh(secret).is_some();
    let first = scenario.wait_for(SECRET, TOKEN_SECRET, stamped).await?;
    assert_eq!(first["data"].get("marker"), None);
    let again = |secret: &Value| last_refresh(secret) > last_refresh(&first);
    let second = scenario.wait_for(SECRET, TOKEN_SECRET, again).await?;
    let [first, second] = [first, second].map(|s| last_refresh(&s).map_or(0, Timestamp::as_second));
    assert!(second - first >= 5, "rotated early");
    wait_followed(&scenario).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_lost_token_secret_leaves_the_kubeconfig_and_becomes_a_failure() -> Result<()> {
    let scenario = plain().await?;
    create_token_secret(&scenario).await?;
    let operator = from_secret(&scenario)
        .arg("--token-wait=1s")
        .start()
        .await?;
    wait_followed(&scenario).await?;
    let kept = scenario.get(SECRET, OUTPUT).await?;

    scenario.delete(SECRET, TOKEN_SECRET).await?;
    wait_note(&scenario, "TokenUnavailable", TOKEN_SECRET).await?;
    wait_synced(&operator, false).await?;
    assert_eq!(scenario.get(SECRET, OUTPUT).await?, kept);
    assert_eq!(scenario.find(SECRET, TOKEN_SECRET).await?, None);

    create_token_secret(&scenario).await?;
    wait_followed(&scenario).await?;
    wait_synced(&operator, true).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_token_that_nothing_would_refill_is_published_but_never_cleared() -> Result<()> {
    let scenario = plain().await?;
    let data = [("ca.crt", "test-ca"), ("token", "test-token\n")];
    scenario.put_secret(TOKEN_SECRET, &data).await?;
    let aged = age_token_secret(&scenario).await?;
    from_secret(&scenario).start().await?;

    wait_note(&scenario, "RotationSkipped", TOKEN_SECRET).await?;
    assert_eq!(published(&scenario).await?.token, "test-token");
    assert_eq!(scenario.get(SECRET, TOKEN_SECRET).await?, aged);

    let binary = json!({"data": {"token": "//4="}});
    scenario.patch(SECRET, TOKEN_SECRET, binary).await?;
    wait_note(&scenario, "TokenMalformed", TOKEN_SECRET).await?;
    assert_eq!(published(&scenario).await?.token, "test-token");
    scenario.finish().await
}

#[tokio::test]
async fn the_source_can_be_switched_both_ways() -> Result<()> {
    let scenario = plain().await?;
    create_token_secret(&scenario).await?;
    let legacy = scenario.secret_data(TOKEN_SECRET).await?["token"].clone();
    let requesting = launch(&scenario).start().await?;
    wait_working(&scenario, |_| true).await?;
    requesting.stop().await?;

    let reading = from_secret(&scenario).start().await?;
    wait_working(&scenario, |kubeconfig| kubeconfig.token == legacy).await?;
    wait_synced(&reading, true).await?;
    let secret = scenario.get(SECRET, OUTPUT).await?;
    assert_eq!(secret["metadata"].get("annotations"), None);
    assert_eq!(secret.text("/type"), "cluster.x-k8s.io/secret");
    assert_eq!(reading.metrics().await?.value(EXPIRY, &[]), None);
    reading.stop().await?;

    requesting.restart().await?;
    wait_working(&scenario, |kubeconfig| kubeconfig.token != legacy).await?;
    scenario.finish().await
}

#[tokio::test]
async fn openshifts_newer_name_for_it_is_found_too() -> Result<()> {
    let scenario = plain().await?;
    launch(&scenario)
        .arg("--token-source=secret")
        .start()
        .await?;
    for name in ["cluster-capi-operator-secret", "capi-controllers-token"] {
        let token = e2e::random_hex(16)?;
        scenario
            .put_secret(name, &[("token", &token), ("ca.crt", "ca")])
            .await?;
        e2e::eventually(name, async || {
            anyhow::ensure!(crate::support::published(&scenario).await?.token == token);
            Ok(())
        })
        .await?;
    }
    scenario.finish().await
}
