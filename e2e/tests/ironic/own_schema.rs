//! What our CRD adds to upstream's: rules, and two fields.

use anyhow::{Result, ensure};
use e2e::kinds::{CRD, IRONIC, JOB};
use e2e::{Crds, Object, Operator, eventually, ironic, manifests};
use serde_json::{Value, json};

use crate::fixture::{NAME, Site, WORKLOAD, container, spec, with};

/// The API server's answer to an Ironic that it does not keep.
async fn try_out(site: &Site, name: &str, spec: &Value) -> Result<Value> {
    let path = format!(
        "{}?dryRun=All&fieldValidation=Strict",
        site.path(IRONIC).await?
    );
    site.call(
        "POST",
        &path,
        "application/json",
        &ironic::manifest(name, spec),
    )
    .await
}

#[tokio::test]
async fn the_api_server_refuses_what_the_operator_would_and_nothing_else() -> Result<()> {
    let site = Site::new().await?;
    for (name, spec) in ironic::valid_specs()? {
        try_out(&site, &name, &spec).await?;
    }
    let cases = ironic::testdata("invalid.yaml")?;
    for (name, case) in cases.as_object().into_iter().flatten() {
        let refusal = try_out(&site, name, &case["spec"]).await.err();
        assert_eq!(
            refusal.is_none(),
            case["operatorOnly"] == true,
            "{name}: {refusal:?}"
        );
        // A rule that cannot be evaluated refuses too, but with no useful message.
        assert!(
            !format!("{refusal:?}").contains("evaluating rule"),
            "{name}: {refusal:?}"
        );
    }
    for (name, longest) in [("empty", 55), ("database", 45), ("networking-service", 44)] {
        try_out(&site, &"a".repeat(longest), &spec(name)?).await?;
        assert!(
            try_out(&site, &"a".repeat(longest + 1), &spec(name)?)
                .await
                .is_err()
        );
    }
    assert!(try_out(&site, "my.ironic", &json!({})).await.is_err());

    site.put(&spec("database")?).await?;
    let refusal = site.put(&spec("database-tls")?).await.unwrap_err();
    assert!(
        refusal.to_string().contains("cannot be changed"),
        "{refusal}"
    );
    site.finish().await
}

#[tokio::test]
async fn objects_stored_under_a_looser_schema_are_reported_on_and_can_be_deleted() -> Result<()> {
    let shipped = manifests::read_dir(&Operator::Ironic.deploy_dir().join("crds"))?.remove(0);
    let mut loose = shipped.clone();
    loose["spec"]["versions"][0]["schema"] = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let plane = ironic::start_plane(&Crds::none().with(loose)).await?;
    let site = Site::on(&plane).await?;
    let cases = ironic::testdata("invalid.yaml")?;
    let mut specs: Vec<_> = (cases.as_object().into_iter().flatten())
        .map(|(name, case)| (name.as_str(), case["spec"].clone()))
        .collect();
    specs.extend([
        ("my.ironic", json!({})),
        ("undecodable", json!({"nodeSelector": "workers"})),
    ]);
    for (name, spec) in &specs {
        let mut ironic = ironic::manifest(name, spec);
        ironic["metadata"]["finalizers"] = json!(["ironic.metal3.io"]);
        site.create(ironic).await?;
    }
    site.patch(CRD, shipped.name(), json!({"spec": shipped["spec"]}))
        .await?;
    eventually("the rules to apply", async || {
        ensure!(
            try_out(&site, NAME, &json!({"version": "1.0"}))
                .await
                .is_err()
        );
        Ok(())
    })
    .await?;

    site.start().await?;
    // Before Kubernetes 1.33, a rule that the spec breaks refuses the status too.
    let takes_status = site.read("/version").await?.text("/minor").parse::<u8>()? >= 33;
    for (name, _) in &specs {
        if takes_status {
            site.wait_reason(IRONIC, name, "Ready", "DeploymentFailed")
                .await?;
        }
        eventually("a Warning", async || {
            let events = site.events(IRONIC, name).await?;
            ensure!(events.iter().any(|event| event["type"] == "Warning"));
            Ok(())
        })
        .await?;
        site.delete(IRONIC, name).await?;
    }
    for (name, _) in &specs {
        site.wait_gone(IRONIC, name).await?;
    }
    site.finish().await
}

#[tokio::test]
async fn tolerations_and_merged_containers_come_and_go() -> Result<()> {
    let tolerations = json!([{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}]);
    let mount = json!({"name": "extra", "mountPath": "/extra"});
    let overrides = json!({"overrides": {
        "tolerations": tolerations,
        "containerOverrideMode": "merge",
        "containers": [{"name": "ironic", "volumeMounts": [mount]}],
        "volumes": [{"name": "extra", "emptyDir": {}}],
    }});
    let (site, _) = Site::installed(&with(&spec("database")?, &overrides)).await?;
    let job = site.get(JOB, "ironic-pre-none-to-38.0").await?;
    assert_eq!(job["spec"]["template"]["spec"]["tolerations"], tolerations);
    let merged = site.template(WORKLOAD).await?;
    assert_eq!(merged["spec"]["tolerations"], tolerations);

    site.install(&spec("database")?).await?;
    let plain = site.template(WORKLOAD).await?;
    assert_eq!(plain["spec"]["tolerations"], Value::Null);
    let mut expected = container(&plain, "ironic").clone();
    expected["volumeMounts"] = json!([expected.items("/volumeMounts"), &[mount]].concat());
    assert_eq!(*container(&merged, "ironic"), expected);
    site.finish().await
}
