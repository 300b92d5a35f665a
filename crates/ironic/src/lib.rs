//! Installs and upgrades Ironic, in place of Metal3's ironic-standalone-operator.
//!
//! The steps of a reconcile are in `reconcile`: `read`, `validate`, `build`, `apply`, `report`.
//! `render` runs `validate` and `build` on a file.

mod adoption;
mod api;
mod args;
mod context;
mod digests;
mod error;
#[cfg(test)]
mod fixtures;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod hold;
mod htpasswd;
mod linked;
mod metrics;
mod names;
mod overlay;
mod passwords;
mod pods;
mod reconcile;
mod render;
mod settings;
mod template;
mod timeline;
mod trouble;
mod version;
mod violations;

use std::sync::Arc;

use operator_core::controller::{Controller, Queue};
use operator_core::process::{self, Identity, Process};
use operator_core::reconcile::ForResource;

pub use crate::api::crds;
pub use crate::args::Args;
use crate::args::Command;
use crate::context::Context;
use crate::render::RenderError;
use crate::settings::BadSettings;

const NAME: &str = env!("CARGO_PKG_NAME");

/// The same Lease name as upstream's, so that the two operators never work at once.
const LEASE: &str = "ironic.metal3.io";

/// Why the operator could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Fatal(#[from] StartError);

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Settings(#[from] BadSettings),
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error(transparent)]
    Process(#[from] process::Error),
}

/// Runs the operator until it is told to stop, or renders a file.
pub async fn run(args: Args) -> Result<(), Fatal> {
    Ok(start(args).await?)
}

async fn start(args: Args) -> Result<(), StartError> {
    args.settings.check()?;
    match &args.command {
        Some(Command::Render { file }) => {
            Ok(render::run(file, &args.settings, args.adopt_secrets)?)
        }
        None => Ok(operate(&args).await?),
    }
}

async fn operate(args: &Args) -> Result<(), process::Error> {
    let identity = Identity::new(NAME, env!("CARGO_PKG_VERSION"))
        .debug(args.debug())
        .lease_name(LEASE)
        .lease_namespace(args.namespace());
    let mut process = Process::start(identity, &args.process).await?;
    for flag in args.ignored() {
        tracing::warn!("--{flag} has no effect in this operator, and is ignored");
    }

    let queue = Queue::new();
    let context = Arc::new(Context::new(&mut process, args, &queue));
    let mut controller = Controller::new("ironic", "Ironic", &queue);
    if args.controller_concurrency > 0 {
        controller = controller.concurrency(args.controller_concurrency);
    }
    let events = context.events.clone();
    let reconciler =
        ForResource::new(context, process.client(), events).with_metrics(process.metrics());
    process.reconcile(controller, reconciler);
    process.run().await
}
