//! A map whose unused entries expire, so that deleted objects leave nothing behind.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::time::Instant;

/// Longer than any operator's resync period, so that a live object's entry never lapses.
const LIFETIME: Duration = Duration::from_hours(24);

pub(crate) struct Recent<V> {
    entries: HashMap<u64, (Instant, V)>,
    swept: Instant,
}

impl<V: Default> Recent<V> {
    /// The entry for `key`, made if needed and kept for another [`LIFETIME`].
    pub(crate) fn entry(&mut self, key: impl Hash) -> &mut V {
        let now = Instant::now();
        if now - self.swept > LIFETIME / 24 {
            self.entries.retain(|_, (used, _)| now - *used < LIFETIME);
            self.swept = now;
        }
        let (used, value) = self
            .entries
            .entry(fingerprint(key))
            .or_insert((now, V::default()));
        *used = now;
        value
    }
}

impl<V> Recent<V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn take(&mut self, key: impl Hash) -> Option<V> {
        self.entries
            .remove(&fingerprint(key))
            .map(|(_, value)| value)
    }
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            swept: Instant::now(),
        }
    }
}

/// A hash to compare in place of `value`. It is valid only within this process.
pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_unused_entries_are_forgotten() {
        let mut recent = Recent::<u32>::default();
        *recent.entry("used") = 1;
        *recent.entry("unused") = 2;
        for _ in 0..3 {
            tokio::time::advance(LIFETIME / 2).await;
            assert_eq!(*recent.entry("used"), 1);
        }
        assert_eq!(*recent.entry("unused"), 0);
    }
}
