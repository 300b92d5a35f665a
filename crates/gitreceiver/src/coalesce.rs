//! Turns a burst of writes to one object into a few, without losing the last.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

/// The pause between writes during a burst. A lone write does not wait.
const BURST_PAUSE: Duration = Duration::from_millis(250);

/// Runs one write at a time for each key. At most one more waits, and a newer write replaces it.
pub struct Coalescer<K, T> {
    /// A key is present while its task runs.
    waiting: Arc<Mutex<HashMap<K, Option<Write<T>>>>>,
    tasks: TaskTracker,
}

struct Write<T> {
    work: BoxFuture<'static, T>,
    span: Span,
    result: watch::Sender<Option<T>>,
}

impl<K, T> Coalescer<K, T>
where
    K: Clone + Eq + Hash + Send + 'static,
    T: Clone + Send + Sync + 'static,
{
    /// Writes run in `tasks`, so they finish even if nobody waits for them.
    pub fn new(tasks: TaskTracker) -> Self {
        Self {
            waiting: Arc::default(),
            tasks,
        }
    }

    /// Schedules `work` in `span`. The returned future gives its result, or that of the later
    /// write that replaced it; `None` means that the task was aborted.
    pub fn submit<W>(
        &self,
        key: K,
        span: Span,
        work: W,
    ) -> impl Future<Output = Option<T>> + use<K, T, W>
    where
        W: Future<Output = T> + Send + 'static,
    {
        let mut write = Write {
            work: work.boxed(),
            span,
            result: watch::Sender::new(None),
        };
        let mut result = write.result.subscribe();
        match self.waiting.lock().entry(key) {
            Entry::Occupied(mut entry) => {
                if let Some(replaced) = entry.get_mut().take() {
                    replaced.span.follows_from(&write.span);
                    result = replaced.result.subscribe();
                    write.result = replaced.result;
                }
                entry.insert(Some(write));
            }
            Entry::Vacant(entry) => {
                let task = drain(Arc::clone(&self.waiting), entry.key().clone(), write);
                entry.insert(None);
                self.tasks.spawn(task);
            }
        }
        async move { result.wait_for(Option::is_some).await.ok()?.clone() }
    }
}

async fn drain<K: Eq + Hash, T>(
    waiting: Arc<Mutex<HashMap<K, Option<Write<T>>>>>,
    key: K,
    first: Write<T>,
) {
    let mut next = Some(first);
    while let Some(write) = next {
        let result = write.work.instrument(write.span).await;
        // Remove the key before sending the result, so that the caller's next write does not count
        // as part of a burst.
        let is_burst = {
            let mut waiting = waiting.lock();
            let is_burst = matches!(waiting.get(&key), Some(Some(_)));
            if !is_burst {
                waiting.remove(&key);
            }
            is_burst
        };
        write.result.send_replace(Some(result));
        if !is_burst {
            return;
        }
        sleep(BURST_PAUSE).await;
        next = waiting.lock().get_mut(&key).and_then(Option::take);
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    const WRITE_TIME: Duration = Duration::from_millis(10);

    struct Recorder {
        coalescer: Coalescer<&'static str, u32>,
        written: Arc<Mutex<Vec<u32>>>,
    }

    impl Recorder {
        fn new() -> Self {
            Self {
                coalescer: Coalescer::new(TaskTracker::new()),
                written: Arc::default(),
            }
        }

        fn write(&self, key: &'static str, value: u32) -> impl Future<Output = Option<u32>> {
            let written = Arc::clone(&self.written);
            self.coalescer.submit(key, Span::none(), async move {
                sleep(WRITE_TIME).await;
                written.lock().push(value);
                value
            })
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_writes_its_first_and_its_last() {
        let recorder = Recorder::new();
        let burst: Vec<_> = (1..=4).map(|value| recorder.write("a", value)).collect();
        assert_eq!(join_all(burst).await, [Some(1), Some(4), Some(4), Some(4)]);
        assert_eq!(*recorder.written.lock(), [1, 4]);
        assert!(recorder.coalescer.waiting.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn lone_writes_and_other_keys_do_not_wait() {
        let recorder = Recorder::new();
        let start = Instant::now();
        for value in [1, 3] {
            let both = tokio::join!(recorder.write("a", value), recorder.write("b", value + 1));
            assert_eq!(both, (Some(value), Some(value + 1)));
        }
        assert_eq!(start.elapsed(), 2 * WRITE_TIME);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stream_is_paced_and_ends_with_its_last_write_though_nobody_waits() {
        let recorder = Recorder::new();
        for value in 1..=1000 {
            drop(recorder.write("a", value));
            sleep(Duration::from_millis(1)).await;
        }
        recorder.coalescer.tasks.close();
        recorder.coalescer.tasks.wait().await;
        let written = recorder.written.lock();
        assert!(written.len() <= 6 && written.is_sorted(), "{written:?}");
        assert_eq!(written.last(), Some(&1000));
    }
}
