//! What reconciles share.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use operator_core::apply::Applier;
use operator_core::events::Events;
use parking_lot::Mutex;
use secrecy::SecretString;

use crate::api::Layout;
use crate::flux_report::FluxReport;
use crate::metrics::Metrics;
use crate::registrar::Registrar;

/// The reconciler for a vendor that issues tokens on request. Licences have their own.
pub struct Context {
    pub output: Output,
    pub registrar: Arc<Registrar>,
    /// Whether a setting names the vendor, which is the consent to replace another vendor's token.
    pub vendor_is_chosen: bool,
    /// The last token seen to verify. With it, a repair does not depend on the vendor.
    pub last_verified: Mutex<Option<SecretString>>,
}

/// The Secret and the reports on it, whoever the vendor is.
pub struct Output {
    pub client: Client,
    pub applier: Applier,
    pub events: Events,
    pub metrics: Metrics,
    pub flux_report: FluxReport,
    pub layout: Layout,
    pub recheck_interval: Duration,
}
