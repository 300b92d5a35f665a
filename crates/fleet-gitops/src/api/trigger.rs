//! The inputs that trigger a build, and the GitRepo's record of its latest build.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::{GitRepo, JobState, keys};

/// Everything that one build is made from. A build is due for each new value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trigger {
    pub commit: String,
    pub generation: i64,
    pub force_sync: i64,
    pub secrets: SecretHashes,
}

impl Trigger {
    /// Whether both lead to the same Bundles. The Git credential has no bearing on those.
    pub fn same_result(&self, other: &Self) -> bool {
        self.same_revision(other)
            && self.force_sync == other.force_sync
            && self.secrets.helm == other.secrets.helm
            && self.secrets.helm_for_paths == other.secrets.helm_for_paths
    }

    /// Whether they differ at most in the commit.
    pub fn same_spec(&self, other: &Self) -> bool {
        self.same_result(&Self {
            commit: self.commit.clone(),
            ..other.clone()
        })
    }

    /// Whether both are for one commit and one version of the spec.
    pub fn same_revision(&self, other: &Self) -> bool {
        self.commit == other.commit && self.generation == other.generation
    }
}

/// The content hashes of the Secrets that a spec names, as far as they exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecretHashes {
    pub client: Option<String>,
    pub helm: Option<String>,
    pub helm_for_paths: Option<String>,
}

impl SecretHashes {
    /// The annotations that hold them.
    pub const KEYS: [&str; 3] = [
        keys::CLIENT_SECRET_HASH,
        keys::HELM_SECRET_HASH,
        keys::HELM_PATHS_SECRET_HASH,
    ];

    /// Reads them from a GitRepo's or a Job's annotations.
    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Self {
        let [client, helm, helm_for_paths] = Self::KEYS.map(|key| annotations.get(key).cloned());
        Self {
            client,
            helm,
            helm_for_paths,
        }
    }

    /// Each annotation, with its value if it should exist.
    pub fn annotations(&self) -> [(&'static str, Option<&str>); 3] {
        [
            (keys::CLIENT_SECRET_HASH, self.client.as_deref()),
            (keys::HELM_SECRET_HASH, self.helm.as_deref()),
            (keys::HELM_PATHS_SECRET_HASH, self.helm_for_paths.as_deref()),
        ]
    }
}

/// The latest build, as its GitRepo remembers it. This outlives both the Job and the process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub trigger: Trigger,
    pub state: JobState,
}

impl Record {
    /// Whether the build of `trigger` is on record as being in `state`.
    pub fn shows(&self, trigger: &Trigger, state: JobState) -> bool {
        self.state == state && self.trigger.same_result(trigger)
    }

    pub fn of(repo: &GitRepo) -> Self {
        let Some(status) = &repo.status else {
            return Self::default();
        };
        // Fleet reads a zero as "not known", which is no reason to build.
        let observed = status
            .observed_generation
            .filter(|generation| *generation != 0);
        Self {
            trigger: Trigger {
                commit: status.commit.clone(),
                generation: observed.or(repo.metadata.generation).unwrap_or_default(),
                force_sync: status.update_generation,
                secrets: SecretHashes::from_annotations(repo.annotations()),
            },
            state: JobState::of(status),
        }
    }
}
