//! Keeps a verified entitlement token in a Secret, as flux-operator's entitlement controller does.
//!
//! The token is tied to the UID of the Secret's namespace and comes from a vendor: computed
//! offline, issued by AWS Marketplace, or a signed licence. A token is verified before it is
//! stored, and a stored one is replaced only by a verified one.

mod api;
mod args;
mod context;
mod error;
mod flux_report;
mod key_file;
mod license;
mod licensing;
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
use self::args::Command;
use self::context::{Context, Output};
pub use self::error::Fatal;
use self::error::StartError;
use self::flux_report::FluxReport;
#[cfg(any(test, feature = "fuzz"))]
pub use self::license::fuzz;
use self::licensing::Licensing;
use self::metrics::Metrics;
use self::registrar::Registrar;

const NAME: &str = env!("CARGO_PKG_NAME");

/// Runs the operator until it is told to stop, or else the command that was given.
pub async fn run(args: Args) -> Result<(), Fatal> {
    Ok(start(args).await?)
}

async fn start(args: Args) -> Result<(), StartError> {
    if let Some(Command::License(command)) = &args.command {
        return command.run().map_err(StartError::License);
    }
    if args.min_retry_delay > args.max_retry_delay {
        return Err(StartError::RetryDelays);
    }
    match licensing::Settings::from_args(&args).map_err(StartError::License)? {
        Some(settings) => license(&args, settings).await,
        None => register(&args, vendor::Choice::from_args(&args)?).await,
    }
}

async fn license(args: &Args, settings: licensing::Settings) -> Result<(), StartError> {
    let (mut process, queue) = (process(args).await?, Queue::new());
    let Some((output, _)) = prepare(&mut process, args, &args.license_vendor()).await? else {
        return Ok(());
    };
    watch(&mut process, &queue, &output.layout.key, || ());
    process.require(Rights::on(&settings.secret).to(&["get"], "secrets"));
    let customers = Watch::<PartialObjectMeta<Secret>>::one(&settings.secret);
    process.watch(customers.enqueue_key(&queue, output.layout.key.clone()));
    process.reconcile(controller(args, &queue), Licensing::new(output, settings));
    Ok(process.run().await?)
}

async fn register(args: &Args, choice: vendor::Choice) -> Result<(), StartError> {
    let (mut process, queue) = (process(args).await?, Queue::new());
    let vendor = process.unless_stopped(Box::pin(choice.into_vendor(args.vendor())));
    let Some(vendor) = vendor.await.transpose()? else {
        return Ok(());
    };
    let Some((output, installation)) = prepare(&mut process, args, vendor.name()).await? else {
        return Ok(());
    };
    let registrar = Arc::new(Registrar::new(
        vendor,
        output.metrics.clone(),
        args.max_retry_delay,
    ));
    if args.register_on_start {
        let events = Events::new(process.replica_client(), NAME);
        let (registrar, secret) = (Arc::clone(&registrar), output.layout.reference());
        let register = startup::register(registrar, installation, events, secret, backoff(args));
        let shutdown = process.shutdown();
        process.spawn("registration", async move {
            shutdown.run_until_cancelled(register).await;
            shutdown.cancelled().await;
        });
    }
    let refused = Arc::clone(&registrar);
    watch(&mut process, &queue, &output.layout.key, move || {
        refused.lift_refusal();
    });
    let context = Context {
        output,
        registrar,
        vendor_is_chosen: args.vendor_is_chosen(),
        last_verified: Default::default(),
    };
    process.reconcile(controller(args, &queue), context);
    Ok(process.run().await?)
}

async fn process(args: &Args) -> Result<Process, StartError> {
    let identity = Identity::new(NAME, env!("CARGO_PKG_VERSION"));
    Ok(Process::start(identity, &args.process).await?)
}

/// Creates the Secret if it is missing, and returns the installation's UID with the `Output`.
/// Returns `None` if a signal came first.
async fn prepare(
    process: &mut Process,
    args: &Args,
    vendor: &str,
) -> Result<Option<(Output, String)>, StartError> {
    let (layout, replica) = (
        Layout::new(&args.namespace, &args.manager_name, vendor),
        process.replica_client(),
    );
    let Some(installation) = process
        .unless_stopped(startup::prepare(&replica, &layout))
        .await
        .transpose()?
    else {
        return Ok(None);
    };
    process.require(Rights::on(&layout.key).to(&["get", "update"], "secrets"));
    process.require(
        Rights::within(Some(&args.namespace))
            .to(&["create"], "secrets")
            .to_publish_events(),
    );
    let client = process.client();
    let output = Output {
        applier: Applier::new(client.clone(), NAME),
        events: Events::new(client.clone(), NAME),
        flux_report: FluxReport::new(client.clone(), &args.namespace, &args.manager_name),
        client,
        metrics: Metrics::register(process.metrics(), vendor),
        layout,
        recheck_interval: args.recheck_interval,
    };
    Ok(Some((output, installation)))
}

fn backoff(args: &Args) -> Backoff {
    Backoff::new(args.min_retry_delay, args.max_retry_delay)
}

fn controller(args: &Args, queue: &Queue) -> Controller {
    Controller::new("entitlement", "Secret", queue)
        .concurrency(1)
        .backoff(backoff(args))
}

/// Queues a reconcile now, when the Secret changes, and when its Namespace is annotated, comes or
/// goes.
fn watch(
    process: &mut Process,
    queue: &Queue,
    secret: &Key,
    try_again: impl Fn() + Send + Sync + 'static,
) {
    queue.add(secret.clone());
    let secrets = Watch::<PartialObjectMeta<Secret>>::one(secret);
    process.watch(secrets.enqueue_key(queue, secret.clone()));

    let namespaces = Watch::<PartialObjectMeta<Namespace>>::one(&Key::cluster(&secret.namespace));
    let (queue, secret) = (queue.clone(), secret.clone());
    process.watch(namespaces.on_change(move |change| {
        let annotated = change.touches(|namespace| &namespace.metadata.annotations);
        // An annotation is how a person says "try again now".
        if annotated && change.old.is_some() {
            try_again();
        }
        if annotated || change.touches(|namespace| &namespace.metadata.uid) {
            queue.add(secret.clone());
        }
    }));
}
