use anyhow::Result;
use e2e::{Api, ControlPlane, Object, Operator, Overlay, random_hex};
use serde_json::{Value, json};

use crate::{COMPONENTS, by_identity, only};

async fn render(dir: &str) -> Result<Vec<Value>> {
    Overlay::new(&json!({"resources": [dir]}))?.render().await
}

#[tokio::test]
async fn all_is_the_five_and_no_two_share_an_object() -> Result<()> {
    let mut separate = Vec::new();
    for operator in Operator::ALL {
        separate.extend(operator.render("").await?);
    }
    assert_eq!(
        by_identity(render("deploy/all").await?),
        by_identity(separate)
    );
    Ok(())
}

#[tokio::test]
async fn an_operator_keeps_to_a_restricted_namespace_of_its_own() -> Result<()> {
    for operator in Operator::ALL {
        let objects = operator.render("").await?;
        let namespace = only(&objects, "Namespace");
        assert_eq!(namespace.name(), format!("quintet-{operator}"));
        let level = &namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"];
        assert_eq!(level, "restricted");
        assert_all_in(&objects, namespace.name());
        // Deleting a CRD would delete every user's objects of its kind.
        assert!(
            objects
                .iter()
                .all(|object| object["kind"] != "CustomResourceDefinition")
        );
    }
    Ok(())
}

#[tokio::test]
async fn each_container_has_this_version_probes_limits_and_an_election() -> Result<()> {
    for operator in Operator::ALL {
        let objects = operator.render("").await?;
        let container = &only(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
        let image = format!("{}:{}", operator.binary_name(), env!("CARGO_PKG_VERSION"));
        assert_eq!(container["image"], image);
        assert!(container.items("/args").contains(&"--leader-elect".into()));
        for field in [
            "/livenessProbe/httpGet/path",
            "/readinessProbe/httpGet/path",
            "/resources/requests/cpu",
            "/resources/requests/memory",
            "/resources/limits/memory",
        ] {
            assert_ne!(container.text(field), "", "{operator} lacks {field}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_overlay_lives_in_upstreams_namespace_and_does_not_own_it() -> Result<()> {
    for (operator, namespace) in [
        (Operator::Entitlement, "flux-system"),
        (Operator::CapiKubeconfig, "openshift-cluster-api"),
        (Operator::GitReceiver, "gitops-reverser"),
        (Operator::Ironic, "ironic-standalone-operator-system"),
        (Operator::FleetGitops, "cattle-fleet-system"),
    ] {
        let objects = render(&format!("deploy/replace-upstream/{operator}")).await?;
        assert!(objects.iter().all(|object| object["kind"] != "Namespace"));
        assert_all_in(&objects, namespace);
        let text = Value::from(objects).to_string();
        assert!(!text.contains(&format!("quintet-{operator}")), "{text}");
    }
    Ok(())
}

#[tokio::test]
async fn components_select_the_operator_that_they_are_added_to() -> Result<()> {
    for &operator in Operator::ALL {
        let objects = Overlay::with_components(operator, &COMPONENTS)?
            .render()
            .await?;
        let text = json!(objects).to_string();
        assert!(!text.contains("OPERATOR"), "{text}");
        assert_all_in(&objects, &format!("quintet-{operator}"));

        let deployment = &only(&objects, "Deployment")["spec"];
        let pods = &deployment["selector"];
        assert_eq!(deployment["replicas"], 2);
        let spread = &deployment["template"]["spec"]["topologySpreadConstraints"][0];
        assert_eq!(spread["labelSelector"], *pods);
        assert_eq!(
            only(&objects, "PodDisruptionBudget")["spec"]["selector"],
            *pods
        );
        assert_eq!(
            only(&objects, "NetworkPolicy")["spec"]["podSelector"],
            *pods
        );

        let monitor = &only(&objects, "ServiceMonitor")["spec"];
        let scraped = objects.iter().filter(|service| {
            service["kind"] == "Service"
                && service["metadata"]["labels"] == monitor["selector"]["matchLabels"]
                && service["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]
        });
        assert_eq!(scraped.count(), 1, "{operator}");
    }
    Ok(())
}

#[tokio::test]
async fn the_network_policy_opens_every_port_that_a_service_targets() -> Result<()> {
    for &operator in Operator::ALL {
        let overlay = Overlay::with_components(operator, &["network-policy"])?;
        let objects = overlay.render().await?;
        let rules = only(&objects, "NetworkPolicy").items("/spec/ingress");
        let open = rules.iter().flat_map(|rule| rule.items("/ports"));
        let open: Vec<_> = open.map(|port| &port["port"]).collect();
        for port in objects
            .iter()
            .flat_map(|object| object.items("/spec/ports"))
        {
            assert!(open.contains(&&port["targetPort"]), "{operator}: {port}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_api_server_accepts_every_component_and_jaeger() -> Result<()> {
    let namespace = format!("manifests-{}", random_hex(6)?);
    let api = ControlPlane::shared()?.admin()?.in_namespace(&namespace);
    api.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))
        .await?;
    let overlay = Overlay::with_components(Operator::FleetGitops, &COMPONENTS)?;
    for object in [overlay.render().await?, render("deploy/jaeger").await?].concat() {
        let is_namespaced = !object["metadata"]["namespace"].is_null();
        if is_namespaced && !object.text("/apiVersion").starts_with("monitoring.") {
            dry_run(&api, object).await?;
        }
    }
    api.delete(e2e::kinds::NAMESPACE, &namespace).await
}

async fn dry_run(api: &Api, mut object: Value) -> Result<()> {
    object["metadata"]["namespace"] = api.namespace().into();
    let collection = api.collection_of(&object).await?;
    let path = format!("{collection}?dryRun=All&fieldValidation=Strict");
    let created = api.call("POST", &path, "application/json", &object);
    created.await.map(drop)
}

/// Every object that has a namespace, and every subject of a binding, has this one.
fn assert_all_in(objects: &[Value], namespace: &str) {
    for object in objects {
        let subjects = object.items("/subjects").iter();
        for place in subjects.chain([&object["metadata"]]) {
            let found = place["namespace"].as_str().unwrap_or(namespace);
            assert_eq!(found, namespace, "{object}");
        }
    }
}
