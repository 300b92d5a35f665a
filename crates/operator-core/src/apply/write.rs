//! The steps that every way of writing an object shares.

use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Applied, Applier, ApplyError, Claim, Effect, settled};
use crate::contention::{Contested, History};
use crate::error::ApiError;
use crate::managed_fields::{self, Succession};
use crate::objects::{Kind, Target};
use crate::{Key, merge_patch};

/// One attempt to store some content in one object.
pub(super) struct Write<'a> {
    applier: &'a Applier,
    pub(super) target: Target<'a>,
    history: History<'a>,
}

impl<'a> Write<'a> {
    pub(super) fn new<K: Kind + Serialize>(
        applier: &'a Applier,
        desired: &K,
    ) -> Result<Self, ApiError> {
        let target = Target::of::<K>(&applier.client, &Key::of(desired));
        let mut content = desired.clone();
        content.meta_mut().resource_version = None;
        let content = target.to_bytes(&content)?;
        Ok(Self {
            applier,
            history: applier.log.history(target.to_string(), content),
            target,
        })
    }

    pub(super) fn check_claim(
        &self,
        live: &ObjectMeta,
        claim: Claim<'_>,
    ) -> Result<(), ApplyError> {
        if claim.permits(live) {
            Ok(())
        } else {
            Err(ApplyError::NotOwned(self.history.object.clone()))
        }
    }

    pub(super) fn check_contention(&self, live: Option<&ObjectMeta>) -> Result<(), Contested> {
        let manager = self.applier.log.manager();
        let writer = live.and_then(|live| managed_fields::last_other_writer(live, "", manager));
        self.history.check(writer)
    }

    pub(super) fn is_needless<K: Kind + Serialize>(
        &self,
        body: &Value,
        live: &K,
    ) -> Result<bool, ApiError> {
        if self.history.led_to(live.meta().resource_version.as_deref()) {
            return Ok(true);
        }
        let Some(owned) = managed_fields::applied_by(live.meta(), self.applier.log.manager())
        else {
            return Ok(false);
        };
        Ok(settled::is_settled(
            body,
            &self.target.encode(live)?,
            &owned,
        ))
    }

    /// What `edit` changes, as a merge patch.
    pub(super) fn edits<K: Kind + Serialize>(
        &self,
        object: &K,
        edit: impl Fn(&mut K),
    ) -> Result<Option<Value>, ApiError> {
        let mut edited = object.clone();
        edit(&mut edited);
        Ok(merge_patch::between(
            &self.target.encode(object)?,
            &self.target.encode(&edited)?,
        ))
    }

    /// Reads the object that made a creation fail: one that the caller's cache lacks or filters
    /// out.
    pub(super) async fn unseen<T: serde::de::DeserializeOwned>(
        &self,
        error: ApiError,
    ) -> Result<T, ApiError> {
        if error.is_conflict() {
            self.target.get().await?.ok_or(error)
        } else {
            Err(error)
        }
    }

    /// Returns the resource version before the change of ownership, and the object after it.
    pub(super) async fn take_over<K: Kind>(
        &self,
        succession: &Succession<'_>,
        claim: Claim<'_>,
    ) -> Result<(String, K), ApplyError> {
        let mut current: K = self.target.read().await?;
        self.check_claim(current.meta(), claim)?;
        let meta = current.meta_mut();
        let version = meta.resource_version.take().unwrap_or_default();
        let entries = succession.entries(meta.managed_fields.take().unwrap_or_default());
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
        Ok((version, self.target.merge(&patch).await?))
    }

    pub(super) fn done<K: Kind>(&self, before: Option<&ObjectMeta>, stored: K) -> Applied<K> {
        let version = stored.meta().resource_version.clone();
        let effect = match before {
            None => Effect::Created,
            Some(before) if before.resource_version == version => Effect::Unchanged,
            Some(_) => Effect::Updated,
        };
        if effect != Effect::Unchanged {
            tracing::info!(object = self.history.object, ?effect, "wrote an object");
        }
        self.history.record(version, effect != Effect::Unchanged);
        Applied {
            object: Arc::new(stored),
            effect,
        }
    }
}
