//! Shows the state in Events, a gauge and the FluxReport.

use k8s_openapi::api::core::v1::ObjectReference;
use operator_core::error::{ApiError, Failure};
use operator_core::events::{Event, Events};
use tracing::instrument;

use crate::error::Error;
use crate::flux_report::FluxReport;
use crate::metrics::Metrics;
use crate::vendor::{InvalidToken, Registration};

const VERIFYING: &str = "Verifying";
const REGISTERING: &str = "Registering";
const RECONCILING: &str = "Reconciling";

/// What a pass found and did, also when it then failed.
#[derive(Default)]
pub struct Findings {
    pub invalid: Option<InvalidToken>,
    pub registered: Option<Registration>,
    pub wrote: bool,
}

pub struct Reporter {
    pub secret: ObjectReference,
    pub events: Events,
    pub metrics: Metrics,
    pub flux_report: FluxReport,
}

impl Reporter {
    #[instrument(name = "report", skip_all)]
    pub async fn report(&self, findings: &Findings, failure: Option<&Error>) {
        if failure.is_some_and(|failure| failure.reason() == ApiError::CONFLICT) {
            return;
        }
        // A failed read says nothing about the token.
        if !matches!(failure, Some(Error::Api(_))) {
            self.metrics.set_valid(failure.is_none());
        }
        if findings.wrote {
            self.flux_report.refresh().await;
        }
        if let Some(why) = findings.invalid {
            let note = format!("The stored token must be replaced, because {why}");
            let event = Event::warning("TokenInvalid", note).action(VERIFYING);
            self.events.publish_once(&self.secret, event).await;
        }
        match failure {
            // There is nowhere to put an Event.
            Some(Error::NamespaceMissing(_)) => {}
            Some(failure) => {
                let event = Event::failure(failure).action(RECONCILING);
                self.events.publish_once(&self.secret, event).await;
            }
            None => self.report_success(findings).await,
        }
    }

    async fn report_success(&self, findings: &Findings) {
        self.events.reset(&self.secret, VERIFYING);
        self.events.reset(&self.secret, RECONCILING);
        if let Some(registration) = &findings.registered {
            registered(&self.events, &self.secret, registration).await;
        } else if findings.wrote {
            let event = Event::normal("Repaired", "Restored the vendor and the verified token");
            let event = event.action("Repairing");
            self.events.publish(&self.secret, event).await;
        }
    }
}

pub async fn registered(events: &Events, secret: &ObjectReference, registration: &Registration) {
    let event = Event::normal("Registered", "The vendor issued a token, and it verifies");
    events.publish(secret, event.action(REGISTERING)).await;
    if let Some(at) = registration.key_retired_at {
        let note = format!(
            "The vendor retired this public key at {at}: \
             update --aws-public-key-file and --aws-public-key-version"
        );
        let event = Event::warning("KeyRetired", note).action(REGISTERING);
        events.publish(secret, event).await;
    }
}
