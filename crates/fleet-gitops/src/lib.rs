//! Follows Git repositories for Fleet, in place of its `gitjob` controller.
//!
//! There is one controller, with one queue and one status writer:
//!
//! - `source` finds the commit. Its poller asks the remotes, and a webhook only says when to ask.
//! - `signatures` holds it back until a listed key is known to have signed it.
//! - `builder` turns a commit into Bundles, by itself or by Fleet's Job.
//! - `rollout` sums up what the clusters report.
//! - `commit_status` tells the Git host.
//! - `timeline` follows a commit from its push to its last cluster.
//! - `reconcile` compares all that with what is stored, closes the gap and reports.
//!
//! A reconcile always reads its Jobs from the API server, because acting on an old copy would build
//! a commit twice. With the native builder, the GitRepo usually comes from the cache: see
//! `watches::latest`.

mod api;
mod args;
mod builder;
mod cli;
mod commit_status;
mod config;
mod context;
mod credentials;
mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod metrics;
mod reconcile;
mod restrictions;
mod rights;
mod rollout;
mod signatures;
mod source;
mod timeline;
mod watches;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use operator_core::controller::{Controller, Queue};
use operator_core::process::{Identity, Process};
use operator_core::reconcile::ForResource;

pub use crate::api::crds;
pub use crate::args::Args;
use crate::args::{Command, Settings};
use crate::context::Context;

const BINARY: &str = env!("CARGO_PKG_NAME");

/// Runs the operator until it is told to stop, or else the command that was given.
pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let command = args.command.take();
    let settings = || Ok(Settings::new(args, |name| std::env::var(name).ok())?);
    match command {
        Some(Command::Diff(args)) => return Ok(cli::diff::run(&args, settings()).await),
        Some(Command::Bundle(args)) => cli::bundle::run(&args).await?,
        Some(Command::Schema) => {
            serde_json::to_writer_pretty(std::io::stdout(), &fleet_bundle::fleet_yaml_schema())?;
        }
        None => operate(settings()?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn operate(settings: Settings) -> anyhow::Result<()> {
    let identity = Identity::new(BINARY, env!("CARGO_PKG_VERSION"))
        .lease_name(settings.shard.qualify("fleet-gitops-leader-election-shard"))
        .lease_namespace(Some(&settings.namespace))
        .libraries(&["bundle-builder", "git-remote"])
        .debug(settings.job.debug);
    let mut process = Process::start(identity, &settings.process).await?;

    let client = process.client();
    let check = config::check(&client, &settings.namespace);
    let Some(checked) = process.unless_stopped(check).await else {
        return Ok(());
    };
    checked?;
    process.require(rights::needed(settings.bundle_builder));

    let queue = Queue::new();
    let context = Arc::new(Context::new(&mut process, BINARY, settings, &queue)?);
    let arrivals = Arc::clone(&context.timeline.arrivals);
    source::webhook::serve(&mut process, &context.settings, &context.watches, arrivals).await?;

    let (poller, shutdown) = (Arc::clone(&context.poller), process.shutdown());
    process.spawn_on_leader("poller", async move {
        shutdown.run_until_cancelled(poller.run()).await;
    });

    let (timeline, shutdown) = (Arc::clone(&context.timeline), process.shutdown());
    process.spawn_on_leader("timeline", async move {
        shutdown.run_until_cancelled(timeline.run()).await;
    });

    let controller = Controller::new("gitrepo", "GitRepo", &queue)
        .concurrency(context.settings.workers)
        .patience(Duration::from_secs(1));
    let events = context.events.clone();
    let reconciler = ForResource::new(context, client, events).with_metrics(process.metrics());
    process.reconcile(controller, reconciler);
    Ok(process.run().await?)
}
