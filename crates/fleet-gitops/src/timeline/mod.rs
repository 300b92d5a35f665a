//! Follows each change of a GitRepo from its push to its last cluster, for its trace and two
//! histograms.
//!
//! ```text
//! push                 one root, for all the GitRepos that the commit concerns
//!   delivery, poll
//!   deploy GitRepo     one for each
//!     reconciles, the build and its writes
//!     rollout          with a span for each cluster
//! ```

mod clusters;
mod origin;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use operator_core::Key;
use operator_core::error::{Failure, Retry, describe};
use operator_core::trace::{self, Arrivals, Change, Interval};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::clusters::Clusters;
use self::origin::{Cause, Origin, Target};
use crate::api::{Condition, GitRepo, JobState, STALLED};
use crate::metrics::Metrics;
use crate::source::Sighting;
use crate::watches::Children;

const REVISION: &str = "vcs.ref.head.revision";
/// A rollout counts as over once nothing has moved for this long. By then Fleet has made the
/// deployments of a new Bundle, and the GitRepo's status has caught up.
const QUIET: Duration = Duration::from_secs(5);
/// A failure may be left over from the commit before, which the agent has yet to replace.
const QUIET_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// The longest that a trace waits for a build, and then for the clusters.
const PATIENCE: Duration = Duration::from_mins(15);
const TICK: Duration = Duration::from_secs(1);

pub struct Timeline {
    pub arrivals: Arc<Arrivals>,
    children: Children,
    metrics: Arc<Metrics>,
    state: Mutex<State>,
    opened: Notify,
}

#[derive(Default)]
struct State {
    /// For each GitRepo, a fingerprint of its latest spec and commit, and whether that build
    /// failed.
    seen: HashMap<Key, (u64, bool)>,
    /// The annotation stays after its edit, so each value is linked only once.
    authors: HashMap<Key, Change>,
    open: HashMap<Key, Deploy>,
    roots: HashMap<Change, Root>,
    /// The root spans that ended most recently. No further GitRepo can join them.
    ended: VecDeque<Change>,
}

struct Root {
    origin: Origin,
    commit: String,
    unfinished: usize,
    failure: Option<(String, String)>,
}

/// One GitRepo's part in a change.
struct Deploy {
    origin: Origin,
    span: Change,
    commit: String,
    began: Timestamp,
    stored: Option<Timestamp>,
}

impl Timeline {
    pub fn new(children: Children, metrics: Arc<Metrics>) -> Self {
        Self {
            arrivals: Arc::default(),
            children,
            metrics,
            state: Mutex::default(),
            opened: Notify::new(),
        }
    }

    /// Makes the current reconcile a part of the GitRepo's change, which may begin with `commit`.
    pub fn enter(&self, repo: &GitRepo, commit: Option<&str>, sighting: Option<&Sighting>) {
        let (key, state) = (Key::of(repo), &mut *self.state.lock());
        if let Some(commit) = commit {
            let target = Target { repo, commit };
            let before = state.seen.get(&key).map(|(before, _)| *before);
            if before != Some(target.fingerprint()) {
                state
                    .seen
                    .insert(key.clone(), (target.fingerprint(), false));
                if let Some(
                    deploy @ Deploy {
                        stored: Some(stored),
                        ..
                    },
                ) = state.open.get(&key)
                {
                    let deployments = self.children.deployments_of(&key);
                    Clusters::of(&deployments, &deploy.commit, *stored).record(
                        deploy.span,
                        &key,
                        Timestamp::now(),
                    );
                }
                state.end(&key, "Overtaken", None);
                let is_open = |change| state.roots.contains_key(&change);
                if let Some(mut origin) = target.origin(self, sighting, is_open) {
                    origin.author = (origin.author)
                        .filter(|new| state.authors.insert(key.clone(), *new) != Some(*new));
                    let root = state.begin(&key, origin, commit);
                    sighting.inspect(|sighting| sighting.work.export_into(root));
                    self.opened.notify_one();
                }
            }
        }
        if let Some(deploy) = state.open.get(&key) {
            trace::join(deploy.span);
        }
    }

    /// Makes the current reconcile a part of the GitRepo's change, if one is under way.
    pub fn join(&self, key: &Key) {
        if let Some(deploy) = self.state.lock().open.get(key) {
            trace::join(deploy.span);
        }
    }

    /// Ends the GitRepo's change if no retry will cure `error`.
    pub fn met(&self, key: &Key, error: &impl Failure) {
        if error.retry() == Retry::Stall {
            self.state
                .lock()
                .end(key, "Failed", Some((error.reason(), &describe(error))));
        }
    }

    /// Takes note of the GitRepo's status as it is stored now.
    pub fn reported(&self, repo: &GitRepo) {
        let (key, state) = (Key::of(repo), &mut *self.state.lock());
        let Some(status) = repo.status.as_ref() else {
            return;
        };
        let target = Target {
            repo,
            commit: &status.commit,
        };
        let is_observed = status.observed_generation == repo.metadata.generation;
        let Some((_, has_failed)) = (state.seen.get_mut(&key))
            .filter(|(seen, _)| is_observed && *seen == target.fingerprint())
        else {
            return;
        };
        let job = JobState::of(status);
        if std::mem::replace(has_failed, job == JobState::Failed) && job != JobState::Failed {
            state.begin(&key, Origin::retry(target), &status.commit);
            self.opened.notify_one();
        }
        match (job, state.open.get_mut(&key)) {
            (JobState::Failed, Some(_)) => {
                let stalled = Condition::find(&status.conditions, STALLED);
                state.end(
                    &key,
                    "Failed",
                    stalled.map(|stalled| (&*stalled.reason, &*stalled.message)),
                );
            }
            (
                JobState::Current,
                Some(Deploy {
                    stored: stored @ None,
                    origin,
                    ..
                }),
            ) => {
                let now = *stored.insert(Timestamp::now());
                if origin.cause == Cause::Push {
                    self.metrics
                        .push_stored(now.duration_since(origin.at).as_secs_f64());
                }
            }
            _ => {}
        }
    }

