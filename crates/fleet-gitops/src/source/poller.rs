//! Asks the remotes: one lookup for each URL and credential, however many GitRepos use them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use git_remote::{CommitId, Ref, Remote};
use git_webhook::DEFAULT_BRANCH;
use jiff::Timestamp;
use kube::ResourceExt;
use operator_core::controller::Queue;
use operator_core::trace::Work;
use operator_core::{Key, fingerprint};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;
use tracing::field::Empty;

use super::hint::{Announcements, Verdict};
use super::limits::Limits;
use super::schedule::{Answer, Interest, Lookup, Schedule};
use crate::api::{GitRepo, GitRepoSpec, SecretHashes, Text};
use crate::config::Config;
use crate::metrics::Metrics;

/// How a GitRepo wants its remote to be asked.
pub struct Wish {
    /// An error counts as a failed lookup, which is where users of Fleet look for it.
    pub remote: Result<Remote, git_remote::Error>,
    pub interval: Duration,
    /// How long an announced commit is awaited.
    pub patience: Duration,
}

/// What is known of the commit that a GitRepo follows.
#[derive(Debug)]
pub struct Tip {
    pub answer: Answer,
    pub hint: Option<Verdict>,
}

/// A lookup whose answer changed. Its span is kept, because only a reconcile can tell whether it is
/// worth exporting.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub asked_at: Timestamp,
    pub work: Work,
}

pub struct Poller {
    client: git_remote::Client,
    config: Config,
    metrics: Arc<Metrics>,
    queue: Queue,
    state: Mutex<State>,
    changed: Notify,
    limits: Limits,
}

#[derive(Default)]
struct State {
    schedule: Schedule,
    announcements: HashMap<Key, Announcements>,
    sightings: HashMap<Key, Sighting>,
}

impl Poller {
    pub fn new(
        client: git_remote::Client,
        config: Config,
        metrics: Arc<Metrics>,
        queue: Queue,
    ) -> Self {
        Self {
            client,
            config,
            metrics,
            queue,
            state: Mutex::default(),
            changed: Notify::new(),
            limits: Limits::default(),
        }
    }

    /// The GitRepo's latest commit, without waiting for it. `None` until a lookup has been made
    /// since its spec or credential changed; that, and each different answer, brings a reconcile.
    pub fn follow(&self, repo: &GitRepo, wish: Wish) -> Option<Tip> {
        let commit = if let Some(pinned) = CommitId::parse(repo.spec.revision.text()) {
            Ok(pinned.to_string())
        } else {
            match reference(&repo.spec).and_then(|reference| Ok((reference, wish.remote?))) {
                Ok((reference, remote)) => {
                    let interest = Interest {
                        remote: remote.into(),
                        reference,
                        interval: wish.interval,
                        polls: !repo.spec.disable_polling,
                        version: fingerprint((&repo.metadata.uid, repo.metadata.generation)),
                        nudge: nudge(repo),
                        hint: None,
                    };
                    return self.ask(repo, interest, wish.patience);
                }
                Err(error) => Err(error.to_string()),
            }
        };
        self.forget(&Key::of(repo));
        let answer = Answer {
            commit,
            at: Timestamp::now(),
            is_fresh: true,
        };
        Some(Tip { answer, hint: None })
    }

    fn ask(&self, repo: &GitRepo, mut interest: Interest, patience: Duration) -> Option<Tip> {
        let (key, now, instant) = (Key::of(repo), Timestamp::now(), Instant::now());
        let state = &mut *self.state.lock();
        let due = state.schedule.due_for(&key, instant);

        let mut announcements = Announcements::read(state.announcements.remove(&key), repo, now);
        interest.hint = announcements.open.as_ref().map(fingerprint);
        let tip = state
            .schedule
            .follow(&key, interest.clone())
            .map(|answer| Tip {
                hint: announcements.judge(&answer, patience, now),
                answer,
            });
        if interest.hint.take().is_some() && announcements.open.is_none() {
            state.schedule.follow(&key, interest);
        }

        // Most reconciles change no lookup's time, and then the poller sleeps on.
        if state.schedule.due_for(&key, instant) != due {
            self.changed.notify_one();
        }
        state.announcements.insert(key, announcements);
        tip
    }

