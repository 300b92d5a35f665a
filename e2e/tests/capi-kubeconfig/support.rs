use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{CONFIG_MAP, SECRET};
use e2e::{
    Api, Kubeconfig, Launch, Mark, Object, Operator, Replica, Scenario, consistently, eventually,
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub const OUTPUT: &str = "demo-kubeconfig";
pub const ACCOUNT: &str = "capi-kubeconfig";
pub const TOKEN_SECRET: &str = "cluster-capi-operator-secret";
pub const LAST_REFRESH: &str = "cluster-api.openshift.io/last-token-refresh";
pub const EXPIRY: &str = "capi_kubeconfig_token_expiry_timestamp_seconds";
/// Renews every 1.8 s.
pub const RENEW_OFTEN: [&str; 2] = ["--token-lifetime=10m", "--token-renew-at=0.003"];

pub async fn plain() -> Result<Scenario> {
    let scenario = Scenario::new(Operator::CapiKubeconfig).await?;
    // Its creation would cause a reconcile that tests do not count on.
    scenario.wait_exists(CONFIG_MAP, "kube-root-ca.crt").await?;
    Ok(scenario)
}

pub fn launch(scenario: &Scenario) -> Launch<'_> {
    scenario.launch().arg("--cluster-name=demo")
}

pub async fn published(api: &Api) -> Result<Kubeconfig> {
    let data = api.secret_data(OUTPUT).await?;
    Kubeconfig::parse(data.get("value").map_or("", String::as_str))
}

/// Cluster API's health probe.
pub async fn probe(kubeconfig: &Kubeconfig) -> Result<()> {
    Api::new(kubeconfig.clone())?.read("/").await.map(drop)
}

/// Waits for a kubeconfig that `accept` likes and that works.
pub async fn wait_working(api: &Api, accept: impl Fn(&Kubeconfig) -> bool) -> Result<Kubeconfig> {
    eventually("a working kubeconfig", async || {
        let kubeconfig = published(api).await?;
        ensure!(accept(&kubeconfig), "it is not the expected one");
        probe(&kubeconfig).await?;
        Ok(kubeconfig)
    })
    .await
}

/// Waits for an Event about the kubeconfig's Secret with this reason that mentions `text`.
pub async fn wait_note(api: &Api, reason: &str, text: &str) -> Result<()> {
    eventually(&format!("{reason}: {text}"), async || {
        let events = api.events(SECRET, OUTPUT).await?;
        let matches = |e: &Value| e["reason"] == reason && e.text("/note").contains(text);
        ensure!(events.iter().any(matches), "{events:?}");
        Ok(())
    })
    .await
}

pub async fn wait_synced(operator: &Replica, synced: bool) -> Result<()> {
    eventually(&format!("synced to be {synced}"), async || {
        let value = operator
            .metrics()
            .await?
            .value("capi_kubeconfig_synced", &[]);
        ensure!(value == Some(synced.into()), "{value:?}");
        Ok(())
    })
    .await
}

/// A TokenRequest counts as a write.
pub async fn assert_no_writes(scenario: &Scenario, since: Mark) -> Result<()> {
    consistently("no write", Duration::from_secs(1), async || {
        let writes = scenario.writes_since(since)?;
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await
}

/// Creates the token Secret and waits until Kubernetes has filled it.
pub async fn create_token_secret(api: &Api) -> Result<Value> {
    api.create(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": TOKEN_SECRET,
            "annotations": {"kubernetes.io/service-account.name": ACCOUNT},
        },
        "type": "kubernetes.io/service-account-token",
    }))
    .await?;
    let filled = |secret: &Value| !secret.text("/data/token").is_empty();
    api.wait_for(SECRET, TOKEN_SECRET, filled).await
}

/// Makes the token Secret 31 minutes old.
pub async fn age_token_secret(api: &Api) -> Result<Value> {
    let then = Timestamp::now().checked_sub(Duration::from_mins(31))?;
    let stamp = json!({"metadata": {"annotations": {LAST_REFRESH: then.to_string()}}});
    api.patch(SECRET, TOKEN_SECRET, stamp).await
}

/// A scenario whose Role names `to` wherever the shipped one names `from`.
pub async fn with_resource_name(from: &str, to: &str) -> Result<Scenario> {
    let shipped = serde_json::to_string(&Operator::CapiKubeconfig.render("").await?)?;
    let edited = serde_json::from_str(&shipped.replace(from, to))?;
    let builder = Scenario::builder(Operator::CapiKubeconfig);
    builder.manifests(edited).build().await
}
