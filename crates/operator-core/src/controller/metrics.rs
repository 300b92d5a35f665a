//! controller-runtime's reconcile series, under the names that existing dashboards use.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use super::workqueue::{Workqueue, Workqueues};
use super::{Outcome, Queue};
use crate::error::Retry;
use crate::metrics::Metrics;

type Labels<const N: usize> = [(&'static str, &'static str); N];

const SECONDS: [f64; 13] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
];

#[derive(Clone)]
pub(crate) struct ReconcileMetrics {
    reconciles: Family<Labels<2>, Counter>,
    errors: Family<Labels<1>, Counter>,
    terminal_errors: Family<Labels<1>, Counter>,
    failures: Family<Labels<2>, Counter>,
    duration: Family<Labels<1>, Histogram, fn() -> Histogram>,
    active: Family<Labels<1>, Gauge>,
    concurrency: Family<Labels<1>, Gauge>,
    queues: Workqueues,
}

impl ReconcileMetrics {
    pub(crate) fn register(metrics: &Metrics) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(SECONDS);
        Self {
            queues: metrics.collect(Workqueues::default()),
            reconciles: metrics.register(
                "controller_runtime_reconcile",
                "Reconciles, by result",
                Family::default(),
            ),
            errors: metrics.register(
                "controller_runtime_reconcile_errors",
                "Failed reconciles",
                Family::default(),
            ),
            terminal_errors: metrics.register(
                "controller_runtime_terminal_reconcile_errors",
                "Failed reconciles that are not retried",
                Family::default(),
            ),
            failures: metrics.register(
                "quintet_reconcile_failures",
                "Failed reconciles, by reason",
                Family::default(),
            ),
            duration: metrics.register(
                "controller_runtime_reconcile_time_seconds",
                "Duration of a reconcile",
                Family::new_with_constructor(histogram),
            ),
            active: metrics.register(
                "controller_runtime_active_workers",
                "Reconciles in progress",
                Family::default(),
            ),
            concurrency: metrics.register(
                "controller_runtime_max_concurrent_reconciles",
                "Most reconciles at once",
                Family::default(),
            ),
        }
    }

    /// Starts a controller's series at zero, so that `rate` sees the first increase.
    pub(super) fn declare(&self, controller: &'static str, concurrency: usize) {
        let labels = [("controller", controller)];
        for result in ["success", "requeue_after", "error"] {
            self.reconciles
                .get_or_create(&[labels[0], ("result", result)])
                .inc_by(0);
        }
        self.errors.get_or_create(&labels).inc_by(0);
        self.terminal_errors.get_or_create(&labels).inc_by(0);
        self.active.get_or_create(&labels).set(0);
        self.concurrency
            .get_or_create(&labels)
            .set(i64::try_from(concurrency).unwrap_or(i64::MAX));
    }

    pub(super) fn watch(&self, controller: &'static str, queue: &Queue) -> Workqueue {
        let watched = Workqueue::new(controller, queue);
        self.queues.0.lock().push(watched.clone());
        watched
    }

    pub(super) fn started(&self, controller: &'static str) {
        self.active
            .get_or_create(&[("controller", controller)])
            .inc();
    }

    pub(super) fn finished(&self, controller: &'static str, outcome: Outcome, took: Duration) {
        let labels = [("controller", controller)];
        self.active.get_or_create(&labels).dec();
        self.duration
            .get_or_create(&labels)
            .observe(took.as_secs_f64());
        self.reconciles
            .get_or_create(&[labels[0], ("result", outcome.result())])
            .inc();
        if let Outcome::Failed { reason, retry } = outcome {
            self.errors.get_or_create(&labels).inc();
            self.failures
                .get_or_create(&[labels[0], ("reason", reason)])
                .inc();
            if retry == Retry::Stall {
                self.terminal_errors.get_or_create(&labels).inc();
            }
        }
    }
}
