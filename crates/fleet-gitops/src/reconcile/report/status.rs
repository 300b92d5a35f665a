//! The status that follows from a reconcile's findings.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use operator_core::error::{Failure, Retry, describe};
use operator_core::{text, trace};

use crate::api::{
    ACCEPTED, BUNDLES_STORED, COMMIT_STATUS, Condition, GIT_POLLING, GitRepo, GitRepoStatus,
    JobState, READY, RECONCILING, STALLED,
};
use crate::commit_status::{Status, Target};
use crate::credentials::redact::without_password;
use crate::error::Error;
use crate::reconcile::findings::{Findings, Progress};
use crate::reconcile::plan::spread;
use crate::source::{Tip, Verdict};

/// A poll that changes nothing is written down only this often.
const POLL_TIME_REFRESH: Duration = Duration::from_mins(10);
const MAX_MESSAGE_BYTES: usize = 16 << 10;

pub fn next(
    repo: Option<&GitRepo>,
    old: &GitRepoStatus,
    findings: &Findings,
    failure: Option<&Error>,
    now: Timestamp,
) -> GitRepoStatus {
    // Until the remote has answered, a fault that was reported before may well still be there.
    let is_conclusive = failure.is_some() || !findings.awaits_answer;
    let progress = findings.progress.as_ref();
    if !is_conclusive && progress.is_none() && old.conditions.is_empty() {
        return old.clone();
    }

    let mut draft = Draft {
        status: old.clone(),
        url: repo.map_or("", |repo| &repo.spec.repo),
        now,
    };
    if let Some(tip) = &findings.tip {
        draft.lookup(tip);
    }
    if is_conclusive {
        let message = failure.map(|failure| describe(failure));
        draft.set(Condition::unless(ACCEPTED, message.as_deref()));
    }
    if is_conclusive || progress.is_some() {
        draft.build(
            progress,
            failure.filter(|failure| failure.retry() == Retry::Stall),
        );
    }
    draft.inventory(findings.inventory.as_deref());
    draft.commit_status(findings);
    if let Some((rollout, _)) = &findings.rollout {
        draft.status.rollout.clone_from(rollout);
        if JobState::of(&draft.status) != JobState::Current {
            draft.status.rollout.display.state = "GitUpdating".into();
        }
    }
    match (
        draft.obstacle(repo, findings.is_verifying),
        &findings.rollout,
    ) {
        (Some(unready), _) => draft.set(unready),
        (None, Some((_, of_clusters))) => {
            of_clusters.clone().set(&mut draft.status.conditions, now);
        }
        (None, None) => {}
    }

    let mut status = draft.status;
    let is_polled = repo.is_some_and(|repo| !repo.spec.disable_polling);
    if let Some(Tip { answer, .. }) = findings.tip.as_ref().filter(|_| is_polled) {
        let is_old = |written: &Time| {
            answer.at.duration_since(written.0).unsigned_abs() >= POLL_TIME_REFRESH
        };
        let is_news = status != *old;
        if !is_news {
            trace::routine();
        }
        if is_news || old.last_polling_triggered.as_ref().is_none_or(is_old) {
            status.last_polling_triggered = Some(Time(answer.at));
        }
    }
    status
}

/// The delay after which a reconcile will find `lastPollingTriggered` old enough to refresh. Jitter
/// spreads out the GitRepos that settled together.
pub fn until_refresh(gitrepo: &ObjectMeta) -> Duration {
    POLL_TIME_REFRESH + Duration::from_mins(1) + POLL_TIME_REFRESH.mul_f64(spread(gitrepo))
}

struct Draft<'a> {
    status: GitRepoStatus,
    url: &'a str,
    now: Timestamp,
}

