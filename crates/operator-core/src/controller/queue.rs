//! The keys that are due for a reconcile.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::runtime::scheduler::ScheduleRequest;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::Key;

/// A burst of triggers for one key keeps only this many links to their traces.
const MAX_CAUSES: usize = 8;
/// Keeps an absurd delay from overflowing the clock.
const MAX_DELAY: Duration = Duration::from_hours(24 * 180);

/// A handle to one controller's work. Adding a key that is already waiting adds nothing, so a
/// standby can collect triggers for as long as it likes.
#[derive(Clone, Default)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    due: Mutex<HashMap<Key, Instant>>,
    causes: Mutex<HashMap<Key, Vec<SpanContext>>>,
    added: Notify,
}

impl Queue {
    /// An empty queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for a reconcile now. If this happens within a trace, the reconcile links to it.
    pub fn add(&self, key: Key) {
        let cause = Span::current().context().span().span_context().clone();
        if cause.is_valid() {
            let mut causes = self.0.causes.lock();
            let causes = causes.entry(key.clone()).or_default();
            if causes.len() < MAX_CAUSES && !causes.contains(&cause) {
                causes.push(cause);
            }
        }
        self.add_after(key, Duration::ZERO);
    }

    /// Asks for a reconcile after `delay`, unless one is due sooner.
    pub fn add_after(&self, key: Key, delay: Duration) {
        let at = Instant::now() + delay.min(MAX_DELAY);
        self.0
            .due
            .lock()
            .entry(key)
            .and_modify(|due| *due = at.min(*due))
            .or_insert(at);
        self.0.added.notify_one();
    }

    pub(super) fn take_causes(&self, key: &Key) -> Vec<SpanContext> {
        self.0.causes.lock().remove(key).unwrap_or_default()
    }

    pub(super) fn requests(&self) -> impl Stream<Item = ScheduleRequest<Key>> + use<> {
        let batches = stream::unfold(self.clone(), |queue| async {
            queue.0.added.notified().await;
            let batch = std::mem::take(&mut *queue.0.due.lock());
            Some((stream::iter(batch), queue))
        });
        batches
            .flatten()
            .map(|(message, run_at)| ScheduleRequest { message, run_at })
    }
}
