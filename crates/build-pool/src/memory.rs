//! The memory budget. A step of a build reserves all its memory before it starts and never waits
//! for more, so two steps cannot deadlock.

use std::time::{Duration, Instant};

use tokio::task::JoinError;
use tracing::Span;

use crate::Ticket;

const MIB: usize = 1024 * 1024;

/// The class of memory and time limits under which a step of a build runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    /// For small, quick steps, which most are. A step that exceeds these limits is restarted in the
    /// large lane, so that it does not hold up the others.
    #[default]
    Small,
    /// For steps that need more memory or time. Only one runs at a time.
    Large,
}

/// The limits of one step. Nothing enforces them: the step must count its own memory, and stop
/// before it exceeds them.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The most memory that the step may use.
    pub bytes: usize,
    /// When the step must be done.
    pub deadline: Instant,
}

impl Lane {
    /// The memory that a step gets here.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Small => 16 * MIB,
            Self::Large => 192 * MIB,
        }
    }

    const fn time(self) -> Duration {
        match self {
            Self::Small => Duration::from_secs(2),
            Self::Large => Duration::from_mins(1),
        }
    }
}

impl Ticket {
    /// Runs `work` on a thread of its own, once `lane` has room.
    ///
    /// # Panics
    /// If `work` does.
    pub async fn compute<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(Allowance) -> T + Send + 'static,
    ) -> T {
        let (queue, cause) = match lane {
            Lane::Small => (&self.pool.small_lane, "its turn to build"),
            Lane::Large => (&self.pool.large_lane, "memory that another large build has"),
        };
        let (turn, span) = (self.take(queue, cause).await, Span::current());
        let task = tokio::task::spawn_blocking(move || {
            // A blocking task cannot be cancelled, so it holds the turn itself, even if the caller
            // is dropped.
            let _turn = turn;
            let (bytes, deadline) = (lane.bytes(), Instant::now() + lane.time());
            span.in_scope(|| work(Allowance { bytes, deadline }))
        });
        match task.await.map_err(JoinError::try_into_panic) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_large_step_holds_up_only_large_steps_which_say_so() {
        let pool = crate::test_pool();
        let (first, second) = (pool.ticket("a"), pool.ticket("b"));
        let (release, held) = std::sync::mpsc::channel::<()>();
        tokio::spawn(async move { first.compute(Lane::Large, move |_| held.recv()).await });
        tokio::task::yield_now().await;
        let ticket = second.clone();
        let waiting = tokio::spawn(async move { ticket.compute(Lane::Large, |_| ()).await });
        tokio::task::yield_now().await;

        let small = pool.ticket("a");
        assert_eq!(small.compute(Lane::Small, |own| own.bytes).await, 16 * MIB);
        assert!(second.wait().unwrap().cause.starts_with("memory"));
        drop(release);
        waiting.await.unwrap();
        assert!(second.wait().is_none());
    }
}
