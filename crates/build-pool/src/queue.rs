//! A semaphore that serves tenants round-robin, so that a tenant with much work queued delays
//! another by only one turn.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A semaphore with a fixed number of permits. Clones share the permits and the waiters.
#[derive(Clone)]
pub struct Queue(Arc<Mutex<State>>);

struct State {
    free: usize,
    /// The waiters of each tenant. The first tenant is served next, and then moves to the back.
    lines: VecDeque<(Arc<str>, VecDeque<oneshot::Sender<Turn>>)>,
}

/// A permit, which is released when it is dropped.
pub struct Turn(Option<Queue>);

impl Queue {
    /// A queue with `places` permits.
    pub fn new(places: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            free: places,
            lines: VecDeque::new(),
        })))
    }

    /// Waits for a permit. Dropping the future cancels the wait.
    pub async fn take(&self, tenant: &str) -> Turn {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.0.lock();
            if let Some(free) = state.free.checked_sub(1) {
                state.free = free;
                return Turn(Some(self.clone()));
            }
            match state.lines.iter_mut().find(|(name, _)| **name == *tenant) {
                Some((_, line)) => line.push_back(sender),
                None => state.lines.push_back((tenant.into(), [sender].into())),
            }
        }
        // A sender is dropped unused only with the queue, which `self` keeps alive.
        receiver.await.unwrap_or(Turn(None))
    }

    pub(crate) fn has_waiters(&self) -> bool {
        let state = self.0.lock();
        let mut waiters = state.lines.iter().flat_map(|(_, line)| line);
        waiters.any(|waiter| !waiter.is_closed())
    }

    /// Whether there is no other clone of this queue, and so no permit is held or awaited.
    pub(crate) fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// The waiter to hand a released permit to. If there is none, the permit becomes free.
    fn next_waiter(&self) -> Option<oneshot::Sender<Turn>> {
        let mut state = self.0.lock();
        let Some((tenant, mut line)) = state.lines.pop_front() else {
            state.free += 1;
            return None;
        };
        let waiter = line.pop_front();
        if !line.is_empty() {
            state.lines.push_back((tenant, line));
        }
        waiter
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(queue) = self.0.take() else { return };
        while let Some(waiter) = queue.next_waiter() {
            match waiter.send(Turn(Some(queue.clone()))) {
                Ok(()) => break,
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn tenants_are_served_in_turn_and_one_who_left_is_passed_over() {
        let (queue, served) = (Queue::new(1), Arc::new(Mutex::new(String::new())));
        let first = queue.take("a").await;
        let mut tasks = Vec::new();
        for tenant in ["a", "a", "a", "gone", "b", "c", "b"] {
            let (queue, served) = (queue.clone(), Arc::clone(&served));
            tasks.push(tokio::spawn(async move {
                let _turn = queue.take(tenant).await;
                served.lock().push_str(tenant);
            }));
            tokio::task::yield_now().await;
        }
        let gone = tasks.remove(3);
        gone.abort();
        assert!(gone.await.is_err());
        drop(first);
        for task in tasks {
            task.await.unwrap();
        }
        assert_eq!(*served.lock(), "abcaba");
        assert_eq!(queue.0.lock().free, 1);
    }
}
