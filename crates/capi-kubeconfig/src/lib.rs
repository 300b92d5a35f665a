//! Keeps Cluster API's kubeconfig for its own cluster fresh, as the kubeconfig controller of
//! OpenShift's cluster-capi-operator does, on OpenShift or on plain Kubernetes.
//!
//! The token comes from the TokenRequest API or from a service-account token Secret. A failed
//! reconcile never touches the published kubeconfig.

mod api;
mod args;
mod cluster;
mod cluster_operator;
mod context;
mod credential;
mod error;
mod kubeconfig;
mod metrics;
mod reconcile;
mod renewal;
mod startup;
mod token_request;
mod token_secret;

use std::sync::Once;
use std::time::Duration;

use operator_core::Key;
use operator_core::apply::Applier;
use operator_core::backoff::Backoff;
use operator_core::controller::{Controller, Queue};
use operator_core::events::Events;
use operator_core::process::{Identity, Process, Rights};

pub use self::args::Args;
use self::args::TokenSource;
use self::cluster::ClusterSource;
use self::cluster_operator::StatusReporter;
use self::context::{Context, Tokens};
pub use self::error::Fatal;
use self::error::StartError;
use self::kubeconfig::Destination;
use self::metrics::Metrics;
use self::startup::Mode;
use self::token_request::TokenRequester;
use self::token_secret::TokenSecret;

const NAME: &str = env!("CARGO_PKG_NAME");
/// The cap leaves room for several attempts before even the shortest token expires.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));

/// Runs the operator until it is told to stop.
pub async fn run(args: Args) -> Result<(), Fatal> {
    Ok(start(args).await?)
}

async fn start(args: Args) -> Result<(), StartError> {
    let identity = Identity::new(NAME, env!("CARGO_PKG_VERSION"));
    let mut process = Process::start(identity, &args.process).await?;
    if let Some(warning) = args.ignored() {
        tracing::warn!("{warning}");
    }
    let client = process.client();
    let destination = Destination {
        namespace: args.namespace.clone(),
        server: match &args.server {
            Some(server) => server.clone(),
            None => args::server(process.server()).map_err(StartError::OwnServer)?,
        },
    };
    let detected = process.unless_stopped(Mode::detect(&client, &args, BACKOFF));
    let Some(mode) = detected.await.transpose()? else {
        return Ok(());
    };

    process.require(
        Rights::within(Some(&args.namespace))
            .to(&["get", "create", "patch"], "secrets")
            .to_publish_events(),
    );
    // The queue has one fixed key, because the cluster's name may not be known yet.
    let (queue, job) = (Queue::new(), Key::new(&args.namespace, "kubeconfig"));
    queue.add(job.clone());
    let waker = queue.clone();
    let secrets = process.references(Some(&args.namespace), move |job| waker.add(job));
    let cluster = match &args.cluster_name {
        Some(name) => ClusterSource::Flag(name.clone()),
        None => ClusterSource::watch_infrastructure(&mut process, &queue, &job),
    };
    let tokens = match args.token_source() {
        TokenSource::Request => {
            Tokens::Request(TokenRequester::watch(&mut process, &args, &queue, &job))
        }
        TokenSource::Secret => {
            Tokens::Secret(TokenSecret::new(client.clone(), secrets.clone(), &args))
        }
    };
    let cluster_operator = mode
        .cluster_operator
        .map(|name| StatusReporter::watch(&mut process, &name, &args, &queue, &job));

    let context = Context {
        cluster,
        destination,
        tokens,
        secrets,
        applier: Applier::new(client.clone(), NAME),
        events: Events::new(client, NAME),
        metrics: Metrics::register(process.metrics(), args.token_source()),
        cluster_operator,
        first_reconcile: Once::new(),
    };
    let controller = Controller::new("kubeconfig", "Secret", &queue)
        .concurrency(1)
        .backoff(BACKOFF);
    process.reconcile(controller, context);
    Ok(process.run().await?)
}
