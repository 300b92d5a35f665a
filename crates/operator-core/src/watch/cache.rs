//! The latest known version of each watched object.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use super::store::{Entry, Store, meta_of, object_of};
use super::{Change, Sink, Undecodable, Watch};
use crate::objects::Kind;
use crate::raw::RawObject;
use crate::{Key, managed_fields};

/// Never cached, because it repeats the whole object, a Secret's data included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A cheap handle to the objects of one [`Watch`].
#[derive(Clone)]
pub struct Cache<K>(Arc<Shared<K>>);

struct Shared<K> {
    watch: Watch<K>,
    store: RwLock<Store<K>>,
    /// Held while changing the store and telling the handlers, so that they hear of changes in
    /// order.
    progress: Mutex<Progress>,
    served: AtomicBool,
    listing: watch::Sender<Listing>,
}

/// Whether the cache has every object that it should.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Listing {
    /// The first list, or one that was asked for, has not ended.
    #[default]
    Running,
    /// Another list was asked for meanwhile.
    Outdated,
    /// A list was asked for, and has not begun.
    Due,
    Complete,
}

#[derive(Default)]
struct Progress {
    /// The highest resource version that the watch has delivered.
    version: u64,
    /// During a list: the keys that it has not confirmed yet.
    unconfirmed: Option<HashSet<Arc<Key>>>,
}

impl<K: Kind> Cache<K> {
    pub(super) fn new(mut watch: Watch<K>) -> Self {
        let store = RwLock::new(Store::new(std::mem::take(&mut watch.indexers)));
        Self(Arc::new(Shared {
            watch,
            store,
            progress: Mutex::default(),
            served: AtomicBool::new(false),
            listing: watch::Sender::default(),
        }))
    }

    /// The object, unless it is absent or undecodable.
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.0.store.read().entries.get(key)?.clone().ok()
    }

    /// The object, telling an absent one from an undecodable one.
    pub fn try_get(&self, key: &Key) -> Result<Option<Arc<K>>, Arc<Undecodable>> {
        self.0.store.read().entries.get(key).cloned().transpose()
    }

    /// Every decodable object, in key order.
    pub fn list(&self) -> Vec<Arc<K>> {
        self.0
            .store
            .read()
            .entries
            .values()
            .flatten()
            .cloned()
            .collect()
    }

    /// The objects of one namespace, undecodable ones included, by name.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Result<Arc<K>, Arc<Undecodable>>> {
        let store = self.0.store.read();
        let from_namespace = store.entries.range::<Key, _>(Key::new(namespace, "")..);
        from_namespace
            .take_while(|(key, _)| key.namespace == namespace)
            .map(|(_, entry)| entry.clone())
            .collect()
    }

    /// The objects that have `term` in the [index](Watch::index) of this name, in key order.
    pub fn find(&self, index: &str, term: &str) -> Vec<Arc<K>> {
        self.0.store.read().find(index, term)
    }

    /// Whether the server has this kind, as of the last attempt to list it.
    pub fn is_served(&self) -> bool {
        self.0.served.load(Ordering::Relaxed)
    }

    /// Schedules a new list. Call it when the [filter](Watch::retain) would now decide differently.
    pub fn relist(&self) {
        self.0.listing.send_modify(|listing| {
            *listing = match listing {
                Listing::Running | Listing::Outdated => Listing::Outdated,
                Listing::Due | Listing::Complete => Listing::Due,
            };
        });
    }

    /// False from [`relist`](Self::relist) until that list has ended.
    pub fn is_complete(&self) -> bool {
        *self.0.listing.borrow() == Listing::Complete
    }

    pub(super) fn listing(&self) -> watch::Receiver<Listing> {
        self.0.listing.subscribe()
    }

    /// Takes in the answer to our own write, so that the next reconcile cannot act on an older
    /// version while the watch lags. The object must match the watch's selectors.
    pub fn remember(&self, object: &K) {
        let progress = self.0.progress.lock();
        let (key, version) = (Key::of(object), version_of(object.meta()));
        // Once the watch has passed this version, the object may have been deleted since.
        if progress.unconfirmed.is_none()
            && version > progress.version.max(self.cached_version(&key))
        {
            self.replace(&key, self.entry(object.clone()).as_ref());
        }
    }

    fn cached_version(&self, key: &Key) -> u64 {
        self.0
            .store
            .read()
            .entries
            .get(key)
            .map_or(0, |entry| version_of(meta_of(entry)))
    }

    fn replace(&self, key: &Key, new: Option<&Entry<K>>) {
        let old = self.0.store.write().set(key, new.cloned());
        if old.is_some() || new.is_some() {
            let change = Change {
                key,
                old: object_of(old.as_ref()),
                new: object_of(new),
            };
            self.0
                .watch
                .handlers
                .iter()
                .for_each(|handler| handler(&change));
        }
    }

    /// `None` for an object that is filtered out.
    fn decode(&self, raw: &RawObject) -> Option<Entry<K>> {
        match raw.decode(self.0.watch.keep_managed_fields) {
            Ok(object) => self.entry(object),
            Err(error) => {
                let mut metadata = raw.metadata();
                self.trim_metadata(&mut metadata);
                let undecodable = Undecodable::new(metadata, &error);
                tracing::warn!(kind = %K::kind(&()), object = %raw.key(), "{undecodable}");
                Some(Err(Arc::new(undecodable)))
            }
        }
    }

    fn entry(&self, mut object: K) -> Option<Entry<K>> {
        self.trim_metadata(object.meta_mut());
        for trim in &self.0.watch.trimmers {
            trim(&mut object);
        }
        self.retains(&object).then(|| Ok(Arc::new(object)))
    }

    fn retains(&self, object: &K) -> bool {
        self.0.watch.filters.iter().all(|filter| filter(object))
    }

    fn trim_metadata(&self, meta: &mut ObjectMeta) {
        if self.0.watch.keep_managed_fields {
            managed_fields::pack(meta);
        } else {
            meta.managed_fields = None;
        }
        meta.annotations.take_if(|annotations| {
            annotations.remove(LAST_APPLIED).is_some() && annotations.is_empty()
        });
    }

    fn set_served(&self, served: bool) {
        if self.0.served.swap(served, Ordering::Relaxed) != served {
            self.0
                .watch
                .served_handlers
                .iter()
                .for_each(|handler| handler(served));
        }
    }

    fn end_list(&self, served: bool) {
        self.0.listing.send_modify(|listing| {
            *listing = match listing {
                Listing::Running | Listing::Complete => Listing::Complete,
                Listing::Outdated | Listing::Due => Listing::Due,
            };
        });
        self.set_served(served);
    }

    fn keys(&self) -> HashSet<Arc<Key>> {
        self.0.store.read().entries.keys().cloned().collect()
    }
}

