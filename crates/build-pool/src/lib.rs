//! The memory, disk and connections that all builds share, and whose turn it is to use them.
//!
//! A build has memory only while it [computes](Ticket::compute), and no more than its [`Lane`]
//! allows. Whatever it keeps from one step to the next is on the [`Disk`]. So a build that waits for
//! a server holds nothing but its [transfer](Ticket::transfer), which gives way if it stalls.

mod disk;
mod memory;
mod queue;
mod scratch;
mod transfer;

use std::num::NonZeroUsize;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::disk::{Disk, Folder};
pub use self::memory::{Allowance, Lane};
pub use self::queue::{Queue, Turn};
pub use self::scratch::Scratch;
pub use self::transfer::TransferError;

/// One serves the whole process. Clones share everything.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    disk: Disk,
    small_lane: Queue,
    large_lane: Queue,
    transfers: transfer::Transfers,
}

impl Pool {
    /// `concurrency` steps may compute at once in the small lane, beside one in the large.
    pub fn new(disk: Disk, concurrency: NonZeroUsize) -> Self {
        Self(Arc::new(Shared {
            disk,
            small_lane: Queue::new(concurrency.get()),
            large_lane: Queue::new(1),
            transfers: transfer::Transfers::default(),
        }))
    }

    /// A ticket for one build. Those who wait are served in turn by `tenant`.
    pub fn ticket(&self, tenant: &str) -> Ticket {
        Ticket {
            pool: Arc::clone(&self.0),
            tenant: tenant.into(),
            wait: Arc::default(),
        }
    }
}

/// One build's access to the [`Pool`]. Clones stand for the same build.
#[derive(Clone)]
pub struct Ticket {
    pool: Arc<Shared>,
    tenant: Arc<str>,
    wait: Arc<Mutex<Option<Wait>>>,
}

/// What a build is waiting for.
#[derive(Clone, Debug)]
pub struct Wait {
    /// The end of a sentence that starts with "waiting for".
    pub cause: String,
    /// When it began.
    pub since: Instant,
}

impl Ticket {
    /// Where the build keeps its files.
    pub fn disk(&self) -> &Disk {
        &self.pool.disk
    }

    /// What the build is waiting for, if anything.
    pub fn wait(&self) -> Option<Wait> {
        self.wait.lock().clone()
    }

    /// Waits for a place in `queue`, which `cause` names.
    pub async fn take(&self, queue: &Queue, cause: &str) -> Turn {
        self.waiting_for(cause.into(), queue.take(&self.tenant))
            .await
    }

    /// Awaits `future`, and meanwhile gives `cause` as the build's [wait](Self::wait).
    pub async fn waiting_for<T>(&self, cause: String, future: impl Future<Output = T>) -> T {
        let since = Instant::now();
        let outer = self.wait.lock().replace(Wait { cause, since });
        let output = future.await;
        *self.wait.lock() = outer;
        output
    }
}

#[cfg(test)]
fn test_pool() -> Pool {
    let disk = Disk::open(&std::env::temp_dir(), 1 << 30).unwrap();
    Pool::new(disk, NonZeroUsize::MIN)
}
