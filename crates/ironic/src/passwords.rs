//! Checks API passwords against their hashes.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use operator_core::Key;
use operator_core::secrets::{self, SecretValue};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tracing::{Instrument, info_span};

use crate::error::Error;
use crate::htpasswd;

/// Runs bcrypt, but only once for each content of an Ironic's Secret.
pub struct Checker {
    verified: Mutex<HashMap<Key, String>>,
    runs: Counter,
}

impl Checker {
    pub fn new(runs: Counter) -> Self {
        let verified = Mutex::default();
        Self { verified, runs }
    }

    pub fn forget(&self, ironic: &Key) {
        self.verified.lock().remove(ironic);
    }

    pub fn remember(&self, ironic: &Key, secret: &Secret) {
        let content = secrets::content_hash(secret);
        self.verified.lock().insert(ironic.clone(), content);
    }

    /// A new `htpasswd`, if the Secret needs one.
    pub async fn renewed(
        &self,
        ironic: &Key,
        secret: &Secret,
    ) -> Result<Option<SecretValue>, Error> {
        if self.verified.lock().get(ironic) == Some(&secrets::content_hash(secret)) {
            return Ok(None);
        }
        self.runs.inc();
        let (name, copy) = (secret.name_any(), secret.clone());
        let work = tokio::task::spawn_blocking(move || htpasswd::renewed(&copy));
        let line = work.instrument(info_span!("bcrypt")).await?;
        let line = line.map_err(|cause| Error::Credentials { name, cause })?;
        if line.is_none() {
            self.remember(ironic, secret);
        }
        Ok(line)
    }
}
