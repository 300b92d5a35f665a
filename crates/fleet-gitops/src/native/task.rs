//! One build, from the fetch to Bundles in memory.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fleet_bundle::{Bundle, Options, Unsupported};
use git_remote::{CommitId, Remote};
use operator_core::Key;
use operator_core::error::describe;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use super::checkouts::CheckoutError;
use super::{State, Tools};
use crate::api::{GitRepo, Text};
use crate::charts::{self, Built, HelmAccess};
use crate::context::Context;
use crate::error::Error;
use crate::reconcile::Wanted;
use crate::validate;

/// A fetch moves far more than the lookup that `gitClientTimeout` is meant for.
const LEAST_FETCH_TIME: Duration = Duration::from_mins(2);
/// A build that takes longer is probably waiting for a chart host, and lets another have its room.
const ROOM_TIME: Duration = Duration::from_secs(1);

pub(super) enum Outcome {
    Bundles(Vec<Bundle>),
    /// With the reason.
    NeedsJob(String),
    Failed {
        message: String,
        is_transient: bool,
    },
}

pub(super) struct Finished {
    pub(super) outcome: Outcome,
    /// Still open, so that the write is in the same trace as the fetch.
    pub(super) span: Span,
    _room: Option<OwnedSemaphorePermit>,
}

struct Task {
    tools: Arc<Tools>,
    remote: Remote,
    /// `None` if it is no hash.
    commit: Option<CommitId>,
    fetch_time: Duration,
    options: Options,
    access: HelmAccess,
}

/// Starts the build in a trace of its own, which links to this pass as the next pass will to it.
pub(super) fn start(
    context: &Context,
    tools: &Arc<Tools>,
    repo: &GitRepo,
    wanted: &Wanted,
) -> Result<State, Error> {
    let (key, settings, referenced) = (Key::of(repo), &context.settings.job, &wanted.referenced);
    // A credential that would stop a Job stops this too.
    validate::clone_login(repo, referenced)?;
    let mut options = charts::options(repo, &wanted.trigger.commit);
    options.oci_storage = settings.oci_storage
        && (repo.spec.oci_registry_secret.non_empty().is_some()
            || referenced.has_default_oci_secret);
    let task = Task {
        tools: Arc::clone(tools),
        remote: validate::remote(&repo.spec, referenced, settings.strict_host_keys)
            .map_err(Error::Remote)?,
        commit: CommitId::parse(&wanted.trigger.commit),
        fetch_time: context.config.git_timeout().max(LEAST_FETCH_TIME),
        options,
        access: HelmAccess::of(
            &repo.spec,
            referenced.helm.as_deref(),
            &referenced.rancher_ca,
        ),
    };

    let source = task.commit.clone().map(|commit| (task.remote.id(), commit));
    tools.checkouts.move_to(&key, source);

    let span = info_span!(
        parent: None,
        "build Bundles",
        otel.status_code = Empty,
        kind = "GitRepo",
        namespace = key.namespace,
        name = key.name,
        outcome = Empty,
        "vcs.ref.head.revision" = wanted.trigger.commit,
    );
    span.follows_from(Span::current());
    let (sender, finished) = oneshot::channel();
    let queue = context.queues.lifecycle.clone();
    let run = async move {
        let mut room = None;
        let outcome = Box::pin(task.run(&mut room)).await;
        if sender
            .send(Finished {
                outcome,
                span: Span::current(),
                _room: room,
            })
            .is_ok()
        {
            queue.add(key);
        }
    };
    Ok(State::Running {
        finished,
        _task: AbortOnDropHandle::new(tokio::spawn(run.instrument(span))),
    })
}

impl Task {
    async fn run(self, room: &mut Option<OwnedSemaphorePermit>) -> Outcome {
        if self.options.oci_storage {
            return needs_job(Unsupported::OciStorage.reason(), &Unsupported::OciStorage);
        }
        let Some(commit) = &self.commit else {
            return Outcome::NeedsJob("its commit is not a hash".into());
        };
        let checkout = match self
            .tools
            .checkouts
            .get(&self.remote, commit, self.fetch_time)
            .await
        {
            Ok(checkout) => checkout,
            // An old server hands out only what a ref points at. The Job can clone everything.
            Err(CheckoutError::Git(error @ git_remote::Error::CommitUnavailable { .. })) => {
                return needs_job(error.reason(), &error);
            }
            Err(error) => return failed(error.reason(), &error, error.is_transient()),
        };

        let take_room = || Arc::clone(&self.tools.room).acquire_owned();
        *room = take_room().await.ok();
        let build = self
            .tools
            .bundler
            .build(checkout.tree(), self.options, &self.access);
        let mut build = pin!(build.instrument(info_span!("build")));
        let result = if let Ok(result) = timeout(ROOM_TIME, &mut build).await {
            result
        } else {
            *room = None;
            let result = build.await;
            *room = take_room().await.ok();
            result
        };
        match result {
            Ok(Built::Bundles(bundles)) => {
                Span::current().record("outcome", "Succeeded");
                Outcome::Bundles(bundles)
            }
            Ok(Built::NeedsJob(why)) => needs_job(why.reason(), &why),
            Err(error) => failed(error.reason(), &error, error.is_transient()),
        }
    }
}

fn needs_job(reason: &str, why: &dyn std::fmt::Display) -> Outcome {
    Span::current().record("outcome", "HandedToJob");
    Outcome::NeedsJob(format!("{why} ({reason})"))
}

fn failed(reason: &'static str, error: &dyn std::error::Error, is_transient: bool) -> Outcome {
    let message = describe(error);
    tracing::warn!(reason, "{message}");
    Span::current()
        .record("outcome", reason)
        .record("otel.status_code", "ERROR");
    Outcome::Failed {
        message,
        is_transient,
    }
}
