//! Runs reconciles: one at a time for each key, a bounded number at once, each a piece of
//! [work](crate::trace).
//!
//! This is kube's [`scheduler`](kube::runtime::scheduler()) without its `Controller`, which owns
//! its watches and so could not keep a standby's caches warm. A reconcile gets a [`Key`], not an
//! object: it also runs when the object has gone, to drop its metrics, and for operators that have
//! no custom resource at all.

mod metrics;
mod queue;
#[cfg(test)]
mod tests;
mod workqueue;

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::scheduler;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::field::Empty;
use tracing::{Instrument, Span};

pub(crate) use self::metrics::ReconcileMetrics;
pub use self::queue::Queue;
use crate::backoff::Backoff;
use crate::error::{Failure, Retry, describe};
use crate::{Key, trace};

/// With [`Controller::patience`], the most reconciles under way for each worker.
const MOST_PER_WORKER: usize = 8;

/// When a successful reconcile wants the next one. A watched change always brings it forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Only when something changes.
    Wait,
    /// After this long at the latest.
    After(Duration),
}

/// Whether another reconcile may start before one ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Workers {
    Free,
    BusyUntil(Instant),
    Busy,
}

impl Workers {
    async fn until_overdue(self) {
        match self {
            Self::BusyUntil(instant) => tokio::time::sleep_until(instant).await,
            Self::Free | Self::Busy => std::future::pending().await,
        }
    }
}

/// A controller's settings. [`Process::reconcile`](crate::process::Process::reconcile) runs it.
pub struct Controller {
    name: &'static str,
    kind: &'static str,
    queue: Queue,
    concurrency: usize,
    patience: Option<Duration>,
    backoff: Backoff,
}

impl Controller {
    /// `name` labels the controller's metrics. `kind` is the kind of object that its keys name, and
    /// appears in span names.
    pub fn new(name: &'static str, kind: &'static str, queue: &Queue) -> Self {
        let backoff = Backoff::new(Duration::from_millis(250), Duration::from_mins(5));
        Self {
            name,
            kind,
            queue: queue.clone(),
            concurrency: 8,
            patience: None,
            backoff,
        }
    }

