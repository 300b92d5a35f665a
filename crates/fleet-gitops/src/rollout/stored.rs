//! Reads a GitRepo with the rollout in its status, which every other reader skips.

use kube::Resource;
use kube::api::ObjectMeta;
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::{GitRepo, GitRepoSpec, GitRepoStatus};
use crate::context::Context;

/// A GitRepo whose status is not decoded yet.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = GitRepo)]
pub struct Stored {
    metadata: ObjectMeta,
    spec: GitRepoSpec,
    status: Option<Box<RawValue>>,
}

/// `None` for a GitRepo that has gone, is another shard's, or has no status that can be read.
#[tracing::instrument(skip_all)]
pub async fn read(context: &Context, key: &Key) -> Result<Option<GitRepo>, ApiError> {
    let stored = objects::get_lean::<Stored>(&context.client, key).await?;
    let stored = stored.filter(|stored| context.settings.shard.owns(&stored.metadata));
    Ok(stored.and_then(|stored| {
        let json = stored.status.as_ref()?.get();
        let status = GitRepoStatus {
            // One that cannot be read is overwritten.
            rollout: serde_json::from_str(json).unwrap_or_default(),
            ..serde_json::from_str(json).ok()?
        };
        Some(GitRepo {
            metadata: stored.metadata,
            spec: stored.spec,
            status: Some(status),
        })
    }))
}