    pub fn forget(&self, key: &Key) {
        let mut state = self.state.lock();
        state.seen.remove(key);
        state.authors.remove(key);
        state.end(key, "Deleted", None);
    }

    /// Ends each rollout when it is over. It looks at the caches, which costs no request.
    pub async fn run(&self) {
        loop {
            let open: Vec<_> = self.state.lock().open.keys().cloned().collect();
            if open.is_empty() {
                self.opened.notified().await;
            }
            for key in open.iter().filter(|_| self.children.is_complete()) {
                self.check(key, Timestamp::now());
            }
            tokio::time::sleep(TICK).await;
        }
    }

    fn check(&self, key: &Key, now: Timestamp) {
        let (mut state, age) = (self.state.lock(), |since: Timestamp| {
            now.duration_since(since).unsigned_abs()
        });
        let Some(deploy) = state.open.get(key) else {
            return;
        };
        if deploy.stored.is_none() && age(deploy.began) >= PATIENCE {
            return state.end(
                key,
                "Failed",
                Some(("Timeout", "its Bundles have not been stored")),
            );
        }
        let Some(stored) = deploy.stored.filter(|stored| age(*stored) >= QUIET) else {
            return;
        };
        let deployments = self.children.deployments_of(key);
        let clusters = Clusters::of(&deployments, &deploy.commit, stored);
        let failure = clusters.failure();
        let quiet = if failure.is_some() {
            QUIET_AFTER_FAILURE
        } else {
            QUIET
        };
        let is_over = clusters
            .settled_at()
            .is_some_and(|settled| age(settled) >= quiet);
        if !is_over && age(stored) < PATIENCE {
            return;
        }
        if deploy.origin.cause == Cause::Push && failure.is_none() && !deployments.is_empty() {
            let ready = clusters.settled_at().unwrap_or(now);
            self.metrics
                .push_ready(ready.duration_since(deploy.origin.at).as_secs_f64());
        }
        clusters.record(deploy.span, key, now);
        match failure {
            Some(message) => state.end(key, "Failed", Some(("RolloutFailed", &message))),
            None if deployments.is_empty() => state.end(key, "NoClusters", None),
            None => state.end(key, "Ready", None),
        }
    }
}

impl State {
    const MOST_ENDED: usize = 256;

    /// Opens the GitRepo's part of a change, and returns the root span.
    fn begin(&mut self, key: &Key, mut origin: Origin, commit: &str) -> Change {
        if self.ended.contains(&origin.root) {
            origin.root = Change::derive(&[commit, &origin.at.to_string(), "again"]);
        }
        let root = self.roots.entry(origin.root).or_insert_with(|| Root {
            origin,
            commit: commit.to_owned(),
            unfinished: 0,
            failure: None,
        });
        root.unfinished += 1;
        let deploy = Deploy {
            origin,
            span: origin.root.part(&key.to_string()),
            commit: commit.to_owned(),
            began: if origin.cause == Cause::Resumed {
                origin.at
            } else {
                Timestamp::now()
            },
            stored: None,
        };
        self.open.insert(key.clone(), deploy);
        origin.root
    }

    /// Records the GitRepo's span, and also the root span if no other GitRepo is unfinished.
    fn end(&mut self, key: &Key, outcome: &str, failure: Option<(&str, &str)>) {
        let Some(Deploy {
            origin,
            span,
            commit,
            began,
            stored,
        }) = self.open.remove(key)
        else {
            return;
        };
        let interval = Interval::new(
            "deploy GitRepo",
            began,
            stored.unwrap_or_else(Timestamp::now),
        );
        let interval = interval
            .about("GitRepo", key)
            .tag(REVISION, commit)
            .tag("outcome", outcome);
        span.record(Some(origin.root), interval.failure(failure));

        let Some(root) = self.roots.get_mut(&origin.root) else {
            return;
        };
        root.unfinished -= 1;
        if let Some((reason, message)) = failure {
            root.failure
                .get_or_insert_with(|| (reason.to_owned(), format!("{key}: {message}")));
        }
        if root.unfinished == 0
            && let Some(root) = self.roots.remove(&origin.root)
        {
            let Root {
                origin,
                commit,
                failure,
                ..
            } = root;
            let own = Change::of_commit(&commit);
            let interval = Interval::new(origin.name, origin.at, origin.at).tag(REVISION, commit);
            let interval = interval
                .link((own != origin.root).then_some(own))
                .link(origin.author);
            origin.root.record(
                None,
                interval.failure(
                    failure
                        .as_ref()
                        .map(|(reason, message)| (&**reason, &**message)),
                ),
            );
            self.ended.truncate(Self::MOST_ENDED);
            self.ended.push_front(origin.root);
        }
    }
}
