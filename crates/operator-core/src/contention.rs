//! Detects another writer that keeps undoing our writes, so that the two do not fight in a tight
//! loop.
//!
//! Having to write the same content to an object again means that the last write was undone.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::{Failure, Retry};
use crate::recent::{Recent, fingerprint};

/// After this many writes of the same content within [`WINDOW`], we back off for the rest of it.
const MAX_WRITES: u32 = 10;
const WINDOW: Duration = Duration::from_mins(1);

/// Our writes keep being undone.
#[derive(Debug, thiserror::Error)]
#[error(
    "{object} keeps being changed by {writer}; stop that writer or exclude this object from it"
)]
pub struct Contested {
    object: String,
    writer: String,
    backoff: Duration,
}

impl Failure for Contested {
    fn reason(&self) -> &'static str {
        "Contested"
    }

    fn retry(&self) -> Retry {
        Retry::Wait(self.backoff)
    }
}

/// What one field manager last wrote to each object, and how often. Clones share it.
#[derive(Clone)]
pub struct WriteLog {
    manager: Arc<str>,
    entries: Arc<Mutex<Recent<Entry>>>,
}

#[derive(Default)]
struct Entry {
    content: u64,
    /// The resource version that writing `content` led to.
    result: Option<String>,
    writes: u32,
    window_end: Option<Instant>,
}

impl WriteLog {
    /// `manager` is the name under which our writes show in managed fields.
    pub fn new(manager: impl Into<Arc<str>>) -> Self {
        Self {
            manager: manager.into(),
            entries: Arc::default(),
        }
    }

    pub(crate) fn manager(&self) -> &str {
        &self.manager
    }

    /// The history of writing `content` to `object`. New content starts a new one.
    pub(crate) fn history(&self, object: String, content: impl Hash) -> History<'_> {
        History {
            log: self,
            object,
            content: fingerprint(content),
        }
    }
}

pub(crate) struct History<'a> {
    log: &'a WriteLog,
    pub(crate) object: String,
    content: u64,
}

impl History<'_> {
    /// Whether our last write to the object had this content too.
    pub(crate) fn is_repeat(&self) -> bool {
        self.with(|entry| entry.writes > 0)
    }

    /// Whether our last write of this content produced this resource version. That detects a
    /// needless write even if the server rewrites a value, such as `1000m` to `1`.
    pub(crate) fn led_to(&self, resource_version: Option<&str>) -> bool {
        resource_version.is_some() && self.with(|entry| entry.result.as_deref() == resource_version)
    }

    /// Fails while we back off. `writer` is the other field manager, if it is known.
    pub(crate) fn check(&self, writer: Option<&str>) -> Result<(), Contested> {
        let end = self.with(|entry| entry.window_end.filter(|_| entry.writes >= MAX_WRITES));
        match end.map(|end| end.saturating_duration_since(Instant::now())) {
            None | Some(Duration::ZERO) => Ok(()),
            Some(backoff) => Err(Contested {
                object: self.object.clone(),
                writer: writer.unwrap_or("another writer").to_owned(),
                backoff,
            }),
        }
    }

    pub(crate) fn record(&self, resource_version: Option<String>, changed: bool) {
        self.with(|entry| {
            entry.result = resource_version;
            if changed {
                let now = Instant::now();
                if entry.window_end.is_none_or(|end| now >= end) {
                    (entry.writes, entry.window_end) = (0, Some(now + WINDOW));
                }
                entry.writes += 1;
            }
        });
    }

    fn with<T>(&self, action: impl FnOnce(&mut Entry) -> T) -> T {
        let mut entries = self.log.entries.lock();
        let entry = entries.entry(&self.object);
        if entry.content != self.content {
            *entry = Entry {
                content: self.content,
                ..Entry::default()
            };
        }
        action(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn repeated_repairs_lead_to_a_backoff_that_ends() {
        let log = WriteLog::new("us");
        let history = log.history("a".into(), 1);
        assert!(!history.is_repeat());
        for _ in 0..MAX_WRITES {
            history.check(None).unwrap();
            history.record(None, true);
            assert!(history.is_repeat());
        }
        let contested = history.check(Some("them")).unwrap_err();
        assert_eq!(contested.retry(), Retry::Wait(WINDOW));
        assert!(contested.to_string().contains("changed by them"));
        log.history("b".into(), 1).check(None).unwrap();
        tokio::time::advance(WINDOW).await;
        history.check(None).unwrap();
    }

    #[tokio::test]
    async fn new_content_and_writes_without_effect_are_no_repairs() {
        let log = WriteLog::new("us");
        let rewritten = log.history("rewritten".into(), 1);
        for round in 0..2 * MAX_WRITES {
            let edited = log.history("edited".into(), round);
            edited.record(None, true);
            edited.check(None).unwrap();
            rewritten.record(Some("7".into()), false);
            rewritten.check(None).unwrap();
        }
        assert!(rewritten.led_to(Some("7")));
        assert!(!log.history("rewritten".into(), 2).led_to(Some("7")));
    }
}
