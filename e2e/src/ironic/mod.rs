//! What the ironic tests share with `cargo xtask compare ironic`.
//!
//! Metal3's images never run here. On [`start_plane`]'s control plane nothing else writes the
//! status of a workload, so the functions in [`workloads`] can.

mod children;
pub mod workloads;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
pub use children::{Children, children, pod_templates};
use serde_json::{Value, json};

use crate::pki::{Authority, Identity};

use crate::control_plane::ExtraFlags;
use crate::kinds::IRONIC;
use crate::{Api, ControlPlane, Crds, Kind, Launch, Object, Operator, Port, Replica, Scenario};
use crate::{manifests, workspace_root};

/// The Prometheus operator's kind.
pub const SERVICE_MONITOR: Kind = Kind::new("monitoring.coreos.com/v1", "ServiceMonitor");
/// The kind of upstream's admission webhook.
pub const WEBHOOK: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
);
/// The label that a Secret or ConfigMap must have before the operator uses it.
pub const CONSENT_LABEL: &str = "environment.metal3.io/ironic-standalone-operator";

/// One file of the operator's `testdata` folder.
pub fn testdata(file: &str) -> Result<Value> {
    let path = workspace_root().join("crates/ironic/testdata").join(file);
    let document = manifests::read_file(&path)?.pop();
    document.with_context(|| format!("{} is empty", path.display()))
}

/// Specs that both operators accept, by name.
pub fn valid_specs() -> Result<BTreeMap<String, Value>> {
    Ok(serde_json::from_value(testdata("valid.yaml")?)?)
}

/// Creates the Secrets and ConfigMaps that the specs in `testdata` name, with real certificates,
/// which are the same throughout a process.
pub async fn create_linked_objects(api: &Api) -> Result<()> {
    static IDENTITY: tokio::sync::OnceCell<Identity> = tokio::sync::OnceCell::const_new();
    let identity = IDENTITY.get_or_try_init(async || new_identity()).await?;
    for mut object in testdata("linked.yaml")?.items("").iter().cloned() {
        let is_secret = object["kind"] == "Secret";
        for (key, value) in object["data"].as_object_mut().into_iter().flatten() {
            let pem = match key.as_str() {
                "tls.key" => &identity.key,
                "tls.crt" | "ca.crt" | "bundle.pem" | "other.pem" => &identity.certificate,
                _ => continue,
            };
            *value = if is_secret {
                BASE64_STANDARD.encode(pem)
            } else {
                pem.clone()
            }
            .into();
        }
        api.create(object).await?;
    }
    Ok(())
}

/// A certificate and its key.
pub fn new_identity() -> Result<Identity> {
    Authority::new()?.issue(&["ironic"])
}

/// Gives a Secret another certificate and key.
pub async fn renew(api: &Api, secret: &str) -> Result<Value> {
    let Identity { certificate, key } = new_identity()?;
    api.patch(
        crate::kinds::SECRET,
        secret,
        json!({"stringData": {"tls.crt": certificate, "tls.key": key}}),
    )
    .await
}

/// An Ironic.
pub fn manifest(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": IRONIC.api_version, "kind": IRONIC.kind, "metadata": {"name": name}, "spec": spec})
}

/// A stand-in for the Prometheus operator's CRD, which accepts any spec.
pub fn service_monitor_crd() -> Value {
    crate::crds::stand_in(Kind::new("monitoring.coreos.com/v1", "ServiceMonitor"))
}

/// The CRDs of Ironic, ServiceMonitor and BareMetalHost.
pub fn crds() -> Result<Crds> {
    Ok(Crds::plain(&[Operator::Ironic])?
        .with(service_monitor_crd())
        .with(crate::crds::stand_in(crate::kinds::BARE_METAL_HOST)))
}

/// A control plane that collects garbage, but runs no Deployment, DaemonSet or Job.
pub async fn start_plane(crds: &Crds) -> Result<ControlPlane> {
    let flags = ExtraFlags {
        controller_manager: &[
            "--controllers=*,-deployment-controller,-daemonset-controller,-job-controller",
        ],
        ..ExtraFlags::default()
    };
    ControlPlane::start_with(crds, flags).await
}

/// Our operator, with both feature gates on.
pub fn launch(scenario: &Scenario) -> Launch<'_> {
    scenario
        .launch()
        .env("FEATURE_GATES", "HighAvailability=true,Overrides=true")
}

/// Starts upstream's manager on the scenario's namespace, with every listener off.
pub async fn start_peer(scenario: &Scenario, program: &Path) -> Result<Replica> {
    // Its file name becomes its field manager, and in its image that is `manager`.
    let folder = scenario.scratch().unique("peer");
    std::fs::create_dir(&folder)?;
    let manager = folder.join("manager");
    std::os::unix::fs::symlink(program, &manager)?;
    scenario
        .peer(manager)
        .args([
            "--webhook-port=0",
            "--metrics-bind-address=0",
            "--health-probe-bind-address=0",
        ])
        .arg("--feature-gates=HighAvailability=true,Overrides=true")
        .arg(format!("--namespace={}", scenario.namespace()))
        .spawn()
        .await
}

/// Registers upstream's admission webhook for the namespace of `api`, as if its operator had been
/// removed: nothing listens at `port`. The configuration is named after the namespace.
pub async fn leave_webhook_behind(api: &Api, port: &Port) -> Result<()> {
    api.create(json!({
        "apiVersion": WEBHOOK.api_version,
        "kind": WEBHOOK.kind,
        "metadata": {"name": api.namespace()},
        "webhooks": [{
            "name": "validate-ironic.ironic.metal3.io",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{port}/validate-ironic-metal3-io-v1alpha1-ironic")},
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace()}},
            "rules": [{
                "apiGroups": ["ironic.metal3.io"], "apiVersions": ["v1alpha1"],
                "operations": ["CREATE", "UPDATE"], "resources": ["ironics"],
            }],
        }],
    }))
    .await?;
    crate::eventually("the webhook to block writes", async || {
        anyhow::ensure!(!accepts_writes(api).await?);
        Ok(())
    })
    .await
}

/// Removes what [`leave_webhook_behind`] configured.
pub async fn remove_webhook(api: &Api) -> Result<()> {
    api.delete(WEBHOOK, api.namespace()).await?;
    crate::eventually("writes to be accepted", async || {
        anyhow::ensure!(accepts_writes(api).await?);
        Ok(())
    })
    .await
}

async fn accepts_writes(api: &Api) -> Result<bool> {
    let path = format!("{}?dryRun=All", api.path(IRONIC).await?);
    let probe = manifest("probe", &json!({}));
    Ok(api
        .send("POST", &path, "application/json", &probe)
        .await?
        .status
        == 201)
}

/// Whether Ready is True for the current spec.
pub fn is_ready(ironic: &Value) -> bool {
    let ready = ironic.condition("Ready");
    ready["status"] == "True" && ready["observedGeneration"] == ironic["metadata"]["generation"]
}
