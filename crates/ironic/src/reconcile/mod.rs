//! The steps of one reconcile of one Ironic.

mod apply;
pub mod build;
mod diagnose;
mod read;
mod report;
mod upgrade;
pub mod validate;

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use operator_core::conditions::{self, Finding, READY};
use operator_core::controller::Next;
use operator_core::error::{Failure, describe};
use operator_core::events::Event;
use operator_core::reconcile::{Lookup, ResourceReconciler};
use operator_core::{Key, finalizers};

use self::apply::{Progress, Writer, credentials, ownership};
use self::build::build;
use self::diagnose::diagnose;
use self::read::{Inputs, read};
use self::report::Findings;
use self::validate::validate;
use crate::api::{Ironic, IronicStatus};
use crate::context::Context;
use crate::error::Error;
use crate::linked::{self, Content, Role};
use crate::names::{FINALIZER, Names};
use crate::timeline::Step;

impl ResourceReconciler for Context {
    type Object = Ironic;
    type Status = IronicStatus;
    type Findings = Findings;
    type Error = Error;

    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    async fn get(&self, key: &Key) -> Result<Lookup<Ironic>, Error> {
        Ok(self.ironics.try_get(key))
    }

    async fn converge(
        &self,
        ironic: &mut Arc<Ironic>,
        findings: &mut Findings,
    ) -> Result<Next, Error> {
        self.timeline.enter(ironic);
        let outcome = Box::pin(converge(self, ironic, findings)).await;
        // Only these errors end the change's trace. After any other, the same change continues once
        // the cause is fixed.
        if let Err(
            error @ (Error::Invalid(_)
            | Error::Downgrade { .. }
            | Error::Migration { .. }
            | Error::Rollout(_)),
        ) = &outcome
        {
            self.timeline.advance(
                &Key::of(&**ironic),
                &Step::Failed(error.reason(), &describe(error)),
            );
        }
        let held = findings.progress.held_restart.as_ref();
        outcome.map(|()| held.map_or(Next::Wait, |held| Next::After(held.time_left)))
    }

    /// Works from the metadata alone, so that no spec can keep an Ironic from being deleted.
    #[tracing::instrument(skip_all)]
    async fn finalize(&self, ironic: &ObjectMeta, _: Option<&Ironic>) -> Result<Next, Error> {
        if !self.adopt_secrets {
            ownership::release(self, ironic, &[]).await?;
        }
        // `kubectl delete --cascade=orphan` asks for the children to stay.
        if !finalizers::has(ironic, "orphan") {
            let writer = Writer::new(self, ironic);
            writer.remove_networking_service().await?;
        }
        Ok(Next::Wait)
    }

    fn report(
        &self,
        ironic: &ObjectMeta,
        _: Option<&Ironic>,
        findings: &Findings,
        failure: Option<&Error>,
        status: &mut IronicStatus,
    ) -> Vec<Event> {
        report::report(ironic.generation, findings, failure, status)
    }

    fn conditions(status: &IronicStatus) -> Vec<Finding<'_>> {
        conditions::findings(&status.conditions)
    }

    fn reported(&self, ironic: &Ironic, findings: &Findings) {
        self.ironics.remember(ironic);
        let is_ready = |status: &IronicStatus| conditions::is_true(&status.conditions, READY);
        let held = findings
            .progress
            .held_restart
            .as_ref()
            .map(|_| "waiting for hosts before a restart");
        match findings.progress.waiting_for.as_deref().or(held) {
            Some(what) => self
                .timeline
                .advance(&Key::of(ironic), &Step::Waiting(what)),
            None if ironic.status.as_ref().is_some_and(is_ready) => {
                self.timeline.advance(&Key::of(ironic), &Step::Ready);
            }
            None => {}
        }
    }

    fn forget(&self, key: &Key) {
        self.secrets.forget(key);
        self.config_maps.forget(key);
        self.checker.forget(key);
        self.timeline.forget(key);
    }
}

