//! Fetched commits. One fetch serves every GitRepo with the same URL, credential and commit.
//!
//! They are held in memory, whole or not at all, so there is nothing on disk to wipe or cut short.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use fleet_bundle::{MemoryTree, Tree};
use git_remote::{CommitId, FetchLimits, Node, Pack, Remote, RemoteId};
use operator_core::Key;
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tracing::{Span, info_span};

use super::blocking;
use crate::source::Limits;

const CACHE_BYTES: u64 = 32 << 20;
/// For the trees that builds are using. It is above the limit for one commit.
const IN_USE_BYTES: u32 = 192 << 20;
/// Each may hold a whole pack.
const FETCHES_PER_HOST: usize = 2;
const FETCHES_IN_ALL: usize = 16;
const UNPACK_TIME: Duration = Duration::from_mins(1);

/// A remote's identity covers its credential.
type Revision = (RemoteId, CommitId);
type Flight = OnceCell<Result<Fetched, CheckoutError>>;

/// A tree, with its size in bytes.
type Weighed = (Arc<MemoryTree>, usize);

#[derive(Clone)]
struct BySize;

impl Weighter<Revision, Weighed> for BySize {
    fn weight(&self, _: &Revision, (_, bytes): &Weighed) -> u64 {
        // What weighs nothing is never evicted.
        *bytes as u64 + 1
    }
}

struct Fetched {
    tree: Arc<MemoryTree>,
    /// Its share of [`IN_USE_BYTES`], unless it came from the cache.
    _room: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CheckoutError {
    #[error(transparent)]
    Git(#[from] git_remote::Error),
    #[error(transparent)]
    Tree(#[from] Arc<fleet_bundle::Error>),
}

impl CheckoutError {
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::Git(error) => error.reason(),
            Self::Tree(error) => error.reason(),
        }
    }

    pub(super) fn is_transient(&self) -> bool {
        !matches!(
            self,
            Self::Git(git_remote::Error::CommitTooLarge { .. }) | Self::Tree(_)
        )
    }
}

/// While a build holds this, others share its tree, even one too large for the cache.
pub(super) struct Checkout {
    tree: Arc<MemoryTree>,
    _flight: Arc<Flight>,
}

impl Checkout {
    pub(super) fn tree(&self) -> Arc<dyn Tree> {
        self.tree.clone()
    }
}

pub(super) struct Checkouts {
    git: git_remote::Client,
    cache: Mutex<unsync::Cache<Revision, Weighed, BySize>>,
    /// The commit that each GitRepo built last.
    latest: Mutex<HashMap<Key, Revision>>,
    flights: Mutex<HashMap<Revision, Weak<Flight>>>,
    fetches: Limits,
    room: Arc<Semaphore>,
    processors: Arc<Semaphore>,
}

impl Checkouts {
    pub(super) fn new(git: git_remote::Client, processors: NonZeroUsize) -> Self {
        Self {
            git,
            cache: Mutex::new(unsync::Cache::with_weighter(CACHE_BYTES, BySize)),
            latest: Mutex::default(),
            flights: Mutex::default(),
            fetches: Limits::new(FETCHES_PER_HOST, FETCHES_IN_ALL),
            room: Arc::new(Semaphore::new(IN_USE_BYTES as usize)),
            processors: Arc::new(Semaphore::new(processors.get())),
        }
    }

    /// Notes which commit a GitRepo is at, if any. A commit stays cached only while one is at it.
    pub(super) fn move_to(&self, gitrepo: &Key, revision: Option<Revision>) {
        let mut latest = self.latest.lock();
        let previous = match revision {
            Some(revision) => latest.insert(gitrepo.clone(), revision),
            None => latest.remove(gitrepo),
        };
        if let Some(previous) = previous
            && latest.values().all(|other| *other != previous)
        {
            self.cache.lock().remove(&previous);
        }
    }

