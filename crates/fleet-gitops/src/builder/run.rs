//! What a build is asked for, and how far it has come. Both builders report in these terms.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;

use crate::api::{JobState, STALLED, Trigger};
use crate::credentials::Credentials;
use crate::restrictions::Rules;

/// What should be deployed, with what it takes to build it.
pub struct Wanted {
    pub trigger: Trigger,
    pub credentials: Credentials,
    pub rules: Rules,
}

/// What a run inherits from those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attempt {
    /// How many runs for the same trigger failed before it.
    pub retries: u32,
    /// It replaced an unfinished run, so the next commit must not replace it in turn.
    pub is_protected: bool,
    /// The commit was stored before, and some of it has been lost.
    pub is_restoring: bool,
}

/// One attempt to build a trigger.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// `None` for a build inside the operator.
    pub job: Option<ObjectMeta>,
    pub trigger: Trigger,
    pub attempt: Attempt,
    pub started: Timestamp,
    pub phase: Phase,
    /// Sums up the Bundles that a native run left behind, once it has stored all that it may.
    pub inventory: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Running,
    /// Its Bundles are ready for the reconcile to store.
    Built,
    /// The commit passes the namespace's restrictions, so its Job may start.
    Checked,
    Succeeded {
        took: Option<Duration>,
    },
    Failed(Fault),
}

/// Why a run failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub at: Timestamp,
    /// For the `Stalled` condition.
    pub reason: &'static str,
    pub summary: String,
    /// Whether the same inputs may fare better another time.
    pub is_transient: bool,
}

impl Fault {
    /// A fault of this moment, with the reason that Fleet gives every failed build.
    pub fn new(summary: String, is_transient: bool) -> Self {
        Self {
            at: Timestamp::now(),
            reason: STALLED,
            summary,
            is_transient,
        }
    }
}

impl Run {
    pub fn is_being_deleted(&self) -> bool {
        (self.job.as_ref()).is_some_and(|job| job.deletion_timestamp.is_some())
    }

    pub fn is_running_job(&self) -> bool {
        self.job.is_some() && self.phase == Phase::Running
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.phase, Phase::Succeeded { .. })
    }

    pub fn state(&self) -> JobState {
        match self.phase {
            Phase::Succeeded { .. } => JobState::Current,
            _ if self.is_being_deleted() => JobState::Terminating,
            Phase::Running | Phase::Built | Phase::Checked => JobState::InProgress,
            Phase::Failed(_) => JobState::Failed,
        }
    }
}
