//! gitreceiver's peer in [`crate::idle`].

use std::path::Path;

use anyhow::Result;
use e2e::{Crds, Launch, Port};
use serde_json::json;

use crate::peers::{serving_certificate, stand_in};
use crate::stage::Stage;

/// One for each of [`KINDS`].
pub const CONTROLLERS: usize = KINDS.len();

const API_VERSION: &str = "configbutler.ai/v1alpha3";
const KINDS: [(&str, &str); 6] = [
    ("ClusterProvider", "Cluster"),
    ("ClusterWatchRule", "Cluster"),
    ("CommitRequest", "Namespaced"),
    ("GitProvider", "Namespaced"),
    ("GitTarget", "Namespaced"),
    ("WatchRule", "Namespaced"),
];

/// The manager with its chart's settings, which leave out Redis and the audit listener.
pub async fn peer<'a>(
    stage: &'a Stage,
    program: &Path,
    [metrics, probes, webhook]: &[Port; 3],
) -> Result<Launch<'a>> {
    let crds = KINDS.map(|(kind, scope)| stand_in(API_VERSION, kind, scope));
    let crds = crds.into_iter().fold(Crds::none(), Crds::with);
    crds.install(stage).await?;
    stage
        .apply(json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterProvider",
            "metadata": {"name": "default"},
            "spec": {"allowedNamespaces": {"selector": {}}},
        }))
        .await?;
    let certificate = serving_certificate(stage.scratch())?;
    let launch = stage.launch_peer(program).await?.args([
        "--redis-addr=".into(),
        "--author-attribution=false".into(),
        "--metrics-insecure".into(),
        format!("--metrics-bind-address={metrics}"),
        format!("--health-probe-bind-address={probes}"),
        "--admission-webhook".into(),
        format!("--admission-webhook-bind-address={webhook}"),
        format!("--admission-webhook-cert-path={}", certificate.display()),
    ]);
    Ok(launch.env("POD_NAMESPACE", stage.namespace()))
}
