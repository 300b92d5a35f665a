//! Reads and writes one Bundle with its values Secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource};
use operator_core::apply::{Applier, ApplyError};
use operator_core::error::ApiError;
use operator_core::ownership::{self, Claim};
use operator_core::{Key, objects};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::api::{self, Shard, Text, keys};

pub type Bundle = fleet_bundle::Bundle<Spec>;

/// A Bundle's spec, with each field as JSON text. As a [`Value`] it would take 30 times the memory.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Spec(BTreeMap<String, Box<RawValue>>);

impl Spec {
    /// Empty for a field that it lacks.
    pub fn text(&self, field: &str) -> &str {
        self.0.get(field).map_or("", |text| text.get())
    }

    /// A field's value, if it has one of that type.
    pub fn get<T: DeserializeOwned>(&self, field: &str) -> Option<T> {
        serde_json::from_str(self.text(field)).ok()
    }
}

impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self
                .0
                .keys()
                .all(|field| self.text(field) == other.text(field))
    }
}

/// A Bundle with its whole spec, which the cached type leaves out.
#[derive(Resource, Clone, Debug, PartialEq, Deserialize, Serialize)]
#[resource(inherit = api::Bundle)]
#[serde(rename_all = "camelCase")]
pub struct WholeBundle {
    api_version: String,
    kind: String,
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Spec,
}

impl WholeBundle {
    fn of(built: &Bundle) -> Result<Self, ApiError> {
        Ok(Self {
            api_version: Self::api_version(&()).into(),
            kind: Self::kind(&()).into(),
            metadata: typed(built, built.metadata())?,
            spec: built.spec.clone(),
        })
    }
}

/// The stored Bundle and values Secret that have a built Bundle's name, if they exist.
#[derive(Clone)]
pub struct Live {
    pub bundle: Option<WholeBundle>,
    values: Option<Arc<Secret>>,
}

impl Live {
    pub fn version(&self) -> Option<String> {
        self.bundle.as_ref()?.metadata.resource_version.clone()
    }

    /// Whether there is a Bundle, and this shard was the last to build it.
    pub fn is_of(&self, shard: &Shard) -> bool {
        (self.bundle.as_ref()).is_some_and(|bundle| shard.owns(&bundle.metadata))
    }

    /// The bytes of the spec and the values.
    pub fn size(&self) -> usize {
        let fields = self.bundle.iter().flat_map(|bundle| bundle.spec.0.values());
        let values = self.values.iter().flat_map(|secret| &secret.data).flatten();
        (fields
            .map(|field| field.get().len())
            .chain(values.map(|(_, value)| value.0.len())))
        .sum()
    }
}

/// One GitRepo's access to Bundles.
pub struct Bundles<'a> {
    pub client: &'a Client,
    pub applier: &'a Applier,
    pub gitrepo: Key,
}

/// What makes a Bundle or a values Secret a GitRepo's own.
pub fn claim(gitrepo: &Key) -> Claim<'_> {
    Claim::Labelled(keys::REPO_NAME, &gitrepo.name)
}

