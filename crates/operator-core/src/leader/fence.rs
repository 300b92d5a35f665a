//! The check that every write of a leader passes just before it is sent.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio::time::Instant;

#[derive(Debug, thiserror::Error)]
#[error("this replica is not the leader")]
pub(crate) struct NotLeader;

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    NotStarted,
    Until(Instant),
    Unlimited,
    Over,
}

/// Reads the clock at each write, so that a process waking from a pause cannot write before its
/// election loop notices that the time is up.
#[derive(Clone, Default)]
pub(crate) struct Fence {
    term: Arc<Mutex<Term>>,
    writes: Arc<RwLock<()>>,
}

impl Fence {
    pub(crate) fn open_until(&self, deadline: Instant) {
        self.set(Term::Until(deadline));
    }

    /// Admits writes with no deadline, for a process that runs without leader election.
    pub(crate) fn open(&self) {
        self.set(Term::Unlimited);
    }

    /// Shuts the fence for good, then waits until every admitted write has ended.
    pub(crate) async fn shut(&self) {
        self.set(Term::Over);
        drop(self.writes.write().await);
    }

    /// The write counts as in flight while the permit lives.
    pub(crate) async fn admit(&self) -> Result<RwLockReadGuard<'_, ()>, NotLeader> {
        let permit = self.writes.read().await;
        match *self.term.lock() {
            Term::Until(deadline) if Instant::now() < deadline => Ok(permit),
            Term::Unlimited => Ok(permit),
            _ => Err(NotLeader),
        }
    }

    fn set(&self, new: Term) {
        let mut term = self.term.lock();
        if !matches!(*term, Term::Over) {
            *term = new;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn admits_writes_only_within_the_term() {
        let fence = Fence::default();
        assert!(fence.admit().await.is_err());
        fence.open_until(Instant::now() + Duration::from_secs(10));
        assert!(fence.admit().await.is_ok());
        tokio::time::advance(Duration::from_secs(10)).await;
        assert!(fence.admit().await.is_err());
    }

    #[tokio::test]
    async fn shutting_waits_for_writes_in_flight_and_is_final() {
        let fence = Fence::default();
        fence.open();
        let in_flight = fence.admit().await.unwrap();
        assert!(fence.shut().now_or_never().is_none());
        drop(in_flight);
        fence.shut().await;
        fence.open();
        assert!(fence.admit().await.is_err());
    }
}