impl Draft<'_> {
    fn set(&mut self, mut condition: Condition) {
        condition.message = text::lines(
            &without_password(&condition.message, self.url),
            MAX_MESSAGE_BYTES,
        );
        condition.set(&mut self.status.conditions, self.now);
    }

    fn lookup(&mut self, Tip { answer, hint }: &Tip) {
        if let Ok(commit) = &answer.commit {
            self.status.polling_commit.clone_from(commit);
        }
        if !self.status.webhook_commit.is_empty() && !matches!(hint, Some(Verdict::Open(_))) {
            self.status.webhook_commit = self.status.known_commit().to_owned();
        }
        let failure = answer.commit.as_ref().err();
        self.set(Condition::unless(GIT_POLLING, failure.map(String::as_str)));
    }

    fn build(&mut self, progress: Option<&Progress>, refusal: Option<&Error>) {
        if let Some(trigger) = progress.and_then(|progress| progress.trigger.as_ref()) {
            self.status.commit.clone_from(&trigger.commit);
            self.status.observed_generation = Some(trigger.generation);
            self.status.update_generation = trigger.force_sync;
        }
        let state = progress.map_or(JobState::of(&self.status), |progress| progress.state);
        self.status.git_job_status = state.as_str().into();

        // A build, a refusal or a lookup can stall a GitRepo, and the recovery of one must not hide
        // another.
        let cause = progress.and_then(|progress| progress.cause.as_ref());
        let stall = |reason, message: &str| Condition::new(STALLED, true).because(reason, message);
        let stalled = match (state, cause, refusal, self.message(GIT_POLLING)) {
            // A signature failure wins: it is about the wanted commit, while a failed build may be
            // about an earlier one.
            (_, _, Some(refusal @ Error::Unverified(_)), _) => {
                stall(refusal.reason(), self.message(ACCEPTED))
            }
            (JobState::Failed, Some(cause), ..) => stall(cause.reason, &cause.message),
            (JobState::Failed, None, ..) => {
                let before = self.find(STALLED).filter(|before| !before.is_false());
                before.cloned().unwrap_or_else(|| stall(STALLED, ""))
            }
            (_, _, Some(refusal), _) => stall(refusal.reason(), self.message(ACCEPTED)),
            (_, _, None, "") => Condition::new(STALLED, false),
            (_, _, None, failure) => stall(STALLED, failure),
        };
        // Tools that follow kstatus expect that `Reconciling` and `Stalled` are never both true.
        let reconciling = if state == JobState::InProgress && stalled.is_false() {
            let message = cause.map_or("", |cause| &cause.message);
            Condition::new(RECONCILING, true).because(RECONCILING, message)
        } else {
            Condition::new(RECONCILING, false)
        };
        self.set(reconciling);
        self.set(stalled);
    }

    /// The summary holds only for the commit that is `Current`.
    fn inventory(&mut self, summary: Option<&str>) {
        if JobState::of(&self.status) != JobState::Current {
            self.status
                .conditions
                .retain(|condition| condition.type_ != BUNDLES_STORED);
        } else if let Some(summary) = summary {
            self.set(Condition::new(BUNDLES_STORED, true).because("", summary));
        }
    }

    fn commit_status(&mut self, findings: &Findings) {
        match (&findings.status_target, &findings.posted) {
            (Target::Off, _) => self
                .status
                .conditions
                .retain(|condition| condition.type_ != COMMIT_STATUS),
            (Target::Unusable(cause), _) => self.set(Status::failure(
                cause,
                Status::last_posted(&self.status).as_ref(),
            )),
            (Target::Api(_), Some(outcome)) => self.set(outcome.clone()),
            _ => {}
        }
    }

    /// A false `Ready` condition, if the cause lies in the spec, the lookup or the build and not in
    /// the clusters.
    fn obstacle(&self, repo: Option<&GitRepo>, is_verifying: bool) -> Option<Condition> {
        let status = &self.status;
        let refused = self.find(ACCEPTED).filter(|accepted| accepted.is_false());
        let stalled = self.find(STALLED).filter(|stalled| !stalled.is_false());
        let unready =
            |reason: &str, message: &str| Condition::new(READY, false).because(reason, message);
        if let Some(cause) = refused.or(stalled) {
            return Some(unready(&cause.reason, &cause.message));
        }
        let generation = repo.and_then(|repo| repo.metadata.generation);
        let observed = status.observed_generation.filter(|observed| *observed != 0);
        let is_edited = observed.is_some() && observed != generation;
        let message = match (JobState::of(status), self.message(RECONCILING)) {
            _ if is_verifying && status.commit != status.known_commit() => {
                &format!("verifying the signature of {}", status.known_commit())
            }
            (JobState::Current, _) if status.commit.is_empty() || is_edited => {
                "looking up the commit"
            }
            (JobState::Current, _) => return None,
            (_, "") => &format!("building {}", status.known_commit()),
            (_, cause) => cause,
        };
        Some(unready(RECONCILING, message))
    }

    fn find(&self, type_: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, type_)
    }

    fn message(&self, type_: &str) -> &str {
        Condition::message_of(&self.status.conditions, type_)
    }
}
