//! What is cached of a GitRepo: enough to match a webhook, and to tell when a pass is due.

use git_webhook::RepoUrl;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::fingerprint;
use serde::Deserialize;

use super::identity;
use crate::api::{GitRepo, JobState, Text, keys};
use crate::poll::Hint;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = GitRepo)]
#[serde(from = "GitRepo")]
pub struct Listing {
    pub metadata: ObjectMeta,
    pub shard: Option<String>,
    /// The key of its repository's URL, less the port.
    pub address: Option<String>,
    pub branch: Option<String>,
    pub revision: Option<String>,
    pub webhook_secret: Option<String>,
    pub has_polling_interval: bool,
    pub known_commit: String,
    pub webhook_commit: String,
    pub has_hint: bool,
    /// `None` until a pass has reported on it.
    pub job: Option<JobState>,
    /// All of it, until it has our finalizer or a report. An old copy starts nothing: both of those
    /// writes carry its version, and the finalizer comes before any build.
    pub arrival: Option<Box<GitRepo>>,
    /// Changes with what a user edits, annotations aside.
    pub(super) intent: u64,
    /// Changes with the annotations, and the parts of the status that bear on a build.
    pub(super) progress: u64,
}

impl From<GitRepo> for Listing {
    fn from(mut repo: GitRepo) -> Self {
        let is_deleted = repo.metadata.deletion_timestamp.is_some();
        let arrival = (repo.is_untouched() && !is_deleted).then(|| Box::new(repo.clone()));
        let (status, meta) = (repo.status.take().unwrap_or_default(), &repo.metadata);
        Self {
            arrival,
            intent: fingerprint((
                (&meta.uid, meta.generation, is_deleted),
                (&meta.finalizers, &meta.labels),
            )),
            progress: fingerprint((
                (&meta.annotations, status.observed_generation),
                (
                    &status.commit,
                    &status.polling_commit,
                    &status.webhook_commit,
                ),
                (
                    &status.git_job_status,
                    status.last_webhook_time.as_ref().map(|time| time.0),
                ),
            )),
            shard: repo.labels().get(keys::SHARD).cloned(),
            address: RepoUrl::parse(&repo.spec.repo).map(|url| address(&url)),
            has_polling_interval: repo.spec.polling_interval.is_some(),
            known_commit: status.known_commit().to_owned(),
            has_hint: Hint::of(&status).is_some(),
            job: (!status.git_job_status.is_empty()).then(|| JobState::of(&status)),
            webhook_commit: status.webhook_commit,
            branch: repo.spec.branch.non_empty().map(str::to_owned),
            revision: repo.spec.revision.non_empty().map(str::to_owned),
            webhook_secret: repo.spec.webhook_secret.non_empty().map(str::to_owned),
            metadata: identity(repo.metadata),
        }
    }
}

pub(super) fn address(url: &RepoUrl) -> String {
    url.without_port().as_key().to_owned()
}
