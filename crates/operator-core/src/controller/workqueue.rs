//! client-go's series about a work queue, under their usual names.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::Instant;

use super::Queue;
use crate::Key;

/// One controller's queue, and what has passed through it.
#[derive(Clone)]
pub(super) struct Workqueue {
    name: &'static str,
    queue: Queue,
    started: Counter,
    pub(super) retries: Counter,
    waits: Histogram,
    runs: Histogram,
}

impl Workqueue {
    pub(super) fn new(name: &'static str, queue: &Queue) -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.001, 10.0, 6));
        Self {
            name,
            queue: queue.clone(),
            started: Counter::default(),
            retries: Counter::default(),
            waits: seconds(),
            runs: seconds(),
        }
    }

    pub(super) fn start(&self, key: &Key) {
        let mut load = self.queue.load();
        let due = load.waiting.remove(key);
        load.running.insert(key.clone(), Instant::now());
        self.started.inc();
        self.waits
            .observe(due.map_or(0.0, |due| due.elapsed().as_secs_f64()));
    }

    pub(super) fn finish(&self, key: &Key) {
        if let Some(start) = self.queue.load().running.remove(key) {
            self.runs.observe(start.elapsed().as_secs_f64());
        }
    }

    fn series(&self) -> [Box<dyn EncodeMetric>; 7] {
        let (load, now) = (self.queue.load(), Instant::now());
        let depth = load.waiting.values().filter(|due| **due <= now).count() as u64;
        let ages = || load.running.values().map(|start| now - *start);
        [
            Box::new(ConstGauge::new(i64::try_from(depth).unwrap_or(i64::MAX))),
            Box::new(ConstCounter::new(self.started.get() + depth)),
            Box::new(self.retries.clone()),
            Box::new(self.waits.clone()),
            Box::new(self.runs.clone()),
            Box::new(ConstGauge::new(ages().sum::<Duration>().as_secs_f64())),
            Box::new(ConstGauge::new(
                ages().max().unwrap_or_default().as_secs_f64(),
            )),
        ]
    }
}

/// In the order of [`Workqueue::series`].
const SERIES: [(&str, &str); 7] = [
    ("workqueue_depth", "Keys that are due and wait for a worker"),
    ("workqueue_adds", "Keys that have become due"),
    (
        "workqueue_retries",
        "Reconciles that were scheduled again after a failure",
    ),
    (
        "workqueue_queue_duration_seconds",
        "How long a due key waited",
    ),
    (
        "workqueue_work_duration_seconds",
        "How long a reconcile took",
    ),
    (
        "workqueue_unfinished_work_seconds",
        "The ages of the reconciles under way, together",
    ),
    (
        "workqueue_longest_running_processor_seconds",
        "The age of the oldest reconcile under way",
    ),
];

#[derive(Clone, Default)]
pub(super) struct Workqueues(pub(super) Arc<Mutex<Vec<Workqueue>>>);

impl fmt::Debug for Workqueues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Workqueues")
    }
}

impl Collector for Workqueues {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let queues = self.0.lock();
        let all: Vec<_> = queues
            .iter()
            .map(|queue| (queue.name, queue.series()))
            .collect();
        let Some((_, first)) = all.first() else {
            return Ok(());
        };
        for (index, (name, help)) in SERIES.into_iter().enumerate() {
            let mut family =
                encoder.encode_descriptor(name, help, None, first[index].metric_type())?;
            for (name, series) in &all {
                series[index]
                    .encode(family.encode_family(&[("controller", *name), ("name", *name)])?)?;
            }
        }
        Ok(())
    }
}
