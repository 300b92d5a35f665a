//! The registry behind `/metrics`.

mod conditions;
mod process;

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::{Metric, Registry};

pub(crate) use self::conditions::ConditionSeries;
pub(crate) use self::process::ProcessSeries;

/// The process's metrics.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<Registry>>);

impl Metrics {
    /// Registers a metric or a family and hands it back. A counter's name is given without
    /// `_total`.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.lock().register(name, help, metric.clone());
        metric
    }

    /// Registers series that are worked out at each scrape, and hands their source back.
    pub(crate) fn collect<C: Collector + Clone>(&self, collector: C) -> C {
        self.0
            .lock()
            .register_collector(Box::new(collector.clone()));
        collector
    }

    /// Every series, in the `OpenMetrics` text format.
    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.0.lock())?;
        Ok(text)
    }
}