    /// The lookup that has brought this GitRepo news since the last call.
    pub fn take_sighting(&self, key: &Key) -> Option<Sighting> {
        self.state.lock().sightings.remove(key)
    }

    pub fn forget(&self, key: &Key) {
        let mut state = self.state.lock();
        state.sightings.remove(key);
        state.schedule.forget(key);
        state.announcements.remove(key);
    }

    /// Makes each lookup when it falls due. It ends only if one of them panics.
    pub async fn run(self: Arc<Self>) {
        let mut lookups = JoinSet::new();
        loop {
            let now = Instant::now();
            let next = {
                let schedule = &mut self.state.lock().schedule;
                for lookup in schedule.start_due(now) {
                    lookups.spawn(Arc::clone(&self).look_up(lookup));
                }
                schedule.next_due(now)
            };
            tokio::select! {
                () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
                () = self.changed.notified() => {}
                Some(ended) = lookups.join_next() => if ended.is_err() {
                    return;
                },
            }
        }
    }

    async fn look_up(self: Arc<Self>, lookup: Lookup) {
        let (url, asked_at) = (lookup.remote.to_string(), Timestamp::now());
        let span = tracing::info_span!(parent: None, "poll", url, vcs.repository.url.full = url, vcs.ref.head.revision = Empty);
        let _permit = self.limits.admit(&url).await;
        let (started, timeout) = (Instant::now(), self.config.git_timeout());
        let listed = self.client.list_refs(&lookup.remote, &lookup.refs, timeout);
        let listed = listed.instrument(span.clone()).await;
        let commit_of = |reference: &Ref| match &listed {
            Ok(refs) => refs
                .commit(reference)
                .map(ToString::to_string)
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let [only] = lookup.refs.as_slice() {
            span.record("vcs.ref.head.revision", commit_of(only).ok());
        }
        let sighting = Sighting {
            asked_at,
            work: span.in_scope(Work::current),
        };
        drop(span);

        // The lock is held to the end, so that no metric series is created for a GitRepo that was
        // just forgotten.
        let State {
            schedule,
            sightings,
            ..
        } = &mut *self.state.lock();
        let now = (Instant::now(), Timestamp::now());
        for served in schedule.finish(lookup, commit_of, now, fastrand::f64()) {
            self.metrics
                .lookup(&served.key, served.found, started.elapsed());
            if served.is_news {
                sightings.insert(served.key.clone(), sighting.clone());
                self.queue.add(served.key);
            }
        }
    }
}

/// The branch or tag that a GitRepo follows.
pub fn reference(spec: &GitRepoSpec) -> Result<Ref, git_remote::Error> {
    match spec.revision.non_empty() {
        Some(tag) => Ref::tag(tag),
        None => Ref::branch(spec.branch.non_empty().unwrap_or(DEFAULT_BRANCH)),
    }
}

/// A fingerprint of the changes that prompt a lookup: a webhook delivery, or an edit of the labels
/// or annotations.
fn nudge(repo: &GitRepo) -> u64 {
    let ours = SecretHashes::KEYS;
    let theirs = repo
        .annotations()
        .iter()
        .filter(|(key, _)| !ours.contains(&key.as_str()));
    let status = repo.status.as_ref();
    let delivery = status.and_then(|status| Some(status.last_webhook_time.as_ref()?.0));
    fingerprint((repo.labels(), theirs.collect::<Vec<_>>(), delivery))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_wins_over_a_branch_which_defaults_to_master() {
        let followed = |branch: &str, revision: &str| {
            let spec = GitRepoSpec {
                branch: Some(branch.into()),
                revision: Some(revision.into()),
                ..GitRepoSpec::default()
            };
            reference(&spec).unwrap().to_string()
        };
        assert_eq!(followed("", ""), "refs/heads/master");
        assert_eq!(followed("main", ""), "refs/heads/main");
        assert_eq!(followed("main", "v1"), "refs/tags/v1");
    }
}
