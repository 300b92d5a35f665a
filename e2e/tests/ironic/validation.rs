//! The rules, as the operator applies them to whatever the API server has stored.

use anyhow::Result;
use e2e::ironic;
use e2e::kinds::IRONIC;
use e2e::{ApiError, Mark, Object};
use serde_json::json;

use crate::fixture::{NAME, Site, WORKLOAD, spec, with};

/// Our CRD refuses most of these itself. Upstream's leaves most to the operator.
#[tokio::test]
async fn no_invalid_spec_gets_a_child_and_every_violation_is_named() -> Result<()> {
    let site = Site::new().await?;
    site.start().await?;
    let cases = ironic::testdata("invalid.yaml")?;
    for (name, case) in cases.as_object().into_iter().flatten() {
        if let Err(error) = site.create(ironic::manifest(name, &case["spec"])).await {
            let code = error.downcast_ref::<ApiError>().map(|refusal| refusal.code);
            assert!(
                code == Some(422) && case["operatorOnly"].is_null(),
                "{error}"
            );
            continue;
        }
        let ironic = site
            .wait_reason(IRONIC, name, "Ready", "DeploymentFailed")
            .await?;
        let message = ironic.condition("Ready").text("/message");
        for field in case.items("/fields") {
            assert!(
                message.contains(&format!("spec.{}: ", field.text(""))),
                "{name}: {message}"
            );
        }
    }
    let mut writes = site.writes_since(Mark::START)?;
    writes.retain(|write| !["ironics", "events"].contains(&write.resource.as_str()));
    assert!(writes.is_empty(), "{writes:#?}");
    site.finish().await
}

#[tokio::test]
async fn from_good_to_bad_and_back_leaves_the_pod_alone() -> Result<()> {
    let site = Site::new().await?;
    site.launch().start().await?;
    let good = spec("database")?;
    site.install(&good).await?;
    let template = site.template(WORKLOAD).await?;
    let cases = ironic::testdata("invalid.yaml")?;
    for (changes, cause) in [
        (&json!({"highAvailability": true}), "--feature-gates"),
        (&cases["dhcp-shared-address"]["spec"], "overlaps"),
        (&cases["ca-without-that-key"]["spec"], "has no key"),
        (
            &cases["replacement-without-image"]["spec"],
            "image: is required",
        ),
    ] {
        site.put(&with(&good, changes)).await?;
        site.wait_failed(cause).await?;
        site.put(&good).await?;
        site.wait_condition(IRONIC, NAME, "Ready", "True").await?;
    }
    site.wait_event("InvalidSpec").await?;
    assert_eq!(site.template(WORKLOAD).await?, template);
    site.finish().await
}

#[tokio::test]
async fn a_database_cannot_be_swapped_by_removing_it_and_adding_another() -> Result<()> {
    let mut spec = spec("database")?;
    let (site, operator) = Site::installed(&spec).await?;
    operator.stop().await?;
    site.put(&json!({"version": "38.0"})).await?;
    spec["database"]["host"] = json!("elsewhere");
    site.put(&spec).await?;
    operator.restart().await?;
    site.wait_failed("spec.database.host: cannot be changed")
        .await?;
    site.finish().await
}

#[tokio::test]
async fn an_ironic_without_a_spec_is_installed() -> Result<()> {
    let site = Site::new().await?;
    site.start().await?;
    site.create(
        json!({"apiVersion": IRONIC.api_version, "kind": IRONIC.kind, "metadata": {"name": NAME}}),
    )
    .await?;
    ironic::workloads::settle(&site).await?;
    assert_eq!(
        site.template(WORKLOAD).await?["spec"]["containers"][0]["ports"][0]["containerPort"],
        6385
    );
    site.finish().await
}
