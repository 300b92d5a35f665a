//! capi-kubeconfig's peer in [`crate::idle`]: OpenShift's cluster-capi-operator.

use std::path::Path;

use anyhow::Result;
use e2e::{Crds, Kind, Launch, Operator, Port};
use serde_json::json;

use crate::Options;
use crate::peers::{serving_certificate, stand_in};
use crate::stage::Stage;

/// Its controllers have this built in.
pub const NAMESPACE: &str = "openshift-cluster-api";
pub const CONTROLLERS: usize = 6;

const INFRASTRUCTURE: Kind = Kind::new("config.openshift.io/v1", "Infrastructure");
const KINDS: [(&str, &str); 4] = [
    ("cluster.x-k8s.io/v1beta1", "Cluster"),
    ("infrastructure.cluster.x-k8s.io/v1beta1", "Metal3Cluster"),
    ("machine.openshift.io/v1", "ControlPlaneMachineSet"),
    ("machine.openshift.io/v1beta1", "MachineSet"),
];

/// A control plane for the peer alone, since ours would take one with these CRDs for OpenShift.
pub async fn stage(options: &Options) -> Result<Stage> {
    let stage = Stage::new(options, Operator::CapiKubeconfig).await?;
    let crds = KINDS.map(|(api_version, kind)| stand_in(api_version, kind, "Namespaced"));
    let openshift = Crds::openshift()?;
    let crds = crds.into_iter().fold(openshift, Crds::with);
    crds.install(&stage).await?;

    for (kind, name) in [
        (INFRASTRUCTURE.kind, "cluster"),
        ("ClusterOperator", "cluster-api"),
    ] {
        let object = json!({"apiVersion": INFRASTRUCTURE.api_version, "kind": kind, "metadata": {"name": name}, "spec": {}});
        stage.create(object).await?;
    }
    // The kubeconfig controller runs only on some platforms. This one needs no cloud.
    let status = json!({
        "infrastructureName": "management",
        "apiServerInternalURI": stage.kubeconfig().server,
        "platformStatus": {"type": "BareMetal"},
    });
    stage
        .patch_status(INFRASTRUCTURE, "cluster", status)
        .await?;
    let token = [("token", "unused"), ("ca.crt", &stage.kubeconfig().ca)];
    let home = stage.create_namespace(NAMESPACE).await?;
    home.put_secret("cluster-capi-operator-secret", &token)
        .await?;
    Ok(stage)
}

/// As its manifests run it, but with no provider to install and with its Lease where ours would be.
pub async fn peer<'a>(
    stage: &'a Stage,
    program: &Path,
    [metrics, probes, webhook]: &[Port; 3],
) -> Result<Launch<'a>> {
    let images = stage.scratch().write("images.json", "{}")?;
    let certificate = serving_certificate(stage.scratch())?;
    let launch = stage.launch_peer(program).await?.args([
        format!("--images-json={}", images.display()),
        format!("--diagnostics-address={metrics}"),
        format!("--health-addr={probes}"),
        format!("--webhook-port={}", webhook.number()),
        format!("--webhook-cert-dir={}", certificate.display()),
        format!("--leader-elect-resource-namespace={}", stage.namespace()),
    ]);
    Ok(launch.env("RELEASE_VERSION", "0.0.1-snapshot"))
}
