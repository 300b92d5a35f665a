//! Taking over a running installation.
//!
//! These tests need no upstream program: they store what it would have, under its field manager.
//! `cargo xtask compare ironic` does the same with the real one.

use anyhow::Result;
use e2e::ironic::{self, workloads};
use e2e::kinds::{DEPLOYMENT, INGRESS, IRONIC, SECRET, SERVICE};
use e2e::{Mark, Object, Port, Replica};
use serde_json::{Value, json};

use crate::fixture::{NAME, NETWORKING, Site, WORKLOAD, container, digest, spec, with};

const CREDENTIALS: &str = "ironic-service-x7k2p";

impl Site {
    /// A site with a stopped operator, where upstream seems to have installed `spec`.
    async fn left_by_upstream(spec: &Value) -> Result<(Self, Replica)> {
        let site = Self::new().await?;
        let ironic = site.put(spec).await?;
        let owner = json!({"apiVersion": IRONIC.api_version, "kind": IRONIC.kind, "name": NAME, "uid": ironic["metadata"]["uid"]});
        let mut secret = ironic::testdata("linked.yaml")?[0].take();
        let generated = json!({"name": CREDENTIALS, "generateName": "ironic-service-", "ownerReferences": [owner]});
        secret["metadata"] = with(&secret["metadata"], &generated);
        site.create_as("manager", secret).await?;

        let operator = site.start().await?;
        workloads::settle(&site).await?;
        site.wait_event("IronicReady").await?;
        operator.stop().await?;
        for kind in [DEPLOYMENT, SERVICE, INGRESS] {
            for object in site.list(kind).await? {
                site.delete(kind, object.name()).await?;
                site.create_as("manager", as_upstream_writes(object))
                    .await?;
            }
        }
        workloads::finish_all(&site).await?;
        Ok((site, operator))
    }

    async fn upstream_patches(&self, template: &Value) -> Result<()> {
        let path = format!(
            "{}/{WORKLOAD}?fieldManager=manager",
            self.path(DEPLOYMENT).await?
        );
        let body = json!({"spec": {"template": template}});
        self.call(
            "PATCH",
            &path,
            "application/strategic-merge-patch+json",
            &body,
        )
        .await?;
        workloads::finish_all(self).await
    }

    /// Changes the Deployment's scale and strategy, and waits for both to be put back.
    async fn undoes_scaling(&self) -> Result<()> {
        let before = self.get(DEPLOYMENT, WORKLOAD).await?;
        let scaled = json!({"spec": {"replicas": 0, "strategy": {"type": "RollingUpdate"}}});
        self.patch(DEPLOYMENT, WORKLOAD, scaled).await?;
        self.wait_for(DEPLOYMENT, WORKLOAD, |now| now["spec"] == before["spec"])
            .await?;
        Ok(())
    }

    /// Starts ours, and checks that its first pass restarts nothing.
    async fn take_over(&self, operator: &Replica) -> Result<()> {
        let templates = ironic::pod_templates(self).await?;
        let credentials = self.secret_data(CREDENTIALS).await?;
        operator.restart().await?;
        operator.wait_reconciles(1.0).await?;
        workloads::settle(self).await?;
        assert_eq!(ironic::pod_templates(self).await?, templates);
        assert_eq!(self.credentials_name().await?, CREDENTIALS);
        assert_eq!(self.secret_data(CREDENTIALS).await?, credentials);
        Ok(())
    }
}

/// Undoes the differences that `docs/ironic.md` lists for pod templates.
fn as_upstream_writes(mut object: Value) -> Value {
    for field in ["resourceVersion", "uid", "managedFields"] {
        object["metadata"][field].take();
    }
    if let Some(labels) = object["metadata"]["labels"].as_object_mut() {
        labels.retain(|key, _| !key.starts_with("ironic.quintet.dev/"));
    }
    if object["kind"] == SERVICE.kind {
        object["spec"] = with(
            &object["spec"],
            &json!({"clusterIP": null, "clusterIPs": null}),
        );
    }
    let is_networking = object.name() == NETWORKING;
    let Some(template) = object.pointer_mut("/spec/template") else {
        return object;
    };
    template["spec"]["automountServiceAccountToken"].take();
    if let Some(annotations) = template["metadata"]["annotations"].as_object_mut() {
        let ours_only = |key: &str| {
            key.contains("-ca-")
                || key.contains("/database-")
                || (is_networking && key.contains("/api-"))
        };
        annotations.retain(|key, _| !ours_only(key));
    }
    for container in template["spec"]["containers"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        container["args"].take();
        container["resources"].take();
        let ports = container["ports"].as_array_mut().into_iter().flatten();
        for port in ports.filter(|port| port["name"] != "metrics" && !is_networking) {
            port["hostPort"] = port["containerPort"].clone();
        }
    }
    object
}

