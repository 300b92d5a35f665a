//! Downloads kept in memory, up to a size.

use std::collections::HashMap;
use std::hash::Hash;

use aws_lc_rs::digest::{Context, SHA256};
use parking_lot::Mutex;

/// What an entry counts for at least, so that the number of entries is bounded too.
const MIN_SIZE: usize = 4096;

/// A hash of everything that decides who may have an entry, and what it is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn new(parts: &[&[u8]]) -> Self {
        let mut hash = Context::new(&SHA256);
        for part in parts {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
        Self(hash.finish().as_ref().to_vec())
    }
}

/// When it is full, the entry that has gone unused the longest makes room.
pub struct Cache<T, K = Key> {
    capacity: usize,
    state: Mutex<State<T, K>>,
}

struct State<T, K> {
    entries: HashMap<K, Entry<T>>,
    uses: u64,
}

struct Entry<T> {
    value: T,
    size: usize,
    last_use: u64,
}

impl<T: Clone, K: Eq + Hash> Cache<T, K> {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            state: Mutex::new(State {
                entries: HashMap::new(),
                uses: 0,
            }),
        }
    }

    pub fn get(&self, key: &K) -> Option<T> {
        let State { entries, uses } = &mut *self.state.lock();
        let entry = entries.get_mut(key)?;
        *uses += 1;
        entry.last_use = *uses;
        Some(entry.value.clone())
    }

    pub fn remove(&self, key: &K) {
        self.state.lock().entries.remove(key);
    }

    pub fn insert(&self, key: K, value: T, size: usize) {
        let size = size.max(MIN_SIZE);
        if size > self.capacity {
            return;
        }
        let State { entries, uses } = &mut *self.state.lock();
        *uses += 1;
        entries.insert(
            key,
            Entry {
                value,
                size,
                last_use: *uses,
            },
        );

        let mut newest_first: Vec<_> = entries
            .values()
            .map(|entry| (entry.last_use, entry.size))
            .collect();
        newest_first.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0;
        let first_too_many = newest_first.into_iter().find(|(_, size)| {
            total += size;
            total > self.capacity
        });
        if let Some((cutoff, _)) = first_too_many {
            entries.retain(|_, entry| entry.last_use > cutoff);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key::new(&[name.as_bytes()])
    }

    #[test]
    fn the_least_recently_used_entry_makes_room() {
        let cache = Cache::new(2 * MIN_SIZE);
        cache.insert(key("a"), 'a', 1);
        cache.insert(key("b"), 'b', 1);
        cache.get(&key("a"));
        cache.insert(key("c"), 'c', 1);
        assert_eq!(
            ["a", "b", "c"].map(|name| cache.get(&key(name))),
            [Some('a'), None, Some('c')]
        );
    }

    #[test]
    fn an_entry_too_large_to_keep_evicts_nothing() {
        let cache = Cache::new(MIN_SIZE);
        cache.insert(key("a"), 'a', 1);
        cache.insert(key("b"), 'b', MIN_SIZE + 1);
        assert_eq!(
            ["a", "b"].map(|name| cache.get(&key(name))),
            [Some('a'), None]
        );
    }

    #[test]
    fn parts_of_a_key_do_not_run_together() {
        assert!(Key::new(&[b"ab", b"c"]) != Key::new(&[b"a", b"bc"]));
    }
}
