//! Binary size, and memory with nothing to do: in an empty cluster, and among unrelated Secrets.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::{LEASE, SECRET};
use e2e::{Object, Operator, Port, Replica, progress};
use serde_json::json;

use crate::figure::{Figure, PEER, Target};
use crate::measure::{Memory, amount, evict};
use crate::peers::Peers;
use crate::stage::{self, Stage};
use crate::{Options, capi_operator, fleet, gitops_reverser, ironic};

/// Long enough to lead, and for each to renew its Lease.
const IDLE_TIME: Duration = Duration::from_secs(12);
const MEMORY_LIMIT_MIB: f64 = 16.0;
const SECRET_BYTES: usize = 20 << 10;

/// Peak memory, by the name of the operator and whether it is the peer.
type Peaks = BTreeMap<(&'static str, bool), Vec<f64>>;

pub async fn run(options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
    for &operator in Operator::ALL {
        evict(&options.binary(operator).await?).await?;
        if let Some(peer) = peers.of(operator) {
            evict(peer).await?;
        }
    }
    let plane = stage::control_plane().await?;
    let mut stages = Vec::new();
    for &operator in Operator::ALL {
        stages.push(Stage::on(&plane, options, operator).await?);
    }
    let openshift = match peers.capi_operator {
        Some(_) => Some(capi_operator::stage(options).await?),
        None => None,
    };
    let openshift = openshift.as_ref();
    let measure = || peaks(options, peers, &stages, openshift);
    let mut empty = progress::step("Idle", measure()).await?;
    let secrets = 2 * usize::from(options.size);
    progress::step("Creating Secrets", add_secrets(&stages, openshift, secrets)).await?;
    let mut crowded = progress::step("Among Secrets", measure()).await?;

    let (mut sizes, mut idle, mut among_secrets) = (Vec::new(), Vec::new(), Vec::new());
    for &operator in Operator::ALL {
        let size_limit = operator.descriptor().binary_limit;
        let take = |peaks: &mut Peaks| {
            [false, true].map(|is_peer| {
                peaks
                    .remove(&(operator.name(), is_peer))
                    .unwrap_or_default()
            })
        };
        let ([ours, theirs], [ours_crowded, mut theirs_crowded]) =
            (take(&mut empty), take(&mut crowded));

        let bytes = options.binary(operator).await?.metadata()?.len();
        let size = vec![amount(bytes.try_into()?) / amount(1 << 20)];
        sizes.push(
            Figure::new(format!("{operator}: stripped binary"), "MiB", size).within(size_limit),
        );
        let secrets = if is_namespaced(operator) {
            secrets
        } else {
            2 * secrets
        };
        // Ironic's manager is confined to a namespace that has none of them.
        theirs_crowded.retain(|_| operator != Operator::Ironic);
        among_secrets.push(
            Figure::new(
                format!("{operator}: memory among {secrets} Secrets"),
                "MiB",
                ours_crowded,
            )
            .against("idle", ours.clone(), Target::ExceedsByAtMost(3.0))
            .against(PEER, theirs_crowded, None),
        );
        let figure = Figure::new(format!("{operator}: idle memory"), "MiB", ours);
        idle.push(figure.within(MEMORY_LIMIT_MIB).against_peer(theirs, 0.25));
    }
    Ok([idle, among_secrets, sizes].into_iter().flatten().collect())
}

/// Idle processes do not compete, so all of ours run at once, and then the peers.
async fn peaks(
    options: &Options,
    peers: &Peers,
    stages: &[Stage],
    openshift: Option<&Stage>,
) -> Result<Peaks> {
    let mut peaks = Peaks::new();
    let two = || anyhow::Ok([Port::reserve()?, Port::reserve()?]);
    let three = || anyhow::Ok([Port::reserve()?, Port::reserve()?, Port::reserve()?]);
    let ports = (two()?, two()?, three()?, three()?);
    for is_peer in options.run_order(&[false, true]) {
        let mut running: Vec<(&Stage, Replica)> = Vec::new();
        for stage in stages {
            let stage = match (stage.operator(), openshift) {
                (Operator::CapiKubeconfig, Some(openshift)) if is_peer => openshift,
                _ => stage,
            };
            let launch = match (stage.operator(), peers.of(stage.operator())) {
                _ if !is_peer => stage.launch(),
                (Operator::Ironic, Some(peer)) => ironic::peer(stage, peer, &ports.0).await?,
                (Operator::FleetGitops, Some(peer)) => fleet::peer(stage, peer, &ports.1).await?,
                (Operator::GitReceiver, Some(peer)) => {
                    gitops_reverser::peer(stage, peer, &ports.2).await?
                }
                (Operator::CapiKubeconfig, Some(peer)) => {
                    capi_operator::peer(stage, peer, &ports.3).await?
                }
                _ => continue,
            };
            running.push((stage, launch.spawn().await?));
        }
        if !running.is_empty() {
            tokio::time::sleep(IDLE_TIME).await;
        }
        for (stage, process) in running {
            process.ensure_running()?;
            let leases = stage.list(LEASE).await?;
            ensure_at_work(stage.operator(), is_peer, &process, leases.len())?;
            let peak = Memory::of(process.pid())?.peak;
            peaks
                .entry((stage.operator().name(), is_peer))
                .or_default()
                .push(peak);
            process.kill().await?;
            for lease in leases {
                stage.delete(LEASE, lease.name()).await?;
            }
        }
    }
    Ok(peaks)
}

/// One that never led, or whose controllers still wait, would not have filled its caches.
fn ensure_at_work(
    operator: Operator,
    is_peer: bool,
    process: &Replica,
    leases: usize,
) -> Result<()> {
    let (elects, controllers) = match operator {
        Operator::GitReceiver if is_peer => (false, gitops_reverser::CONTROLLERS),
        Operator::CapiKubeconfig if is_peer => (true, capi_operator::CONTROLLERS),
        _ => (true, 0),
    };
    ensure!(!elects || leases == 1, "{operator} did not lead");
    let logs = process.logs();
    let started = logs.matches("Starting workers").count();
    ensure!(
        started >= controllers,
        "{operator}'s peer started {started} of {controllers} controllers:\n{logs}"
    );
    Ok(())
}

/// One that only keeps a Secret watches its own namespace alone.
fn is_namespaced(operator: Operator) -> bool {
    operator.own_kind().is_none()
}

/// In each namespace that is watched alone. Every tenth also has kubectl's copy of its data.
async fn add_secrets(stages: &[Stage], openshift: Option<&Stage>, count: usize) -> Result<()> {
    let data = BASE64_STANDARD.encode(vec![b'x'; SECRET_BYTES]);
    let namespaces = stages
        .iter()
        .filter(|stage| is_namespaced(stage.operator()))
        .map(|stage| (stage, stage.namespace()))
        .chain(openshift.map(|stage| (stage, capi_operator::NAMESPACE)));
    for (stage, namespace) in namespaces {
        let secret = |number: usize| {
            let mut secret = json!({
                "metadata": {"namespace": namespace, "name": format!("unrelated-{number}")},
                "data": {"value": data},
            });
            if number.is_multiple_of(10) {
                secret["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                    secret.to_string().into();
            }
            secret
        };
        stage.create_all(SECRET, count, secret).await?;
    }
    Ok(())
}
