//! The process around a controller: clients, probes, metrics, supervised tasks and shutdown.

mod admin;
mod readiness;
mod rights;
mod supervisor;
mod tasks;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::api::PartialObjectMeta;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use self::readiness::Readiness;
pub use self::rights::Rights;
use self::supervisor::Supervisor;
use crate::Key;
use crate::client::{self, Connection};
use crate::controller::{Controller, Next, ReconcileMetrics};
use crate::error::Failure;
use crate::flags::ProcessArgs;
pub use crate::identity::Identity;
use crate::identity::host_name;
use crate::leader::{self, Election, Timing};
use crate::metrics::{Metrics, ProcessSeries};
use crate::objects::Kind;
use crate::reconcile::{self, Reconciler};
use crate::references::References;
use crate::telemetry::{self, Telemetry};
use crate::watch::{self, Cache, Query, Sink, Watch};

const LEASES: &str = "leases.coordination.k8s.io";

/// Runs an operator's `run` on a Tokio runtime. It has at most four workers by default, however
/// large the node, and its shutdown does not wait long for blocking tasks.
pub fn block_on<T>(run: impl Future<Output = T>) -> std::io::Result<T> {
    // This fails only if a provider is installed already, and that can only be the same one.
    rustls::crypto::aws_lc_rs::default_provider()
        .install_default()
        .ok();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        builder.worker_threads(
            std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)),
        );
    }
    let runtime = builder.enable_all().build()?;
    let output = runtime.block_on(run);
    runtime.shutdown_timeout(Duration::from_millis(500));
    Ok(output)
}

/// A client and its server's URL, for a command that is no operator.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
    user_agent: &str,
) -> Result<(Client, String), Error> {
    let connect = async {
        let config = client::load_config(kubeconfig, context).await?;
        let server = config.cluster_url.to_string();
        let connection = Connection::new(
            config,
            user_agent,
            Duration::from_secs(30),
            &Metrics::default(),
        )?;
        Ok((connection.client(None), server))
    };
    connect.await.map_err(Error)
}

