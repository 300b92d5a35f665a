//! Watches, and the trimmed caches that they fill. RBAC: `list` and `watch`.
//!
//! Watches run on every replica, so that a standby is ready to take over and can serve requests.

mod cache;
mod follow;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use kube::api::ObjectMeta;

pub use self::cache::Cache;
pub use self::cache::version_of;
pub(crate) use self::follow::{Query, Sink, follow};
use crate::Key;
use crate::controller::Queue;
use crate::error::{AnyFailure, Failure, Retry};
use crate::objects::Kind;

type Filter<K> = Box<dyn Fn(&K) -> bool + Send + Sync>;
type Handler<K> = Box<dyn Fn(&Change<'_, K>) + Send + Sync>;
type Indexer<K> = Box<dyn Fn(&K) -> Vec<String> + Send + Sync>;
type Trimmer<K> = Box<dyn Fn(&mut K) + Send + Sync>;

/// What to watch and what to do about it. [`Process::watch`](crate::process::Process::watch) starts
/// it.
///
/// To watch only metadata, use [`PartialObjectMeta<K>`](kube::api::PartialObjectMeta) as the kind.
/// For a kind with many objects, use a smaller type that inherits its [`Resource`](kube::Resource).
/// Managed fields and kubectl's last-applied annotation are never cached unless asked for.
#[must_use]
pub struct Watch<K> {
    query: Query,
    keep_managed_fields: bool,
    filters: Vec<Filter<K>>,
    trimmers: Vec<Trimmer<K>>,
    indexers: Vec<(&'static str, Indexer<K>)>,
    handlers: Vec<Handler<K>>,
    served_handlers: Vec<Box<dyn Fn(bool) + Send + Sync>>,
}

impl<K: Kind> Watch<K> {
    /// Every namespace, or a cluster-scoped kind.
    pub fn all() -> Self {
        Self::within(None)
    }

    /// One namespace, or every one if `None`.
    pub fn within(namespace: Option<&str>) -> Self {
        Self {
            query: Query::of::<K>(namespace, 100),
            keep_managed_fields: false,
            filters: Vec::new(),
            trimmers: Vec::new(),
            indexers: Vec::new(),
            handlers: Vec::new(),
            served_handlers: Vec::new(),
        }
    }

    /// A single object, which RBAC may grant by `resourceNames`.
    pub fn one(key: &Key) -> Self {
        Self::within(key.scope()).fields(&format!("metadata.name={}", key.name))
    }

    /// Only objects that match this label selector.
    pub fn labels(mut self, selector: &str) -> Self {
        self.query.config = self.query.config.labels(selector);
        self
    }

    /// Only objects that match this field selector.
    pub fn fields(mut self, selector: &str) -> Self {
        self.query.config = self.query.config.fields(selector);
        self
    }

    /// The most objects in each page of a list; 100 unless set. Pages of large objects hold fewer.
    pub fn page_size(mut self, objects: u32) -> Self {
        self.query.config = self.query.config.page_size(objects);
        self
    }

    /// The kind's CRD may be absent. The cache is then empty, and fills within seconds of its
    /// installation.
    pub fn optional(mut self) -> Self {
        self.query.optional = true;
        self
    }

    /// Keeps what [`Applier::apply`](crate::apply::Applier::apply) needs to skip a needless write.
    pub fn keep_managed_fields(mut self) -> Self {
        self.keep_managed_fields = true;
        self
    }

    /// Caches only objects that pass `filter`, for a rule that no selector can express. If the
    /// rule's result changes for objects that have not changed themselves, call [`Cache::relist`].
    pub fn retain(mut self, filter: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.filters.push(Box::new(filter));
        self
    }

    /// Starts only once `other` is filled, so that a [filter](Self::retain) can rely on it.
    pub fn after<O: Kind>(mut self, other: &Cache<O>) -> Self {
        self.query.after = Some(other.listing());
        self
    }

    /// Drops what the operator never reads, before an object is cached.
    pub fn trim(mut self, trim: impl Fn(&mut K) + Send + Sync + 'static) -> Self {
        self.trimmers.push(Box::new(trim));
        self
    }

    /// Lets [`Cache::find`] look objects up by any of the terms that `terms` gives for them.
    pub fn index(
        mut self,
        name: &'static str,
        terms: impl Fn(&K) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        self.indexers.push((name, Box::new(terms)));
        self
    }

    /// Calls `handler`, in order, after each change of the cache. It must be quick. It may read any
    /// cache, but not [`remember`](Cache::remember) into this one.
    pub fn on_change(mut self, handler: impl Fn(&Change<'_, K>) + Send + Sync + 'static) -> Self {
        self.handlers.push(Box::new(handler));
        self
    }

    /// Calls `handler` when an [optional](Self::optional) kind begins or ceases to be served.
    pub fn on_served(mut self, handler: impl Fn(bool) + Send + Sync + 'static) -> Self {
        self.served_handlers.push(Box::new(handler));
        self
    }

    /// For a controller's own kind: queues an object when its [intent
    /// changes](Change::is_of_intent).
    pub fn enqueue(self, queue: &Queue) -> Self {
        let queue = queue.clone();
        self.on_change(move |change| {
            if change.is_of_intent() {
                queue.add(change.key.clone());
            }
        })
    }

    /// For children: on any change, queues their owners of kind `O`.
    pub fn enqueue_owners<O: Kind>(self, queue: &Queue) -> Self {
        let queue = queue.clone();
        self.on_change(move |change| change.owners::<O>().for_each(|owner| queue.add(owner)))
    }

    /// For an operator with one job: on any change, queues `key`.
    pub fn enqueue_key(self, queue: &Queue, key: Key) -> Self {
        let queue = queue.clone();
        self.on_change(move |_| queue.add(key.clone()))
    }

    pub(crate) fn into_parts(self) -> (Query, Cache<K>) {
        (self.query.clone(), Cache::new(self))
    }
}

/// An object appeared, changed or went. A version that is undecodable counts as absent.
#[derive(Debug)]
pub struct Change<'a, K> {
    /// Which object.
    pub key: &'a Key,
    /// What the cache held before.
    pub old: Option<&'a K>,
    /// What it holds now.
    pub new: Option<&'a K>,
}

impl<K: Kind> Change<'_, K> {
    /// Whether this is more than a change of status, labels or annotations: the object came, went,
    /// was replaced or is being deleted, or its generation or finalizers changed.
    pub fn is_of_intent(&self) -> bool {
        let (Some(old), Some(new)) = (self.old.map(K::meta), self.new.map(K::meta)) else {
            return true;
        };
        // Kinds without a generation give no way to tell.
        new.generation.is_none()
            || old.generation != new.generation
            || old.uid != new.uid
            || old.deletion_timestamp != new.deletion_timestamp
            || old.finalizers != new.finalizers
    }

    /// Whether the object came or went, or `part` of it differs.
    pub fn touches<T: PartialEq + ?Sized>(&self, part: impl Fn(&K) -> &T) -> bool {
        self.old
            .zip(self.new)
            .is_none_or(|(old, new)| part(old) != part(new))
    }

    /// The old and the new version, as far as they exist.
    pub fn versions(&self) -> impl Iterator<Item = &K> {
        self.old.into_iter().chain(self.new)
    }

    /// The owners of kind `O`, in the object's namespace, before or after the change.
    pub fn owners<O: Kind>(&self) -> impl Iterator<Item = Key> {
        let owners = self
            .versions()
            .flat_map(|object| object.meta().owner_references.iter().flatten());
        owners
            .filter(|owner| {
                let group = owner
                    .api_version
                    .split_once('/')
                    .map_or("", |(group, _)| group);
                owner.kind == O::kind(&()) && group == O::group(&())
            })
            .map(|owner| self.key.sibling(&owner.name))
    }
}

/// A stored object that does not fit our type.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the object cannot be read: {cause}; correct or delete it")]
pub struct Undecodable {
    /// Enough to report on the object, or to remove its finalizer.
    pub metadata: ObjectMeta,
    cause: String,
}

impl Undecodable {
    fn new(metadata: ObjectMeta, error: &serde_json::Error) -> Self {
        // Drop the line and column, which refer to JSON that the user never sees.
        let text = error.to_string();
        let cause = text
            .rsplit_once(" at line ")
            .map_or(&*text, |parts| parts.0);
        Self {
            metadata,
            cause: crate::text::truncate(cause, 512),
        }
    }
}

impl Failure for Undecodable {
    fn reason(&self) -> &'static str {
        "Undecodable"
    }

    fn retry(&self) -> Retry {
        Retry::Stall
    }
}

impl From<Arc<Undecodable>> for AnyFailure {
    fn from(error: Arc<Undecodable>) -> Self {
        Self::new(&*error)
    }
}
