//! This operator's own series.

use jiff::Timestamp;
use operator_core::metrics::Metrics as Registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

type Labelled<M> = Family<[(&'static str, String); 1], M>;

/// Each series appears only once it is set, so a standby reports nothing about the token.
#[derive(Clone)]
pub struct Metrics {
    vendor: [(&'static str, String); 1],
    valid: Labelled<Gauge>,
    key_retired: Labelled<Gauge>,
    license_expiry: Labelled<Gauge>,
    registrations: Labelled<Counter>,
}

impl Metrics {
    pub fn register(registry: &Registry, vendor: &str) -> Self {
        Self {
            vendor: [("vendor", vendor.into())],
            valid: registry.register(
                "entitlement_token_valid",
                "1 if the last check left a verified token in the Secret, else 0",
                Family::default(),
            ),
            key_retired: registry.register(
                "entitlement_key_retired_timestamp_seconds",
                "When the vendor retired the configured public key",
                Family::default(),
            ),
            license_expiry: registry.register(
                "entitlement_license_expiry_timestamp_seconds",
                "When the licence in force expires, not counting any grace",
                Family::default(),
            ),
            registrations: registry.register(
                "entitlement_registrations",
                "Calls to the vendor, by result",
                Family::default(),
            ),
        }
    }

    pub fn set_valid(&self, valid: bool) {
        self.valid.get_or_create(&self.vendor).set(valid.into());
    }

    pub fn set_key_retired(&self, at: Timestamp) {
        let series = self.key_retired.get_or_create(&self.vendor);
        series.set(at.as_second());
    }

    pub fn set_license_expiry(&self, expiry: Option<Timestamp>) {
        if let Some(at) = expiry {
            self.license_expiry
                .get_or_create(&self.vendor)
                .set(at.as_second());
        } else {
            self.license_expiry.remove(&self.vendor);
        }
    }

    pub fn count_registration(&self, result: &str) {
        let labels = [("result", result.into())];
        self.registrations.get_or_create(&labels).inc();
    }
}
