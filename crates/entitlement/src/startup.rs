//! What every replica does, leader or not.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::Client;
use operator_core::backoff::Backoff;
use operator_core::error::{Failure, Retry};
use operator_core::events::{Event, Events};
use operator_core::{objects, secrets, trace};
use tokio::time::timeout;
use tracing::{Instrument, info_span};

use crate::api::Layout;
use crate::error::{Error, StartError};
use crate::reconcile::{read_installation, report_registration};
use crate::registrar::Registrar;

const PREPARE_DEADLINE: Duration = Duration::from_secs(15);

/// Creates the Secret if there is none, and returns the installation.
///
/// An existing one is left to the leader, so that a standby with other settings changes nothing.
pub async fn prepare(client: &Client, layout: &Layout) -> Result<String, StartError> {
    let steps = async {
        let installation = read_installation(client, &layout.key.namespace).await?;
        if objects::get::<Secret>(client, &layout.key).await?.is_none() {
            secrets::ensure(client, &layout.build(None)).await?;
        }
        Ok::<_, Error>(installation)
    };
    let finished = timeout(PREPARE_DEADLINE, steps).await;
    Ok(finished.map_err(|_| StartError::PrepareTimeout(PREPARE_DEADLINE))??)
}

/// Registers this process whatever is stored, which is how AWS meters a pod and checks its
/// subscription. It keeps trying until the vendor agrees.
pub async fn register(
    registrar: Arc<Registrar>,
    installation: String,
    events: Events,
    secret: ObjectReference,
    backoff: Backoff,
) {
    let mut failures = 0_u32;
    loop {
        let attempt = async {
            match registrar.register(&installation).await {
                Ok(registration) => {
                    trace::keep();
                    report_registration(&events, &secret, &registration).await;
                    None
                }
                Err(failure) => {
                    events.publish_once(&secret, Event::failure(&failure)).await;
                    Some(failure)
                }
            }
        };
        let span = info_span!(
            "startup",
            kind = secret.kind,
            namespace = secret.namespace,
            name = secret.name
        );
        let Some(failure) = attempt.instrument(span).await else {
            return;
        };
        failures = failures.saturating_add(1);
        let delay = match failure.retry() {
            Retry::Wait(delay) => delay,
            Retry::Conflict | Retry::Backoff | Retry::Stall => backoff.delay(failures),
        };
        registrar.pause(delay).await;
    }
}
