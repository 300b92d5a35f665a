//! This operator's own series.

use jiff::Timestamp;
use operator_core::metrics::Metrics as Registry;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::args::TokenSource;

type Labels = [(&'static str, &'static str); 1];

/// Each series appears only once it is set, so a standby reports nothing about the kubeconfig.
pub struct Metrics {
    labels: Labels,
    synced: Family<Labels, Gauge>,
    expiry: Family<Labels, Gauge>,
}

impl Metrics {
    pub fn register(registry: &Registry, source: TokenSource) -> Self {
        let source = match source {
            TokenSource::Request => "request",
            TokenSource::Secret => "secret",
        };
        Self {
            labels: [("source", source)],
            synced: registry.register(
                "capi_kubeconfig_synced",
                "1 if the last reconcile left the kubeconfig as it should be, else 0",
                Family::default(),
            ),
            expiry: registry.register(
                "capi_kubeconfig_token_expiry_timestamp_seconds",
                "When the published token expires",
                Family::default(),
            ),
        }
    }

    pub fn set_synced(&self, synced: bool) {
        self.synced.get_or_create(&self.labels).set(synced.into());
    }

    pub fn set_expiry(&self, expiry: Option<Timestamp>) {
        if let Some(expiry) = expiry {
            let series = self.expiry.get_or_create(&self.labels);
            series.set(expiry.as_second());
        } else {
            self.expiry.remove(&self.labels);
        }
    }
}
