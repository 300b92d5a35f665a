//! Keeps a verified entitlement token in a Secret, as flux-operator's entitlement controller does.
//!
//! The token is tied to the UID of the Secret's namespace and comes from a vendor: computed
//! offline, or issued by AWS Marketplace. A token is verified before it is stored, and a stored one
//! is replaced only by a verified one.

mod api;
mod args;
mod context;
mod error;
mod flux_report;
mod metrics;
mod reconcile;
mod registrar;
mod startup;
mod vendor;

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::PartialObjectMeta;
use operator_core::Key;
use operator_core::apply::Applier;
use operator_core::backoff::Backoff;
use operator_core::controller::{Controller, Queue};
use operator_core::events::Events;
use operator_core::process::{Identity, Process, Rights};
use operator_core::watch::Watch;

use self::api::Layout;
pub use self::args::Args;
use self::context::Context;
pub use self::error::Fatal;
use self::error::StartError;
use self::flux_report::FluxReport;
use self::metrics::Metrics;
use self::registrar::Registrar;

const NAME: &str = env!("CARGO_PKG_NAME");

/// Runs the operator until it is told to stop.
pub async fn run(args: Args) -> Result<(), Fatal> {
    Ok(start(args).await?)
}

async fn start(args: Args) -> Result<(), StartError> {
    if args.min_retry_delay > args.max_retry_delay {
        return Err(StartError::RetryDelays);
    }
    let backoff = Backoff::new(args.min_retry_delay, args.max_retry_delay);
    let choice = vendor::Choice::from_args(&args)?;

    let identity = Identity::new(NAME, env!("CARGO_PKG_VERSION"));
    let mut process = Process::start(identity, &args.process).await?;
    let prepared = process.unless_stopped(async {
        let vendor = Box::pin(choice.into_vendor(args.vendor())).await?;
        let layout = Layout::new(&args.namespace, &args.manager_name, vendor.name());
        let installation = startup::prepare(&process.replica_client(), &layout).await?;
        Ok::<_, StartError>((vendor, layout, installation))
    });
    let Some((vendor, layout, installation)) = prepared.await.transpose()? else {
        return Ok(());
    };

    process.require(Rights::on(&layout.key).to(&["get", "update"], "secrets"));
    process.require(
        Rights::within(Some(&args.namespace))
            .to(&["create"], "secrets")
            .to_publish_events(),
    );
    let metrics = Metrics::register(process.metrics(), vendor.name());
    let registrar = Registrar::new(vendor, metrics.clone(), args.max_retry_delay);
    let registrar = Arc::new(registrar);
    if args.register_on_start {
        let events = Events::new(process.replica_client(), NAME);
        let (registrar, secret) = (Arc::clone(&registrar), layout.reference());
        let register = startup::register(registrar, installation, events, secret, backoff);
        let shutdown = process.shutdown();
        process.spawn("registration", async move {
            shutdown.run_until_cancelled(register).await;
            shutdown.cancelled().await;
        });
    }

    let queue = Queue::new();
    watch(&mut process, &queue, &layout.key, Arc::clone(&registrar));

    let client = process.client();
    let context = Context {
        applier: Applier::new(client.clone(), NAME),
        events: Events::new(client.clone(), NAME),
        flux_report: FluxReport::new(client.clone(), &args.namespace, &args.manager_name),
        client,
        metrics,
        layout,
        registrar,
        vendor_is_chosen: args.vendor_is_chosen(),
        recheck_interval: args.recheck_interval,
        last_verified: Default::default(),
    };
    let controller = Controller::new("entitlement", "Secret", &queue)
        .concurrency(1)
        .backoff(backoff);
    process.reconcile(controller, context);
    Ok(process.run().await?)
}

/// Queues a reconcile now, when the Secret changes, and when its Namespace is annotated, comes or goes.
fn watch(process: &mut Process, queue: &Queue, secret: &Key, registrar: Arc<Registrar>) {
    queue.add(secret.clone());
    let secrets = Watch::<PartialObjectMeta<Secret>>::one(secret);
    process.watch(secrets.enqueue_key(queue, secret.clone()));

    let namespaces = Watch::<PartialObjectMeta<Namespace>>::one(&Key::cluster(&secret.namespace));
    let (queue, secret) = (queue.clone(), secret.clone());
    process.watch(namespaces.on_change(move |change| {
        let annotated = change.touches(|namespace| &namespace.metadata.annotations);
        // An annotation is how a person says "try again now".
        if annotated && change.old.is_some() {
            registrar.lift_refusal();
        }
        if annotated || change.touches(|namespace| &namespace.metadata.uid) {
            queue.add(secret.clone());
        }
    }));
}
