//! What recent writes taught us about each object.

use std::time::Duration;

use tokio::time::Instant;

use crate::recent::Recent;

/// Writing the same content this often within [`WINDOW`] means that someone keeps undoing it.
const MAX_WRITES: u32 = 10;
const WINDOW: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Ledger(Recent<Entry>);

#[derive(Default)]
pub(super) struct Entry {
    content: u64,
    /// The resource version that writing `content` led to.
    result: Option<String>,
    writes: u32,
    window_end: Option<Instant>,
}

impl Ledger {
    /// The record of writing `content` to `object`. New content starts a new record.
    pub(super) fn entry(&mut self, object: &str, content: u64) -> &mut Entry {
        let entry = self.0.entry(object);
        if entry.content != content {
            *entry = Entry {
                content,
                ..Entry::default()
            };
        }
        entry
    }
}

impl Entry {
    /// Covers values that the server rewrites, such as `1000m` to `1`, and so never compare equal.
    pub(super) fn led_to(&self, resource_version: Option<&str>) -> bool {
        resource_version.is_some() && self.result.as_deref() == resource_version
    }

    /// How long to leave the object alone, if it is being fought over.
    pub(super) fn truce(&self) -> Option<Duration> {
        let left = self.window_end?.saturating_duration_since(Instant::now());
        (self.writes >= MAX_WRITES && !left.is_zero()).then_some(left)
    }

    pub(super) fn record(&mut self, resource_version: Option<String>, changed: bool) {
        self.result = resource_version;
        if changed {
            let now = Instant::now();
            if self.window_end.is_none_or(|end| now >= end) {
                (self.writes, self.window_end) = (0, Some(now + WINDOW));
            }
            self.writes += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn repeated_repairs_lead_to_a_truce_that_ends() {
        let mut ledger = Ledger::default();
        for _ in 0..MAX_WRITES {
            assert_eq!(ledger.entry("a", 1).truce(), None);
            ledger.entry("a", 1).record(None, true);
        }
        assert_eq!(ledger.entry("a", 1).truce(), Some(WINDOW));
        assert_eq!(ledger.entry("b", 1).truce(), None);
        tokio::time::advance(WINDOW).await;
        assert_eq!(ledger.entry("a", 1).truce(), None);
    }

    #[tokio::test]
    async fn new_content_and_writes_without_effect_are_no_fight() {
        let mut ledger = Ledger::default();
        for round in 0..2 * u64::from(MAX_WRITES) {
            ledger.entry("edited", round).record(None, true);
            ledger.entry("rewritten", 1).record(Some("7".into()), false);
            assert_eq!(
                ledger
                    .entry("edited", round)
                    .truce()
                    .or(ledger.entry("rewritten", 1).truce()),
                None
            );
        }
        assert!(ledger.entry("rewritten", 1).led_to(Some("7")));
        assert!(!ledger.entry("rewritten", 2).led_to(Some("7")));
    }
}
