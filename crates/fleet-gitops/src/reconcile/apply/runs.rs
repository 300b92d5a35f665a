//! Carries out the [plan]: starts, follows, stores and removes builds.

use std::time::Duration;

use jiff::Timestamp;
use kube::Resource;
use operator_core::Key;
use operator_core::error::{Failure, Retry, describe};
use operator_core::events::Event;
use tracing::{Instrument, info_span};

use super::inventory::Inventory;
use super::store::{Outcome, Store};
use crate::api::{GitRepo, JobState, RECONCILING, Record, Trigger};
use crate::args::BundleBuilder;
use crate::builder::{Attempt, Demand, Fault, Phase, Product, Run, Started, Wanted};
use crate::context::Context;
use crate::credentials::Credentials;
use crate::credentials::redact::without_logins;
use crate::error::Error;
use crate::reconcile::findings::{Findings, Progress};
use crate::reconcile::plan::{self, Situation, Step};
use crate::reconcile::read;

/// Bundles are stored only after the status shows their build. If that status cannot be written
/// within this time, the build is dropped.
const ANNOUNCE_TIME: Duration = Duration::from_secs(10);
/// No watch reports on a Job's pod or on what a native build waits for, so both are polled. The
/// interval is half of the run's age, within these bounds.
const CHECKS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_mins(1));
const NOTABLE_WAIT: Duration = Duration::from_secs(1);
const MOST_WARNING_EVENTS: usize = 10;
const ACTION: &str = "BuildBundles";

/// Brings the GitRepo's builds one step closer to `wanted`.
pub async fn advance(
    context: &Context,
    repo: &GitRepo,
    wanted: Option<&Wanted>,
    findings: &mut Findings,
) -> Result<(), Error> {
    let record = Record::of(repo);
    let mut runs = context.builder.observe(repo, &record, wanted).await?;
    // A Job that started before the keys changed would still store the refused commit.
    let refused = findings.commit().filter(|_| findings.is_untrusted);
    let is_refused = |run: &mut Run| run.is_running_job() && refused == Some(&run.trigger.commit);
    for run in runs
        .extract_if(.., is_refused)
        .filter(|run| !run.is_being_deleted())
        .collect::<Vec<_>>()
    {
        context.builder.cancel(repo, &run).await?;
    }
    let is_running = runs.iter().any(Run::is_running_job);
    let mut steps = Steps {
        context,
        repo,
        key: Key::of(repo),
        record: &record,
        wanted,
        findings,
        demand: if is_running {
            Demand::Running
        } else {
            Demand::Nothing
        },
    };
    let advanced = steps.advance(&runs).await;
    context.builder.jobs.settle_slot(&steps.key, steps.demand);
    findings.progress = advanced?;
    Ok(())
}

struct Steps<'a> {
    context: &'a Context,
    repo: &'a GitRepo,
    key: Key,
    record: &'a Record,
    wanted: Option<&'a Wanted>,
    findings: &'a mut Findings,
    /// The GitRepo's need for one of the slots that Jobs run in.
    demand: Demand,
}