impl<K: Kind> Sink for Cache<K> {
    fn receive(&self, event: Event<RawObject>) {
        let mut progress = self.0.progress.lock();
        let deleted = matches!(event, Event::Delete(_));
        match event {
            Event::Init => {
                *progress = Progress {
                    version: 0,
                    unconfirmed: Some(self.keys()),
                };
                self.0.listing.send_modify(|listing| {
                    if *listing != Listing::Complete {
                        *listing = Listing::Running;
                    }
                });
            }
            // A list is the truth even if its versions are lower, as after a restore of etcd.
            Event::InitApply(object) => {
                let (key, version) = (object.key(), version_of(object.identity()));
                progress.version = progress.version.max(version);
                if let Some(unconfirmed) = &mut progress.unconfirmed {
                    unconfirmed.remove(&key);
                }
                if version == 0 || version != self.cached_version(&key) {
                    self.replace(&key, self.decode(&object).as_ref());
                } else if self.get(&key).is_some_and(|same| !self.retains(&same)) {
                    self.replace(&key, None);
                }
            }
            // kube reports no deletions for a relist; they are what the list left out.
            Event::InitDone => {
                progress
                    .unconfirmed
                    .take()
                    .into_iter()
                    .flatten()
                    .for_each(|key| self.replace(&key, None));
                self.end_list(true);
            }
            Event::Apply(object) | Event::Delete(object) => {
                let (key, version) = (object.key(), version_of(object.identity()));
                progress.version = progress.version.max(version);
                let cached = self.cached_version(&key);
                if version == 0 || version > cached || (deleted && version == cached) {
                    let new = if deleted { None } else { self.decode(&object) };
                    self.replace(&key, new.as_ref());
                }
            }
        }
    }

    fn kind_is_absent(&self) {
        let mut progress = self.0.progress.lock();
        *progress = Progress::default();
        self.keys().iter().for_each(|key| self.replace(key, None));
        self.end_list(false);
    }

    fn wants_list(&self) -> BoxFuture<'_, ()> {
        let mut listing = self.listing();
        Box::pin(async move {
            // Wait for a change first. The state is still `Due` when the requested list is opened,
            // and returning at once would cancel that list.
            while listing.changed().await.is_ok() && *listing.borrow() != Listing::Due {}
        })
    }
}

/// The resource version as a number, which is ordered within one kind. It is 0 if the version is
/// not a number, and callers then do not compare it.
pub fn version_of(meta: &ObjectMeta) -> u64 {
    meta.resource_version
        .as_deref()
        .and_then(|version| version.parse().ok())
        .unwrap_or(0)
}