#[tokio::test]
async fn a_plain_installation_is_taken_over_at_once_and_then_loses_what_its_spec_loses()
-> Result<()> {
    let spec = with(&spec("ingress")?, &spec("node-selector")?);
    let (site, operator) = Site::left_by_upstream(&spec).await?;
    let theirs = json!({"example.com/note": "from a third party"});
    site.patch(INGRESS, NAME, json!({"metadata": {"annotations": theirs}}))
        .await?;
    site.take_over(&operator).await?;
    let message = site.ironic().await?.condition("Ready")["message"].clone();
    let message = message.text("");
    assert!(
        message.starts_with("Ironic 38.0 is available."),
        "{message}"
    );
    assert!(
        message.ends_with(": spec.automountServiceAccountToken"),
        "{message}"
    );

    site.install(&json!({"networking": {"ingress": {"host": "ironic.example.com"}}}))
        .await?;
    assert_eq!(
        site.template(WORKLOAD).await?["spec"]["nodeSelector"],
        Value::Null
    );
    let ingress = site.get(INGRESS, NAME).await?;
    assert_eq!(ingress["spec"]["ingressClassName"], Value::Null);
    assert_eq!(ingress["metadata"]["annotations"], theirs);
    site.install(&json!({})).await?;
    assert_eq!(site.find(INGRESS, NAME).await?, None);
    site.finish().await
}

#[tokio::test]
async fn fixes_to_the_template_wait_for_the_spec_to_change() -> Result<()> {
    let parts = [
        "ca-secrets",
        "networking-service",
        "override-containers",
        "pod-network",
    ];
    let spec = parts
        .iter()
        .try_fold(json!({}), |all, part| anyhow::Ok(with(&all, &spec(part)?)))?;
    let (site, operator) = Site::left_by_upstream(&spec).await?;
    let stale = json!({"metadata": {"labels": {"stale": "yes"}}, "spec": {"nodeSelector": {"stale": "yes"}}});
    site.upstream_patches(&stale).await?;
    let restart =
        json!({"spec": {"template": {"metadata": {"annotations": {"restartedAt": "noon"}}}}});
    site.patch(DEPLOYMENT, WORKLOAD, restart).await?;
    site.take_over(&operator).await?;
    let event = site.wait_event("ChangesDeferred").await?;
    for field in [
        "automountServiceAccountToken",
        "[sidecar].args",
        "hostPort",
        "labels.stale",
        "nodeSelector",
    ] {
        assert!(event.text("/note").contains(field), "{event}");
    }
    let mark = Mark::now();
    site.take_over(&operator).await?;
    site.stays_quiet(mark).await?;

    // A renewed certificate restarts the pod, as it would under upstream, and changes nothing else.
    let mut held = site.template(WORKLOAD).await?;
    ironic::renew(&site, "tls").await?;
    site.wait_for(DEPLOYMENT, WORKLOAD, |now| now["spec"]["template"] != held)
        .await?;
    let renewed = site.template(WORKLOAD).await?;
    held["metadata"]["annotations"]["ironic.metal3.io/tls-secret-version"] =
        digest(&renewed, "tls-secret").into();
    assert_eq!(renewed, held);

    site.install(&with(
        &spec,
        &json!({"inspection": {"collectors": ["logs"]}}),
    ))
    .await?;
    let fixed = site.template(WORKLOAD).await?;
    assert_eq!(fixed["spec"]["automountServiceAccountToken"], false);
    assert_ne!(digest(&site.template(NETWORKING).await?, "api-secret"), "");
    assert_eq!(container(&fixed, "sidecar")["args"], json!(["--verbose"]));
    assert_eq!(fixed["metadata"]["annotations"]["restartedAt"], "noon");
    for gone in ["stale", "hostPort"] {
        assert!(!fixed.to_string().contains(gone), "{fixed}");
    }
    site.finish().await
}

