//! Builds Bundles inside the operator, in place of a Job.
//!
//! A build runs in the background and writes nothing. Its result is stored by a later pass, and only
//! if that pass still wants the same trigger, so a slow build cannot overwrite a newer one. Nothing
//! here outlives the process: after a restart, a status that is not `Current` starts the build again.

mod checkouts;
mod task;
mod write;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use fleet_bundle::Bundle;
use git_remote::ProxySettings;
use kube::{Resource, ResourceExt};
use operator_core::Key;
use operator_core::backoff::Backoff;
use operator_core::error::{Failure, describe};
use operator_core::events::Event;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::checkouts::Checkouts;
use self::task::{Finished, Outcome};
use crate::api::{GitRepo, JobState};
use crate::charts::Bundler;
use crate::context::Context;
use crate::error::Error;
use crate::plan::MAX_RETRY_DELAY;
use crate::reconcile::Wanted;
use crate::report::Progress;
use crate::trigger::{Record, Trigger};

/// Builds between their fetch and their write. Each holds all its Bundles.
const BUILDS_AT_ONCE: usize = 16;

pub struct Builder {
    tools: Arc<Tools>,
    attempts: Mutex<HashMap<Key, Attempt>>,
}

/// What all builds share.
struct Tools {
    checkouts: Checkouts,
    bundler: Bundler,
    room: Arc<Semaphore>,
}

/// The latest build of one GitRepo. Dropping it cancels the build.
struct Attempt {
    uid: Option<String>,
    trigger: Trigger,
    failures: u32,
    started: Instant,
    state: State,
}

enum State {
    Running {
        finished: oneshot::Receiver<Finished>,
        _task: AbortOnDropHandle<()>,
    },
    Finished(Finished),
    /// Without a time to retry, only another trigger can help.
    Failed {
        message: String,
        retry_at: Option<Instant>,
    },
    HandedToJob,
}

impl Builder {
    /// `processors` bounds how many builds compute at once.
    pub fn new(
        git: git_remote::Client,
        api_server: &str,
        processors: NonZeroUsize,
    ) -> Result<Self, git_remote::Error> {
        let tools = Tools {
            checkouts: Checkouts::new(git, processors),
            bundler: Bundler::new(
                &ProxySettings::from_env(),
                api_server.parse().ok(),
                processors,
            )?,
            room: Arc::new(Semaphore::new(BUILDS_AT_ONCE)),
        };
        Ok(Self {
            tools: Arc::new(tools),
            attempts: Mutex::default(),
        })
    }

    /// Cancels the GitRepo's build, and drops its result.
    pub fn cancel(&self, key: &Key) {
        self.attempts.lock().remove(key);
    }

    /// Drops all that is held for a GitRepo.
    pub fn forget(&self, key: &Key) {
        self.cancel(key);
        self.tools.checkouts.move_to(key, None);
    }

    /// Whether a Job may have been started for the GitRepo since its last finished build.
    pub fn may_have_job(&self, key: &Key, record: &Record) -> bool {
        match self.attempts.lock().get(key) {
            Some(attempt) => matches!(attempt.state, State::HandedToJob),
            None => record.state != JobState::Current,
        }
    }

    /// Takes the build of `wanted` one step further. `None` means that only a Job can do it.
    pub async fn advance(
        &self,
        context: &Context,
        repo: &GitRepo,
        record: &Record,
        wanted: &Wanted,
    ) -> Result<Option<Progress>, Error> {
        let key = Key::of(repo);
        let previous = self.attempts.lock().remove(&key);
        let mut attempt = match previous.filter(|attempt| attempt.serves(repo, &wanted.trigger)) {
            Some(attempt) if !attempt.is_due_for_retry() => attempt,
            failed => Attempt {
                uid: repo.uid(),
                trigger: wanted.trigger.clone(),
                failures: failed.map_or(0, |failed| failed.failures),
                started: Instant::now(),
                state: task::start(context, &self.tools, repo, wanted)?,
            },
        };
        if let State::Running { finished, .. } = &mut attempt.state
            && let Ok(finished) = finished.try_recv()
        {
            attempt.state = State::Finished(finished);
        }

        // The status must stop saying `Current` before any Bundle changes, or a crash and a rollback
        // to the recorded commit would leave the Bundles of this one in place.
        let is_announced =
            record.state != JobState::Current && record.trigger.same_revision(&wanted.trigger);
        let settled = if is_announced {
            attempt.settle(context, repo).await
        } else {
            Ok(false)
        };
        if let Ok(true) = settled {
            return Ok(Some(Progress::of(attempt.trigger, JobState::Current)));
        }
        let progress = attempt.progress(context, &key, record);
        self.attempts.lock().insert(key, attempt);
        settled.map(|_| progress)
    }
}

