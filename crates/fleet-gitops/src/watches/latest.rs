//! Gives each reconcile its GitRepo: from the cache where that is safe, else from the API server.
//!
//! A cached GitRepo may lack an edit that was made a moment ago. That does no harm to a native
//! build, which is stored only after a status write that fails unless the version is the latest.

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Client, Resource};
use operator_core::error::ApiError;
use operator_core::reconcile::Lookup;
use operator_core::watch::{Cache, version_of};
use operator_core::{Key, objects};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::CachedGitRepo;
use crate::api::{GitRepo, GitRepoSpec, GitRepoStatus, Shard};

/// Marks a reconcile that has not written its status. No cached version is this high, so if the
/// write fails, the next reconcile reads from the API server.
const UNREPORTED: u64 = u64::MAX;

pub struct Latest {
    client: Client,
    cache: Cache<CachedGitRepo>,
    shard: Shard,
    /// The resource version at the end of each GitRepo's last reconcile. An entry is dropped if the
    /// cache has that version by the time of the report.
    left_at: Mutex<HashMap<Key, u64>>,
}

impl Latest {
    pub fn new(client: Client, cache: Cache<CachedGitRepo>, shard: Shard) -> Self {
        Self {
            client,
            cache,
            shard,
            left_at: Mutex::default(),
        }
    }

    /// A GitRepo of another shard counts as gone.
    pub async fn get(&self, key: &Key) -> Result<Lookup<GitRepo>, ApiError> {
        let cached = match self.cache.try_get(key) {
            Err(broken) if self.shard.owns(&broken.metadata) => return Ok(Err(broken)),
            Ok(Some(cached)) if self.shard.is(cached.shard.as_ref()) => cached,
            _ => return Ok(Ok(None)),
        };
        let left_at = self.left_at.lock().insert(key.clone(), UNREPORTED);
        // A clean-up cannot be undone, so it goes by the very latest spec.
        let is_usable = cached.metadata.deletion_timestamp.is_none()
            && left_at.is_none_or(|version| version <= version_of(&cached.metadata));
        let text = cached.text.as_ref().filter(|_| is_usable);
        let repo = match text.and_then(|text| serde_json::from_str(text.get()).ok()) {
            Some(repo) => Some(repo),
            None => objects::get_lean::<WithRawStatus>(&self.client, key).await?,
        };
        let repo = repo.filter(|repo| self.shard.owns(&repo.metadata));
        Ok(Ok(repo.map(|repo| Arc::new(repo.into()))))
    }

    /// Notes the version that a reconcile has reported on, or written.
    pub fn reported(&self, repo: &ObjectMeta) {
        let (key, version) = (Key::from(repo), version_of(repo));
        let cached = self.cache.get(&key);
        if cached.is_some_and(|cached| version <= version_of(&cached.metadata)) {
            self.forget(&key);
        } else {
            self.left_at.lock().insert(key, version);
        }
    }

    pub fn forget(&self, key: &Key) {
        self.left_at.lock().remove(key);
    }
}

/// A GitRepo whose status is not decoded yet, since [`GitRepo`] alone would skip the rollout.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = GitRepo)]
struct WithRawStatus {
    metadata: ObjectMeta,
    spec: GitRepoSpec,
    status: Option<Box<RawValue>>,
}

impl From<WithRawStatus> for GitRepo {
    /// A part of the status that cannot be read is overwritten.
    fn from(raw: WithRawStatus) -> Self {
        let status = raw.status.map(|json| GitRepoStatus {
            rollout: serde_json::from_str(json.get()).unwrap_or_default(),
            ..serde_json::from_str(json.get()).unwrap_or_default()
        });
        Self {
            metadata: raw.metadata,
            spec: raw.spec,
            status,
        }
    }
}
