//! The objects of a cache, and their indexes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kube::api::ObjectMeta;

use super::{Indexer, Undecodable};
use crate::Key;
use crate::objects::Kind;

pub(super) type Entry<K> = Result<Arc<K>, Arc<Undecodable>>;

pub(super) struct Store<K> {
    /// The indexes share these keys.
    pub(super) entries: BTreeMap<Arc<Key>, Entry<K>>,
    indexes: Vec<Index<K>>,
}

struct Index<K> {
    name: &'static str,
    terms: Indexer<K>,
    keys: HashMap<String, BTreeSet<Arc<Key>>>,
}

impl<K: Kind> Store<K> {
    pub(super) fn new(indexers: Vec<(&'static str, Indexer<K>)>) -> Self {
        let empty = indexers.into_iter().map(|(name, terms)| Index {
            name,
            terms,
            keys: HashMap::new(),
        });
        Self {
            entries: BTreeMap::new(),
            indexes: empty.collect(),
        }
    }

    /// Stores or removes an entry, and returns the previous one.
    pub(super) fn set(&mut self, key: &Key, new: Option<Entry<K>>) -> Option<Entry<K>> {
        let (key, old) = match self.entries.remove_entry(key) {
            Some((key, old)) => (key, Some(old)),
            None => (Arc::new(key.clone()), None),
        };
        for index in &mut self.indexes {
            for term in object_of(old.as_ref()).into_iter().flat_map(&index.terms) {
                if index
                    .keys
                    .get_mut(&term)
                    .is_some_and(|keys| keys.remove(&key) && keys.is_empty())
                {
                    index.keys.remove(&term);
                }
            }
            for term in object_of(new.as_ref()).into_iter().flat_map(&index.terms) {
                index.keys.entry(term).or_default().insert(Arc::clone(&key));
            }
        }
        self.entries.extend(new.map(|new| (key, new)));
        old
    }

    pub(super) fn find(&self, index: &str, term: &str) -> Vec<Arc<K>> {
        let index = self
            .indexes
            .iter()
            .find(|candidate| candidate.name == index);
        debug_assert!(index.is_some(), "the watch has no such index");
        let keys = index
            .and_then(|index| index.keys.get(term))
            .into_iter()
            .flatten();
        keys.filter_map(|key| self.entries.get(key)?.clone().ok())
            .collect()
    }
}

pub(super) fn object_of<K>(entry: Option<&Entry<K>>) -> Option<&K> {
    entry?.as_deref().ok()
}

pub(super) fn meta_of<K: Kind>(entry: &Entry<K>) -> &ObjectMeta {
    entry
        .as_ref()
        .map_or_else(|undecodable| &undecodable.metadata, |object| object.meta())
}