impl Attempt {
    /// A new Git credential changes no Bundle, but it may cure a failure.
    fn serves(&self, repo: &GitRepo, wanted: &Trigger) -> bool {
        let is_cured = matches!(self.state, State::Failed { .. }) && self.trigger != *wanted;
        self.uid == repo.metadata.uid && self.trigger.same_result(wanted) && !is_cured
    }

    fn is_due_for_retry(&self) -> bool {
        matches!(self.state, State::Failed { retry_at: Some(at), .. } if at <= Instant::now())
    }

    /// Acts on a finished build. Returns whether its Bundles are now stored.
    async fn settle(&mut self, context: &Context, repo: &GitRepo) -> Result<bool, Error> {
        let State::Finished(finished) = &self.state else {
            return Ok(false);
        };
        let key = Key::of(repo);
        let (message, is_transient) = match &finished.outcome {
            Outcome::NeedsJob(why) => {
                let event = Event::normal(
                    "HandedToJob",
                    format!("Fleet's Job builds this commit, because {why}"),
                );
                context
                    .events
                    .publish(&repo.object_ref(&()), event.action("BuildBundles"))
                    .await;
                self.state = State::HandedToJob;
                return Ok(false);
            }
            Outcome::Failed {
                message,
                is_transient,
            } => (message.clone(), *is_transient),
            Outcome::Bundles(bundles) => match write::store(context, &key, bundles)
                .instrument(finished.span.clone())
                .await
            {
                Ok(()) => {
                    self.report_success(context, repo, bundles).await;
                    return Ok(true);
                }
                Err(error) if error.is_conflict() => return Err(error),
                Err(error) => {
                    tracing::warn!(reason = error.reason(), "{}", describe(&error));
                    (describe(&error), true)
                }
            },
        };
        context.metrics.job_creation(&key, true);
        self.failures = self.failures.saturating_add(1);
        let first_delay = context.settings.job_retry_delay;
        let delay =
            Backoff::new(first_delay, MAX_RETRY_DELAY.max(first_delay)).delay(self.failures);
        self.state = State::Failed {
            message,
            retry_at: is_transient.then(|| Instant::now() + delay),
        };
        Ok(false)
    }

    async fn report_success(&self, context: &Context, repo: &GitRepo, bundles: &[Bundle]) {
        let key = Key::of(repo);
        context.metrics.job_creation(&key, true);
        context.metrics.job_succeeded(&key, self.started.elapsed());
        let note = format!("{} Bundle(s) are at {}", bundles.len(), self.trigger.commit);
        let event = Event::normal("BundlesBuilt", note).action("BuildBundles");
        context.events.publish(&repo.object_ref(&()), event).await;
    }

    /// What to report of an attempt that has not succeeded. It also schedules a retry.
    fn progress(&self, context: &Context, key: &Key, record: &Record) -> Option<Progress> {
        // The Secrets' hashes are recorded only with the success, so that a crash cannot lose their change.
        let trigger = Trigger {
            secrets: record.trigger.secrets.clone(),
            ..self.trigger.clone()
        };
        match &self.state {
            State::HandedToJob => None,
            State::Failed { message, retry_at } => {
                if let Some(at) = retry_at {
                    let delay = at.saturating_duration_since(Instant::now());
                    context.queues.lifecycle.add_after(key.clone(), delay);
                }
                Some(Progress {
                    message: Some(message.clone()),
                    ..Progress::of(trigger, JobState::Failed)
                })
            }
            // A failure stands until its retry has ended, which spares two writes for each retry.
            _ if record.shows(&trigger, JobState::Failed) => {
                Some(Progress::of(trigger, JobState::Failed))
            }
            _ => Some(Progress::of(trigger, JobState::InProgress)),
        }
    }
}
