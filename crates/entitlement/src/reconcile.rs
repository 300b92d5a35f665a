//! One pass: make the Secret hold our vendor and a verified token.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use operator_core::apply::{Applier, Claim, Effect};
use operator_core::controller::Next;
use parking_lot::Mutex;
use secrecy::SecretString;
use tracing::{Instrument, info_span};

use crate::error::Error;
use crate::read::{self, Inputs};
use crate::registrar::Registrar;
use crate::report::{Findings, Reporter};
use crate::secret::{Layout, Stored};

pub struct Context {
    pub client: Client,
    pub layout: Layout,
    pub registrar: Arc<Registrar>,
    pub applier: Applier,
    pub reporter: Reporter,
    pub recheck_interval: Duration,
    /// The last token seen to verify. With it, a repair does not depend on the vendor.
    pub last_verified: Mutex<Option<SecretString>>,
}

pub async fn reconcile(context: Arc<Context>) -> Result<Next, Error> {
    let mut findings = Findings::default();
    let result = converge(&context, &mut findings).await;
    let failure = result.as_ref().err();
    context.reporter.report(&findings, failure).await;
    result.map(|()| Next::After(context.recheck_interval))
}

async fn converge(context: &Context, findings: &mut Findings) -> Result<(), Error> {
    let Inputs {
        installation,
        secret,
    } = read::inputs(&context.client, &context.layout.key).await?;

    let registrar = &context.registrar;
    let stored = info_span!("validate")
        .in_scope(|| Stored::check(secret.as_ref(), registrar.vendor(), &installation));
    match stored {
        Stored::Valid(token) => *context.last_verified.lock() = Some(token),
        Stored::Invalid(why) => findings.invalid = Some(why),
        Stored::Nothing => {}
    }
    let known = context.last_verified.lock().clone();
    let known = known.filter(|token| registrar.accepts(token, &installation));

    // What needs no vendor is repaired first, since the vendor may be slow or refuse.
    let secret = store(context, secret.map(Arc::new), known.as_ref(), findings).await?;
    if known.is_none() {
        let registration = registrar.register(&installation).await?;
        store(context, Some(secret), Some(&registration.token), findings).await?;
        *context.last_verified.lock() = Some(registration.token.clone());
        findings.registered = Some(registration);
    }
    Ok(())
}

async fn store(
    context: &Context,
    live: Option<Arc<Secret>>,
    token: Option<&SecretString>,
    findings: &mut Findings,
) -> Result<Arc<Secret>, Error> {
    let layout = &context.layout;
    if let Some(live) = &live {
        let needs_repair = layout.needs_repair(live, token);
        // Refused even before there is a token, because registering may start billing.
        if live.immutable == Some(true) && (needs_repair || token.is_none()) {
            return Err(Error::SecretImmutable(layout.key.clone()));
        }
        if !needs_repair {
            return Ok(Arc::clone(live));
        }
    }
    let desired = info_span!("build").in_scope(|| layout.build(token));
    let repair = |secret: &mut Secret| layout.repair(secret, token);
    let applied = context
        .applier
        .create_or_update(&desired, live, Claim::Named, repair)
        .instrument(info_span!("apply"))
        .await?;
    findings.wrote |= applied.effect != Effect::Unchanged;
    Ok(applied.object)
}
