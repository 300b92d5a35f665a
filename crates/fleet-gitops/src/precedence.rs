//! Starting Jobs goes before reporting and summing up, since all draw on the same API server.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use operator_core::Key;
use tokio::sync::{Mutex, MutexGuard, TryLockError};

#[derive(Default)]
pub struct Precedence {
    starts: AtomicUsize,
    single_file: Mutex<()>,
    spare_worker: Mutex<()>,
    sent_away: parking_lot::Mutex<BTreeSet<Key>>,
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

    /// For callers whose worker could start a Job instead: one joins the line, and the rest fail.
    pub async fn try_give_way(
        &self,
        key: &Key,
    ) -> Result<Option<[MutexGuard<'_, ()>; 2]>, TryLockError> {
        self.sent_away.lock().remove(key);
        if !self.is_starting_jobs() {
            return Ok(None);
        }
        let worker = self.spare_worker.try_lock().inspect_err(|_| {
            self.sent_away.lock().insert(key.clone());
        })?;
        Ok(Some([worker, self.single_file.lock().await]))
    }

    /// Those to call back after a pass. With two, all soon return, yet a lull within a burst wakes few.
    pub fn recall(&self) -> Vec<Key> {
        if self.is_starting_jobs() {
            return Vec::new();
        }
        let mut sent_away = self.sent_away.lock();
        (0..2).map_while(|_| sent_away.pop_first()).collect()
    }
}

/// For one who was sent away, in case the burst goes on. Each try is a pass, so all get 200 a second.
pub fn until_next_try(jobs: usize) -> Duration {
    let jobs = u32::try_from(jobs).unwrap_or(u32::MAX);
    (Duration::from_millis(5) * jobs).max(Duration::from_secs(1))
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

        drop(start);
        assert!(go().is_some());
    }

    #[test]
    fn a_larger_burst_brings_no_more_tries_a_second() {
        let seconds = [0, 200, 1000, 10_000].map(|jobs| until_next_try(jobs).as_secs());
        assert_eq!(seconds, [1, 1, 5, 50]);
    }

    #[test]
    fn one_worker_keeps_its_place_in_a_busy_line_and_the_rest_are_sent_away() {
        let precedence = Precedence::default();
        let key = Key::new("team", "app");
        let try_now = || precedence.try_give_way(&key).now_or_never();
        let start = precedence.start();
        let ahead = precedence.give_way().now_or_never();
        let mut waiting = precedence.try_give_way(&key).boxed();
        let mut behind = precedence.give_way().boxed();
        assert!((&mut waiting).now_or_never().is_none() && (&mut behind).now_or_never().is_none());
        assert!(matches!(try_now(), Some(Err(_))));

        drop(ahead);
        let served = waiting.now_or_never();
        assert!(matches!(served, Some(Ok(Some(_)))) && behind.now_or_never().is_none());

        drop(start);
        assert!(matches!(try_now(), Some(Ok(None))));
    }

    #[test]
    fn those_sent_away_are_recalled_after_the_last_start_unless_they_came_back() {
        let precedence = Precedence::default();
        let [served, a, b, c, d] =
            ["served", "a", "b", "c", "d"].map(|name| Key::new("team", name));
        let try_now = |key| precedence.try_give_way(key).now_or_never().unwrap();
        let start = precedence.start();
        let place = try_now(&served).unwrap();
        assert!([&a, &b, &c, &d].iter().all(|key| try_now(key).is_err()));
        assert_eq!(precedence.recall(), []);

        drop((start, place));
        assert!(try_now(&b).is_ok());
        assert_eq!(precedence.recall(), [a.clone(), c.clone()]);
        assert_eq!(precedence.recall(), std::slice::from_ref(&d));
        assert_eq!(precedence.recall(), []);
    }
}
