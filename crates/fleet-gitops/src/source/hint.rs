//! A webhook's announcement. It only prompts lookups: the remote decides what is deployed.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use operator_core::fingerprint;

use super::schedule::Answer;
use crate::api::{GitRepo, keys};

/// What is remembered of one GitRepo's deliveries.
#[derive(Debug)]
pub struct Announcements {
    /// A fingerprint of the latest delivery's time.
    stamp: u64,
    pub open: Option<Hint>,
}

/// An announced commit that no lookup has shown since.
#[derive(Debug, Hash)]
pub struct Hint {
    commit: String,
    since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Keep asking, for this long at most.
    Open(Duration),
    /// The remote has not shown the commit in time.
    Expired,
}

impl Announcements {
    /// Takes in what the GitRepo says now. `before` is `None` when this process first sees it.
    pub fn read(before: Option<Self>, repo: &GitRepo, now: Timestamp) -> Self {
        let status = repo.status.as_ref();
        let time = status.and_then(|status| Some(status.last_webhook_time.as_ref()?.0));
        let stamp = fingerprint((time, repo.annotations().get(keys::ANNOUNCED_AT)));
        let announced = status.map_or("", |status| &status.webhook_commit);
        let awaited = status.and_then(|status| status.awaited_commit());
        let hint = |commit: &str, since| Hint {
            commit: commit.to_owned(),
            since,
        };
        let open = match before {
            None => awaited.map(|commit| hint(commit, time.unwrap_or(now))),
            Some(_) if announced.is_empty() => None,
            // A new delivery counts even for the known commit: the branch may have been forced back
            // to it.
            Some(before) if before.stamp != stamp => Some(hint(announced, now)),
            Some(before) => before
                .open
                .filter(|open| open.commit == announced)
                .or_else(|| awaited.map(|commit| hint(commit, now))),
        };
        Self { stamp, open }
    }

    /// Closes the hint unless the verdict is open. `None` means that nothing is awaited.
    pub fn judge(
        &mut self,
        answer: &Answer,
        patience: Duration,
        now: Timestamp,
    ) -> Option<Verdict> {
        let hint = self.open.take()?;
        // A time far ahead, from a wrong clock, must not keep the hint open for ever.
        let age = now.duration_since(hint.since).unsigned_abs();
        let left = match answer.commit.as_deref() {
            _ if !answer.is_fresh => patience,
            Ok(commit) if commit == hint.commit => return None,
            _ if age >= patience => return Some(Verdict::Expired),
            _ => patience.saturating_sub(age),
        };
        self.open = Some(hint);
        Some(Verdict::Open(left))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::api::{GitRepoSpec, GitRepoStatus};

    const PATIENCE: Duration = Duration::from_mins(5);
    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    /// The remote showed `a`, and `commit` was announced `age` seconds ago.
    fn repo(commit: &str, age: Option<i64>) -> GitRepo {
        let mut repo = GitRepo::new("app", GitRepoSpec::default());
        repo.status = Some(GitRepoStatus {
            polling_commit: "a".into(),
            webhook_commit: commit.into(),
            last_webhook_time: age.map(|age| Time(Timestamp::from_second(-age).unwrap())),
            ..GitRepoStatus::default()
        });
        repo
    }

    fn verdict(history: &[GitRepo], commit: Result<&str, &str>, is_fresh: bool) -> Option<Verdict> {
        let answer = Answer {
            commit: commit.map(str::to_owned).map_err(str::to_owned),
            at: NOW,
            is_fresh,
        };
        let read = |before, repo| Some(Announcements::read(before, repo, NOW));
        let mut announcements = history.iter().fold(None, read).unwrap();
        announcements.judge(&answer, PATIENCE, NOW)
    }

    #[test]
    fn only_a_later_lookup_that_shows_the_commit_settles_it() {
        let announced = [repo("b", Some(60))];
        assert_eq!(verdict(&announced, Ok("b"), true), None);
        assert_eq!(
            verdict(&announced, Ok("b"), false),
            Some(Verdict::Open(PATIENCE))
        );
        for commit in [Ok("a"), Ok("c"), Err("down")] {
            let open = Verdict::Open(Duration::from_mins(4));
            assert_eq!(verdict(&announced, commit, true), Some(open));
        }
    }

    #[test]
    fn an_old_hint_gets_one_lookup_and_one_without_a_time_gets_all() {
        let open = Some(Verdict::Open(PATIENCE));
        for age in [300, -9999] {
            let announced = [repo("b", Some(age))];
            assert_eq!(verdict(&announced, Ok("a"), false), open);
            assert_eq!(verdict(&announced, Ok("a"), true), Some(Verdict::Expired));
        }
        assert_eq!(verdict(&[repo("b", None)], Ok("a"), true), open);
    }

    #[test]
    fn the_known_commit_is_awaited_only_if_it_is_announced_anew() {
        let settled = [repo("a", Some(9)), repo("a", Some(9))];
        assert_eq!(verdict(&settled, Ok("b"), true), None);
        let forced_back = [repo("a", Some(9)), repo("a", Some(1)), repo("a", Some(1))];
        assert_eq!(
            verdict(&forced_back, Ok("b"), true),
            Some(Verdict::Open(PATIENCE))
        );
    }

    #[test]
    fn a_deleted_ref_ends_the_wait() {
        let deleted = [repo("b", Some(9)), repo("", Some(1))];
        assert_eq!(verdict(&deleted, Err("no such branch"), true), None);
    }
}
