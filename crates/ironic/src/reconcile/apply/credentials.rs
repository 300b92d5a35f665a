//! Keeps the API credentials: generates them if the spec names none, and keeps `htpasswd` in step.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use kube::{Resource, ResourceExt};
use operator_core::apply::{ApplyError, Claim};
use operator_core::events::Event;
use operator_core::secrets::{self, SecretValue};
use operator_core::{Key, finalizers, objects};
use serde_json::json;

use super::ownership;
use crate::api::Ironic;
use crate::context::Context;
use crate::error::Error;
use crate::names::{CREDENTIALS_VOLUME, FINALIZER};
use crate::reconcile::build;
use crate::{htpasswd, pods};

const PASSWORD_LENGTH: usize = 32;

/// Returns the Secret with an `htpasswd` that matches its password. Pods are built from the result,
/// so a new password restarts them once, and not again when its hash is written.
pub async fn hashed(
    context: &Context,
    ironic: &Key,
    secret: Arc<Secret>,
) -> Result<Arc<Secret>, Error> {
    let Some(line) = context.checker.renewed(ironic, &secret).await? else {
        return Ok(secret);
    };
    let key = Key::of(&*secret);
    let patch = json!({
        "metadata": {"resourceVersion": secret.metadata.resource_version},
        "data": {htpasswd::KEY: line.to_data()},
    });
    let stored = objects::merge(&context.client, &key, &patch).await;
    context.secrets.invalidate(&key);
    let stored = stored?;
    context.checker.remember(ironic, &stored);
    Ok(Arc::new(stored))
}

/// Finds or creates the generated Secret, and names it in the spec, where clients look for it.
///
/// An earlier one is used again, so a deployment tool that resets the field changes no password.
pub async fn generate(
    context: &Context,
    ironic: &mut Arc<Ironic>,
    running: Option<&PodTemplateSpec>,
) -> Result<Arc<Secret>, Error> {
    let key = Key::of(&**ironic);
    let secret = match earlier(context, ironic, running).await? {
        Some(secret) => secret,
        None => create(context, ironic).await?,
    };
    let mut patch = finalizers::patch_to_add(&ironic.metadata, FINALIZER);
    patch["spec"] = json!({"apiCredentialsName": secret.name_any()});
    let stored = objects::merge(&context.client, &key, &patch).await?;
    context.ironics.remember(&stored);
    *ironic = Arc::new(stored);
    Ok(Arc::new(secret))
}

async fn earlier(
    context: &Context,
    ironic: &Ironic,
    running: Option<&PodTemplateSpec>,
) -> Result<Option<Secret>, Error> {
    let pod = running.and_then(|template| template.spec.as_ref());
    let in_use = pod.and_then(|pod| pods::mounted_secret(pod, CREDENTIALS_VOLUME));
    let owned = context.secrets_owned_by(&ironic.uid().unwrap_or_default());
    // Upstream can leave several generated Secrets behind, so prefer the one in use.
    let generated = owned
        .iter()
        .filter(|secret| ownership::is_generated(&secret.metadata, &ironic.metadata))
        .max_by_key(|secret| secret.metadata.name.as_deref() == in_use);
    match generated {
        Some(secret) => Ok(objects::get(&context.client, &Key::of(&**secret)).await?),
        None => Ok(None),
    }
}

async fn create(context: &Context, ironic: &Ironic) -> Result<Secret, Error> {
    let (key, mut secret) = (Key::of(ironic), build::secrets::credentials(ironic));
    let put = |secret: &mut Secret, entry: &str, value: &SecretValue| {
        let data = secret.data.get_or_insert_default();
        data.insert(entry.to_owned(), value.to_data());
    };
    put(
        &mut secret,
        "password",
        &SecretValue::generate(PASSWORD_LENGTH)?,
    );
    if let Some(line) = context.checker.renewed(&key, &secret).await? {
        put(&mut secret, htpasswd::KEY, &line);
    }
    context.checker.remember(&key, &secret);

    let stored = secrets::ensure(&context.client, &secret).await?;
    context.secrets.remember(&stored);
    if !Claim::OwnedBy(&ironic.uid().unwrap_or_default()).permits(&stored.metadata) {
        return Err(ApplyError::NotOwned(format!("Secret {}", Key::of(&stored))).into());
    }
    if stored.data == secret.data {
        let note = format!("generated API credentials in Secret {}", stored.name_any());
        let event = Event::normal("APISecretCreated", note);
        context.events.publish(&ironic.object_ref(&()), event).await;
    }
    Ok(stored)
}
