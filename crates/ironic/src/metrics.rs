//! This operator's own series.

use operator_core::metrics::Metrics;
use prometheus_client::metrics::counter::Counter;

pub fn password_checks(metrics: &Metrics) -> Counter {
    let help = "Times that an API password was checked or hashed with bcrypt";
    metrics.register("ironic_password_checks", help, Counter::default())
}
