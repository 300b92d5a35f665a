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

pub async fn template(values: &Value) -> Result<Vec<Value>> {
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
    let overlay = Overlay::new(
        &json!({"resources": ["deploy/replace-upstream/entitlement"], "transformers": ["deploy/side-by-side"]}),
    )?;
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
async fn the_usual_pod_and_service_values_reach_their_fields() -> Result<()> {
    let digest = format!("sha256:{}", "a".repeat(64));
    let spread = json!([{"topologyKey": "zone"}]);
    let volumes = json!([{"name": "cache", "ephemeral": {}}, {"name": "ca", "secret": {}}]);
    let objects = template(&json!({
        "highAvailability": {"enabled": true},
        "extraObjects": [{"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "{{ b }}"}}],
        "fleet-gitops": {
            "enabled": true, "replicas": 0, "highAvailability": {"enabled": false},
            "image": {"repository": "mirror.example/f", "tag": "2", "digest": digest, "pullPolicy": "Never"},
            "podLabels": {"team": "a", "app.kubernetes.io/name": "b"}, "podAnnotations": {"c": "d"},
            "affinity": {"nodeAffinity": {"a": "b"}}, "topologySpreadConstraints": spread,
            "volumes": volumes, "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
            "podSecurityContext": {"runAsUser": 1_000_680_000}, "securityContext": {"readOnlyRootFilesystem": false},
            "service": {"type": "LoadBalancer", "annotations": {"e": "f"}},
        },
    }))
    .await?;
    let labels = json!({"team": "a", "app.kubernetes.io/name": "fleet-gitops-operator"});
    let deployment = &only(&objects, "Deployment")["spec"];
    assert_eq!(deployment["replicas"], 0);
    for (pointer, expected) in [
        (
            "/metadata",
            json!({"labels": labels, "annotations": {"c": "d"}}),
        ),
        ("/spec/affinity/nodeAffinity/a", json!("b")),
        ("/spec/topologySpreadConstraints", spread),
        ("/spec/volumes", volumes),
        ("/spec/securityContext/runAsUser", json!(1_000_680_000)),
        ("/spec/securityContext/runAsNonRoot", json!(true)),
        (
            "/spec/containers/0/image",
            json!(format!("mirror.example/f:2@{digest}")),
        ),
        ("/spec/containers/0/imagePullPolicy", json!("Never")),
        ("/spec/containers/0/volumeMounts/1/mountPath", json!("/ca")),
        (
            "/spec/containers/0/securityContext/readOnlyRootFilesystem",
            json!(false),
        ),
    ] {
        assert_eq!(
            deployment["template"].pointer(pointer),
            Some(&expected),
            "{pointer}"
        );
    }
    let is_exposed = |object: &&Value| {
        object["spec"]["type"] == "LoadBalancer" && object["metadata"]["annotations"]["e"] == "f"
    };
    let exposed: Vec<_> = objects
        .iter()
        .filter(is_exposed)
        .map(Object::name)
        .collect();
    assert_eq!(exposed, ["fleet-gitops-operator-webhook"]);
    assert!(
        objects
            .iter()
            .all(|object| object["kind"] != "PodDisruptionBudget")
    );
    assert_eq!(only(&objects, "ConfigMap")["data"]["a"], "{{ b }}");
    Ok(())
}

#[tokio::test]
async fn a_setting_that_needs_other_rights_gets_them() -> Result<()> {
    let variable = json!([{"name": "WATCH_NAMESPACE", "value": "metal3"}]);
    for (key, value) in [
        (
            "args",
            json!(["--namespace=other", "--namespace", "metal3"]),
        ),
        ("env", variable),
    ] {
        let objects = template(&json!({"ironic": {"enabled": true, key: value}})).await?;
        let rbac: Vec<_> = objects
            .iter()
            .filter(|object| object.text("/kind").contains("Role"))
            .collect();
        assert_eq!(rbac.len(), 4);
        for object in rbac {
            assert_eq!(object["metadata"]["namespace"], "metal3", "{object}");
            assert!(
                object
                    .items("/subjects")
                    .iter()
                    .all(|subject| subject["namespace"] == "quintet-ironic")
            );
        }
    }

    let values = json!({"entitlement": {"enabled": true, "args": ["--manager-name=acme"]}});
    let role =
        &by_identity(template(&values).await?)["Role quintet-entitlement/entitlement-operator"];
    assert_eq!(
        role["rules"][0]["resourceNames"],
        json!(["acme-entitlement"])
    );

    let values = json!({"gitreceiver": {"enabled": true, "watchSecrets": {"enabled": true}}});
    let overlay = json!({"resources": ["deploy/gitreceiver"], "components": ["deploy/gitreceiver/watch-secrets"]});
    assert_eq!(
        by_identity(template(&values).await?),
        by_identity(Overlay::new(&overlay)?.render().await?)
    );
    Ok(())
}

#[tokio::test]
async fn an_ingress_and_a_route_lead_to_the_webhook_as_with_kustomize() -> Result<()> {
    for operator in [Operator::GitReceiver, Operator::FleetGitops] {
        let host = format!("{operator}.example.com");
        let route = json!({"enabled": true, "host": host, "parentRefs": [{"name": "gateway", "sectionName": "https"}]});
        let own = json!({"enabled": true, "ingress": {"enabled": true, "host": host}, "httpRoute": route});
        let objects = template(&json!({operator.name(): own})).await?;
        let is_webhook = |object: &&Value| {
            object["kind"] == "Service" && object["spec"]["ports"][0]["port"] == 80
        };
        let webhook = objects.iter().find(is_webhook).unwrap().name();
        assert_eq!(
            only(&objects, "Ingress").text("/spec/rules/0/http/paths/0/backend/service/name"),
            webhook
        );
        assert_eq!(
            only(&objects, "HTTPRoute").text("/spec/rules/0/backendRefs/0/name"),
            webhook
        );
        let components = ["ingress", "http-route"].map(|name| format!("deploy/{operator}/{name}"));
        let overlay = Overlay::new(
            &json!({"resources": [format!("deploy/{operator}")], "components": components}),
        )?;
        assert_eq!(by_identity(objects), by_identity(overlay.render().await?));
    }
    let ingress = json!({"enabled": true, "host": "*.a.example", "secretName": "own", "ingressClassName": "b"});
    let objects = template(&json!({"gitreceiver": {"enabled": true, "ingress": ingress}})).await?;
    let spec = &only(&objects, "Ingress")["spec"];
    assert_eq!(
        spec["tls"],
        json!([{"hosts": ["*.a.example"], "secretName": "own"}])
    );
    assert_eq!(
        (spec.text("/rules/0/host"), spec.text("/ingressClassName")),
        ("*.a.example", "b")
    );
    Ok(())
}

#[tokio::test]
async fn its_crds_are_the_generated_ones_and_ask_to_be_kept() -> Result<()> {
    let objects =
        template(&json!({"ironic": {"enabled": true, "crds": {"enabled": true}}})).await?;
    let crd = only(&objects, "CustomResourceDefinition");
    let shipped = manifests::read_dir(&Operator::Ironic.deploy_dir().join("crds"))?;
    // Helm writes 1.0 as 1.
    let text = |crd: &Value| {
        crd["spec"]
            .to_string()
            .replace(".0,", ",")
            .replace(".0}", "}")
    };
    assert_eq!(text(crd), text(&shipped[0]));
    assert_eq!(
        crd["metadata"]["annotations"]["helm.sh/resource-policy"],
        "keep"
    );
    Ok(())
}

#[tokio::test]
async fn mistaken_values_are_refused_by_name() {
    for (values, named) in [
        (json!({}), "enable at least one operator"),
        (json!({"ironik": {"enabled": true}}), "ironik"),
        (json!({"ironic": {"enabled": "yes"}}), "ironic/enabled"),
        (
            json!({"ironic": {"enabled": true, "replica": 2}}),
            "replica",
        ),
        (
            json!({"ironic": {"enabled": true, "ingress": {"enabled": true}}}),
            "has no webhook",
        ),
        (
            json!({"gitreceiver": {"enabled": true, "ingress": {"enabled": true}}}),
            "gitreceiver.ingress.host",
        ),
        (
            json!({"ironic": {"enabled": true, "shards": []}}),
            "only for fleet-gitops",
        ),
        (
            json!({"ironic": {"enabled": true, "replicas": 2, "args": ["--leader-elect=false"]}}),
            "would work at once",
        ),
        (
            json!({"entitlement": {"enabled": true, "aws": {"enabled": true}}}),
            "entitlement.aws.productCode",
        ),
        (
            json!({"ironic": {"enabled": true, "args": ["--namespace=$(OWN)"]}}),
            "by its name",
        ),
        (
            json!({"capi-kubeconfig": {"enabled": true, "args": ["--cluster-operator=a"]}}),
            "openshift.enabled",
        ),
        (
            json!({"fleet-gitops": {"enabled": true, "args": ["--listen=0"], "ingress": {"enabled": true, "host": "a.example"}}}),
            "no webhook could reach",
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