impl Steps<'_> {
    /// Returns `None` if the build that the status records needs no update.
    async fn advance(&mut self, runs: &[Run]) -> Result<Option<Progress>, Error> {
        let situation = Situation {
            wanted: self.wanted.map(|wanted| &wanted.trigger),
            record: self.record,
            runs,
            has_drifted: self.has_drifted(runs).await?,
            first_retry_delay: self.context.settings.job_retry_delay,
            spread: plan::spread(&self.repo.metadata),
            now: Timestamp::now(),
        };
        let (plan, builder) = (situation.plan(), &self.context.builder);
        for run in plan.remove {
            builder.cancel(self.repo, run).await?;
        }
        if let Some(at) = plan.due_at {
            let delay = at.duration_since(situation.now).try_into();
            self.findings.look_again_in(delay.unwrap_or(Duration::ZERO));
        }
        match (plan.step, self.wanted) {
            (Step::Start { attempt, failed }, Some(wanted)) => {
                let started = builder.start(self.repo, wanted, attempt, failed).await?;
                self.started(started, &wanted.trigger, attempt, failed)
                    .await
            }
            (Step::StartJob(run), Some(wanted)) => {
                let started = builder.start_checked(self.repo, wanted, run).await?;
                self.started(started, &run.trigger, run.attempt, None).await
            }
            (Step::Store(run), _) => self.store(run).await,
            (Step::Follow(run), _) => self.follow(run).await,
            (Step::Drain, _) => Ok(Some(Progress::pending(JobState::Terminating))),
            _ => Ok(None),
        }
    }

    /// Whether the Bundles are no longer those that the build of the wanted commit left.
    async fn has_drifted(&mut self, runs: &[Run]) -> Result<bool, Error> {
        let Some(Wanted { trigger, .. }) = self.wanted else {
            return Ok(false);
        };
        let expected = if self.record.shows(trigger, JobState::Current) {
            self.repo.stored_bundles()
        } else if let Some(run) = runs.iter().find(|run| run.trigger.same_result(trigger))
            && let Some(inventory) = &run.inventory
        {
            inventory
        } else {
            return Ok(false);
        };
        let shard = &self.context.settings.shard;
        if Inventory::cached(&self.context.watches.children, &self.key).summary(shard) == expected {
            return Ok(false);
        }
        // The cache may lag behind our own writes.
        let live = Inventory::live(&self.context.client, &self.key).await?;
        // Fleet's own controller stores no summary, so after a takeover only a build can tell
        // whether a Bundle is missing. A Job would also undo manual edits, so with the Job builder
        // the existing Bundles are trusted.
        let is_for_job = self.context.builder.mode == BundleBuilder::Job;
        if expected.is_empty() && is_for_job && live.is_at(&trigger.commit) {
            self.findings.inventory = Some(live.summary(shard));
            return Ok(false);
        }
        Ok(live.summary(shard) != expected)
    }

    async fn started(
        &mut self,
        started: Started,
        trigger: &Trigger,
        attempt: Attempt,
        failed: Option<&Run>,
    ) -> Result<Option<Progress>, Error> {
        match started {
            Started::Native => {
                if self.record.state == JobState::Current && !attempt.is_restoring {
                    self.findings.replaced_summary = Some(self.repo.stored_bundles().to_owned());
                }
                self.findings.look_again_in(CHECKS.0);
                Ok(self.under_way(trigger, attempt))
            }
            Started::Job => {
                self.demand = Demand::Running;
                self.findings.look_again_in(CHECKS.0);
                if attempt.is_restoring {
                    let note = "a Bundle or its values were deleted or changed, or the shard has changed, so a Job stores them again";
                    self.publish(Event::normal("BundleRestored", note)).await;
                }
                Ok(Some(self.progress(trigger, JobState::InProgress, true)))
            }
            Started::Queued => {
                self.demand = Demand::Waiting;
                if let Some(failed) = failed {
                    return self.follow(failed).await;
                }
                let cause = "waiting for other Jobs to finish, because of --max-running-jobs";
                Ok(Some(
                    Progress::pending(JobState::InProgress).because(RECONCILING, cause),
                ))
            }
        }
    }

    /// The progress of a running native build. A retry is quick and likely to fail again, so it
    /// gives `None` and the status keeps showing the failure.
    fn under_way(&self, trigger: &Trigger, attempt: Attempt) -> Option<Progress> {
        let is_retry = attempt.retries > 0 && self.record.shows(trigger, JobState::Failed);
        (!is_retry).then(|| self.progress(trigger, JobState::InProgress, false))
    }

    fn progress(&self, trigger: &Trigger, state: JobState, is_job: bool) -> Progress {
        Progress {
            trigger: Some(trigger.clone()),
            is_durable: is_job
                || state == JobState::Current
                || self.record.state != JobState::Current,
            ..Progress::pending(state)
        }
    }

    async fn follow(&mut self, run: &Run) -> Result<Option<Progress>, Error> {
        let mut progress = self.progress(&run.trigger, run.state(), run.job.is_some());
        let is_recorded = self.record.shows(&run.trigger, progress.state);
        let cause = match (&run.phase, &run.job) {
            (Phase::Succeeded { .. }, _) => {
                if self
                    .wanted
                    .is_some_and(|wanted| !wanted.trigger.same_result(&run.trigger))
                {
                    progress.state = JobState::InProgress;
                    self.findings.look_again_in(Duration::ZERO);
                } else if !is_recorded {
                    self.findings.inventory = Some(self.inventory_of(run).await?);
                    if run.job.is_some() {
                        // The next reconcile deletes the Job, once the status shows its success.
                        self.findings.look_again_in(Duration::ZERO);
                    }
                }
                None
            }
            (Phase::Failed(fault), None) => Some((fault.reason, fault.summary.clone())),
            // A failure is explained once: its pod may be collected long before the retry.
            (Phase::Failed(_), Some(_)) if is_recorded => None,
            (Phase::Failed(fault), Some(_)) => {
                self.explain(run).await?.map(|text| (fault.reason, text))
            }
            (_, job) => {
                let age = Timestamp::now().duration_since(run.started).unsigned_abs();
                self.findings
                    .look_again_in((age / 2).clamp(CHECKS.0, CHECKS.1));
                let obstacle = match job {
                    None if self.under_way(&run.trigger, run.attempt).is_none() => return Ok(None),
                    None => (self.context.builder.native.wait(&self.key))
                        .filter(|wait| wait.since.elapsed() >= NOTABLE_WAIT)
                        .map(|wait| format!("waiting for {}", wait.cause)),
                    Some(_) if age < CHECKS.0 => None,
                    Some(_) => self.explain(run).await?,
                };
                obstacle.map(|text| (RECONCILING, text))
            }
        };
        Ok(Some(match cause {
            Some((reason, message)) => progress.because(reason, message),
            None => progress,
        }))
    }

    async fn inventory_of(&self, run: &Run) -> Result<String, Error> {
        Ok(match &run.inventory {
            Some(inventory) => inventory.clone(),
            None => Inventory::live(&self.context.client, &self.key)
                .await?
                .summary(&self.context.settings.shard),
        })
    }

    /// Why a Job's pod failed or cannot run, with its passwords redacted.
    async fn explain(&self, run: &Run) -> Result<Option<String>, Error> {
        let Some(job) = &run.job else {
            return Ok(None);
        };
        let text = self.context.builder.jobs.explain(job, &run.phase).await?;
        let hide = |credentials: &Credentials| {
            let text = text.as_ref()?;
            let text = without_logins(text, &self.repo.spec, credentials);
            Some(match (&run.phase, credentials.line_break_advice()) {
                (Phase::Failed(_), Some(advice)) => format!("{text}; {advice}"),
                _ => text,
            })
        };
        if let Some(wanted) = self.wanted {
            return Ok(hide(&wanted.credentials));
        }
        let (referenced, settings) = (&self.context.watches.referenced, &self.context.settings);
        Ok(hide(
            &read::credentials(referenced, settings, self.repo).await?,
        ))
    }

    async fn store(&mut self, run: &Run) -> Result<Option<Progress>, Error> {
        let native = &self.context.builder.native;
        let Some(product) = native.product(&self.key) else {
            return self.follow(run).await;
        };
        let outcome = if self.record.state != JobState::Current {
            let span = info_span!(parent: &product.span, "apply");
            let store = Store::new(self.context, self.repo);
            store
                .run(
                    &product,
                    run.attempt.is_restoring.then_some(&run.trigger.commit),
                )
                .instrument(span)
                .await
        } else if product.age() < ANNOUNCE_TIME {
            // Write `InProgress` first. Otherwise a crash while storing would leave Bundles of two
            // commits under a status that says `Current`.
            self.findings.look_again_in(Duration::ZERO);
            return self.follow(run).await;
        } else {
            Err(Error::Unannounced)
        };

        let mut run = run.clone();
        match outcome {
            Ok(Outcome::Waiting(bundle)) => {
                self.findings.look_again_in(CHECKS.0);
                let cause = format!("waiting until the Bundle {bundle} has been deleted");
                let progress = self.progress(&run.trigger, JobState::InProgress, false);
                return Ok(Some(progress.because(RECONCILING, cause)));
            }
            Ok(Outcome::BuildAgain) => {
                native.cancel(&self.key);
                self.findings.look_again_in(Duration::ZERO);
                return Ok(None);
            }
            Ok(Outcome::Stored {
                inventory,
                written,
                hold,
            }) => {
                run.inventory = Some(inventory);
                self.announce(&run, &product, &written, hold.is_none())
                    .await;
                let took = Timestamp::now().duration_since(run.started).try_into().ok();
                run.phase = hold.map_or(Phase::Succeeded { took }, Phase::Failed);
            }
            Err(error) if error.retry() == Retry::Conflict => return Err(error),
            Err(error) => {
                let message = describe(&error);
                tracing::warn!(reason = error.reason(), "{message}");
                product
                    .span
                    .in_scope(|| operator_core::trace::fail(error.reason(), &message));
                run.phase = Phase::Failed(Fault::new(message, true));
                // The next plan says when to try again.
                self.findings.look_again_in(Duration::ZERO);
            }
        }
        native.finish(&self.key, run.clone());
        self.follow(&run).await
    }

    /// Publishes a build's Events. It is called when the build is stored, which happens only once.
    async fn announce(&self, run: &Run, product: &Product, written: &[String], is_whole: bool) {
        let (build, commit) = (&product.built.build, &run.trigger.commit);
        if run.attempt.is_restoring {
            if !written.is_empty() {
                let note = format!("restored [{}] to {commit}", written.join(" "));
                self.publish(Event::normal("BundleRestored", note)).await;
            }
            return;
        }
        if is_whole {
            let note = format!("{} Bundle(s) are at {commit}", product.built.bundles.len());
            self.publish(Event::normal("BundlesBuilt", note)).await;
        }
        let rest = build.warnings.len().saturating_sub(MOST_WARNING_EVENTS);
        let rest = (rest > 0)
            .then(|| format!("there are {rest} more warnings; the bundle command lists them"));
        let shown = build.warnings.iter().take(MOST_WARNING_EVENTS);
        let notes: Vec<_> = shown.map(ToString::to_string).chain(rest).collect();
        for note in notes {
            self.publish(Event::warning("BundleWarning", note)).await;
        }
    }

    async fn publish(&self, event: Event) {
        let regarding = self.repo.object_ref(&());
        self.context
            .events
            .publish(&regarding, event.action(ACTION))
            .await;
    }
}
