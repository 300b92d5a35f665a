//! Decides which Secrets are deleted with their Ironic: the generated ones, and a user's only with
//! `--adopt-secrets`.

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::apply::Claim;
use operator_core::{Key, objects};
use serde_json::{Value, json};

use crate::api::{Ironic, SourceKind};
use crate::context::Context;
use crate::error::Error;
use crate::linked::Link;
use crate::names::{CONSENT_LABEL, Names};

/// Whether a Secret that the Ironic owns holds credentials that either operator generated.
pub fn is_generated(secret: &ObjectMeta, ironic: &ObjectMeta) -> bool {
    let names = Names(ironic.name.as_deref().unwrap_or_default());
    secret.generate_name == Some(names.credentials_prefix())
}

/// Removes the Ironic's owner reference, which upstream adds, from users' Secrets, except those in
/// `adopted`.
pub async fn release(
    context: &Context,
    ironic: &ObjectMeta,
    adopted: &[&str],
) -> Result<(), Error> {
    let uid = ironic.uid.as_deref().unwrap_or_default();
    for secret in context.secrets_owned_by(uid) {
        let secret = &secret.metadata;
        let stays = is_generated(secret, ironic)
            || Claim::ControlledBy(uid).covers(secret)
            || adopted.contains(&secret.name.as_deref().unwrap_or_default());
        if !stays {
            let owners = secret.owner_references.iter().flatten();
            let others: Vec<_> = owners.filter(|owner| owner.uid != uid).collect();
            edit(context, secret, json!({"ownerReferences": others})).await?;
        }
    }
    Ok(())
}

/// For `--adopt-secrets`: labels a user's Secret, and makes the Ironic an owner of it.
pub async fn adopt(
    context: &Context,
    ironic: &Ironic,
    link: &Link,
    secret: &ObjectMeta,
) -> Result<(), Error> {
    if link.kind != SourceKind::Secret || !link.role.needs_consent() {
        return Ok(());
    }
    let shared = link.role.is_for_switches();
    let needs_owner = !shared && !Claim::OwnedBy(&ironic.uid().unwrap_or_default()).covers(secret);
    if !needs_owner && Claim::Labelled(CONSENT_LABEL, "true").covers(secret) {
        return Ok(());
    }
    let mut owners = secret.owner_references.clone().unwrap_or_default();
    owners.extend(ironic.owner_ref(&()).filter(|_| needs_owner));
    let changes = json!({"labels": {CONSENT_LABEL: "true"}, "ownerReferences": owners});
    edit(context, secret, changes).await
}

async fn edit(context: &Context, secret: &ObjectMeta, mut metadata: Value) -> Result<(), Error> {
    let key = Key::from(secret);
    metadata["resourceVersion"] = json!(secret.resource_version);
    let stored =
        objects::merge::<Secret>(&context.client, &key, &json!({"metadata": metadata})).await;
    context.secrets.invalidate(&key);
    match stored {
        Ok(stored) => {
            let metadata = kube::core::PartialObjectMetaExt::into_response_partial(stored.metadata);
            context.labelled_secrets.remember(&metadata);
            Ok(())
        }
        Err(error) if error.is_not_found() => Ok(()),
        Err(error) => Err(error.into()),
    }
}