#[tokio::test]
async fn a_change_of_spec_counts_even_if_its_first_pass_fails() -> Result<()> {
    let mut spec = spec("ca-config-maps")?;
    let (site, operator) = Site::left_by_upstream(&spec).await?;
    spec["tls"]["certificateName"] = json!("late");
    site.put(&spec).await?;
    operator.restart().await?;
    site.wait_failed("Secret late does not exist").await?;
    operator.restart().await?;

    let identity = e2e::pki::Authority::new()?.issue(&["ironic"])?;
    let entries = [
        ("tls.crt", &*identity.certificate),
        ("tls.key", &*identity.key),
    ];
    site.put_secret("late", &entries).await?;
    let consent = json!({"metadata": {"labels": {ironic::CONSENT_LABEL: "true"}}});
    site.patch(SECRET, "late", consent).await?;
    workloads::settle(&site).await?;
    let template = site.template(WORKLOAD).await?;
    assert_ne!(digest(&template, "tls-secret"), "");
    assert_eq!(template["spec"]["automountServiceAccountToken"], false);
    site.finish().await
}

#[tokio::test]
async fn what_an_older_or_longer_running_upstream_left_restarts_nothing() -> Result<()> {
    let (site, operator) = Site::left_by_upstream(&spec("version-38")?).await?;
    // The pull policy dates from `latest`, and the variable from an earlier release of upstream.
    let older = json!({"name": "ironic", "imagePullPolicy": "Always", "env": [{"name": "OLDER", "value": "1"}]});
    site.upstream_patches(&json!({"spec": {"containers": [older]}}))
        .await?;
    site.take_over(&operator).await?;
    site.wait_event("ChangesDeferred").await?;
    site.finish().await
}

#[tokio::test]
async fn a_leftover_webhook_is_recognised_and_does_not_block_a_takeover() -> Result<()> {
    let (site, operator) = Site::left_by_upstream(&json!({})).await?;
    site.create(ironic::manifest("new", &json!({}))).await?;
    let (port, templates) = (Port::reserve()?, ironic::pod_templates(&site).await?);
    ironic::leave_webhook_behind(&site, &port).await?;
    operator.restart().await?;
    let advice = "kubectl delete validatingwebhookconfiguration";
    let says_how = |ironic: &Value| ironic.condition("Ready").text("/message").contains(advice);
    site.wait_for(IRONIC, "new", says_how).await?;
    operator.wait_reconciles(2.0).await?;
    assert!(ironic::is_ready(&site.ironic().await?));
    assert_eq!(ironic::pod_templates(&site).await?, templates);

    site.delete(IRONIC, NAME).await?;
    site.wait_for(IRONIC, NAME, says_how).await?;
    ironic::remove_webhook(&site).await?;
    site.wait_gone(IRONIC, NAME).await?;
    workloads::settle(&site).await?;
    site.finish().await
}

#[tokio::test]
async fn with_a_repeated_variable_scaling_is_undone_and_the_hold_ends_for_good() -> Result<()> {
    let spec = with(&spec("ca-secrets")?, &spec("extra-config-repeated")?);
    let (site, operator) = Site::left_by_upstream(&spec).await?;
    site.take_over(&operator).await?;
    site.wait_event("ChangesDeferred").await?;
    site.undoes_scaling().await?;

    site.install(&with(
        &spec,
        &json!({"inspection": {"collectors": ["logs"]}}),
    ))
    .await?;
    site.undoes_scaling().await?;
    let released = site.template(WORKLOAD).await?;
    assert_eq!(released["spec"]["automountServiceAccountToken"], false);
    ironic::renew(&site, "tls").await?;
    site.wait_for(DEPLOYMENT, WORKLOAD, |now| {
        digest(&now["spec"]["template"], "tls-secret") != digest(&released, "tls-secret")
    })
    .await?;
    site.finish().await
}
