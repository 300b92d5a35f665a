//! An operator that lacks a right says which, and is not Ready until it has it.

use anyhow::{Context, Result};
use e2e::kinds::{CLUSTER_ROLE, ROLE};
use e2e::{Object, Operator, Scenario};
use serde_json::{Value, json};

/// Starts the operator with `verb` taken from each rule about `resource`, then gives it back.
async fn starts_without(operator: Operator, verb: &str, resource: &str) -> Result<()> {
    let scenario = Scenario::new(operator).await?;
    scenario.allow_forbidden(resource);
    let mut roles = Vec::new();
    for role in scenario.list(ROLE).await? {
        roles.push((ROLE, role));
    }
    let name = format!("{}-{}", operator.binary_name(), scenario.namespace());
    roles.extend(
        scenario
            .find(CLUSTER_ROLE, &name)
            .await?
            .map(|role| (CLUSTER_ROLE, role)),
    );
    for (kind, role) in &roles {
        let mut kept = role.items("/rules").to_vec();
        for rule in kept
            .iter_mut()
            .filter(|rule| rule.items("/resources").contains(&json!(resource)))
        {
            rule["verbs"]
                .as_array_mut()
                .context("no verbs")?
                .retain(|each: &Value| each != verb);
        }
        kept.retain(|rule| !rule.items("/verbs").is_empty());
        scenario
            .patch(*kind, role.name(), json!({"rules": kept}))
            .await?;
    }

    let replica = scenario
        .launch()
        .for_work()
        .arg("--leader-elect")
        .spawn()
        .await?;
    replica
        .wait_not_ready(&format!("{verb} {resource}"))
        .await?;
    replica.wait_log("not ready, because").await?;

    for (kind, role) in &roles {
        scenario
            .patch(*kind, role.name(), json!({"rules": role["rules"]}))
            .await?;
    }
    replica.ready().await?;
    scenario.finish().await
}

e2e::test_each_operator!(one_that_can_never_lead_is_not_ready);
async fn one_that_can_never_lead_is_not_ready(operator: Operator) -> Result<()> {
    starts_without(operator, "create", "leases").await
}

e2e::test_each_operator!(one_that_lacks_another_right_is_not_ready);
async fn one_that_lacks_another_right_is_not_ready(operator: Operator) -> Result<()> {
    starts_without(operator, "create", "events").await
}
