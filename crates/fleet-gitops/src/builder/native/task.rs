//! One build, from the fetch to Bundles on disk.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use build_pool::Ticket;
use bundle_builder::{BuildError, Built, Bundler, HelmAccess, OciStorage, Workspace};
use fleet_bundle::{Directory, Options};
use git_remote::{Address, Checkout};
use operator_core::error::describe;
use tracing::{Instrument, Span, info_span};

use crate::builder::run::Fault;
use crate::restrictions::{Rules, Violation};

/// The deadline of a whole build, including its waits, fetches, downloads and uploads.
const BUILD_TIME: Duration = Duration::from_mins(30);

pub(super) enum Outcome {
    Built(Built),
    /// The commit passes the namespace's restrictions, and is for a Job to build.
    Checked,
    Failed(Fault),
}

pub(super) struct Task {
    pub(super) bundler: Arc<Bundler>,
    pub(super) ticket: Ticket,
    pub(super) checkout: Checkout,
    /// A local directory to build in place of the commit.
    pub(super) directory: Option<PathBuf>,
    pub(super) options: Arc<Options>,
    pub(super) access: HelmAccess,
    pub(super) storage: Option<OciStorage>,
    pub(super) rules: Rules,
    /// It only checks the commit, which a Job then builds.
    pub(super) is_for_job: bool,
}

impl Task {
    pub(super) async fn run(self) -> Outcome {
        let outcome = tokio::time::timeout(BUILD_TIME, Box::pin(self.build())).await;
        let outcome = outcome.unwrap_or(Err(BuildError::Timeout(BUILD_TIME)));
        outcome.unwrap_or_else(|error| failed(error.reason(), &error, error.is_transient()))
    }

    async fn build(self) -> Result<Outcome, BuildError> {
        // A submodule is a repository too, and may be given the GitRepo's credential.
        let tenant = self.access.tenant.clone();
        let checkout = self
            .checkout
            .with_submodules(Box::new(move |address: &Address| {
                let is_refused = tenant
                    .as_ref()
                    .is_some_and(|tenant| !tenant.allows(address));
                is_refused
                    .then(|| format!("the submodule {address} matches none of allowedRepoPatterns"))
            }));
        let mut workspace = match &self.directory {
            Some(directory) => {
                Workspace::new(self.ticket.clone(), Arc::new(Directory::new(directory)))
            }
            None => Workspace::of_commit(self.ticket.clone(), checkout),
        };
        if self.rules.bind_fleet_yaml() {
            let settings = workspace.deploy_settings(&self.options);
            for setting in settings.instrument(info_span!("check")).await? {
                if let Err(violation) = self.rules.admit_setting(&setting) {
                    return Ok(failed(Violation::REASON, &violation, false));
                }
            }
        }
        if self.is_for_job {
            Span::current().record("outcome", "Checked");
            return Ok(Outcome::Checked);
        }

        let rounds = self.bundler.build(workspace, &self.options, &self.access);
        let built = rounds.instrument(info_span!("build")).await?;
        if let Some(storage) = &self.storage {
            for bundle in &built.bundles {
                let push = self.bundler.push(&self.ticket, storage, bundle);
                push.instrument(info_span!("push", name = bundle.name))
                    .await?;
            }
        }
        Span::current().record("outcome", "Succeeded");
        Ok(Outcome::Built(built))
    }
}

fn failed(reason: &'static str, error: &dyn std::error::Error, is_transient: bool) -> Outcome {
    let message = describe(error);
    tracing::warn!(reason, "{message}");
    Span::current().record("outcome", reason);
    operator_core::trace::fail(reason, &message);
    Outcome::Failed(Fault::new(message, is_transient))
}
