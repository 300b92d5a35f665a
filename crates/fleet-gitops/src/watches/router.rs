//! Turns changes of other kinds into reconciles of this shard's GitRepos.

use std::time::Duration;

use operator_core::Key;
use operator_core::controller::Queue;
use operator_core::watch::Cache;

use super::gitrepo::CachedGitRepo;
use crate::api::Shard;

/// A rollout changes many objects in a burst, and this gathers them into one status write.
pub(super) const ROLLOUT_DELAY: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Router {
    pub(super) gitrepos: Cache<CachedGitRepo>,
    pub(super) shard: Shard,
    pub(super) queue: Queue,
}

impl Router {
    /// `None` for a GitRepo that is not known.
    pub(super) fn owns(&self, gitrepo: &Key) -> Option<bool> {
        Some(self.shard.is(self.gitrepos.get(gitrepo)?.shard.as_ref()))
    }

    pub(super) fn wake(&self, gitrepo: Key) {
        if self.owns(&gitrepo) == Some(true) {
            self.queue.add(gitrepo);
        }
    }

    pub(super) fn wake_soon(&self, gitrepos: impl Iterator<Item = Key>) {
        for key in gitrepos.filter(|key| self.owns(key) == Some(true)) {
            self.queue.add_after(key, ROLLOUT_DELAY);
        }
    }
}

/// The index terms of an object that has at most one.
pub(super) fn terms(term: Option<impl ToString>) -> Vec<String> {
    term.into_iter().map(|term| term.to_string()).collect()
}