    pub(super) async fn get(
        &self,
        remote: &Remote,
        commit: &CommitId,
        timeout: Duration,
    ) -> Result<Checkout, CheckoutError> {
        let revision = (remote.id(), commit.clone());
        let flight = self.join(&revision);
        // If the build that is fetching is cancelled, another that waits here takes over.
        let fetched = flight.get_or_init(|| async {
            let cached = self.cache.lock().get(&revision).cloned();
            if let Some((tree, _)) = cached {
                return Ok(Fetched { tree, _room: None });
            }
            let _permit = self.fetches.admit(&remote.to_string()).await;
            let pack = self
                .git
                .fetch(remote, commit, FetchLimits::default(), timeout)
                .await?;
            let processor = Arc::new(Arc::clone(&self.processors).acquire_owned().await.ok());
            let (tree, bytes) = unpack(pack, Arc::clone(&processor)).await?;
            self.cache
                .lock()
                .insert(revision.clone(), (Arc::clone(&tree), bytes));
            // The processor is kept until there is room, so that few trees can be waiting for it.
            let share = u32::try_from(bytes).unwrap_or(u32::MAX).min(IN_USE_BYTES);
            let room = Arc::clone(&self.room).acquire_many_owned(share).await;
            Ok(Fetched {
                tree,
                _room: room.ok(),
            })
        });
        let tree = Arc::clone(&fetched.await.as_ref().map_err(Clone::clone)?.tree);
        Ok(Checkout {
            tree,
            _flight: flight,
        })
    }

    /// Computes on a checkout, with one of the processors that unpacking uses.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        span: Span,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let processor = Arc::clone(&self.processors).acquire_owned().await;
        blocking::run(processor, span, work).await
    }

    fn join(&self, revision: &Revision) -> Arc<Flight> {
        let mut flights = self.flights.lock();
        flights.retain(|_, flight| flight.strong_count() > 0);
        flights
            .get(revision)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let flight = Arc::default();
                flights.insert(revision.clone(), Arc::downgrade(&flight));
                flight
            })
    }
}

async fn unpack(
    pack: Pack,
    processor: Arc<Option<OwnedSemaphorePermit>>,
) -> Result<Weighed, CheckoutError> {
    let span = info_span!("unpack");
    let result = blocking::run(processor, span, move || into_tree(pack)).await;
    result.unwrap_or(Err(CheckoutError::Git(git_remote::Error::UnpackTimeout)))
}

fn into_tree(pack: Pack) -> Result<Weighed, CheckoutError> {
    let snapshot = pack.unpack(Instant::now() + UNPACK_TIME)?;
    let mut tree = MemoryTree::default();
    for (path, node) in snapshot.nodes {
        match node {
            Node::File(content) => tree.add_file(&path, content),
            Node::Symlink(target) => tree.add_symlink(&path, target),
            Node::Submodule => tree.add_submodule(&path),
        }
        .map_err(Arc::new)?;
    }
    Ok((Arc::new(tree), snapshot.bytes))
}

#[cfg(test)]
mod tests {
    use git_remote::ProxySettings;

    use super::*;

    #[tokio::test]
    async fn a_commit_is_dropped_when_its_last_gitrepo_moves_on_or_goes() {
        let git = git_remote::Client::new(&ProxySettings::default()).unwrap();
        let checkouts = Checkouts::new(git, NonZeroUsize::MIN);
        let remote = Remote::new("http://127.0.0.1/app.git").unwrap().id();
        let [old, new] =
            ["a", "b"].map(|digit| (remote, CommitId::parse(&digit.repeat(40)).unwrap()));
        let [one, two] = ["one", "two"].map(|name| Key::new("team", name));
        for revision in [&old, &new] {
            checkouts
                .cache
                .lock()
                .insert(revision.clone(), (Arc::default(), 1));
        }
        let after = |gitrepo, revision: Option<&Revision>| {
            checkouts.move_to(gitrepo, revision.cloned());
            [&old, &new].map(|revision| checkouts.cache.lock().contains_key(revision))
        };
        after(&one, Some(&old));
        after(&two, Some(&old));
        assert_eq!(after(&one, Some(&new)), [true, true]);
        assert_eq!(after(&one, Some(&new)), [true, true]);
        assert_eq!(after(&two, None), [false, true]);
    }
}
