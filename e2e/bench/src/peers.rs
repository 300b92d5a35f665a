//! Upstream's programs, told apart by their help, and what they need in order to start.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use e2e::pki::Authority;
use e2e::{Operator, Scratch, patience, process};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Peers {
    pub fleet_controller: Option<Peer>,
    pub fleet_command: Option<Peer>,
    pub ironic: Option<Peer>,
    pub gitops_reverser: Option<Peer>,
    pub capi_operator: Option<Peer>,
}

#[derive(Serialize)]
pub struct Peer {
    #[serde(skip)]
    pub program: PathBuf,
    /// As Go recorded it, if Go is there to say.
    commit: Option<String>,
}

impl Peers {
    pub async fn identify(programs: &[PathBuf]) -> Result<Self> {
        let mut peers = Self::default();
        for given in programs {
            let context = || format!("--peer {}", given.display());
            let program = given.canonicalize().with_context(context)?;
            let mut help = Command::new(&program);
            help.arg("--help");
            let help = process::output(help, b"", patience())
                .await
                .with_context(context)?;
            let help = String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).into_owned();
            let role = if help.contains("gitcloner") {
                &mut peers.fleet_command
            } else if help.contains("gitjob") {
                &mut peers.fleet_controller
            } else if help.contains("-ironic-image") && help.contains("-zap-") {
                &mut peers.ironic
            } else if help.contains("-author-attribution") {
                &mut peers.gitops_reverser
            } else if help.contains("--images-json") {
                ensure_isolated()?;
                &mut peers.capi_operator
            } else {
                bail!(
                    "{} is not fleetcontroller, the fleet command, Ironic's manager, \
                     gitops-reverser or cluster-capi-operator",
                    context()
                );
            };
            *role = Some(Peer::new(program).await);
        }
        Ok(peers)
    }

    /// The program that does an operator's work upstream.
    pub fn of(&self, operator: Operator) -> Option<&Path> {
        let peer = match operator {
            Operator::CapiKubeconfig => &self.capi_operator,
            Operator::GitReceiver => &self.gitops_reverser,
            Operator::Ironic => &self.ironic,
            Operator::FleetGitops => &self.fleet_controller,
            _ => return None,
        };
        Some(&peer.as_ref()?.program)
    }
}

impl Peer {
    async fn new(program: PathBuf) -> Self {
        let mut describe = Command::new("go");
        describe.args(["version", "-m"]).arg(&program);
        let settings = process::run(describe).await.unwrap_or_default();
        let commit = settings
            .lines()
            .find_map(|line| line.split_once("vcs.revision="));
        Self {
            commit: commit.map(|(_, commit)| commit.to_owned()),
            program,
        }
    }
}

/// cluster-capi-operator's webhook listens on every interface, whatever its flags say.
fn ensure_isolated() -> Result<()> {
    let devices = fs::read_to_string("/proc/net/dev")?;
    let mut names = devices.lines().filter_map(|line| line.split_once(':'));
    ensure!(
        names.all(|(name, _)| name.trim() == "lo"),
        "cluster-capi-operator listens on every interface, so it needs a network with only loopback: \
         unshare --map-root-user --net sh -c 'ip link set lo up && cargo xtask bench idle --peer ...'"
    );
    Ok(())
}

/// A CRD without a schema, for a kind that only a peer watches.
pub fn stand_in(api_version: &str, kind: &str, scope: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": scope,
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// A folder with the `tls.crt` and `tls.key` of an admission webhook.
pub fn serving_certificate(scratch: &Scratch) -> Result<PathBuf> {
    let identity = Authority::new()?.issue(&["127.0.0.1"])?;
    scratch.write("webhook/tls.crt", identity.certificate)?;
    scratch.write("webhook/tls.key", identity.key)?;
    Ok(scratch.path().join("webhook"))
}
