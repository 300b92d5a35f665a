use std::time::Duration;

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use e2e::kinds::{NAMESPACE, SECRET};
use e2e::{Mark, Object, Replica, Scenario, consistently, eventually, random_hex};
use serde_json::json;

pub const NAME: &str = "flux-operator-entitlement";
pub const OFFLINE: &str = "controlplane";
pub const AWS: &str = "controlplane-aws";

pub async fn namespace_uid(scenario: &Scenario) -> Result<String> {
    let namespace = scenario.get(NAMESPACE, scenario.namespace()).await?;
    Ok(namespace.text("/metadata/uid").into())
}

pub fn offline_token(vendor: &str, uid: &str) -> String {
    hex::encode(digest(&SHA256, format!("{vendor}-{uid}").as_bytes()))
}

/// Waits until the Secret holds exactly these entries, given in key order.
pub async fn wait_data(scenario: &Scenario, expected: &[(&str, &str)]) -> Result<()> {
    eventually("the Secret's data", async || {
        let data = scenario.secret_data(NAME).await?;
        let entries = data.iter().map(|(k, v)| (k.as_str(), v.as_str()));
        ensure!(entries.eq(expected.iter().copied()), "{data:?}");
        Ok(())
    })
    .await
}

pub async fn wait_metric(
    operator: &Replica,
    name: &str,
    labels: &[(&str, &str)],
    expected: f64,
) -> Result<()> {
    eventually(&format!("{name} to be {expected}"), async || {
        let value = operator.metrics().await?.value(name, labels);
        ensure!(value == Some(expected), "{value:?}");
        Ok(())
    })
    .await
}

pub async fn wait_valid(operator: &Replica, valid: bool) -> Result<()> {
    wait_metric(operator, "entitlement_token_valid", &[], valid.into()).await
}

/// Causes a reconcile without touching what the Secret holds.
pub async fn touch_secret(scenario: &Scenario, operator: &Replica) -> Result<()> {
    let before = operator.reconciles().await?;
    let touched = json!({"metadata": {"annotations": {"touched": random_hex(8)?}}});
    scenario.patch(SECRET, NAME, touched).await?;
    operator.wait_reconciles(before + 1.0).await
}

pub async fn annotate_namespace(scenario: &Scenario) -> Result<()> {
    let again = json!({"metadata": {"annotations": {"recheck": random_hex(8)?}}});
    let patched = scenario.patch(NAMESPACE, scenario.namespace(), again);
    patched.await.map(drop)
}

pub async fn assert_no_writes(scenario: &Scenario, since: Mark) -> Result<()> {
    consistently("no write", Duration::from_secs(1), async || {
        let writes = scenario.writes_since(since)?;
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await
}