impl<'a> Bundles<'a> {
    pub fn new(client: &'a Client, applier: &'a Applier, gitrepo: Key) -> Self {
        Self {
            client,
            applier,
            gitrepo,
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<WholeBundle>, ApiError> {
        objects::get(self.client, &self.gitrepo.sibling(name)).await
    }

    /// Reads the stored objects that `built` would replace. fleet.yaml can choose any name, so this
    /// fails if they belong to someone else.
    pub async fn inspect(&self, built: &Bundle) -> Result<Live, ApplyError> {
        let (key, claim) = (self.gitrepo.sibling(&built.name), claim(&self.gitrepo));
        let bundle = self.get(&built.name).await?;
        let is_ours = |bundle: &WholeBundle| {
            claim.permits(&bundle.metadata) && bundle.spec.text("helmOpOptions").is_empty()
        };
        if !bundle.as_ref().is_none_or(is_ours) {
            return Err(ApplyError::NotOwned(format!("Bundle {key}")));
        }
        let values = if built.values.is_empty() {
            None
        } else {
            objects::get::<Secret>(self.client, &key).await?
        };
        let is_ours = |secret: &Secret| {
            secret.type_.text() == <fleet_bundle::Bundle>::VALUES_SECRET_TYPE
                && claim.permits(&secret.metadata)
        };
        if !values.as_ref().is_none_or(is_ours) {
            return Err(ApplyError::NotOwned(format!("Secret {key}")));
        }
        Ok(Live {
            bundle,
            values: values.map(Arc::new),
        })
    }

    /// Asks whether the API server would take the Bundle, and stores nothing.
    pub async fn try_out(&self, built: &Bundle, live: &Live) -> Result<(), ApiError> {
        let api = Api::<WholeBundle>::namespaced(self.client.clone(), &self.gitrepo.namespace);
        let params = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let desired = WholeBundle::of(built)?;
        let answer = match live.bundle.clone() {
            Some(mut bundle) => {
                overwrite(&mut bundle, &desired);
                api.replace(&built.name, &params, &bundle).await
            }
            None => api.create(&params, &desired).await,
        };
        let action = || format!("write Bundle {}", Key::of(&desired));
        match answer.map_err(|error| ApiError::new(action(), error)) {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    /// Stores the Bundle, unless it has changed since it was `live`. Returns its metadata.
    ///
    /// The whole spec is sent, so nothing of an earlier one lingers. If only the server's own
    /// defaults differ, the server stores nothing.
    pub async fn put(
        &self,
        built: &Bundle,
        live: &Live,
        took_over_at: Option<&str>,
    ) -> Result<ObjectMeta, ApplyError> {
        let mut desired = WholeBundle::of(built)?;
        if let Some(time) = took_over_at {
            let annotations = desired.metadata.annotations.get_or_insert_default();
            annotations.insert(keys::TOOK_OVER_AT.into(), time.into());
        }
        let stored = match &live.bundle {
            Some(bundle) => {
                let edit = |bundle: &mut WholeBundle| overwrite(bundle, &desired);
                self.applier
                    .update(&desired, bundle, claim(&self.gitrepo), edit)
                    .await?
            }
            None => self.applier.create(&desired).await?,
        };
        Ok(stored.object.metadata.clone())
    }

    /// Stores the values of a Bundle that is `stored`, if it has any. Returns their metadata.
    pub async fn put_values(
        &self,
        built: &Bundle,
        live: &Live,
        stored: &ObjectMeta,
    ) -> Result<Option<ObjectMeta>, ApplyError> {
        let Some(values) = built.values_secret(stored.uid.as_deref()) else {
            return Ok(None);
        };
        let mut desired: Secret = typed(built, values)?;
        // Some API servers allow `blockOwnerDeletion` only with a right to `bundles/finalizers`.
        for owner in desired.metadata.owner_references.iter_mut().flatten() {
            owner.block_owner_deletion = None;
        }
        let edit = |secret: &mut Secret| {
            let (meta, wanted) = (&mut secret.metadata, &desired.metadata);
            meta.labels.clone_from(&wanted.labels);
            meta.owner_references.clone_from(&wanted.owner_references);
            secret.data.clone_from(&desired.data);
        };
        let (live, claim) = (live.values.clone(), claim(&self.gitrepo));
        let stored = self
            .applier
            .create_or_update(&desired, live, claim, edit)
            .await?;
        Ok(Some(stored.object.metadata.clone()))
    }

    /// Lowers `forceSyncGeneration` by one, if it still is `from`. Returns whether it did.
    pub async fn force_sync(
        &self,
        bundle: &ObjectMeta,
        from: i64,
        now: Timestamp,
    ) -> Result<bool, ApplyError> {
        const FIELD: &str = "forceSyncGeneration";
        let live = self.get(bundle.name.text()).await?;
        let Some(live) = live.filter(|live| live.spec.get(FIELD).unwrap_or(0) == from) else {
            return Ok(false);
        };
        let mut desired = live.clone();
        let lowered = to_raw_value(&from.saturating_sub(1));
        desired
            .spec
            .0
            .extend(lowered.map(|lowered| (FIELD.into(), lowered)));
        let annotations = desired.metadata.annotations.get_or_insert_default();
        annotations.insert(keys::REDEPLOYED_AT.into(), format!("{now:.3}"));
        let edit = |bundle: &mut WholeBundle| overwrite(bundle, &desired);
        self.applier
            .update(&desired, &live, claim(&self.gitrepo), edit)
            .await?;
        Ok(true)
    }

    pub async fn delete(&self, bundle: &ObjectMeta) -> Result<bool, ApiError> {
        ownership::delete::<api::Bundle>(self.client, bundle, claim(&self.gitrepo)).await
    }

    pub async fn delete_values(&self, values: &ObjectMeta) -> Result<bool, ApiError> {
        ownership::delete::<Secret>(self.client, values, claim(&self.gitrepo)).await
    }
}

fn overwrite(bundle: &mut WholeBundle, desired: &WholeBundle) {
    let (meta, wanted) = (&mut bundle.metadata, &desired.metadata);
    meta.labels.clone_from(&wanted.labels);
    meta.annotations.clone_from(&wanted.annotations);
    bundle.spec.clone_from(&desired.spec);
}

pub fn typed<K: DeserializeOwned>(built: &Bundle, object: Value) -> Result<K, ApiError> {
    serde_json::from_value(object).map_err(|error| {
        ApiError::new(
            format!("encode Bundle {}", built.name),
            kube::Error::SerdeError(error),
        )
    })
}
