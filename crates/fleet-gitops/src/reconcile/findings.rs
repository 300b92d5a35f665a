//! What a reconcile learns on its way, for its report.

use std::time::Duration;

use operator_core::trace::Change;

use crate::api::{Condition, JobState, Rollout, SecretHashes, Trigger};
use crate::commit_status::Target;
use crate::source::{Sighting, Tip};

/// A finding that the reconcile did not reach leaves its part of the status unchanged.
#[derive(Debug, Default)]
pub struct Findings {
    /// The fields of the spec that are set but have no effect.
    pub ignored_fields: Vec<&'static str>,
    pub secrets: Option<SecretHashes>,
    pub tip: Option<Tip>,
    /// The lookup that brought this reconcile about, if one did.
    pub sighting: Option<Sighting>,
    /// A lookup is under way, so the reconcile could not tell what is due.
    pub awaits_answer: bool,
    /// The commit's signature is being verified, which also sets `awaits_answer`.
    pub is_verifying: bool,
    /// Whether the wanted commit failed the signature check.
    pub is_untrusted: bool,
    pub status_target: Target,
    /// How the latest post of a commit status went.
    pub posted: Option<Condition>,
    /// The trace that this reconcile is a part of.
    pub change: Option<Change>,
    pub progress: Option<Progress>,
    /// The summary of Bundles that the report replaces, if it announces a new native build.
    pub replaced_summary: Option<String>,
    /// A new summary of the `Current` commit's Bundles, if the one in the status is missing or
    /// outdated.
    pub inventory: Option<String>,
    /// The rollout, and what the clusters contribute to `Ready`.
    pub rollout: Option<(Rollout, Condition)>,
    /// The time until something is due that no watch will announce.
    pub timer: Option<Duration>,
}

impl Findings {
    /// The commit that the remote shows.
    pub fn commit(&self) -> Option<&str> {
        self.tip.as_ref()?.answer.commit.as_deref().ok()
    }

    pub fn look_again_in(&mut self, delay: Duration) {
        self.timer = Some(self.timer.map_or(delay, |timer| timer.min(delay)));
    }
}

/// Where the build stands.
#[derive(Debug)]
pub struct Progress {
    /// What the build is made from, once it has started.
    pub trigger: Option<Trigger>,
    pub state: JobState,
    /// Why it failed, or what it waits for.
    pub cause: Option<Cause>,
    /// Whether the build would be found or repeated after a crash. Only then may the hashes of its
    /// Secrets be recorded on the GitRepo.
    pub is_durable: bool,
}

#[derive(Debug)]
pub struct Cause {
    pub reason: &'static str,
    pub message: String,
}

impl Progress {
    /// A build that has not started.
    pub fn pending(state: JobState) -> Self {
        Self {
            trigger: None,
            state,
            cause: None,
            is_durable: false,
        }
    }

    pub fn because(self, reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            cause: Some(Cause { reason, message }),
            ..self
        }
    }
}
