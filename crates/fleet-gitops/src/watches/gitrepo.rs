//! What is cached of a GitRepo: enough to match a webhook and to tell when a reconcile is due, and
//! its text if that is short.

use git_webhook::RepoUrl;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::fingerprint;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::{GitRepo, Text, identity, keys};

/// A GitRepo takes about 2 KiB, and up to a thousand times that once its status lists many
/// resources.
const MAX_TEXT_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = GitRepo)]
#[serde(try_from = "Box<RawValue>")]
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
    /// A fingerprint of `webhookCommit`, while the remote has not shown that commit.
    pub awaited: Option<u64>,
    /// Changes with the part of the status that records a build.
    pub(super) record: u64,
    /// Whether the status has a `lastWebhookTime`.
    pub has_webhook_time: bool,
    /// The whole object as JSON, which saves a reconcile its read and is far smaller than the
    /// decoded form. `None` if it is too large or of another shard, and with the Job builder.
    pub(super) text: Option<Box<RawValue>>,
}

impl TryFrom<Box<RawValue>> for CachedGitRepo {
    type Error = serde_json::Error;

    fn try_from(text: Box<RawValue>) -> serde_json::Result<Self> {
        let mut repo: GitRepo = serde_json::from_str(text.get())?;
        let (status, meta) = (repo.status.take().unwrap_or_default(), &repo.metadata);
        Ok(Self {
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
            has_webhook_time: status.last_webhook_time.is_some(),
            text: Some(text).filter(|text| text.get().len() <= MAX_TEXT_BYTES),
            shard: repo.labels().get(keys::SHARD).cloned(),
            address: RepoUrl::parse(&repo.spec.repo).map(|url| address(&url)),
            branch: repo.spec.branch.text().to_owned(),
            revision: repo.spec.revision.text().to_owned(),
            webhook_secret: repo.spec.webhook_secret.non_empty().map(str::to_owned),
            metadata: ObjectMeta {
                generation: meta.generation,
                ..identity(repo.metadata)
            },
        })
    }
}

pub(super) fn address(url: &RepoUrl) -> String {
    url.without_port().as_key().to_owned()
}
