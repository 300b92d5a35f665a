//! Stores the ImageScans of a GitRepo's Bundles.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::Resource;
use kube::api::{ListParams, ObjectMeta, TypeMeta};
use operator_core::apply::ApplyError;
use operator_core::error::ApiError;
use operator_core::{Key, objects, ownership};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bundles::{Bundle, Bundles, claim, typed};
use super::inventory;
use crate::api;

/// An ImageScan with its whole spec, of which the usual type knows one field.
#[derive(Resource, Clone, Debug, Deserialize, Serialize)]
#[resource(inherit = api::ImageScan)]
struct WholeScan {
    #[serde(flatten)]
    types: Option<TypeMeta>,
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

impl Bundles<'_> {
    /// Fails if someone else's ImageScan has the name of one of these.
    pub async fn check_scans(&self, built: &Bundle) -> Result<(), ApplyError> {
        for scan in &built.image_scans {
            let key = self.gitrepo.sibling(&scan.name);
            let live = objects::get::<WholeScan>(self.client, &key).await?;
            if live.is_some_and(|live| !claim(&self.gitrepo).permits(&live.metadata)) {
                return Err(ApplyError::NotOwned(format!("ImageScan {key}")));
            }
        }
        Ok(())
    }

    pub async fn put_scans(&self, built: &Bundle) -> Result<(), ApplyError> {
        for manifest in built.image_scan_manifests() {
            let desired: WholeScan = typed(built, manifest)?;
            let live = objects::get::<WholeScan>(self.client, &Key::of(&desired)).await?;
            let edit = |scan: &mut WholeScan| {
                scan.metadata.labels.clone_from(&desired.metadata.labels);
                scan.metadata
                    .annotations
                    .clone_from(&desired.metadata.annotations);
                scan.spec.clone_from(&desired.spec);
            };
            let (live, claim) = (live.map(Arc::new), claim(&self.gitrepo));
            self.applier
                .create_or_update(&desired, live, claim, edit)
                .await?;
        }
        Ok(())
    }

    /// Deletes the ImageScans that are no longer wanted, which would otherwise keep pushing
    /// commits.
    pub async fn prune_scans(&self, wanted: &BTreeSet<&String>) -> Result<(), ApiError> {
        let (client, gitrepo) = (self.client, &self.gitrepo);
        for (name, scan) in
            inventory::list::<api::ImageScan>(client, gitrepo, ListParams::default()).await?
        {
            if !wanted.contains(&name) {
                ownership::delete::<api::ImageScan>(client, &scan, claim(gitrepo)).await?;
            }
        }
        Ok(())
    }
}
