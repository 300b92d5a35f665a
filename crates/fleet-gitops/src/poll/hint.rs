//! A webhook's announcement. It only prompts lookups: the remote decides what is deployed.

use std::time::Duration;

use jiff::Timestamp;

use super::Answer;
use crate::api::GitRepoStatus;

/// An announced commit that no lookup has shown yet.
#[derive(Debug, Hash)]
pub struct Hint<'a> {
    commit: &'a str,
    at: Option<Timestamp>,
    /// What the remote showed last.
    known: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Keep asking, for this long at most.
    Open(Duration),
    /// The remote shows the commit, or has moved to another.
    Settled,
    /// The remote has not moved in time.
    Expired,
}

impl<'a> Hint<'a> {
    /// `webhookCommit` is made to follow the remote once settled, so only an open one differs.
    pub fn of(status: &'a GitRepoStatus) -> Option<Self> {
        let (commit, known) = (status.webhook_commit.as_str(), status.known_commit());
        let at = status.last_webhook_time.as_ref().map(|time| time.0);
        (!commit.is_empty() && commit != known).then_some(Self { commit, at, known })
    }

    /// What [`Self::of`] will give once an announcement is stored.
    pub fn announced(commit: &'a str, at: Timestamp, known: &'a str) -> Option<Self> {
        // The status keeps whole seconds.
        let at = Timestamp::from_second(at.as_second()).ok();
        (commit != known).then_some(Self { commit, at, known })
    }

    pub fn judge(&self, answer: &Answer, patience: Duration, now: Timestamp) -> Verdict {
        // A time far ahead, from a wrong clock, must not keep the hint open for ever.
        let age = self
            .at
            .map_or(patience, |at| now.duration_since(at).unsigned_abs());
        match answer.commit.as_deref() {
            Ok(commit) if commit == self.commit => Verdict::Settled,
            _ if !answer.is_fresh => Verdict::Open(patience),
            Ok(commit) if commit != self.known => Verdict::Settled,
            _ if age >= patience => Verdict::Expired,
            _ => Verdict::Open(patience.saturating_sub(age)),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    const PATIENCE: Duration = Duration::from_mins(5);

    /// The remote showed `a`; `b` was announced `age` seconds ago.
    fn verdict(age: Option<i64>, commit: Result<&str, &str>, is_fresh: bool) -> Verdict {
        let now = Timestamp::UNIX_EPOCH;
        let status = GitRepoStatus {
            polling_commit: "a".into(),
            webhook_commit: "b".into(),
            last_webhook_time: age.map(|age| Time(Timestamp::from_second(-age).unwrap())),
            ..GitRepoStatus::default()
        };
        let commit = commit.map(str::to_owned).map_err(str::to_owned);
        Hint::of(&status).unwrap().judge(
            &Answer {
                commit,
                at: now,
                is_fresh,
            },
            PATIENCE,
            now,
        )
    }

    #[test]
    fn the_announced_commit_or_any_move_settles_it() {
        assert_eq!(verdict(Some(1), Ok("b"), false), Verdict::Settled);
        assert_eq!(verdict(Some(1), Ok("c"), true), Verdict::Settled);
    }

    #[test]
    fn a_lagging_or_failing_remote_gets_five_minutes() {
        for commit in [Ok("a"), Err("down")] {
            assert_eq!(
                verdict(Some(60), commit, true),
                Verdict::Open(Duration::from_mins(4))
            );
            assert_eq!(verdict(Some(300), commit, true), Verdict::Expired);
        }
    }

    #[test]
    fn even_an_old_hint_gets_one_lookup() {
        for age in [None, Some(9999), Some(-9999)] {
            assert_eq!(verdict(age, Ok("c"), false), Verdict::Open(PATIENCE));
            assert_eq!(verdict(age, Ok("a"), true), Verdict::Expired);
        }
    }
}
