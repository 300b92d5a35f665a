//! Keeps each receiver to its share of the process, so that a flood on one leaves the others alone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use operator_core::Key;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// A receiver's deliveries at any stage, including those that wait for a slot or for their wake.
const MAX_ADMITTED: usize = 256;
/// A receiver's deliveries that are reading the token or their body.
const SLOTS: usize = 8;
/// A receiver's patches in flight.
const MAX_WRITES: usize = 16;
/// All receivers together may hold this many bodies of the largest size; each may hold one.
const LARGEST_BODIES: usize = 2;
/// Most hosts never deliver again, so a delivery waits this long before it is turned away.
const PATIENCE: Duration = Duration::from_secs(2);

/// The receiver, or the process, has no room for this delivery now.
#[derive(Debug, PartialEq, Eq)]
pub struct Busy;

pub struct Limits {
    max_body_size: usize,
    bytes: Arc<Semaphore>,
    lanes: Mutex<HashMap<Key, Arc<Lane>>>,
}

impl Limits {
    pub fn new(max_body_size: usize) -> Self {
        Self {
            max_body_size,
            bytes: semaphore(LARGEST_BODIES * max_body_size),
            lanes: Mutex::default(),
        }
    }

    pub fn lane(&self, receiver: &Key) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(receiver.clone()).or_insert_with(|| {
            Arc::new(Lane {
                max_body_size: self.max_body_size,
                admitted: semaphore(MAX_ADMITTED),
                slots: semaphore(SLOTS),
                writes: semaphore(MAX_WRITES),
                own_bytes: semaphore(self.max_body_size),
                shared_bytes: Arc::clone(&self.bytes),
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
    pub max_body_size: usize,
    pub writes: Arc<Semaphore>,
    admitted: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    own_bytes: Arc<Semaphore>,
    shared_bytes: Arc<Semaphore>,
}

impl Lane {
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, Busy> {
        let admitted = Arc::clone(&self.admitted);
        admitted.try_acquire_owned().map_err(|_| Busy)
    }

    pub async fn slot(&self) -> Result<OwnedSemaphorePermit, Busy> {
        acquire(&self.slots, 1).await
    }

    /// Room for a body of `bytes`.
    pub async fn reserve(&self, bytes: usize) -> Result<[OwnedSemaphorePermit; 2], Busy> {
        let own = acquire(&self.own_bytes, bytes).await?;
        Ok([own, acquire(&self.shared_bytes, bytes).await?])
    }
}

fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits))
}

async fn acquire(semaphore: &Arc<Semaphore>, permits: usize) -> Result<OwnedSemaphorePermit, Busy> {
    let permits = u32::try_from(permits).map_err(|_| Busy)?;
    let acquired = timeout(PATIENCE, Arc::clone(semaphore).acquire_many_owned(permits)).await;
    acquired.ok().and_then(Result::ok).ok_or(Busy)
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
        let _bytes = full.reserve(100).await.unwrap();

        assert!(full.admit().is_err() && full.slot().await.is_err());
        assert!(full.reserve(1).await.is_err());
        assert!(other.admit().is_ok() && other.slot().await.is_ok());
        assert!(other.reserve(100).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn all_receivers_share_one_bound_on_bytes_and_wait_briefly_for_it() {
        let [a, b, c] = lanes();
        let held = (a.reserve(100).await.unwrap(), b.reserve(100).await.unwrap());
        assert!(c.reserve(1).await.is_err());

        let release = async {
            tokio::time::sleep(PATIENCE / 2).await;
            drop(held);
        };
        assert!(tokio::join!(c.reserve(100), release).0.is_ok());
    }
}
