//! Follows Git repositories for Fleet, in place of its `gitjob` controller.
//!
//! Four parts share one `Context`:
//!
//! - `poll` asks the remotes, once for all GitRepos with the same URL and credential.
//! - `webhook` writes an announced commit into the status of the GitRepos that it concerns.
//! - `reconcile` starts one build for each new commit or spec, and reports how it went. A build is
//!   one of Fleet's `jobs`, or runs in `native`.
//! - `rollout` sums up what the clusters report.
//!
//! Caches only decide when a pass runs. A pass reads its GitRepo and its Jobs from the API server,
//! because acting on an old copy of either would build a commit twice. `turns` has the exception.

mod api;
mod args;
mod blocking;
mod build;
mod bundle_command;
mod cache;
mod charts;
mod cleanup;
mod config;
mod context;
mod error;
mod jitter;
mod jobs;
mod metrics;
mod names;
mod native;
mod plan;
mod poll;
mod precedence;
mod read;
mod reconcile;
mod redact;
mod report;
mod restrictions;
mod rollout;
mod slots;
mod trigger;
mod turns;
mod validate;
mod watches;
mod webhook;

use std::sync::Arc;

use operator_core::controller::Controller;
use operator_core::process::{Identity, Process};

pub use crate::api::crds;
pub use crate::args::Args;
use crate::args::Settings;
use crate::context::Context;
pub use crate::error::Fatal;

const BINARY: &str = env!("CARGO_PKG_NAME");

/// Runs the operator until it is told to stop.
pub async fn run(args: Args) -> Result<(), Fatal> {
    if let Some(bundle_command::Command::Bundle(args)) = &args.command {
        return Ok(bundle_command::run(args).await?);
    }
    let settings = Settings::new(args, |name| std::env::var(name).ok())?;
    let identity = Identity::new(BINARY, env!("CARGO_PKG_VERSION"))
        .lease_name(settings.shard.qualify("fleet-gitops-leader-election-shard"))
        .lease_namespace(Some(&settings.namespace))
        .libraries(&["git-remote"])
        .debug(settings.job.debug);
    let mut process = Process::start(identity, &settings.process).await?;

    let client = process.client();
    let Some(checked) = process
        .unless_stopped(config::check(&client, &settings.namespace))
        .await
    else {
        return Ok(());
    };
    checked?;

    let workers = settings.workers;
    let context = Arc::new(Context::new(&mut process, settings)?);
    webhook::serve(&mut process, &context).await?;

    let poller = poll::run(Arc::clone(&context));
    let shutdown = process.shutdown();
    process.spawn_on_leader("poller", async move {
        shutdown.run_until_cancelled(poller).await;
    });

    let lifecycle = Controller::new("gitrepo", "GitRepo", &context.queues.lifecycle);
    let shared = Arc::clone(&context);
    process.controller(lifecycle.concurrency(workers), move |key| {
        reconcile::reconcile(Arc::clone(&shared), key)
    });

    let status = Controller::new("GitRepoStatus", "GitRepoStatus", &context.queues.rollout);
    process.controller(status.concurrency(workers), move |key| {
        rollout::reconcile(Arc::clone(&context), key)
    });

    Ok(process.run().await?)
}
