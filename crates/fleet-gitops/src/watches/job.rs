//! What is cached of a Job: whose it is, and how far it has come.

use k8s_openapi::api::batch::v1::{Job, JobStatus};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::{Key, fingerprint};
use serde::Deserialize;

use super::identity;
use crate::api::keys;
use crate::jobs;
use crate::plan::Phase;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Job)]
#[serde(from = "WithoutSpec")]
pub struct JobSighting {
    pub metadata: ObjectMeta,
    pub(super) gitrepo: Option<Key>,
    /// As a fingerprint, which is smaller.
    pub(super) gitrepo_uid: u64,
    /// The shard that started it.
    pub(super) shard: Option<String>,
    pub(super) phase: Phase,
}

#[derive(Deserialize)]
struct WithoutSpec {
    metadata: ObjectMeta,
    status: Option<JobStatus>,
}

impl From<WithoutSpec> for JobSighting {
    fn from(WithoutSpec { metadata, status }: WithoutSpec) -> Self {
        Self::from(Job {
            metadata,
            spec: None,
            status,
        })
    }
}

impl From<Job> for JobSighting {
    fn from(job: Job) -> Self {
        let mut owners = job.owner_references().iter();
        let owner = owners.find(|owner| owner.kind == "GitRepo");
        Self {
            gitrepo: owner.map(|owner| Key::of(&job).sibling(&owner.name)),
            gitrepo_uid: fingerprint(owner.map(|owner| &owner.uid)),
            shard: job.labels().get(keys::SHARD).cloned(),
            phase: jobs::phase(&job),
            metadata: identity(job.metadata),
        }
    }
}
