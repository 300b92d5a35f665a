//! When to ask which remote for which refs. It does no I/O and is told the time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use git_remote::{Ref, Remote, RemoteId};
use jiff::Timestamp;
use operator_core::Key;
use tokio::time::Instant;

/// The least time between the starts of two lookups of one remote. Requests that arrive meanwhile
/// share the next lookup.
const MIN_GAP: Duration = Duration::from_millis(500);
/// The first and the longest delay after failures, between which it doubles. A polling interval
/// outside this range replaces the nearer bound.
const FAILURE_DELAYS: (Duration, Duration) = (Duration::from_secs(15), Duration::from_mins(5));
/// The delays while an announced commit does not show.
const HINT_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(15));

/// Which ref one GitRepo follows, and how often it needs a lookup.
#[derive(Clone, Debug)]
pub struct Interest {
    pub remote: Arc<Remote>,
    pub reference: Ref,
    pub interval: Duration,
    /// Whether polling is on. If so, the GitRepo also takes the answers of lookups made for others.
    pub polls: bool,
    /// A fingerprint of the UID and generation. Answers from before it changed are discarded.
    pub version: u64,
    /// A fingerprint of the other things whose change prompts one lookup.
    pub nudge: u64,
    /// A fingerprint of a webhook's announcement that the remote has yet to confirm.
    pub hint: Option<u64>,
}

/// The result of the latest lookup for one GitRepo.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The commit, or why there is none.
    pub commit: Result<String, String>,
    pub at: Timestamp,
    /// Whether the lookup began after the latest hint or nudge.
    pub is_fresh: bool,
}

/// One exchange with a remote, on behalf of several GitRepos.
#[derive(Debug)]
pub struct Lookup {
    id: RemoteId,
    pub remote: Arc<Remote>,
    pub refs: Vec<Ref>,
    /// Requests up to this number came before it.
    covers: u64,
    served: Vec<Key>,
}

/// What a lookup meant for one GitRepo.
#[derive(Debug, PartialEq, Eq)]
pub struct Served {
    pub key: Key,
    pub found: bool,
    /// Whether its next reconcile would see something new.
    pub is_news: bool,
}

#[derive(Debug, Default)]
pub struct Schedule {
    remotes: HashMap<RemoteId, Polled>,
    remote_of: HashMap<Key, RemoteId>,
    /// Numbers every request, to tell which came before a lookup.
    requests: u64,
}

/// One URL with one credential.
#[derive(Debug, Default)]
struct Polled {
    followers: HashMap<Key, Follower>,
    /// When its most urgent follower is due; `None` is at once.
    earliest: Option<Instant>,
    is_busy: bool,
    last_start: Option<Instant>,
}

#[derive(Debug)]
struct Follower {
    interest: Interest,
    /// The number of its first request. Lookups that started earlier do not count for it.
    joined: u64,
    /// The latest request for a lookup.
    asked: u64,
    latest: Option<Latest>,
    failures: u32,
    lookups_since_asked: u32,
}

#[derive(Debug)]
struct Latest {
    answer: Answer,
    finished: Instant,
    jitter: f64,
}

impl Schedule {
    /// Registers or updates an interest. `None` until a lookup for this version has finished.
    pub fn follow(&mut self, key: &Key, mut interest: Interest) -> Option<Answer> {
        let id = interest.remote.id();
        if self.remote_of.get(key) != Some(&id) {
            self.forget(key);
            self.remote_of.insert(key.clone(), id);
        }
        self.requests += 1;
        let polled = self.remotes.entry(id).or_default();
        // Share one `Remote`, or each follower would hold a copy of the certificates and host keys.
        if let Some(other) = polled.followers.values().next() {
            interest.remote = Arc::clone(&other.interest.remote);
        }
        match polled.followers.get_mut(key) {
            Some(follower) if follower.interest.version == interest.version => {
                let before = follower.due();
                follower.update(interest, self.requests);
                let answer = follower.latest.as_ref().map(|latest| latest.answer.clone());
                if follower.due() != before {
                    polled.find_earliest();
                }
                answer
            }
            _ => {
                let follower = Follower::new(interest, self.requests);
                polled.followers.insert(key.clone(), follower);
                polled.earliest = None;
                None
            }
        }
    }

    /// Which remote is asked for this GitRepo, and when next.
    pub fn due_for(&self, key: &Key, now: Instant) -> Option<(RemoteId, Instant)> {
        Some((*self.remote_of.get(key)?, self.polled(key)?.due(now)?))
    }

    fn polled(&self, key: &Key) -> Option<&Polled> {
        self.remotes.get(self.remote_of.get(key)?)
    }

    pub fn forget(&mut self, key: &Key) {
        let Some(id) = self.remote_of.remove(key) else {
            return;
        };
        if let Some(polled) = self.remotes.get_mut(&id) {
            polled.followers.remove(key);
            polled.find_earliest();
        }
        self.drop_if_unused(id);
    }

    /// A busy remote stays, so that two lookups of one remote never overlap and the later one wins.
    fn drop_if_unused(&mut self, id: RemoteId) {
        if self
            .remotes
            .get(&id)
            .is_some_and(|polled| polled.followers.is_empty() && !polled.is_busy)
        {
            self.remotes.remove(&id);
        }
    }