async fn converge(
    context: &Context,
    ironic: &mut Arc<Ironic>,
    findings: &mut Findings,
) -> Result<(), Error> {
    findings.spec_unrecorded = true;
    let writer = Writer::new(context, &ironic.metadata);
    writer.record_spec(ironic).await?;
    findings.spec_unrecorded = false;
    claim(context, ironic).await?;

    let given = Arc::clone(ironic);
    let mut inputs = read(context, &given).await?;
    let settings = &context.settings.keeping(inputs.history(&given).installed());
    findings.notices = report::notices(&given.spec, &inputs.contents, settings);
    if let Ok(to) = settings.version(&given.spec) {
        if let Some(from) = inputs.history(&given).downgrade_from(to) {
            return Err(Error::Downgrade { from, to });
        }
        findings.requested = Some(to);
    }
    let running = inputs.workload();
    let valid = validate(&given, &inputs.contents, running, settings).map_err(Error::Invalid)?;
    inputs.require_links()?;
    let faults = linked::faults(&given.spec, &inputs.contents);
    if !faults.is_empty() {
        return Err(Error::Unusable(faults));
    }

    provide_secrets(context, ironic, &mut inputs).await?;
    let children = build(&valid, &inputs.contents, settings);
    let (writer, history) = (
        Writer::new(context, &given.metadata),
        inputs.history(&given),
    );
    let apply = writer.apply(&children, &inputs.contents, history, valid.version());
    let applied = Box::pin(apply).await;
    if matches!(
        applied,
        Ok(Progress {
            waiting_for: Some(_),
            ..
        }) | Err(Error::Migration { .. } | Error::Rollout(_))
    ) {
        findings.trouble = diagnose(context, ironic, children.jobs.as_ref()).await;
    }
    findings.progress = applied?;
    Ok(())
}

/// Sets the finalizer and the Secrets' owner references. This runs before validation, since an
/// invalid Ironic can be deleted too.
#[tracing::instrument(skip_all)]
async fn claim(context: &Context, ironic: &mut Arc<Ironic>) -> Result<(), Error> {
    let links = linked::links(Names(&ironic.name_any()), &ironic.spec);
    let adopted = links.iter().filter(|_| context.adopt_secrets);
    let adopted: Vec<_> = adopted.map(|link| link.name.as_str()).collect();
    ownership::release(context, &ironic.metadata, &adopted).await?;
    // The patch that names the generated credentials adds the finalizer too, and no other child is
    // created before that.
    if ironic.spec.api_credentials_name.is_empty() {
        return Ok(());
    }
    if let Some(stored) = finalizers::add(&context.client, &ironic.metadata, FINALIZER).await? {
        context.ironics.remember(&stored);
        *ironic = Arc::new(stored);
    }
    Ok(())
}

/// The pods carry digests of these Secrets, so they are settled before anything is built.
#[tracing::instrument(name = "secrets", skip_all)]
async fn provide_secrets(
    context: &Context,
    ironic: &mut Arc<Ironic>,
    inputs: &mut Inputs,
) -> Result<(), Error> {
    let secret = match inputs.credentials.take() {
        Some(secret) => secret,
        None => credentials::generate(context, ironic, inputs.running.as_ref()).await?,
    };
    let secret = credentials::hashed(context, &Key::of(&**ironic), secret).await?;
    inputs
        .contents
        .insert(Role::Api, Content::of_secret(&secret));

    let writer = Writer::new(context, &ironic.metadata);
    for (link, object) in &inputs.links {
        match object {
            None => {
                let created = writer.create_switch_secret(ironic, link).await?;
                inputs
                    .contents
                    .insert(link.role, Content::of_secret(&created));
            }
            Some(object) if context.adopt_secrets => {
                ownership::adopt(context, ironic, link, object).await?;
            }
            Some(_) => {}
        }
    }
    Ok(())
}
