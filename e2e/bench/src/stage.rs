//! A control plane with one operator's RBAC, on which it or its peer is measured.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use e2e::control_plane::ExtraFlags;
use e2e::kinds::{CLUSTER_ROLE_BINDING, NAMESPACE};
use e2e::{Api, ControlPlane, Crds, Kind, Kubeconfig, Launch, Object, Operator, Replica, Scenario};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::Options;
use crate::bare::Bare;
use crate::measure::cpu_seconds;
use crate::peers::Peer;

/// The longest that one contender may go without progress.
pub const DEADLINE: Duration = Duration::from_mins(5);
/// Longer than the delays with which operators gather changes.
pub const LULL: Duration = Duration::from_secs(4);
/// Connections that create a scenario's objects.
pub const LOADERS: usize = 8;

pub struct Stage {
    scenario: Scenario,
    binary: PathBuf,
    variables: Vec<(String, String)>,
}

/// Who does a scenario's work.
#[derive(Clone, Copy)]
pub enum Contender<'a> {
    Ours,
    Peer(&'a Path),
    /// A bare client: see [`crate::floor`].
    Floor,
}

impl<'a> Contender<'a> {
    pub fn all(peer: Option<&'a Peer>) -> Vec<Self> {
        let peer = peer.map(|peer| Self::Peer(&peer.program));
        [Self::Ours]
            .into_iter()
            .chain(peer)
            .chain([Self::Floor])
            .collect()
    }
}

impl fmt::Display for Contender<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ours => "ours",
            Self::Peer(_) => "upstream",
            Self::Floor => "the floor",
        })
    }
}

/// An object that a scenario made.
pub struct Created {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// Of Kubernetes' controllers it runs only two, so that the others take no share of the machine.
pub async fn control_plane() -> Result<ControlPlane> {
    let flags = ExtraFlags {
        controller_manager: &[
            "--controllers=serviceaccount-controller,root-ca-certificate-publisher-controller",
        ],
        ..ExtraFlags::default()
    };
    let crds = Crds::plain(Operator::ALL)?.with(e2e::ironic::service_monitor_crd());
    ControlPlane::start_with(&crds, flags).await
}

impl Stage {
    /// On a new control plane, so that no run meets what another left.
    pub async fn new(options: &Options, operator: Operator) -> Result<Self> {
        options.binary(operator).await?;
        Self::on(&control_plane().await?, options, operator).await
    }

    pub async fn on(plane: &ControlPlane, options: &Options, operator: Operator) -> Result<Self> {
        let scenario = Scenario::builder(operator)
            .on(plane)
            .in_place()
            .build()
            .await?;
        Ok(Self {
            scenario: scenario.without_report(),
            binary: options.binary(operator).await?,
            variables: options.variables.clone(),
        })
    }

    /// Ours, with the arguments and environment of its Deployment.
    pub fn launch(&self) -> Launch<'_> {
        with_variables(
            self.scenario.launch().program(&self.binary),
            &self.variables,
        )
    }

    /// A peer, with no flags yet.
    pub async fn launch_peer(&self, program: &Path) -> Result<Launch<'_>> {
        Ok(self.peer(program).kubeconfig(self.peer_kubeconfig().await?))
    }

    /// The operator's identity, so that the same audit log counts a peer, but with every right.
    pub async fn peer_kubeconfig(&self) -> Result<Kubeconfig> {
        self.apply(json!({
            "apiVersion": CLUSTER_ROLE_BINDING.api_version,
            "kind": CLUSTER_ROLE_BINDING.kind,
            "metadata": {"name": format!("peer-of-{}", self.operator())},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": self.user()}],
        }))
        .await?;
        let peer = Api::new(self.identity().clone())?;
        e2e::eventually("the peer's rights", async || {
            peer.read("/api/v1/nodes").await
        })
        .await?;
        Ok(self.identity().clone())
    }

    pub async fn create_namespace(&self, name: &str) -> Result<Api> {
        let namespace =
            json!({"apiVersion": "v1", "kind": NAMESPACE.kind, "metadata": {"name": name}});
        self.apply(namespace).await?;
        Ok(self.in_namespace(name))
    }

    /// Creates objects of one kind, which name their namespaces.
    pub async fn create_all(
        &self,
        kind: Kind,
        count: usize,
        object: impl Fn(usize) -> Value + Sync,
    ) -> Result<Vec<Created>> {
        let pattern = self.in_namespace("*").path(kind).await?;
        Bare::for_each(self.kubeconfig(), LOADERS, count, |client, number| {
            let mut object = object(number);
            object["apiVersion"] = kind.api_version.into();
            object["kind"] = kind.kind.into();
            let namespace = object.text("/metadata/namespace");
            Ok(Created {
                uid: client.create(&pattern.replace('*', namespace), &object.to_string())?,
                namespace: namespace.to_owned(),
                name: object.name().to_owned(),
            })
        })
    }

    /// How many objects of a kind the cluster has. It asks for one, and is told the rest's number.
    pub async fn count(&self, kind: Kind) -> Result<usize> {
        let path = self.in_namespace("").path(kind).await?;
        let page = self.read(&format!("{path}?limit=1")).await?;
        let rest = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
        Ok(page.items("/items").len() + usize::try_from(rest)?)
    }

    /// Waits for a count of objects, as long as `workers` run and make progress.
    pub async fn wait_count(&self, kind: Kind, wanted: usize, workers: &[&Replica]) -> Result<()> {
        let (mut found, mut since) = (self.count(kind).await?, Instant::now());
        while found != wanted {
            workers
                .iter()
                .try_for_each(|worker| worker.ensure_running())?;
            ensure!(
                since.elapsed() < DEADLINE,
                "stuck at {found} of {wanted} of kind {}",
                kind.kind
            );
            // Counting loads the API server, and need be prompt only near the end.
            let is_far = found.abs_diff(wanted) > 300;
            sleep(Duration::from_millis(if is_far { 1000 } else { 150 })).await;
            let now = self.count(kind).await?;
            if now != found {
                (found, since) = (now, Instant::now());
            }
        }
        Ok(())
    }
}

/// Adds the variables of `--env`.
pub fn with_variables<'a>(launch: Launch<'a>, variables: &[(String, String)]) -> Launch<'a> {
    (variables.iter()).fold(launch, |launch, (name, value)| launch.env(name, value))
}

/// Waits until the process has been all but idle for a whole `period`.
pub async fn settle(period: Duration, worker: &Replica) -> Result<()> {
    let used = || cpu_seconds(worker.pid());
    let start = Instant::now();
    while start.elapsed() < DEADLINE {
        let before = used()?;
        sleep(period).await;
        // Polling and Lease renewals go on.
        if used()? - before < 0.015 * period.as_secs_f64() {
            return Ok(());
        }
    }
    bail!("the operator never came to rest")
}

impl Deref for Stage {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}
