//! The Secrets that the operator creates for the networking service and Bare Metal Operator fills.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use operator_core::apply::{ApplyError, Claim};
use operator_core::{Key, ownership, secrets};

use super::Writer;
use crate::api::Ironic;
use crate::error::Error;
use crate::linked::{self, Link};
use crate::names::MANAGED_LABEL;
use crate::reconcile::build;

impl Writer<'_> {
    pub async fn create_switch_secret(
        &self,
        ironic: &Ironic,
        link: &Link,
    ) -> Result<Secret, Error> {
        let initial = build::secrets::switch_secret(ironic, link);
        let stored = secrets::ensure(&self.context.client, &initial).await?;
        self.context.secrets.invalidate(&Key::of(&stored));
        if !self.claim().permits(&stored.metadata) {
            return Err(ApplyError::NotOwned(format!("Secret {}", Key::of(&stored))).into());
        }
        Ok(stored)
    }

    /// Deletes the generated switch Secrets that `user`'s spec does not use, or all of them if
    /// `user` is `None`.
    pub(super) async fn remove_switch_secrets(&self, user: Option<&Ironic>) -> Result<(), Error> {
        let links = user.map_or_else(Vec::new, |ironic| linked::links(self.names(), &ironic.spec));
        for secret in self.context.secrets_owned_by(self.uid) {
            let unused = links.iter().all(|link| link.name != secret.name_any());
            if unused && Claim::Labelled(MANAGED_LABEL, "true").covers(&secret.metadata) {
                let client = &self.context.client;
                ownership::delete::<Secret>(client, &secret.metadata, self.claim()).await?;
            }
        }
        Ok(())
    }
}
