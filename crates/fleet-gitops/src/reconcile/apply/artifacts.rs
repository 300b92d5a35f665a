//! The Secret that tells Fleet where a Bundle's OCI artifact is. It is named after the artifact, so
//! Bundles with the same files share one Secret and each of them owns it.

use std::sync::Arc;

use bundle_builder::OciStorage;
use fleet_bundle::Footprint;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Resource};
use operator_core::apply::ApplyError;
use operator_core::error::ApiError;
use operator_core::objects;
use operator_core::ownership::{self, Claim};

use super::bundles::Bundles;
use crate::api::{self, Text, keys};
use crate::builder::Storage;
use crate::credentials::oci;

/// Half of what the API server allows for all annotations: over 5,000 objects.
const MAX_FOOTPRINT_BYTES: usize = 128 * 1024;
const CLAIM: Claim<'static> = Claim::Labelled(keys::INTERNAL_SECRET, "true");

impl Bundles<'_> {
    /// Tells Fleet where the artifact `id` of a stored Bundle is.
    pub async fn link_artifact(
        &self,
        id: &str,
        bundle: &ObjectMeta,
        storage: &Storage,
        footprint: &Footprint,
    ) -> Result<(), ApplyError> {
        let owner = OwnerReference {
            api_version: api::Bundle::api_version(&()).into(),
            kind: api::Bundle::kind(&()).into(),
            name: bundle.name.text().into(),
            uid: bundle.uid.text().into(),
            ..OwnerReference::default()
        };
        let footprint =
            Some(footprint.to_string()).filter(|text| text.len() <= MAX_FOOTPRINT_BYTES);
        let desired = Secret {
            metadata: ObjectMeta {
                name: Some(id.into()),
                namespace: bundle.namespace.clone(),
                labels: Some([(keys::INTERNAL_SECRET.into(), "true".into())].into()),
                annotations: footprint.map(|text| [(keys::FOOTPRINT.into(), text)].into()),
                owner_references: Some(vec![owner.clone()]),
                ..ObjectMeta::default()
            },
            type_: Some(oci::SECRET_TYPE.into()),
            data: Some(oci::data_for_fleet(&storage.secret, &storage.registry)),
            ..Secret::default()
        };
        let edit = |secret: &mut Secret| {
            secret.data.clone_from(&desired.data);
            let annotations = secret.metadata.annotations.get_or_insert_default();
            annotations.extend(desired.metadata.annotations.clone().unwrap_or_default());
            let owners = secret.metadata.owner_references.get_or_insert_default();
            if owners.iter().all(|other| other.uid != owner.uid) {
                owners.push(owner.clone());
            }
        };
        let live = self.artifact_secret(id).await?;
        self.applier
            .create_or_update(&desired, live, CLAIM, edit)
            .await?;
        Ok(())
    }

    /// Removes a Bundle from the owners of the artifact `id`. If no other Bundle uses the artifact,
    /// returns its registry, so that the caller can delete it.
    pub async fn unlink_artifact(
        &self,
        id: &str,
        bundle: &ObjectMeta,
    ) -> Result<Option<OciStorage>, ApplyError> {
        let is_own = |owner: &OwnerReference| owner.uid == bundle.uid.text();
        let Some(secret) = self.artifact_secret(id).await? else {
            return Ok(None);
        };
        let owners = secret.metadata.owner_references.as_deref();
        if matches!(owners, Some([only]) if is_own(only)) {
            let is_gone = ownership::delete::<Secret>(self.client, &secret.metadata, CLAIM).await?;
            let is_unused = is_gone && !self.is_in_any_namespace(id).await?;
            return Ok(oci::storage(&secret).ok().filter(|_| is_unused));
        }
        let edit = |secret: &mut Secret| {
            let owners = secret.metadata.owner_references.iter_mut();
            owners.for_each(|owners| owners.retain(|owner| !is_own(owner)));
        };
        let live = Some(Arc::clone(&secret));
        self.applier
            .create_or_update(&*secret, live, CLAIM, edit)
            .await?;
        Ok(None)
    }

    /// Which objects the artifact deploys, if that was noted when it was stored.
    pub async fn footprint_of_artifact(&self, id: &str) -> Result<Option<Footprint>, ApplyError> {
        let secret = self.artifact_secret(id).await?;
        Ok(secret.and_then(|secret| {
            Footprint::parse(secret.metadata.annotations.as_ref()?.get(keys::FOOTPRINT)?)
        }))
    }

    /// Whether a Bundle in any namespace uses the artifact. Namespaces may share a registry, where
    /// the same files give the same artifact.
    async fn is_in_any_namespace(&self, id: &str) -> Result<bool, ApiError> {
        let named =
            ListParams::default().fields(&format!("metadata.name={id},type={}", oci::SECRET_TYPE));
        let secrets = Api::<Secret>::all(self.client.clone())
            .list_metadata(&named)
            .await;
        let secrets =
            secrets.map_err(|error| ApiError::new(format!("list the Secrets {id}"), error))?;
        // Ignore the copies that Fleet makes in each cluster's namespace, which belong to
        // BundleDeployments.
        let mut owners = secrets.iter().flat_map(kube::ResourceExt::owner_references);
        Ok(owners.any(|owner| owner.kind == api::Bundle::kind(&())))
    }

    async fn artifact_secret(&self, id: &str) -> Result<Option<Arc<Secret>>, ApplyError> {
        Ok(objects::get(self.client, &self.gitrepo.sibling(id))
            .await?
            .map(Arc::new))
    }
}
