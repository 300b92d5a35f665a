//! What is cached of a Job: whose it is, and whether it has ended.

use k8s_openapi::api::batch::v1::{Job, JobCondition, JobStatus};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::{Key, fingerprint};
use serde::Deserialize;

use crate::api::{identity, keys};

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Job)]
#[serde(from = "WithoutSpec")]
pub struct CachedJob {
    pub metadata: ObjectMeta,
    pub(super) gitrepo: Option<Key>,
    /// A fingerprint of the UID, which takes less memory than the text.
    pub(super) gitrepo_uid: u64,
    /// The shard that started it.
    pub(super) shard: Option<String>,
    pub(super) has_ended: bool,
}

#[derive(Deserialize)]
struct WithoutSpec {
    metadata: ObjectMeta,
    status: Option<JobStatus>,
}

impl From<WithoutSpec> for CachedJob {
    fn from(WithoutSpec { metadata, status }: WithoutSpec) -> Self {
        Self::from(Job {
            metadata,
            spec: None,
            status,
        })
    }
}

impl From<Job> for CachedJob {
    fn from(job: Job) -> Self {
        let mut owners = job.owner_references().iter();
        let owner = owners.find(|owner| owner.kind == "GitRepo");
        Self {
            gitrepo: owner.map(|owner| Key::of(&job).sibling(&owner.name)),
            gitrepo_uid: fingerprint(owner.map(|owner| &owner.uid)),
            shard: job.labels().get(keys::SHARD).cloned(),
            has_ended: job_end(&job).is_some(),
            metadata: identity(job.metadata),
        }
    }
}

/// The condition that ended a Job. A failure wins.
pub fn job_end(job: &Job) -> Option<&JobCondition> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    ["Stalled", "Failed", "Complete"]
        .into_iter()
        .find_map(|type_| {
            let mut conditions = conditions.iter();
            conditions.find(|condition| condition.type_ == type_ && condition.status == "True")
        })
}
