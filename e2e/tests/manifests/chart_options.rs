//! The chart does what the overlays and components do.

use anyhow::Result;
use e2e::{Object, Operator, Overlay};
use serde_json::{Value, json};

use crate::chart::template;
use crate::{by_identity, only};

async fn ensure_equal(operator: Operator, value: &str, overlay: Vec<Value>) -> Result<()> {
    let chart =
        template(&json!({operator.name(): {"enabled": true, value: {"enabled": true}}})).await?;
    // The two tools add a volume at different ends of the list.
    let [chart, overlay] = [chart, overlay].map(|mut objects| {
        for object in &mut objects {
            for list in ["volumes", "containers/0/volumeMounts"] {
                if let Some(Value::Array(items)) =
                    object.pointer_mut(&format!("/spec/template/spec/{list}"))
                {
                    items.sort_by_key(|item| item.text("/name").to_owned());
                }
            }
        }
        by_identity(objects)
    });
    assert_eq!(chart, overlay, "{operator}.{value}");
    Ok(())
}

#[tokio::test]
async fn openshift_kubeadm_and_tls_equal_kustomizes() -> Result<()> {
    let capi = Operator::CapiKubeconfig;
    ensure_equal(capi, "openshift", capi.render("openshift").await?).await?;
    for (operator, name) in [
        (capi, "kubeadm"),
        (Operator::GitReceiver, "tls"),
        (Operator::FleetGitops, "tls"),
    ] {
        let overlay = Overlay::with_components(operator, &[name])?;
        ensure_equal(operator, name, overlay.render().await?).await?;
    }
    Ok(())
}

#[tokio::test]
async fn aws_gets_its_role_product_and_key() -> Result<()> {
    let aws = json!({"enabled": true, "productCode": "code", "roleArn": "arn"});
    let objects = template(&json!({"entitlement": {"enabled": true, "aws": aws}})).await?;
    let account = only(&objects, "ServiceAccount");
    assert_eq!(
        account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"],
        "arn"
    );
    let pod = &only(&objects, "Deployment")["spec"]["template"]["spec"];
    assert!(
        pod.items("/containers/0/args")
            .contains(&json!("--aws-product-code=code"))
    );
    assert_eq!(
        pod.text("/containers/0/volumeMounts/0/mountPath"),
        "/etc/entitlement"
    );
    assert_eq!(pod.text("/volumes/0/configMap/name"), "aws-public-key");
    Ok(())
}

#[tokio::test]
async fn a_shard_is_a_deployment_of_its_own() -> Result<()> {
    let own =
        json!({"enabled": true, "shards": [{"id": "east", "nodeSelector": {"zone": "east"}}]});
    let objects = by_identity(template(&json!({"fleet-gitops": own})).await?);
    let [main, east] = ["", "-east"].map(|suffix| {
        &objects[&format!("Deployment quintet-fleet-gitops/fleet-gitops-operator{suffix}")]["spec"]
    });
    let is_east = |spec: &Value| {
        spec.items("/template/spec/containers/0/args")
            .contains(&json!("--shard-id=east"))
    };
    assert!(is_east(east) && !is_east(main));
    assert_ne!(east["selector"], main["selector"]);
    assert_eq!(east.text("/template/spec/nodeSelector/zone"), "east");
    Ok(())
}
