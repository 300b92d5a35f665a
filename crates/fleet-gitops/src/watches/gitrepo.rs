//! What is cached of a GitRepo: enough to match a webhook, and to tell when a reconcile is due.

use git_webhook::RepoUrl;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::fingerprint;
use serde::Deserialize;

use crate::api::{GitRepo, Text, identity, keys};

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = GitRepo)]
#[serde(from = "GitRepo")]
pub struct CachedGitRepo {
    pub metadata: ObjectMeta,
    pub shard: Option<String>,
    pub branch: String,
    pub revision: String,
    pub webhook_secret: Option<String>,
    /// The key of its repository's URL, less the port.
    pub(super) address: Option<String>,
    /// Changes with each edit and each delivery.
    pub(super) input: u64,
    /// Stands for a `webhookCommit` that the remote has not shown.
    pub(super) awaited: Option<u64>,
    /// Changes with the part of the status that records a build.
    pub(super) record: u64,
}

impl From<GitRepo> for CachedGitRepo {
    fn from(mut repo: GitRepo) -> Self {
        let (status, meta) = (repo.status.take().unwrap_or_default(), &repo.metadata);
        Self {
            input: fingerprint((
                (
                    &meta.uid,
                    meta.generation,
                    meta.deletion_timestamp.is_some(),
                ),
                (&meta.finalizers, &meta.labels, &meta.annotations),
                status.last_webhook_time.as_ref().map(|time| time.0),
            )),
            awaited: status.awaited_commit().map(fingerprint),
            record: fingerprint((
                (&status.commit, status.observed_generation),
                &status.git_job_status,
            )),
            shard: repo.labels().get(keys::SHARD).cloned(),
            address: RepoUrl::parse(&repo.spec.repo).map(|url| address(&url)),
            branch: repo.spec.branch.text().to_owned(),
            revision: repo.spec.revision.text().to_owned(),
            webhook_secret: repo.spec.webhook_secret.non_empty().map(str::to_owned),
            metadata: ObjectMeta {
                generation: meta.generation,
                ..identity(repo.metadata)
            },
        }
    }
}

pub(super) fn address(url: &RepoUrl) -> String {
    url.without_port().as_key().to_owned()
}
