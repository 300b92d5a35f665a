//! Starting Jobs goes before reporting and summing up, since all draw on the same API server.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Mutex, MutexGuard, TryLockError};

#[derive(Default)]
pub struct Precedence {
    starts: AtomicUsize,
    single_file: Mutex<()>,
}

/// A Job is being started for as long as this lives.
pub struct Start<'a>(&'a AtomicUsize);

impl Precedence {
    pub fn start(&self) -> Start<'_> {
        self.starts.fetch_add(1, Ordering::Relaxed);
        Start(&self.starts)
    }

    pub fn is_starting_jobs(&self) -> bool {
        self.starts.load(Ordering::Relaxed) > 0
    }

    /// While any Job is being started, callers go one at a time: slowly, but they never stand still.
    pub async fn give_way(&self) -> Option<MutexGuard<'_, ()>> {
        if !self.is_starting_jobs() {
            return None;
        }
        Some(self.single_file.lock().await)
    }

    /// Fails where [`Self::give_way`] would wait, for a caller whose worker could start a Job instead.
    pub fn try_give_way(&self) -> Result<Option<MutexGuard<'_, ()>>, TryLockError> {
        let place = self.is_starting_jobs().then(|| self.single_file.try_lock());
        place.transpose()
    }
}

impl Drop for Start<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn others_go_one_at_a_time_only_while_a_job_is_being_started() {
        let precedence = Precedence::default();
        let go = || precedence.give_way().now_or_never();
        let together = [go(), go()];
        assert!(together.iter().all(Option::is_some));

        let start = precedence.start();
        let first = go();
        assert!(first.is_some() && go().is_none());
        drop(first);
        let second = go();
        assert!(second.is_some() && go().is_none());
        assert!(precedence.try_give_way().is_err());
        drop(second);
        let third = precedence.try_give_way();
        assert!(third.is_ok() && go().is_none());

        drop(start);
        assert!(go().is_some() && precedence.try_give_way().is_ok());
    }
}
