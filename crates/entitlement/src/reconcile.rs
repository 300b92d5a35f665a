//! Makes the Secret hold our vendor and a verified token, and shows the outcome in Events, a gauge
//! and the FluxReport.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, ObjectReference, Secret};
use kube::Client;
use operator_core::apply::Effect;
use operator_core::controller::Next;
use operator_core::events::{Event, Events};
use operator_core::ownership::{self, Claim};
use operator_core::reconcile::Reconciler;
use operator_core::{Key, objects};
use secrecy::SecretString;
use tracing::{Instrument, info_span, instrument};

use crate::api::{Layout, Token};
use crate::context::Context;
use crate::error::Error;
use crate::vendor::{InvalidToken, Registration, Vendor};

const VERIFYING: &str = "Verifying";
const REGISTERING: &str = "Registering";
const RECONCILING: &str = "Reconciling";

/// The Secret is ours by name, since `--manager-name` reserves it. [`validate`] protects another
/// vendor's token.
pub const CLAIM: Claim<'static> = Claim::Named;

/// What a reconcile found and did, also when it then failed.
#[derive(Default)]
pub struct Findings {
    invalid: Option<InvalidToken>,
    registered: Option<Registration>,
    wrote: bool,
}

impl Reconciler for Context {
    type Findings = Findings;
    type Error = Error;

    async fn converge(&self, key: &Key, findings: &mut Findings) -> Result<Next, Error> {
        let (installation, secret) = read(&self.output.client, key).await?;
        let vendor = self.registrar.vendor();
        match validate(
            &self.output.layout,
            vendor,
            self.vendor_is_chosen,
            secret.as_ref(),
            &installation,
        )? {
            Token::Valid(token) => *self.last_verified.lock() = Some(token),
            Token::Invalid(why) => findings.invalid = Some(why),
            Token::Absent => {}
        }
        let known = self.last_verified.lock().clone();
        let known = known.filter(|token| self.registrar.accepts(token, &installation));

        // Repair what we can before asking the vendor, which may be slow or refuse.
        let secret = apply(self, secret.map(Arc::new), known.as_ref(), findings).await?;
        if known.is_none() {
            let registration = self.registrar.register(&installation).await?;
            apply(self, Some(secret), Some(&registration.token), findings).await?;
            *self.last_verified.lock() = Some(registration.token.clone());
            findings.registered = Some(registration);
        }
        Ok(Next::After(self.output.recheck_interval))
    }

    async fn report(&self, findings: Findings, failure: Option<&Error>) -> Result<(), Error> {
        let secret = self.output.layout.reference();
        // A failed read says nothing about the token.
        if !matches!(failure, Some(Error::Api(_))) {
            self.output.metrics.set_valid(failure.is_none());
        }
        if findings.wrote {
            self.output.flux_report.refresh().await;
        }
        if let Some(why) = findings.invalid {
            let note = format!("The stored token must be replaced, because {why}");
            let event = Event::warning("TokenInvalid", note).action(VERIFYING);
            self.output.events.publish_once(&secret, event).await;
        }
        match failure {
            // Without the namespace, there is nowhere to put an Event.
            Some(Error::NamespaceMissing(_)) => {}
            Some(failure) => {
                let event = Event::failure(failure).action(RECONCILING);
                self.output.events.publish_once(&secret, event).await;
            }
            None => report_success(&self.output.events, &secret, &findings).await,
        }
        Ok(())
    }
}

/// Reconciles are rare, so they ask the API server and never act on a stale cache.
#[instrument(skip_all)]
pub async fn read(client: &Client, secret: &Key) -> Result<(String, Option<Secret>), Error> {
    let installation = read_installation(client, &secret.namespace).await?;
    Ok((installation, objects::get(client, secret).await?))
}

/// The UID of the namespace, which is what a token is tied to.
pub async fn read_installation(client: &Client, namespace: &str) -> Result<String, Error> {
    objects::get::<Namespace>(client, &Key::cluster(namespace))
        .await?
        .filter(|found| found.metadata.deletion_timestamp.is_none())
        .and_then(|found| found.metadata.uid)
        .ok_or_else(|| Error::NamespaceMissing(namespace.into()))
}

#[instrument(skip_all)]
fn validate(
    layout: &Layout,
    vendor: &dyn Vendor,
    vendor_is_chosen: bool,
    secret: Option<&Secret>,
    installation: &str,
) -> Result<Token, Error> {
    let token = Token::check(secret, vendor, installation);
    if let (Some(secret), Token::Invalid(why)) = (secret, &token)
        && !vendor_is_chosen
        && layout.is_another_vendors(secret, *why)
    {
        return Err(Error::OtherVendor(layout.key.clone()));
    }
    Ok(token)
}

async fn apply(
    context: &Context,
    live: Option<Arc<Secret>>,
    token: Option<&SecretString>,
    findings: &mut Findings,
) -> Result<Arc<Secret>, Error> {
    let layout = &context.output.layout;
    if let Some(live) = &live {
        let needs_repair = layout.needs_repair(live, token);
        // Fail on an unwritable Secret before registering, because registering may start billing.
        if needs_repair || token.is_none() {
            check_writable(&layout.key, live)?;
        }
        if !needs_repair {
            return Ok(Arc::clone(live));
        }
    }
    let desired = info_span!("build").in_scope(|| layout.build(token));
    let repair = |secret: &mut Secret| layout.repair(secret, token);
    let applied = context
        .output
        .applier
        .create_or_update(&desired, live, CLAIM, repair)
        .instrument(info_span!("apply"))
        .await?;
    findings.wrote |= applied.effect != Effect::Unchanged;
    Ok(applied.object)
}

pub fn check_writable(key: &Key, secret: &Secret) -> Result<(), Error> {
    if !CLAIM.permits(&secret.metadata) {
        let owner = ownership::owner_name(&secret.metadata).unwrap_or_default();
        Err(Error::NotOwned(key.clone(), owner))
    } else if secret.immutable == Some(true) {
        Err(Error::SecretImmutable(key.clone()))
    } else {
        Ok(())
    }
}

async fn report_success(events: &Events, secret: &ObjectReference, findings: &Findings) {
    events.reset(secret, VERIFYING);
    events.reset(secret, RECONCILING);
    if let Some(registration) = &findings.registered {
        report_registration(events, secret, registration).await;
    } else if findings.wrote {
        let event = Event::normal("Repaired", "Restored the vendor and the verified token");
        events.publish(secret, event.action("Repairing")).await;
    }
}

pub async fn report_registration(
    events: &Events,
    secret: &ObjectReference,
    registration: &Registration,
) {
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
