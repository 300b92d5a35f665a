//! Serves Git hosts' push webhooks, and wakes the Flux, Fleet and Argo CD objects that follow each
//! push.
//!
//! It has two halves. The controller (`reconcile`) runs on the leader, and publishes each
//! GitReceiver's secret path in its status. The `listener` runs on every replica: it finds the
//! receiver by that path, authenticates the delivery, and wakes the matching `targets`.

mod api;
mod args;
mod coalesce;
mod context;
mod error;
mod limits;
mod listener;
mod metrics;
mod path;
mod receivers;
mod reconcile;
mod targets;
mod tokens;

use operator_core::controller::{Controller, Queue};
use operator_core::http::Server;
use operator_core::process::{self, Identity, Process, Rights};

pub use crate::api::crds;
pub use crate::args::Args;
use crate::listener::Listener;
use crate::receivers::Receivers;

const NAME: &str = env!("CARGO_PKG_NAME");

/// Runs the operator until it is told to stop.
pub async fn run(args: Args) -> Result<(), process::Error> {
    let identity = Identity::new(NAME, env!("CARGO_PKG_VERSION"));
    let mut process = Process::start(identity, &args.process).await?;
    let server = Server::bind("--receiver-bind-address", &args.receiver_bind_address).await?;

    // Access to Secrets is not required here. It may be granted for some namespaces only, so each
    // GitReceiver reports a refusal in its own status.
    let rights = Rights::within(args.namespace())
        .to(&["patch"], "gitreceivers.configbutler.ai")
        .to(&["patch"], "gitreceivers.configbutler.ai/status");
    process.require(rights.to_publish_events());
    let queue = Queue::new();
    let receivers = Receivers::watch(&mut process, &args, &queue);

    let reconciler = reconcile::reconciler(process.client(), &receivers, server.is_some());
    let controller = Controller::new("gitreceiver", "GitReceiver", &queue);
    let reconciler = reconciler.with_metrics(process.metrics());
    process.reconcile(controller, reconciler);

    if let Some(server) = server {
        let listener = Listener::new(&mut process, &args, receivers);
        let server = server.certificate(args.webhook_cert_dir.clone());
        let task = listener.serve(server, process.readiness(), process.shutdown());
        process.spawn("webhook listener", task);
    }
    process.run().await
}
