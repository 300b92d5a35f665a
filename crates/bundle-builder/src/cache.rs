//! Downloads kept for later builds, up to a size.

use parking_lot::Mutex;
use quick_cache::{Weighter, unsync};

/// Each entry counts as at least this large, which also limits the number of entries.
const MIN_SIZE: u64 = 64 * 1024;

/// A hash of what identifies an entry, and of the settings that decide who may read it.
pub(crate) type Key = git_remote::Fingerprint;

/// A cache behind a single lock, since a sharded cache would reject any entry larger than one
/// shard.
pub(crate) struct Cache<T>(Mutex<unsync::Cache<Key, (T, u64), BySize>>);

struct BySize;

impl<T> Weighter<Key, (T, u64)> for BySize {
    fn weight(&self, _: &Key, (_, size): &(T, u64)) -> u64 {
        *size.max(&MIN_SIZE)
    }
}

impl<T: Clone> Cache<T> {
    pub(crate) fn new(bytes: u64) -> Self {
        let cache = unsync::Cache::with_weighter(bytes, BySize);
        Self(Mutex::new(cache))
    }

    pub(crate) fn get(&self, key: &Key) -> Option<T> {
        self.0.lock().get(key).map(|(value, _)| value.clone())
    }

    pub(crate) fn retain(&self, keep: impl Fn(&T) -> bool) {
        self.0.lock().retain(|_, (value, _)| keep(value));
    }

    pub(crate) fn insert(&self, key: Key, value: T, size: u64) {
        self.0.lock().insert(key, (value, size));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_entry_is_kept_but_no_more_than_the_capacity() {
        let cache = Cache::new(32 << 20);
        let keys = [b"a", b"b", b"c"].map(|name| Key::of(&[name]));
        for key in &keys {
            cache.insert(*key, (), 16 << 20);
            assert!(cache.get(key).is_some());
        }
        assert!(keys.iter().filter_map(|key| cache.get(key)).count() <= 2);
    }

    #[test]
    fn parts_of_a_key_do_not_run_together() {
        assert!(Key::of(&[b"ab", b"c"]) != Key::of(&[b"a", b"bc"]));
    }
}
