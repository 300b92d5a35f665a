//! Passes upstream's installations to ours and back, before and after their specs change.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use e2e::ironic::{self, Children};
use e2e::kinds::{IRONIC, SECRET};
use e2e::{Api, Object, Port, Scenario, progress};
use serde_json::{Value, json};

use super::{NEVER_READY_UPSTREAM, PATIENCE, Specs, differences, settle, start};
use crate::allowed::{Allowed, Verdict};
use crate::{Peer, diff};

/// `fresh` are the objects that ours makes for the same specs from nothing.
pub async fn check(
    scenario: &Scenario,
    peer: &Peer,
    specs: &Specs,
    fresh: &BTreeMap<String, Children>,
) -> Result<()> {
    let before = restart_causes(scenario).await?;
    let port = Port::reserve()?;
    ironic::leave_webhook_behind(scenario, &port).await?;
    progress::step(
        "Taking over, with upstream's webhook left behind",
        take_over(scenario),
    )
    .await?;
    unchanged(&before, scenario, specs, &[]).await?;
    ironic::remove_webhook(scenario).await?;
    progress::step("Handing back", hand_back(scenario, peer)).await?;
    unchanged(&before, scenario, specs, &[]).await?;

    progress::step(
        "Taking over again, and changing every spec",
        change_specs(scenario, specs),
    )
    .await?;
    let mut verdict = Verdict::new(&[]);
    for (name, mut objects) in ironic::children(scenario).await? {
        let mut expected = fresh.get(&name).cloned().unwrap_or_default();
        for objects in [&mut objects, &mut expected] {
            keep_what_converges(objects);
        }
        verdict.add(
            &name,
            &Value::Null,
            diff::between(&json!(expected), &json!(objects)),
        );
    }
    verdict.conclude()?;

    let before = restart_causes(scenario).await?;
    progress::step("Handing back our own templates", hand_back(scenario, peer)).await?;
    unchanged(&before, scenario, specs, differences::HANDING_BACK).await?;
    println!("No other pod template and no credentials changed when the operators did.");
    Ok(())
}

/// Finished Jobs and the switch configuration stay as upstream made them, and digests differ
/// between the two namespaces.
fn keep_what_converges(objects: &mut Children) {
    objects.retain(|name, _| !name.starts_with("Job ") && !name.ends_with("-switch-config"));
    for object in objects.values_mut() {
        if let Some(labels) = object
            .pointer_mut("/metadata/labels")
            .and_then(serde_json::Value::as_object_mut)
        {
            labels.retain(|name, _| !name.starts_with(differences::DIGEST_LABELS));
        }
    }
    let roles = [
        "switch-config",
        "switch-credentials",
        "database-secret",
        "database-tls",
    ];
    for role in roles {
        let path = format!("/spec/template/metadata/annotations/ironic.metal3.io~1{role}-version");
        for object in objects.values_mut() {
            if let Some(digest) = object.pointer_mut(&path) {
                *digest = json!("present");
            }
        }
    }
}

async fn take_over(scenario: &Scenario) -> Result<()> {
    let operator = start(scenario).await?;
    reported_by(scenario, |message| !is_upstreams(message)).await?;
    settle(scenario, &operator, &[]).await?;
    operator.stop().await
}

async fn hand_back(scenario: &Scenario, peer: &Peer) -> Result<()> {
    let manager = ironic::start_peer(scenario, &peer.program).await?;
    reported_by(scenario, is_upstreams).await?;
    settle(scenario, &manager, &NEVER_READY_UPSTREAM).await?;
    manager.kill().await
}

/// Adds an option that changes nothing, so that each installation should equal a fresh one.
async fn change_specs(scenario: &Scenario, specs: &Specs) -> Result<()> {
    let operator = start(scenario).await?;
    for (name, spec) in specs {
        let options = [spec.items("/extraConfig"), &[json!({"name": "ignored"})]].concat();
        scenario
            .patch(IRONIC, name, json!({"spec": {"extraConfig": options}}))
            .await?;
    }
    settle(scenario, &operator, &[]).await?;
    operator.stop().await
}

fn is_upstreams(message: &str) -> bool {
    message.starts_with("ironic: ")
}

/// Each operator ends a reconcile by putting its own words into the condition.
async fn reported_by(api: &Api, wrote: fn(&str) -> bool) -> Result<()> {
    e2e::eventually_within("a reconcile of every Ironic", PATIENCE, async || {
        for ironic in api.list(IRONIC).await? {
            let message = ironic.condition("Ready").text("/message");
            ensure!(wrote(message), "{}: {message}", ironic.name());
        }
        Ok(())
    })
    .await
}

/// Every pod template, every Secret's data, and which Secret each Ironic names.
async fn restart_causes(api: &Api) -> Result<Value> {
    let mut causes = ironic::pod_templates(api).await?;
    for secret in api.list(SECRET).await? {
        causes.insert(format!("Secret {}", secret.name()), secret["data"].clone());
    }
    for ironic in api.list(IRONIC).await? {
        let credentials = ironic["spec"]["apiCredentialsName"].clone();
        causes.insert(format!("Ironic {}", ironic.name()), credentials);
    }
    Ok(causes.into())
}

async fn unchanged(
    before: &Value,
    api: &Api,
    specs: &Specs,
    allowed: &'static [Allowed],
) -> Result<()> {
    let mut verdict = Verdict::new(allowed);
    for difference in diff::between(before, &restart_causes(api).await?) {
        let owns = |name: &str| difference.path.contains(&format!(" {name}-service."));
        let spec = specs
            .iter()
            .find(|(name, _)| owns(name))
            .map(|(_, spec)| spec);
        verdict.add("changed", spec.unwrap_or(&Value::Null), vec![difference]);
    }
    verdict.conclude()
}
