//! One pass over one Ironic.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use operator_core::controller::Next;
use operator_core::{Key, finalizers};

use crate::api::Ironic;
use crate::apply::{Progress, Writer};
use crate::build::build;
use crate::context::Context;
use crate::error::Error;
use crate::linked::{self, Content, Role};
use crate::names::{FINALIZER, Names};
use crate::read::{Inputs, read};
use crate::validate::validate;
use crate::{adoption, credentials, ownership, report};

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Error> {
    match context.ironics.try_get(&key) {
        Ok(None) => context.forget(&key),
        Ok(Some(ironic)) if ironic.metadata.deletion_timestamp.is_some() => {
            finalize(&context, &ironic.metadata).await?;
        }
        Ok(Some(mut ironic)) => {
            keep_spec_change(&context, &ironic).await?;
            let outcome = Box::pin(converge(&context, &mut ironic)).await;
            report::pass(&context, &ironic, outcome).await?;
        }
        Err(object) if object.metadata.deletion_timestamp.is_some() => {
            finalize(&context, &object.metadata).await?;
        }
        Err(object) => {
            let error = Error::Undecodable(Arc::clone(&object));
            return Err(report::failure(&context, &object.metadata, error).await);
        }
    }
    Ok(Next::Wait)
}

/// The report is about to erase the only sign that the spec has changed since upstream's time.
async fn keep_spec_change(context: &Context, ironic: &Ironic) -> Result<(), Error> {
    if adoption::spec_changed(ironic) {
        Writer::new(context, &ironic.metadata)
            .release_workloads()
            .await?;
    }
    Ok(())
}

/// Leaves the latest version of the Ironic in `ironic`, on every way out.
async fn converge(context: &Context, ironic: &mut Arc<Ironic>) -> Result<Progress, Error> {
    claim(context, ironic).await?;
    let (given, settings) = (Arc::clone(ironic), &context.settings);

    let mut inputs = read(context, &given).await?;
    if let Ok(to) = settings.version(&given.spec)
        && let Some(from) = inputs.history(&given).downgrade_from(to)
    {
        return Err(Error::Downgrade { from, to });
    }
    let running = inputs.workload();
    let valid = validate(&given, &inputs.contents, running, settings).map_err(Error::Invalid)?;
    inputs.require_links()?;

    provide_secrets(context, ironic, &mut inputs).await?;
    let children = build(&valid, &inputs.contents, settings);
    Writer::new(context, &given.metadata)
        .apply(&children, inputs.history(&given), valid.version())
        .await
}

/// Settles what happens at deletion. It comes first, since an invalid Ironic can be deleted too.
#[tracing::instrument(skip_all)]
async fn claim(context: &Context, ironic: &mut Arc<Ironic>) -> Result<(), Error> {
    let links = linked::links(Names(&ironic.name_any()), &ironic.spec);
    let adopted = links.iter().filter(|_| context.adopt_secrets);
    let adopted: Vec<_> = adopted.map(|link| link.name.as_str()).collect();
    ownership::release(context, &ironic.metadata, &adopted).await?;
    // Nothing is made before the credentials, and the write that names those adds the finalizer too.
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

/// Works from the metadata alone, so that no spec can keep an Ironic from being deleted.
#[tracing::instrument(skip_all)]
async fn finalize(context: &Context, ironic: &ObjectMeta) -> Result<(), Error> {
    if !finalizers::has(ironic, FINALIZER) {
        return Ok(());
    }
    let cleanup = async {
        if !context.adopt_secrets {
            ownership::release(context, ironic, &[]).await?;
        }
        Writer::new(context, ironic)
            .remove_networking_service()
            .await?;
        Ok(finalizers::remove::<Ironic>(&context.client, ironic, FINALIZER).await?)
    };
    match cleanup.await {
        Ok(()) => Ok(()),
        Err(error) => Err(report::failure(context, ironic, error).await),
    }
}
