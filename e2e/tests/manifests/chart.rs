use anyhow::Result;
use e2e::{Object, Operator, Overlay, Scratch, manifests, process, programs, workspace_root};
use serde_json::{Value, json};

use crate::{COMPONENTS, by_identity, only};

async fn helm(args: &[&str], values: &Value) -> Result<String> {
    let scratch = Scratch::new()?;
    let mut helm = programs::HELM.command().await?;
    helm.args(args)
        .arg(workspace_root().join("deploy"))
        .arg("--values")
        .arg(scratch.write("values.json", values.to_string())?);
    process::run(helm).await
}

async fn template(values: &Value) -> Result<Vec<Value>> {
    manifests::parse(&helm(&["template", "quintet"], values).await?)
}

#[tokio::test]
async fn each_switch_gives_the_objects_that_kustomize_gives() -> Result<()> {
    for operator in Operator::ALL {
        let chart = template(&json!({operator.name(): {"enabled": true}})).await?;
        assert_eq!(by_identity(chart), by_identity(operator.render("").await?));
    }
    Ok(())
}

#[tokio::test]
async fn with_everything_on_it_equals_the_five_with_every_component() -> Result<()> {
    let on = json!({"enabled": true});
    let mut values =
        json!({"highAvailability": on, "otlp": on, "monitoring": on, "networkPolicy": on});
    let mut expected = Vec::new();
    for &operator in Operator::ALL {
        values[operator.name()] = on.clone();
        expected.extend(
            Overlay::with_components(operator, &COMPONENTS)?
                .render()
                .await?,
        );
    }
    assert_eq!(by_identity(template(&values).await?), by_identity(expected));
    helm(&["lint", "--strict"], &values).await.map(drop)
}

#[tokio::test]
async fn the_job_builders_value_or_flag_gives_what_its_component_gives() -> Result<()> {
    let overlay = Overlay::with_components(Operator::FleetGitops, &["job-builder"])?;
    let expected = by_identity(overlay.render().await?);
    for own in [
        json!({"enabled": true, "jobBuilder": {"enabled": true}}),
        json!({"enabled": true, "args": ["--bundle-builder=job"]}),
    ] {
        assert_eq!(
            by_identity(template(&json!({"fleet-gitops": own})).await?),
            expected
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_namespace_of_ones_own_choosing_is_used_and_not_created() -> Result<()> {
    let values = json!({"entitlement": {"enabled": true, "namespace": "flux-system"}});
    let chart = template(&values);
    let overlay = Overlay::new(&json!({"resources": ["deploy/replace-upstream/entitlement"]}))?;
    assert_eq!(
        by_identity(chart.await?),
        by_identity(overlay.render().await?)
    );
    Ok(())
}

#[tokio::test]
async fn an_operators_values_reach_its_objects() -> Result<()> {
    let objects = template(&json!({
        "image": {"registry": "registry.example.com/team/", "tag": "next", "pullSecrets": ["pull"]},
        "monitoring": {"enabled": true, "labels": {"release": "prometheus"}},
        "entitlement": {
            "enabled": true,
            "args": ["--log-format=json"],
            "env": [{"name": "RUNTIME_NAMESPACE", "value": "other"}],
            "resources": {"limits": {"memory": "1Gi"}},
            "nodeSelector": {"pool": "system"},
            "tolerations": [{"operator": "Exists"}],
            "priorityClassName": "high",
            "serviceAccountAnnotations": {"example.com/role": "metering"},
        },
    }))
    .await?;
    let pod = &only(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!(pod["nodeSelector"], json!({"pool": "system"}));
    assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));
    assert_eq!(pod["priorityClassName"], "high");
    let container = &pod["containers"][0];
    assert_eq!(
        container["image"],
        "registry.example.com/team/entitlement-operator:next"
    );
    assert_eq!(
        container["args"],
        json!(["--leader-elect", "--log-format=json"])
    );
    assert_eq!(
        container["env"],
        json!([{"name": "RUNTIME_NAMESPACE", "value": "other"}])
    );
    assert_eq!(container.text("/resources/limits/memory"), "1Gi");
    assert_ne!(container.text("/resources/requests/memory"), "");
    let account = &only(&objects, "ServiceAccount")["metadata"];
    assert_eq!(
        account["annotations"],
        json!({"example.com/role": "metering"})
    );
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        assert_eq!(
            only(&objects, kind)["metadata"]["labels"]["release"],
            "prometheus"
        );
    }
    Ok(())
}

#[tokio::test]
async fn mistaken_values_are_refused_by_name() {
    for (values, named) in [
        (json!({}), "enable at least one operator"),
        (json!({"ironik": {"enabled": true}}), "ironik"),
        (json!({"ironic": {"enabled": "yes"}}), "ironic/enabled"),
        (
            json!({"ironic": {"enabled": true, "replicas": 2}}),
            "replicas",
        ),
        (json!({"otlp": {"protocol": "udp"}}), "otlp/protocol"),
    ] {
        let error = template(&values).await.unwrap_err().to_string();
        assert!(error.contains(named), "{values}: {error}");
    }
}

#[test]
fn the_chart_has_the_workspaces_version() -> Result<()> {
    let chart = manifests::read_file(&workspace_root().join("deploy/Chart.yaml"))?;
    assert_eq!(chart[0]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(chart[0]["appVersion"], env!("CARGO_PKG_VERSION"));
    Ok(())
}
