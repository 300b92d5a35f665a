//! Receivers and targets in the cluster.

use anyhow::{Result, ensure};
use e2e::kinds::{CLUSTER_ROLE, GIT_RECEIVER, GIT_REPO};
use e2e::{Api, Crds, Kind, Object, Operator, Replica, Scenario, eventually, manifests};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub const GIT_REPOSITORY: Kind = Kind::new("source.toolkit.fluxcd.io/v1", "GitRepository");

/// The colon makes it suit Azure DevOps too.
pub const TOKEN: &str = "hook:s3cr3t-token";
pub const SHOP: &str = "https://git.example/acme/shop.git";

pub const DELIVERIES: &str = "gitopsreverser_receiver_deliveries_total";
pub const DROPPED: &str = "gitreceiver_dropped_deliveries_total";
pub const CONDITION: &str = "gitopsreverser_resource_condition";

pub fn flux_crd() -> Result<Crds> {
    let crds = manifests::parse(include_str!("flux-crd.yaml"))?;
    Ok(crds.into_iter().fold(Crds::none(), Crds::with))
}

/// A scenario on the shared control plane, which then serves Flux's kind too.
///
/// Add targets before starting the operator: once it is ready, it is sure to know them.
pub async fn scenario() -> Result<Scenario> {
    static FLUX: OnceCell<()> = OnceCell::const_new();
    let scenario = Scenario::new(Operator::GitReceiver).await?;
    FLUX.get_or_try_init(async || flux_crd()?.install(&scenario).await)
        .await?;
    Ok(scenario)
}

/// A commit name that is easy to recognise.
pub fn commit(number: usize) -> String {
    format!("{number:c>40}")
}

/// A receiver whose Secret has its name.
pub fn receiver(name: &str, host: &str) -> Value {
    json!({
        "apiVersion": GIT_RECEIVER.api_version,
        "kind": GIT_RECEIVER.kind,
        "metadata": {"name": name},
        "spec": {"type": host, "secretRef": {"name": name}},
    })
}

/// Adds a receiver, and its Secret with [`TOKEN`].
pub async fn add_receiver(api: &Api, name: &str, host: &str) -> Result<()> {
    api.put_secret(name, &[("token", TOKEN)]).await?;
    api.apply(receiver(name, host)).await.map(drop)
}

pub async fn add_flux(api: &Api, name: &str, url: &str, selector: Value) -> Result<()> {
    let object = json!({
        "apiVersion": GIT_REPOSITORY.api_version,
        "kind": GIT_REPOSITORY.kind,
        "metadata": {"name": name, "annotations": {"example.com/owner": "shop"}},
        "spec": {"url": url, "ref": selector, "interval": "1h"},
    });
    api.apply(object).await.map(drop)
}

pub async fn add_fleet(api: &Api, name: &str, spec: Value) -> Result<()> {
    let object = json!({
        "apiVersion": GIT_REPO.api_version,
        "kind": GIT_REPO.kind,
        "metadata": {"name": name},
        "spec": spec,
    });
    api.apply(object).await.map(drop)
}

/// Adds a GitRepo named `shop` that follows the branch `main` of [`SHOP`].
pub async fn add_shop(api: &Api) -> Result<()> {
    add_fleet(api, "shop", json!({"repo": SHOP, "branch": "main"})).await
}

/// When a GitRepository was last woken, or `""`.
pub fn requested_at(repository: &Value) -> &str {
    repository.text("/metadata/annotations/reconcile.fluxcd.io~1requestedAt")
}

/// The commit that a GitRepo was last handed, or `""`.
pub async fn webhook_commit(api: &Api, name: &str) -> Result<String> {
    let repo = api.get(GIT_REPO, name).await?;
    Ok(repo.text("/status/webhookCommit").to_owned())
}

/// The names of the targets, of both kinds, that have ever been woken.
pub async fn woken(api: &Api) -> Result<Vec<String>> {
    let mut targets = api.list(GIT_REPOSITORY).await?;
    targets.extend(api.list(GIT_REPO).await?);
    targets.retain(|target| {
        !requested_at(target).is_empty() || target.pointer("/status/webhookCommit").is_some()
    });
    Ok(targets
        .iter()
        .map(|target| target.name().to_owned())
        .collect())
}

/// Waits until a receiver's Events are exactly these, each as `Type Reason`.
pub async fn wait_events(api: &Api, name: &str, expected: &[&str]) -> Result<()> {
    eventually(&format!("the Events {expected:?}"), async || {
        let events = api.events(GIT_RECEIVER, name).await?;
        let summary = |event: &Value| format!("{} {}", event.text("/type"), event.text("/reason"));
        let events: Vec<_> = events.iter().map(summary).collect();
        ensure!(events == expected, "{events:?}");
        Ok(())
    })
    .await
}

/// How many deliveries a counter has with this outcome, as text.
pub async fn counted(operator: &Replica, counter: &str, outcome: &str) -> Result<String> {
    let count = operator
        .metrics()
        .await?
        .value(counter, &[("outcome", outcome)]);
    Ok(count.unwrap_or_default().to_string())
}

/// Takes a resource out of the operator's cluster role. Returns the rules, for [`restore`].
pub async fn revoke(scenario: &Scenario, resource: &str) -> Result<Value> {
    scenario.allow_forbidden(resource.split('/').next().unwrap_or(resource));
    let role = scenario.get(CLUSTER_ROLE, &role_name(scenario)).await?;
    let mut rules = role.items("/rules").to_vec();
    rules.retain(|rule| rule["resources"] != json!([resource]));
    restore(scenario, rules.into()).await?;
    Ok(role["rules"].clone())
}

pub async fn restore(scenario: &Scenario, rules: Value) -> Result<()> {
    let patch = json!({"rules": rules});
    scenario
        .patch(CLUSTER_ROLE, &role_name(scenario), patch)
        .await
        .map(drop)
}

fn role_name(scenario: &Scenario) -> String {
    format!("gitreceiver-operator-{}", scenario.namespace())
}
