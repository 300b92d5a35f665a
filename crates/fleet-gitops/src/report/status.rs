//! The status that follows from a pass's findings.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use operator_core::text;

use super::{Findings, Progress};
use crate::api::{
    ACCEPTED, Condition, GIT_POLLING, GitRepoSpec, GitRepoStatus, JobState, READY, RECONCILING,
    STALLED,
};
use crate::jitter;
use crate::poll::{Answer, Verdict};
use crate::redact::without_password;

/// A poll that changes nothing is written down only this often.
const POLL_TIME_REFRESH: Duration = Duration::from_mins(10);
const MAX_MESSAGE_BYTES: usize = 16 << 10;

pub fn next(
    spec: &GitRepoSpec,
    old: &GitRepoStatus,
    findings: &Findings,
    error: Option<&str>,
    now: Timestamp,
) -> GitRepoStatus {
    let mut draft = Draft {
        status: old.clone(),
        url: &spec.repo,
        now,
    };
    if let Some(answer) = &findings.answer {
        draft.lookup(answer, findings.hint.as_ref());
    }
    // Until the remote has answered, a fault that was reported before may well still be there.
    let is_conclusive = error.is_some() || !findings.awaits_answer;
    if is_conclusive {
        draft.set(Condition::unless(ACCEPTED, error));
    }
    if is_conclusive || findings.progress.is_some() {
        draft.job(findings.progress.as_ref());
    }

    let mut status = draft.status;
    if let Some(answer) = findings.answer.as_ref().filter(|_| !spec.disable_polling) {
        let is_old = |written: &Time| {
            answer.at.duration_since(written.0).unsigned_abs() >= POLL_TIME_REFRESH
        };
        if status != *old || old.last_polling_triggered.as_ref().is_none_or(is_old) {
            status.last_polling_triggered = Some(Time(answer.at));
        }
    }
    status
}