/// Why a process could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Telemetry(#[from] telemetry::TelemetryError),
    #[error(transparent)]
    Timing(#[from] leader::InvalidTiming),
    #[error(transparent)]
    Connect(#[from] client::ConnectError),
    #[error(transparent)]
    Bind(#[from] crate::http::BindError),
    #[error("cannot listen for signals")]
    Signals(#[source] std::io::Error),
    #[error(transparent)]
    Task(#[from] tasks::TaskEnded),
    #[error(transparent)]
    Deposed(#[from] leader::Deposed),
}

impl From<crate::http::BindError> for Error {
    fn from(error: crate::http::BindError) -> Self {
        Self(error.into())
    }
}

/// An operator process being put together. Nothing added to it starts before [`run`](Self::run).
pub struct Process {
    client: Client,
    replica_client: Client,
    server: String,
    watch_timeout: u32,
    metrics: Metrics,
    reconcile_metrics: ReconcileMetrics,
    telemetry: Telemetry,
    supervisor: Supervisor,
    stop: CancellationToken,
    rights: BTreeSet<rights::Right>,
    refused: Arc<Notify>,
}

impl Process {
    /// Sets up logs and traces, finds the cluster and opens the admin listeners. It sends no
    /// request.
    pub async fn start(identity: Identity, args: &ProcessArgs) -> Result<Self, Error> {
        Self::try_start(identity, args).await.map_err(Error)
    }

    async fn try_start(identity: Identity, args: &ProcessArgs) -> Result<Self, Cause> {
        let stop = stop_on_signal().map_err(Cause::Signals)?;
        let telemetry = Telemetry::install(&identity, args.log_format)?;
        let timing = Timing::try_from(args)?;
        let config = client::load_config(args.kubeconfig.as_deref(), None).await?;
        let server = config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        tracing::info!(version = identity.version, "starting {}", identity.binary);

        let metrics = Metrics::default();
        metrics.collect(ProcessSeries::new());
        let user_agent = format!("{}/{}", identity.binary, identity.version);
        let connection = Connection::new(config, &user_agent, args.api_timeout, &metrics)?;
        let replica_client = connection.client(None);

        let (mut supervisor, mut rights) = (Supervisor::default(), BTreeSet::new());
        if args.leader_elect {
            let namespace = identity
                .lease_namespace
                .as_deref()
                .unwrap_or(replica_client.default_namespace());
            let lease = Key::new(namespace, &identity.lease_name);
            let remedy = "no replica can lead without the Role for its Lease in that namespace";
            let to_create = Rights::within(Some(namespace))
                .remedy(remedy)
                .to(&["create"], LEASES);
            let to_renew = Rights::on(&lease)
                .remedy(remedy)
                .to(&["get", "update"], LEASES);
            rights.extend([to_create, to_renew].into_iter().flat_map(Rights::into_vec));
            let fence = supervisor.fence.clone();
            supervisor.election = Some(Election::new(
                replica_client.clone(),
                lease,
                &host_name(),
                timing,
                fence,
            ));
            let leaders = Family::<[(&str, String); 1], Gauge>::default();
            supervisor.is_leader = leaders.get_or_create_owned(&[("name", identity.lease_name)]);
            metrics.register(
                "leader_election_master_status",
                "1 on the leader, 0 on a standby",
                leaders,
            );
        }

        let (readiness, shutdown) = (supervisor.readiness.clone(), supervisor.shutdown.clone());
        let admin = admin::Admin {
            metrics: metrics.clone(),
            readiness,
            shutdown,
        };
        for (server, routes) in admin::bind(args).await? {
            supervisor.background.push((
                "admin listener".into(),
                Box::pin(admin.clone().serve(server, routes)),
            ));
        }

        Ok(Self {
            client: connection.client(Some(supervisor.fence.clone())),
            replica_client,
            server,
            // kube refuses a watch timeout of 295 s or more.
            watch_timeout: u32::try_from(args.api_timeout.as_secs() * 4)
                .unwrap_or(u32::MAX)
                .clamp(1, 290),
            reconcile_metrics: ReconcileMetrics::register(&metrics),
            metrics,
            telemetry,
            supervisor,
            stop,
            rights,
            refused: connection.refused,
        })
    }

    /// The client for reconciles. It reads at any time, but writes only while this replica leads.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The client for work that every replica does, such as storing a webhook's delivery.
    pub fn replica_client(&self) -> Client {
        self.replica_client.clone()
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Where the operator registers its own metrics.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Tells a replica task when the caches can be trusted.
    pub fn readiness(&self) -> Readiness {
        self.supervisor.readiness.clone()
    }

    /// Cancelled when tasks should finish what they are doing and return.
    pub fn shutdown(&self) -> CancellationToken {
        self.supervisor.shutdown.child_token()
    }

    /// Awaits a step of start-up, unless a signal comes first; `run` should then return.
    pub async fn unless_stopped<T>(&self, step: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(step).await
    }

    /// Keeps the process from leading and from being Ready until it has these rights, and reports
    /// the missing ones. The rights for the Lease and the watches are required automatically.
    pub fn require(&mut self, rights: Rights) {
        self.rights.extend(rights.into_vec());
    }

    /// Adds a watch, and returns its cache.
    pub fn watch<K: Kind>(&mut self, watch: Watch<K>) -> Cache<K> {
        let (query, cache) = watch.into_parts();
        self.follow(query, Box::new(cache.clone()));
        cache
    }

    /// Follows referenced objects of kind `K` in one namespace or all. `wake` gets each referrer of
    /// an object that appeared, changed or went.
    pub fn references<K: Kind>(
        &mut self,
        namespace: Option<&str>,
        wake: impl Fn(Key) + Send + Sync + 'static,
    ) -> References<K> {
        let references = References::new(self.replica_client(), wake);
        // Small pages: a Secret's metadata may hold a copy of its data.
        let query = Query::of::<PartialObjectMeta<K>>(namespace, 25);
        self.follow(query, Box::new(references.clone()));
        references
    }

    /// Adds a controller, which runs once the caches are synced and this replica leads.
    fn controller<P, F, E>(&mut self, controller: Controller, reconcile: P)
    where
        P: Fn(Key) -> F + Send + 'static,
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Failure,
    {
        let name = format!("{} controller", controller.name());
        let task = controller.run(self.reconcile_metrics.clone(), self.shutdown(), reconcile);
        self.spawn_on_leader(name, task);
    }

    /// Adds a controller, which runs once the caches are synced and this replica leads.
    pub fn reconcile(&mut self, controller: Controller, reconciler: impl Reconciler) {
        let reconciler = Arc::new(reconciler);
        self.controller(controller, move |key| {
            let reconciler = Arc::clone(&reconciler);
            async move { reconcile::run(&*reconciler, &key).await }
        });
    }

    /// Adds a task for every replica. It must run until [`shutdown`](Self::shutdown), and then has
    /// 10 s to return. If it ends earlier, so does the process.
    pub fn spawn(
        &mut self,
        name: impl Into<String>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.supervisor.replica.push((name.into(), Box::pin(task)));
    }

    /// Like [`spawn`](Self::spawn), but it starts with the controllers and has 1 s to return.
    pub fn spawn_on_leader(
        &mut self,
        name: impl Into<String>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.supervisor.leader.push((name.into(), Box::pin(task)));
    }

    /// Runs until SIGTERM or SIGINT. It fails if a task ends or the Lease is lost.
    pub async fn run(mut self) -> Result<(), Error> {
        let readiness = self.readiness();
        let checked = readiness.expect("its rights".into());
        let guard = rights::guard(
            self.replica_client,
            self.rights,
            readiness,
            self.refused,
            checked,
        );
        self.supervisor
            .background
            .push(("rights check".into(), Box::pin(guard)));
        let result = self.supervisor.run(self.stop.cancelled()).await;
        self.telemetry.flush().await;
        result.map_err(Error)
    }

    fn follow(&mut self, mut query: Query, sink: Box<dyn Sink>) {
        query.config.timeout = Some(self.watch_timeout);
        let plural = query.resource.plural.clone();
        let resource = format!("{plural}.{}", query.resource.group);
        self.require(Rights::on(&query.place()).to(&["list", "watch"], &resource));
        let awaited = if query.resource.group.contains('.') {
            format!("{resource} and its CRD")
        } else {
            plural.clone()
        };
        let synced = self.supervisor.readiness.expect(awaited);
        let task = watch::follow(self.replica_client(), query, sink, synced);
        self.supervisor
            .background
            .push((format!("{plural} watch"), Box::pin(task)));
    }
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
