//! Installs and upgrades Ironic, in place of Metal3's ironic-standalone-operator.
//!
//! `reconcile` is one pass: `read`, `validate`, `build`, `apply`, `report`. The decisions that it
//! takes on the way are pure: `upgrade` for database migrations, `rollout` for readiness, and
//! `adoption` for the pods that upstream started. `render` runs the pure phases on a file.

mod adoption;
mod api;
mod apply;
mod args;
mod build;
mod context;
mod credentials;
mod error;
#[cfg(test)]
mod fixtures;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod htpasswd;
mod linked;
mod names;
mod ownership;
mod packed;
mod pods;
mod read;
mod reconcile;
mod render;
mod report;
mod rollout;
mod settings;
mod template;
mod upgrade;
mod validate;
mod version;

use std::sync::Arc;

use operator_core::controller::{Controller, Queue};
use operator_core::process::{self, Identity, Process};

pub use crate::api::crds;
pub use crate::args::Args;
use crate::args::Command;
use crate::context::Context;
pub use crate::error::Fatal;
use crate::error::StartError;
use crate::reconcile::reconcile;

const NAME: &str = env!("CARGO_PKG_NAME");

/// Upstream's, so that the two operators never work at once.
const LEASE: &str = "ironic.metal3.io";

/// Runs the operator until it is told to stop, or renders a file.
pub async fn run(args: Args) -> Result<(), Fatal> {
    Ok(start(args).await?)
}

async fn start(args: Args) -> Result<(), StartError> {
    args.settings.check()?;
    match &args.command {
        Some(Command::Render { file }) => Ok(render::run(file, &args.settings)?),
        None => Ok(operate(&args).await?),
    }
}

async fn operate(args: &Args) -> Result<(), process::Error> {
    let identity = Identity::new(NAME, env!("CARGO_PKG_VERSION"))
        .debug(args.debug())
        .lease_name(LEASE)
        .lease_namespace(args.namespace());
    let mut process = Process::start(identity, &args.process).await?;

    let queue = Queue::new();
    let context = Arc::new(Context::new(&mut process, args, &queue));
    let mut controller = Controller::new("ironic", "Ironic", &queue);
    if args.controller_concurrency > 0 {
        controller = controller.concurrency(args.controller_concurrency);
    }
    process.controller(controller, move |key| reconcile(Arc::clone(&context), key));
    process.run().await
}
