//! The keys that are due for a reconcile.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::runtime::scheduler::ScheduleRequest;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Key;

/// Keeps an absurd delay from overflowing the clock.
const MAX_DELAY: Duration = Duration::from_hours(24 * 180);

/// A handle to one controller's work. Adding a key that is already waiting adds nothing, so a
/// standby can collect triggers for as long as it likes.
#[derive(Clone, Default)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    due: Mutex<HashMap<Key, Instant>>,
    load: Mutex<Load>,
    added: Notify,
}

/// The keys that are waiting and running, for the workqueue metrics.
#[derive(Default)]
pub(super) struct Load {
    /// When each key is due, or was.
    pub(super) waiting: HashMap<Key, Instant>,
    /// When each reconcile under way began.
    pub(super) running: HashMap<Key, Instant>,
}

impl Queue {
    /// An empty queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for a reconcile now.
    pub fn add(&self, key: Key) {
        self.add_after(key, Duration::ZERO);
    }

    /// Asks for a reconcile after `delay`, unless one is due sooner.
    pub fn add_after(&self, key: Key, delay: Duration) {
        let at = Instant::now() + delay.min(MAX_DELAY);
        let bring_forward = |due: &mut Instant| *due = at.min(*due);
        bring_forward(self.load().waiting.entry(key.clone()).or_insert(at));
        bring_forward(self.0.due.lock().entry(key).or_insert(at));
        self.0.added.notify_one();
    }

    pub(super) fn load(&self) -> MutexGuard<'_, Load> {
        self.0.load.lock()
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