/// When a poll will have been late enough to show. GitRepos that settled together are spread out.
pub fn until_refresh(gitrepo: &ObjectMeta) -> Duration {
    POLL_TIME_REFRESH + Duration::from_mins(1) + jitter::within(POLL_TIME_REFRESH, gitrepo)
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

    fn lookup(&mut self, answer: &Answer, hint: Option<&Verdict>) {
        if let Ok(commit) = &answer.commit {
            self.status.polling_commit.clone_from(commit);
        }
        if !self.status.webhook_commit.is_empty() && !matches!(hint, Some(Verdict::Open(_))) {
            self.status.webhook_commit = self.status.known_commit().to_owned();
        }
        self.set(Condition::unless(
            GIT_POLLING,
            answer.commit.as_ref().err().map(String::as_str),
        ));
    }

    fn job(&mut self, progress: Option<&Progress>) {
        if let Some(trigger) = progress.and_then(|progress| progress.trigger.as_ref()) {
            self.status.commit.clone_from(&trigger.commit);
            self.status.observed_generation = Some(trigger.generation);
            self.status.update_generation = trigger.force_sync;
        }
        let state = progress.map_or(JobState::of(&self.status), |progress| progress.state);
        self.status.git_job_status = state.as_str().into();

        // Either a Job or a lookup can stall a GitRepo, and the recovery of one must not hide the other.
        let message = progress.and_then(|progress| progress.message.as_deref());
        let cause = match state {
            JobState::Failed => Some(message.unwrap_or(self.message(STALLED))),
            _ => Some(self.message(GIT_POLLING)).filter(|failure| !failure.is_empty()),
        };
        let stalled = match cause {
            Some(cause) => Condition::new(STALLED, true).because(STALLED, cause),
            None => Condition::new(STALLED, false),
        };
        // Tools that follow kstatus take the two as exclusive.
        let reconciling = if state == JobState::InProgress && cause.is_none() {
            Condition::new(RECONCILING, true).because(RECONCILING, message.unwrap_or_default())
        } else {
            Condition::new(RECONCILING, false)
        };
        self.set(reconciling);
        self.set(stalled);

        // Its value is the other controller's to give.
        if Condition::find(&self.status.conditions, READY).is_none() {
            self.set(Condition {
                type_: READY.into(),
                status: "Unknown".into(),
                ..Condition::default()
            });
        }
    }

    fn message(&self, type_: &str) -> &str {
        Condition::message_of(&self.status.conditions, type_)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trigger::Trigger;

    fn answered(commit: Result<&str, &str>, second: i64) -> Findings {
        Findings {
            answer: Some(Answer {
                commit: commit.map(str::to_owned).map_err(str::to_owned),
                at: Timestamp::from_second(second).unwrap(),
                is_fresh: true,
            }),
            ..Findings::default()
        }
    }

    fn after(old: &GitRepoStatus, findings: &Findings) -> GitRepoStatus {
        next(
            &GitRepoSpec::default(),
            old,
            findings,
            None,
            Timestamp::UNIX_EPOCH,
        )
    }

    fn stalled(status: &GitRepoStatus) -> (&str, &str) {
        let condition = Condition::find(&status.conditions, STALLED).unwrap();
        (&condition.status, &condition.message)
    }

    #[test]
    fn an_uneventful_poll_is_written_down_every_ten_minutes() {
        let first = after(&GitRepoStatus::default(), &answered(Ok("a"), 0));
        assert_eq!(after(&first, &answered(Ok("a"), 599)), first);

        let second = |findings| {
            after(&first, &findings)
                .last_polling_triggered
                .unwrap()
                .0
                .as_second()
        };
        assert_eq!(second(answered(Ok("a"), 600)), 600);
        assert_eq!(second(answered(Ok("b"), 15)), 15);
    }

    #[test]
    fn gitrepos_that_settle_together_are_refreshed_over_ten_minutes() {
        let minute = |number: usize| {
            let gitrepo = ObjectMeta {
                uid: Some(number.to_string()),
                ..ObjectMeta::default()
            };
            until_refresh(&gitrepo).as_secs() / 60
        };
        let minutes: Vec<_> = (0..1000).map(minute).collect();
        assert!(minutes.iter().all(|minute| (11..21).contains(minute)));
        for minute in 11..21 {
            let due = minutes.iter().filter(|due| **due == minute).count();
            assert!(due < 150, "{due} are due in minute {minute}");
        }
    }

    #[test]
    fn stalled_lasts_while_either_the_job_or_the_lookup_has_failed() {
        let job = |state, message: Option<&str>, commit| Findings {
            progress: Some(Progress {
                message: message.map(str::to_owned),
                ..Progress::of(Trigger::default(), state)
            }),
            ..answered(commit, 0)
        };
        let both = after(
            &GitRepoStatus::default(),
            &job(JobState::Failed, Some("bad chart"), Err("down")),
        );
        assert_eq!(stalled(&both), ("True", "bad chart"));
        assert_eq!(
            stalled(&after(&both, &answered(Ok("a"), 0))),
            ("True", "bad chart")
        );

        let lookup = after(&both, &job(JobState::Current, None, Err("down")));
        assert_eq!(stalled(&lookup), ("True", "down"));
        assert_eq!(
            stalled(&after(&lookup, &Findings::default())),
            ("True", "down")
        );
        assert_eq!(
            stalled(&after(&lookup, &answered(Ok("a"), 0))),
            ("False", "")
        );
    }

    #[test]
    fn waiting_for_the_first_lookup_changes_nothing() {
        let spec = GitRepoSpec::default();
        let refused = next(
            &spec,
            &GitRepoStatus::default(),
            &answered(Ok("a"), 0),
            Some("quota"),
            Timestamp::UNIX_EPOCH,
        );
        let waiting = Findings {
            awaits_answer: true,
            ..Findings::default()
        };
        assert_eq!(after(&refused, &waiting), refused);
    }

    #[test]
    fn the_webhook_commit_follows_the_remote_unless_it_is_still_awaited() {
        let old = GitRepoStatus {
            webhook_commit: "b".into(),
            ..GitRepoStatus::default()
        };
        let commit = |hint| {
            after(
                &old,
                &Findings {
                    hint,
                    ..answered(Ok("c"), 0)
                },
            )
            .webhook_commit
        };
        assert_eq!(commit(None), "c");
        assert_eq!(commit(Some(Verdict::Expired)), "c");
        assert_eq!(commit(Some(Verdict::Open(Duration::ZERO))), "b");
    }
}
