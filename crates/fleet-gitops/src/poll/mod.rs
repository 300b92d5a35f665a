//! Asks the remotes: one lookup for each URL and credential, however many GitRepos use them.

mod hint;
mod limits;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use git_remote::Ref;
use jiff::Timestamp;
use kube::ResourceExt;
use operator_core::{Key, fingerprint};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::field::Empty;
use tracing::{Instrument, Span};

pub use self::hint::{Hint, Verdict};
pub use self::limits::Limits;
pub use self::schedule::Answer;
use self::schedule::{Interest, Lookup, Schedule};
use crate::api::GitRepo;
use crate::context::Context;
use crate::trigger::SecretHashes;
use crate::validate::Source;

pub struct Poller {
    client: git_remote::Client,
    schedule: Mutex<Schedule>,
    changed: Notify,
    limits: Limits,
}

impl Poller {
    pub fn new(client: git_remote::Client) -> Self {
        Self {
            client,
            schedule: Mutex::default(),
            changed: Notify::new(),
            limits: Limits::default(),
        }
    }

    /// The GitRepo's latest commit, without waiting for it. `None` until a lookup has been made
    /// since its spec or credential changed; that, and each different answer, brings a pass.
    pub fn follow(
        &self,
        repo: &GitRepo,
        source: Result<Source, git_remote::Error>,
        interval: Duration,
    ) -> Option<Answer> {
        let key = Key::of(repo);
        let commit = match source {
            Ok(Source::Followed(remote, reference)) => {
                let interest = Interest {
                    remote: remote.into(),
                    reference,
                    interval,
                    polls: !repo.spec.disable_polling,
                    version: fingerprint((&repo.metadata.uid, repo.metadata.generation)),
                    nudge: nudge(repo),
                    hint: repo.status.as_ref().and_then(Hint::of).map(fingerprint),
                };
                return self.change(&key, |schedule| schedule.follow(&key, interest));
            }
            Ok(Source::Pinned(commit)) => Ok(commit.to_string()),
            Err(error) => Err(error.to_string()),
        };
        self.forget(&key);
        Some(Answer {
            commit,
            at: Timestamp::now(),
            is_fresh: true,
        })
    }

    /// Starts the lookup that `hint` will call for, without waiting for the pass that reads it.
    pub fn hurry(&self, key: &Key, hint: Hint<'_>) {
        self.change(key, |schedule| schedule.hurry(key, fingerprint(hint)));
    }

    /// Most passes change no lookup's time, and then the poller sleeps on.
    fn change<T>(&self, key: &Key, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let (mut schedule, now) = (self.schedule.lock(), Instant::now());
        let before = schedule.due_for(key, now);
        let result = change(&mut schedule);
        if schedule.due_for(key, now) != before {
            self.changed.notify_one();
        }
        result
    }

    pub fn forget(&self, key: &Key) {
        self.schedule.lock().forget(key);
    }
}

/// Labelling or annotating a GitRepo is a way to ask for a lookup.
fn nudge(repo: &GitRepo) -> u64 {
    let ours = SecretHashes::KEYS;
    let theirs = repo
        .annotations()
        .iter()
        .filter(|(key, _)| !ours.contains(&key.as_str()));
    fingerprint((repo.labels(), theirs.collect::<Vec<_>>()))
}

/// Makes each lookup when it falls due. It ends only if one of them panics.
pub async fn run(context: Arc<Context>) {
    let poller = &context.poller;
    let mut lookups = JoinSet::new();
    loop {
        let now = Instant::now();
        let next = {
            let mut schedule = poller.schedule.lock();
            for lookup in schedule.start_due(now) {
                lookups.spawn(look_up(Arc::clone(&context), lookup));
            }
            schedule.next_due(now)
        };
        tokio::select! {
            () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
            () = poller.changed.notified() => {}
            Some(ended) = lookups.join_next() => if ended.is_err() {
                return;
            },
        }
    }
}

async fn look_up(context: Arc<Context>, lookup: Lookup) {
    let span = tracing::info_span!(parent: None, "poll", url = %lookup.remote, vcs.ref.head.revision = Empty);
    let work = async {
        let poller = &context.poller;
        let _permit = poller.limits.admit(&lookup.remote.to_string()).await;
        let started = Instant::now();
        let listed = poller
            .client
            .list_refs(&lookup.remote, &lookup.refs, context.config.git_timeout())
            .await;
        let commit_of = |reference: &Ref| match &listed {
            Ok(refs) => refs
                .commit(reference)
                .map(ToString::to_string)
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let [only] = lookup.refs.as_slice() {
            Span::current().record("vcs.ref.head.revision", commit_of(only).ok());
        }

        // Held to the end, so that no series is made for a GitRepo that was just forgotten.
        let mut schedule = poller.schedule.lock();
        for served in schedule.finish(
            lookup,
            commit_of,
            (Instant::now(), Timestamp::now()),
            fastrand::f64(),
        ) {
            context
                .metrics
                .lookup(&served.key, served.found, started.elapsed());
            if served.is_news {
                context.queues.lifecycle.add(served.key);
            }
        }
    };
    work.instrument(span).await;
}
