//! Decides what to do about a GitRepo's Jobs, from nothing but what is stored.
//!
//! A Job is created before the status names it, and deleted only after the status has its outcome.
//! Wherever a pass is cut short, the next one therefore finds either the Job or its result.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;

use crate::api::JobState;
use crate::jitter;
use crate::trigger::{Record, Trigger};

/// The delay between retries stops growing here.
pub const MAX_RETRY_DELAY: Duration = Duration::from_mins(30);

/// One attempt to build a trigger.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub meta: ObjectMeta,
    pub trigger: Trigger,
    /// How many attempts failed before this one.
    pub retries: u32,
    pub phase: Phase,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Running,
    Succeeded { took: Option<Duration> },
    Failed { at: Timestamp, summary: String },
}

impl Run {
    pub fn is_being_deleted(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.phase, Phase::Succeeded { .. })
    }

    pub fn state(&self) -> JobState {
        match self.phase {
            Phase::Succeeded { .. } => JobState::Current,
            _ if self.is_being_deleted() => JobState::Terminating,
            Phase::Running => JobState::InProgress,
            Phase::Failed { .. } => JobState::Failed,
        }
    }

    /// When to try again after a failure.
    fn retry_at(&self, first_delay: Duration) -> Option<Timestamp> {
        let Phase::Failed { at, .. } = self.phase else {
            return None;
        };
        let doubled = first_delay.saturating_mul(2_u32.saturating_pow(self.retries));
        let delay = doubled.min(MAX_RETRY_DELAY.max(first_delay));
        let jitter = jitter::within(delay / 4, &self.meta);
        at.checked_add(delay + jitter).ok()
    }
}

#[derive(Debug, PartialEq)]
pub struct Plan<'a> {
    /// Jobs that have served their purpose, or have been overtaken.
    pub remove: Vec<&'a Run>,
    pub step: Step<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// The record stands.
    Rest,
    /// Report on this Job.
    Follow {
        run: &'a Run,
        retry_at: Option<Timestamp>,
    },
    /// An overtaken Job must be gone before its successor starts.
    Drain,
    /// Start a Job, in place of a failed one if this is a retry.
    Start { failed: Option<&'a Run> },
}

/// What a decision rests on.
pub struct Situation<'a> {
    /// What should be deployed. `None` while that is unknown, or may not be acted on.
    pub wanted: Option<&'a Trigger>,
    pub record: &'a Record,
    pub runs: &'a [Run],
    pub first_retry_delay: Duration,
    pub now: Timestamp,
}

impl<'a> Situation<'a> {
    pub fn plan(&self) -> Plan<'a> {
        let Some(wanted) = self.wanted else {
            return self.observe();
        };
        let (current, overtaken): (Vec<_>, Vec<_>) = self
            .runs
            .iter()
            .partition(|run| run.trigger.same_result(wanted));
        let current = current.first().copied();

        let step = match current {
            Some(run) => self.follow(run, wanted),
            None if overtaken.iter().any(|run| run.phase == Phase::Running) => Step::Drain,
            None if !self.is_due(wanted, &overtaken) => Step::Rest,
            None if overtaken.iter().any(|run| run.is_being_deleted()) => Step::Drain,
            None => Step::Start { failed: None },
        };
        let mut remove = overtaken;
        remove.extend(current.filter(|run| self.has_recorded_success(run)));
        remove.retain(|run| !run.is_being_deleted());
        Plan { remove, step }
    }

    /// Sees the recorded Job, or a first one that is yet to be recorded, to its end. It starts nothing.
    fn observe(&self) -> Plan<'a> {
        let recorded = &self.record.trigger;
        let run = self
            .runs
            .iter()
            .find(|run| recorded.commit.is_empty() || run.trigger.same_revision(recorded));
        let done = run.filter(|run| self.has_recorded_success(run) && !run.is_being_deleted());
        Plan {
            remove: done.into_iter().collect(),
            step: run.map_or(Step::Rest, |run| Step::Follow {
                run,
                retry_at: None,
            }),
        }
    }

    fn follow(&self, run: &'a Run, wanted: &Trigger) -> Step<'a> {
        // However overdue the retry, the failure is shown first.
        let may_retry =
            self.record.shows(&run.trigger, JobState::Failed) && !run.is_being_deleted();
        let retry_at = run.retry_at(self.first_retry_delay).filter(|_| may_retry);
        let has_new_credential = run.trigger.secrets.client != wanted.secrets.client;
        match retry_at {
            Some(at) if at <= self.now || has_new_credential => Step::Start { failed: Some(run) },
            _ => Step::Follow { run, retry_at },
        }
    }

    fn is_due(&self, wanted: &Trigger, overtaken: &[&Run]) -> bool {
        let recorded = &self.record.trigger;
        // A Job that the record missed has replaced the recorded commit's Bundles.
        let went_unrecorded = |run: &&Run| {
            run.has_succeeded()
                && run.trigger.commit != recorded.commit
                && run.trigger.generation >= recorded.generation
        };
        !self.record.shows(wanted, JobState::Current) || overtaken.iter().any(went_unrecorded)
    }

    fn has_recorded_success(&self, run: &Run) -> bool {
        run.has_succeeded() && self.record.shows(&run.trigger, JobState::Current)
    }
}