    /// When [`Self::start_due`] will next have something, unless an interest changes first.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.remotes
            .values()
            .filter_map(|polled| polled.due(now))
            .min()
    }

    /// The lookups to make now. Each must be handed back to [`Self::finish`].
    pub fn start_due(&mut self, now: Instant) -> Vec<Lookup> {
        let due = self
            .remotes
            .iter_mut()
            .filter(|(_, polled)| polled.due(now).is_some_and(|due| due <= now));
        due.filter_map(|(id, polled)| polled.start(*id, self.requests, now))
            .collect()
    }

    /// Records a lookup's result. `jitter`, from 0 to 1, delays the next by up to a tenth.
    pub fn finish(
        &mut self,
        lookup: Lookup,
        commit_of: impl Fn(&Ref) -> Result<String, String>,
        (finished, at): (Instant, Timestamp),
        jitter: f64,
    ) -> Vec<Served> {
        let Some(polled) = self.remotes.get_mut(&lookup.id) else {
            return Vec::new();
        };
        polled.is_busy = false;
        let serve = |key: Key| {
            let follower = polled
                .followers
                .get_mut(&key)
                .filter(|follower| follower.joined <= lookup.covers)?;
            let answer = Answer {
                commit: commit_of(&follower.interest.reference),
                at,
                is_fresh: follower.asked <= lookup.covers,
            };
            let found = answer.commit.is_ok();
            let is_news = follower.record(Latest {
                answer,
                finished,
                jitter,
            });
            Some(Served {
                key,
                found,
                is_news,
            })
        };
        let served = lookup.served.into_iter().filter_map(serve).collect();
        polled.find_earliest();
        self.drop_if_unused(lookup.id);
        served
    }
}

impl Polled {
    fn find_earliest(&mut self) {
        self.earliest = self.followers.values().map(Follower::due).min().flatten();
    }

    fn due(&self, now: Instant) -> Option<Instant> {
        if self.is_busy {
            return None;
        }
        let due = self.earliest.unwrap_or(now);
        Some(
            self.last_start
                .map_or(due, |start| due.max(start + MIN_GAP)),
        )
    }

    fn start(&mut self, id: RemoteId, covers: u64, now: Instant) -> Option<Lookup> {
        let remote = self.followers.values().next()?.interest.remote.clone();
        let served = self
            .followers
            .iter()
            .filter(|(_, follower)| follower.interest.polls || follower.due() <= Some(now));
        let (served, refs): (Vec<_>, BTreeSet<_>) = served
            .map(|(key, follower)| (key.clone(), follower.interest.reference.clone()))
            .unzip();
        self.is_busy = true;
        self.last_start = Some(now);
        Some(Lookup {
            id,
            remote,
            refs: refs.into_iter().collect(),
            covers,
            served,
        })
    }
}

impl Follower {
    fn new(interest: Interest, request: u64) -> Self {
        Self {
            interest,
            joined: request,
            asked: request,
            latest: None,
            failures: 0,
            lookups_since_asked: 0,
        }
    }

    fn update(&mut self, interest: Interest, request: u64) {
        let has_new_hint = interest.hint.is_some() && interest.hint != self.interest.hint;
        if has_new_hint || interest.nudge != self.interest.nudge {
            self.asked = request;
            self.lookups_since_asked = 0;
            if let Some(latest) = &mut self.latest {
                latest.answer.is_fresh = false;
            }
        }
        self.interest = interest;
    }

    /// Returns whether the answer differs from the one before in more than its time.
    fn record(&mut self, latest: Latest) -> bool {
        let new = &latest.answer;
        self.failures = match (&new.commit, self.interest.hint) {
            (Ok(_), _) => 0,
            // The quick retries after a webhook must not lengthen the backoff that follows them.
            (Err(_), Some(_)) => self.failures.max(1),
            (Err(_), None) => self.failures.saturating_add(1),
        };
        self.lookups_since_asked = self.lookups_since_asked.saturating_add(1);
        let is_same =
            |old: &Latest| old.answer.commit == new.commit && old.answer.is_fresh == new.is_fresh;
        let is_news = !self.latest.as_ref().is_some_and(is_same);
        self.latest = Some(latest);
        is_news
    }

    /// When the next lookup is due. `None` means at once.
    fn due(&self) -> Option<Instant> {
        let latest = self
            .latest
            .as_ref()
            .filter(|latest| latest.answer.is_fresh)?;
        Some(latest.finished + self.delay().mul_f64(1.0 + latest.jitter / 10.0))
    }

    fn delay(&self) -> Duration {
        let interval = self.interest.interval;
        let usual = match self.failures {
            0 => interval,
            failures => doubling(
                (
                    interval.min(FAILURE_DELAYS.0),
                    interval.max(FAILURE_DELAYS.1),
                ),
                failures,
            ),
        };
        match self.interest.hint {
            Some(_) => usual.min(doubling(HINT_DELAYS, self.lookups_since_asked)),
            None => usual,
        }
    }
}

/// The delay after this many attempts, counted from 1.
fn doubling((first, cap): (Duration, Duration), attempts: u32) -> Duration {
    first
        .saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)))
        .min(cap)
}
