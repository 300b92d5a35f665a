//! Decides what to do about a GitRepo's builds. It owns every retry, and has no client and no
//! clock.
//!
//! A Job is created before the status names it, and deleted only after the status has its outcome.
//! Wherever a reconcile is cut short, the next one therefore finds either the Job or its result.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use operator_core::fingerprint;

use crate::api::{JobState, Record, Trigger};
use crate::builder::{Attempt, Phase, Run};

/// The delay between retries stops growing here.
const MAX_RETRY_DELAY: Duration = Duration::from_mins(30);
/// A newer commit waits no longer for a protected run, which may have hung.
const PROTECTION: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq)]
pub struct Plan<'a> {
    /// Runs that have served their purpose, or have been overtaken.
    pub remove: Vec<&'a Run>,
    pub step: Step<'a>,
    /// When to plan again even if nothing changes, as for a retry.
    pub due_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// There is nothing to do, and the status keeps the build that it records.
    Rest,
    /// Report on this run.
    Follow(&'a Run),
    /// An overtaken Job must be gone before its successor starts or stores.
    Drain,
    /// Start a run, in place of a failed one if this is a retry.
    Start {
        attempt: Attempt,
        failed: Option<&'a Run>,
    },
    /// Store the Bundles that this run has built.
    Store(&'a Run),
    /// Start the Job for the commit that this run has checked.
    StartJob(&'a Run),
}

/// What a decision rests on.
pub struct Situation<'a> {
    /// What should be deployed. `None` while that is unknown, or may not be acted on.
    pub wanted: Option<&'a Trigger>,
    pub record: &'a Record,
    pub runs: &'a [Run],
    /// What was stored for `wanted` has since been deleted, or put at another commit.
    pub has_drifted: bool,
    pub first_retry_delay: Duration,
    /// The GitRepo's [`spread`].
    pub spread: f64,
    pub now: Timestamp,
}

/// Jitter from 0 to 1, which keeps GitRepos from falling due together. It comes from the UID, so
/// every reconcile of one GitRepo gets the same value.
pub fn spread(gitrepo: &ObjectMeta) -> f64 {
    f64::from(fingerprint(&gitrepo.uid).to_le_bytes()[0]) / 256.0
}

impl<'a> Situation<'a> {
    pub fn plan(&self) -> Plan<'a> {
        let Some(wanted) = self.wanted else {
            return self.observe();
        };
        // A native run is listed after the Jobs, and is newer than they are.
        let newest_first = || self.runs.iter().rev();
        let kept = newest_first()
            .find(|run| run.trigger.same_result(wanted))
            .or_else(|| newest_first().find(|run| self.is_protected(run, wanted)))
            .filter(|run| !self.has_recorded_success(run));
        let others = self.runs.iter();
        let mut others: Vec<_> = others.filter(|run| Some(*run) != kept).collect();

        let (step, due_at) = match kept {
            Some(run) if run.job.is_some() => self.pursue(run, wanted),
            _ if others.iter().any(|run| run.is_running_job()) => (Step::Drain, None),
            Some(run) => self.pursue(run, wanted),
            None if !self.is_due(wanted, &others) => (Step::Rest, None),
            None if others.iter().any(|run| run.is_being_deleted()) => (Step::Drain, None),
            None => (self.start(wanted), None),
        };
        others.retain(|run| !run.is_being_deleted());
        Plan {
            remove: others,
            step,
            due_at,
        }
    }

    /// The plan while the wanted commit is unknown. It follows the Job that the status records, or
    /// a first Job that is not recorded yet, and starts and stores nothing.
    fn observe(&self) -> Plan<'a> {
        let recorded = &self.record.trigger;
        let (mut remove, lasting): (Vec<_>, Vec<_>) = self
            .runs
            .iter()
            .partition(|run| run.job.is_none() && run.state() == JobState::InProgress);
        let run = lasting
            .into_iter()
            .find(|run| recorded.commit.is_empty() || run.trigger.same_revision(recorded));
        remove.extend(run.filter(|run| self.has_recorded_success(run) && !run.is_being_deleted()));
        Plan {
            remove,
            step: run.map_or(Step::Rest, Step::Follow),
            due_at: None,
        }
    }

    fn start(&self, wanted: &Trigger) -> Step<'a> {
        let Record { trigger, state } = self.record;
        let is_unfinished = matches!(state, JobState::InProgress | JobState::Terminating);
        let attempt = Attempt {
            retries: 0,
            // If each commit replaced the build before it, a steady stream of them would deploy
            // none.
            is_protected: is_unfinished
                && !trigger.commit.is_empty()
                && trigger.commit != wanted.commit,
            is_restoring: self.has_drifted,
        };
        Step::Start {
            attempt,
            failed: None,
        }
    }

    fn pursue(&self, run: &'a Run, wanted: &Trigger) -> (Step<'a>, Option<Timestamp>) {
        let is_overtaken = !run.trigger.same_result(wanted);
        let expiry = run
            .started
            .checked_add(PROTECTION)
            .ok()
            .filter(|_| is_overtaken);
        let step = match &run.phase {
            Phase::Built => Step::Store(run),
            Phase::Checked => Step::StartJob(run),
            Phase::Failed(_) if self.has_drifted => self.start(wanted),
            Phase::Failed(fault) if fault.is_transient && !run.is_being_deleted() => {
                return self.retry(run, fault.at, wanted);
            }
            Phase::Running | Phase::Succeeded { .. } | Phase::Failed(_) => Step::Follow(run),
        };
        (step, expiry)
    }

    fn retry(
        &self,
        run: &'a Run,
        failed_at: Timestamp,
        wanted: &Trigger,
    ) -> (Step<'a>, Option<Timestamp>) {
        let (first, retries) = (self.first_retry_delay, run.attempt.retries);
        let delay = first.saturating_mul(2_u32.saturating_pow(retries));
        let delay = delay.min(MAX_RETRY_DELAY.max(first));
        let due_at = if run.trigger.secrets.client == wanted.secrets.client {
            let delay = delay.saturating_add((delay / 4).mul_f64(self.spread));
            failed_at.checked_add(delay).unwrap_or(Timestamp::MAX)
        } else {
            self.now
        };
        // However overdue the retry, the failure is shown first.
        if due_at > self.now || !self.record.shows(&run.trigger, JobState::Failed) {
            return (Step::Follow(run), Some(due_at));
        }
        let attempt = Attempt {
            retries: retries.saturating_add(1),
            is_protected: false,
            ..run.attempt
        };
        let failed = Some(run);
        (Step::Start { attempt, failed }, None)
    }

    fn is_protected(&self, run: &Run, wanted: &Trigger) -> bool {
        run.attempt.is_protected
            && run.state() == JobState::InProgress
            && run.trigger.same_spec(wanted)
            && self.now.duration_since(run.started).unsigned_abs() < PROTECTION
    }

    fn is_due(&self, wanted: &Trigger, others: &[&Run]) -> bool {
        let recorded = &self.record.trigger;
        // A Job that succeeded without reaching the status has overwritten the recorded commit's
        // Bundles.
        let went_unrecorded = |run: &&Run| {
            run.has_succeeded()
                && run.trigger.commit != recorded.commit
                && run.trigger.generation >= recorded.generation
        };
        self.has_drifted
            || !self.record.shows(wanted, JobState::Current)
            || others.iter().any(went_unrecorded)
    }

    fn has_recorded_success(&self, run: &Run) -> bool {
        run.has_succeeded() && self.record.shows(&run.trigger, JobState::Current)
    }
}
