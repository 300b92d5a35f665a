//! Everything that writes to a GitRepo takes turns, rather than conflict.
//!
//! A commit takes several passes within milliseconds. Each may therefore leave the GitRepo, as the
//! API server last gave it, for the next, which then need not read it again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use kube::api::ObjectMeta;
use operator_core::Key;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::api::{GitRepo, Text};

/// Unrelated GitRepos share one of this many locks.
const LOCKS: usize = 1024;
/// Others' edits reach the cache late if the watch lags. No copy hides one for longer than this.
const COPY_LIFETIME: Duration = Duration::from_secs(1);

type Slot = Option<Box<Left>>;

struct Left {
    repo: GitRepo,
    /// It was current at this time or later.
    as_of: Instant,
}

pub struct Turns {
    locks: Vec<Mutex<Slot>>,
    hasher: RandomState,
}

/// Taking a turn empties its slot, so a write whose reply was lost leaves no older copy behind.
pub struct Turn<'a> {
    slot: MutexGuard<'a, Slot>,
    found: Slot,
    as_of: Instant,
}

impl Turns {
    pub fn new() -> Self {
        Self {
            locks: (0..LOCKS).map(|_| Mutex::default()).collect(),
            hasher: RandomState::new(),
        }
    }

    pub async fn take(&self, key: &Key) -> Turn<'_> {
        Turn::new(self.lock(key).lock().await)
    }

    /// For a writer that must not wait, and can do without.
    pub fn try_take(&self, key: &Key) -> Option<Turn<'_>> {
        self.lock(key).try_lock().ok().map(Turn::new)
    }

    fn lock(&self, key: &Key) -> &Mutex<Slot> {
        let hash = usize::try_from(self.hasher.hash_one(key) >> 32).unwrap_or_default();
        &self.locks[hash % LOCKS]
    }
}

impl<'a> Turn<'a> {
    fn new(mut slot: MutexGuard<'a, Slot>) -> Self {
        Self {
            found: slot.take(),
            slot,
            as_of: Instant::now(),
        }
    }

    /// The copy that the previous turn left, unless it is old or `cached` is newer.
    pub fn inherit(&mut self, cached: &ObjectMeta) -> Option<GitRepo> {
        let version = |meta: &ObjectMeta| meta.resource_version.text().parse::<u64>().ok();
        let Left { repo, as_of } = *self.found.take()?;
        let is_current = repo.metadata.uid == cached.uid
            && version(&repo.metadata)? >= version(cached)?
            && as_of.elapsed() < COPY_LIFETIME;
        is_current.then(|| {
            self.as_of = as_of;
            repo
        })
    }

    /// Ends the turn. Call it only if another is sure to follow, which frees the copy.
    pub fn leave(mut self, mut repo: GitRepo) {
        repo.metadata.managed_fields = None;
        let as_of = self.as_of;
        *self.slot = Some(Box::new(Left { repo, as_of }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::GitRepoSpec;

    fn repo(uid: &str, version: u64) -> GitRepo {
        let mut repo = GitRepo::new("app", GitRepoSpec::default());
        repo.metadata.uid = Some(uid.into());
        repo.metadata.resource_version = Some(version.to_string());
        repo
    }

    #[tokio::test(start_paused = true)]
    async fn a_copy_serves_one_turn_and_only_while_nothing_newer_is_known() {
        let (turns, key) = (Turns::new(), Key::new("team", "app"));
        for (cached, is_inherited) in [
            (repo("a", 9), true),
            (repo("a", 10), true),
            (repo("a", 11), false),
            (repo("recreated", 9), false),
        ] {
            turns.take(&key).await.leave(repo("a", 10));
            let copy = turns.take(&key).await.inherit(&cached.metadata);
            assert_eq!(copy.is_some(), is_inherited);
            assert!(turns.take(&key).await.inherit(&cached.metadata).is_none());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn handing_a_copy_on_does_not_make_it_younger() {
        let (turns, key, cached) = (Turns::new(), Key::new("team", "app"), repo("a", 1));
        turns.take(&key).await.leave(cached.clone());
        tokio::time::advance(COPY_LIFETIME / 2).await;
        let mut turn = turns.take(&key).await;
        let copy = turn.inherit(&cached.metadata).unwrap();
        turn.leave(copy);
        tokio::time::advance(COPY_LIFETIME / 2).await;
        assert!(turns.take(&key).await.inherit(&cached.metadata).is_none());
    }
}
