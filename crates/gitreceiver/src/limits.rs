//! Keeps each receiver to its share of the process, so that a flood on one leaves the others alone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use operator_core::Key;
use operator_core::body::Room;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::tokens::Tokens;

/// The most deliveries in progress for one receiver, including those that are waiting.
const MAX_ADMITTED: usize = 256;
/// The most deliveries of one receiver that may read its token at once.
const SLOTS: usize = 8;
/// The most patches in flight for one receiver.
const MAX_WRITES: usize = 16;
/// Most Git hosts never retry a delivery, so it waits this long for a slot before it is refused.
const PATIENCE: Duration = Duration::from_secs(2);

/// The receiver, or the process, has no room for this delivery now.
#[derive(Debug, PartialEq, Eq)]
pub struct Busy;

pub struct Limits {
    pub max_body_size: usize,
    pub room: Room,
    lanes: Mutex<HashMap<Key, Arc<Lane>>>,
}

impl Limits {
    pub fn new(max_body_size: usize) -> Self {
        Self {
            max_body_size,
            room: Room::new(max_body_size),
            lanes: Mutex::default(),
        }
    }

    pub fn lane(&self, receiver: &Key) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(receiver.clone()).or_insert_with(|| {
            Arc::new(Lane {
                admitted: semaphore(MAX_ADMITTED),
                slots: semaphore(SLOTS),
                writes: semaphore(MAX_WRITES),
                tokens: Mutex::default(),
            })
        });
        Arc::clone(lane)
    }

    pub fn forget(&self, receiver: &Key) {
        self.lanes.lock().remove(receiver);
    }
}

/// One receiver's share. Each permit gives its part back when dropped.
pub struct Lane {
    pub writes: Arc<Semaphore>,
    admitted: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    /// The tokens as last read, so that a wrong signature is refused without an API request.
    pub tokens: Mutex<Option<Tokens>>,
}

impl Lane {
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, Busy> {
        let admitted = Arc::clone(&self.admitted);
        admitted.try_acquire_owned().map_err(|_| Busy)
    }

    pub async fn slot(&self) -> Result<OwnedSemaphorePermit, Busy> {
        let acquired = timeout(PATIENCE, Arc::clone(&self.slots).acquire_owned()).await;
        acquired.ok().and_then(Result::ok).ok_or(Busy)
    }
}

fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits))
}

#[cfg(test)]
mod tests {
    use futures::future::try_join_all;

    use super::*;

    fn lanes() -> [Arc<Lane>; 3] {
        let limits = Limits::new(100);
        ["a", "b", "c"].map(|name| limits.lane(&Key::new("team", name)))
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_receiver_leaves_room_for_another() {
        let [full, other, _] = lanes();
        let _admitted: Vec<_> = (0..MAX_ADMITTED).map(|_| full.admit().unwrap()).collect();
        let _slots = try_join_all((0..SLOTS).map(|_| full.slot())).await.unwrap();

        assert!(full.admit().is_err() && full.slot().await.is_err());
        assert!(other.admit().is_ok() && other.slot().await.is_ok());
    }
}
