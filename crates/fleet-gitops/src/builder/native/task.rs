//! One build, from the fetch to Bundles in memory.

use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chart_client::{Built, Bundler, HelmAccess};
use fleet_bundle::{Build, Options, Unsupported};
use git_remote::{CommitId, ProxySettings, Remote};
use operator_core::error::describe;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tracing::{Instrument, Span, info_span};

use super::checkouts::{Checkout, CheckoutError, Checkouts};
use crate::builder::run::Fault;
use crate::restrictions::{Rules, Violation};

/// Builds between their fetch and their reconcile. Each holds all its Bundles.
const BUILDS_AT_ONCE: usize = 16;
/// A build that takes longer is probably waiting for a chart host, and lets another have its permit.
pub(super) const PERMIT_TIME: Duration = Duration::from_secs(1);
const CHECK_TIME: Duration = Duration::from_mins(1);

/// What all builds share.
pub(super) struct Tools {
    pub(super) checkouts: Checkouts,
    bundler: Bundler,
    permits: Arc<Semaphore>,
}

impl Tools {
    /// `processors` bounds how many builds compute at once.
    pub(super) fn new(
        git: git_remote::Client,
        api_server: &str,
        processors: NonZeroUsize,
    ) -> Result<Self, git_remote::Error> {
        let proxies = ProxySettings::from_env();
        Ok(Self {
            checkouts: Checkouts::new(git, processors),
            bundler: Bundler::new(&proxies, api_server.parse().ok(), processors)?,
            permits: Arc::new(Semaphore::new(BUILDS_AT_ONCE)),
        })
    }
}

pub(super) enum Outcome {
    Built(Build),
    NeedsJob(Option<String>),
    Failed(Fault),
}

pub(super) struct Task {
    pub(super) tools: Arc<Tools>,
    pub(super) remote: Remote,
    pub(super) commit: CommitId,
    pub(super) fetch_time: Duration,
    pub(super) options: Options,
    pub(super) access: HelmAccess,
    pub(super) rules: Rules,
    /// It only checks the commit, which a Job then builds.
    pub(super) is_for_job: bool,
}

impl Task {
    /// A build leaves its permit in `permit`.
    pub(super) async fn run(self, permit: &mut Option<OwnedSemaphorePermit>) -> Outcome {
        let must_check = self.rules.bind_fleet_yaml();
        let checkouts = &self.tools.checkouts;
        let checkout = match checkouts
            .get(&self.remote, &self.commit, self.fetch_time)
            .await
        {
            Ok(checkout) => checkout,
            // An old server hands out only what a ref points at. The Job can clone everything.
            Err(CheckoutError::Git(error @ git_remote::Error::CommitUnavailable { .. }))
                if !must_check =>
            {
                return needs_job(Some(format!("{error} ({})", error.reason())));
            }
            // OCI storage is for large repositories, which may be over our limits.
            Err(error) if self.options.oci_storage && !must_check && !error.is_transient() => {
                return unsupported(&Unsupported::OciStorage);
            }
            Err(error) => return failed(error.reason(), &error, error.is_transient()),
        };
        if must_check && let Some(refusal) = self.check(&checkout).await {
            return refusal;
        }
        let outcome = if self.is_for_job {
            needs_job(None)
        } else if self.options.oci_storage {
            unsupported(&Unsupported::OciStorage)
        } else {
            self.build(&checkout, permit).await
        };
        // A Job refuses no mistake in a fleet.yaml, and the build may have stopped before one.
        if matches!(outcome, Outcome::NeedsJob(_))
            && !must_check
            && let Some(refusal) = self.check(&checkout).await
        {
            return refusal;
        }
        outcome
    }

    /// Reads each fleet.yaml, and holds what it chooses against the namespace's restrictions.
    async fn check(&self, checkout: &Checkout) -> Option<Outcome> {
        let (tree, options) = (checkout.tree(), self.options.clone());
        let must_check = self.rules.bind_fleet_yaml();
        let read = move || {
            let deadline = Instant::now() + CHECK_TIME;
            if must_check {
                fleet_bundle::deploy_settings(&*tree, &options, deadline)
            } else {
                fleet_bundle::check_settings(&*tree, &options, deadline).map(|()| Vec::new())
            }
        };
        let Some(settings) = self
            .tools
            .checkouts
            .compute(info_span!("check"), read)
            .await
        else {
            let cause = "the operator is stopping".to_owned();
            return Some(Outcome::Failed(Fault::new(cause, true)));
        };
        match settings {
            Ok(settings) => {
                let judge = |setting| self.rules.admit_setting(setting).err();
                let violation = settings.iter().find_map(judge)?;
                Some(failed(Violation::REASON, &violation, false))
            }
            Err(error) => {
                let is_transient = matches!(error, fleet_bundle::Error::Timeout);
                Some(failed(error.reason(), &error, is_transient))
            }
        }
    }

    async fn build(&self, checkout: &Checkout, kept: &mut Option<OwnedSemaphorePermit>) -> Outcome {
        let take_permit = || Arc::clone(&self.tools.permits).acquire_owned();
        let mut permit = take_permit().await.ok();
        let build = self
            .tools
            .bundler
            .build(checkout.tree(), self.options.clone(), &self.access);
        let mut build = pin!(build.instrument(info_span!("build")));
        let result = if let Ok(result) = timeout(PERMIT_TIME, &mut build).await {
            result
        } else {
            drop(permit);
            let result = build.await;
            permit = take_permit().await.ok();
            result
        };
        match result {
            Ok(Built::Bundles(build)) => {
                Span::current().record("outcome", "Succeeded");
                *kept = permit;
                Outcome::Built(build)
            }
            Ok(Built::NeedsJob(why)) => unsupported(&why),
            Err(error) => failed(error.reason(), &error, error.is_transient()),
        }
    }
}

fn unsupported(why: &Unsupported) -> Outcome {
    needs_job(Some(format!("{why} ({})", why.reason())))
}

fn needs_job(why: Option<String>) -> Outcome {
    Span::current().record("outcome", "HandedToJob");
    Outcome::NeedsJob(why)
}

fn failed(reason: &'static str, error: &dyn std::error::Error, is_transient: bool) -> Outcome {
    let message = describe(error);
    tracing::warn!(reason, "{message}");
    Span::current()
        .record("outcome", reason)
        .record("otel.status_code", "ERROR");
    Outcome::Failed(Fault::new(message, is_transient))
}
