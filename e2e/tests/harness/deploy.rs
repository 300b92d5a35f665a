//! What `deploy/` ships, beyond the RBAC that every other test runs under.

use anyhow::{Context, Result};
use e2e::kinds::NAMESPACE;
use e2e::{Object, Operator, Scenario};
use serde_json::json;

#[tokio::test]
async fn each_deployment_is_valid_and_its_pod_is_admitted_as_restricted() -> Result<()> {
    for &operator in Operator::ALL {
        let scenario = Scenario::new(operator).await?;
        let labels =
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        scenario
            .patch(NAMESPACE, scenario.namespace(), labels)
            .await?;

        let deployment = scenario
            .manifests()
            .iter()
            .find(|object| object["kind"] == "Deployment");
        let spec = &deployment.context("no Deployment")?["spec"];
        let metadata = json!({"name": "shipped"});
        for object in [
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec["template"]["spec"]}),
        ] {
            let path = format!(
                "{}?dryRun=All&fieldValidation=Strict",
                scenario.collection_of(&object).await?
            );
            scenario
                .call("POST", &path, "application/json", &object)
                .await
                .context(operator)?;
        }
        scenario.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn no_role_has_a_wildcard() -> Result<()> {
    for &operator in Operator::ALL {
        let manifests = operator.render("").await?;
        let rules: Vec<_> = manifests
            .iter()
            .flat_map(|object| object.items("/rules"))
            .collect();
        assert!(!rules.is_empty(), "{operator} has no rules");
        for rule in rules {
            assert!(!rule.to_string().contains('*'), "{operator}: {rule}");
        }
    }
    Ok(())
}