    /// The most reconciles at once; 8 unless set.
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self {
            concurrency: concurrency.max(1),
            ..self
        }
    }

    /// Stops counting a reconcile against the concurrency limit once it has run this long. The
    /// reconcile itself goes on.
    ///
    /// This keeps one tenant's slow admission webhook from occupying every worker.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self {
            patience: Some(patience),
            ..self
        }
    }

    /// The delays of [`Retry::Backoff`]; 250 ms to 5 min unless set.
    #[must_use]
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    /// Runs reconciles until `shutdown`, then lets those in progress finish.
    ///
    /// The series are declared at once, so that a standby has them too.
    pub(crate) fn run<P, F, E>(
        self,
        metrics: ReconcileMetrics,
        shutdown: CancellationToken,
        reconcile: P,
    ) -> impl Future<Output = ()>
    where
        P: Fn(Key) -> F,
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Failure,
    {
        metrics.declare(self.name, self.concurrency);
        let workqueue = metrics.watch(self.name, &self.queue);
        async move {
            let mut due = pin!(scheduler(self.queue.requests()));
            let mut reconciles = JoinSet::new();
            let mut busy = HashMap::new();
            let mut failures = HashMap::new();
            loop {
                let workers = self.workers(busy.values());
                let next_due = async {
                    due.as_mut()
                        .hold_unless(|key| !busy.contains_key(key))
                        .next()
                        .await
                };
                tokio::select! {
                    biased;
                    () = shutdown.cancelled() => break,
                    Some(finished) = reconciles.join_next() => match finished {
                        Ok((key, outcome)) => {
                            busy.remove(&key);
                            workqueue.finish(&key);
                            if matches!(outcome, Outcome::Failed { retry, .. } if retry != Retry::Stall) {
                                workqueue.retries.inc();
                            }
                            self.schedule_next(key, outcome, &mut failures);
                        }
                        // Nothing cancels a reconcile, so this is a panic, which must end the
                        // process.
                        Err(error) => std::panic::resume_unwind(error.into_panic()),
                    },
                    () = workers.until_overdue() => {}
                    Some(key) = next_due, if workers == Workers::Free => {
                        busy.insert(key.clone(), Instant::now());
                        workqueue.start(&key);
                        let span = self.span(&key);
                        // Boxed, or each future that wraps this large one would reserve its size
                        // twice.
                        let started = Box::pin(span.in_scope(|| reconcile(key.clone())));
                        let observed = observe(self.name, metrics.clone(), started);
                        reconciles.spawn(async { (key, observed.await) }.instrument(span));
                    }
                }
            }
            reconciles.join_all().await;
        }
    }

    /// `starts` has the start of each reconcile that is under way.
    fn workers<'a>(&self, starts: impl ExactSizeIterator<Item = &'a Instant>) -> Workers {
        let under_way = starts.len();
        let patience = self
            .patience
            .filter(|_| under_way < self.concurrency.saturating_mul(MOST_PER_WORKER));
        match patience {
            _ if under_way < self.concurrency => Workers::Free,
            None => Workers::Busy,
            Some(patience) => {
                let mut deadlines: Vec<_> = starts.map(|&start| start + patience).collect();
                deadlines.sort_unstable();
                let free_at = deadlines[under_way - self.concurrency];
                if free_at <= Instant::now() {
                    Workers::Free
                } else {
                    Workers::BusyUntil(free_at)
                }
            }
        }
    }

    fn schedule_next(&self, key: Key, outcome: Outcome, failures: &mut HashMap<Key, u32>) {
        let previous_failures = failures.remove(&key).unwrap_or(0);
        let delay = match outcome {
            Outcome::Succeeded(Next::Wait)
            | Outcome::Failed {
                retry: Retry::Stall,
                ..
            } => return,
            Outcome::Succeeded(Next::After(delay))
            | Outcome::Failed {
                retry: Retry::Wait(delay),
                ..
            } => delay,
            Outcome::Failed {
                retry: retry @ (Retry::Backoff | Retry::Conflict),
                ..
            } => {
                let count = previous_failures.saturating_add(1);
                failures.insert(key.clone(), count);
                match (retry, previous_failures) {
                    (Retry::Conflict, 0) => Duration::ZERO,
                    // A second conflict in a row means that the cache lags, so retrying at once
                    // would not help.
                    _ => self.backoff.delay(count),
                }
            }
        };
        self.queue.add_after(key, delay);
    }

    fn span(&self, key: &Key) -> Span {
        tracing::info_span!(
            parent: None,
            "reconcile",
            otel.name = format!("reconcile {}", self.kind),
            kind = self.kind,
            namespace = key.scope(),
            name = key.name,
            outcome = Empty,
            vcs.ref.head.revision = Empty,
        )
    }
}

#[derive(Clone, Copy)]
enum Outcome {
    Succeeded(Next),
    Failed { reason: &'static str, retry: Retry },
}

impl Outcome {
    fn result(self) -> &'static str {
        match self {
            Self::Succeeded(Next::Wait) => "success",
            Self::Succeeded(Next::After(_)) => "requeue_after",
            Self::Failed { .. } => "error",
        }
    }
}

/// Awaits a reconcile inside its span, and reports how it went to the log, the span and the
/// metrics.
async fn observe<E: Failure>(
    controller: &'static str,
    metrics: ReconcileMetrics,
    reconcile: impl Future<Output = Result<Next, E>>,
) -> Outcome {
    let started = Instant::now();
    metrics.started(controller);
    let outcome = match reconcile.await {
        Ok(next) => {
            tracing::debug!(?next, "reconcile succeeded");
            Span::current().record("outcome", "Succeeded");
            Outcome::Succeeded(next)
        }
        Err(failure) => {
            let (reason, retry) = (failure.reason(), failure.retry());
            if retry == Retry::Conflict {
                tracing::debug!(reason, "{}", describe(&failure));
            } else {
                let message = describe(&failure);
                tracing::warn!(reason, ?retry, "{message}");
                trace::fail(reason, &message);
            }
            Span::current().record("outcome", reason);
            Outcome::Failed { reason, retry }
        }
    };
    metrics.finished(controller, outcome, started.elapsed());
    outcome
}
