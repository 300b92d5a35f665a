//! GitRepo: a repository to follow, and how far following it has come.

#![expect(clippy::duplicated_attributes, reason = "each column states its type")]

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Rollout, Text, is_blank, is_default};

/// A Git repository whose contents become Bundles.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "fleet.cattle.io",
    version = "v1alpha1",
    kind = "GitRepo",
    plural = "gitrepos",
    category = "fleet",
    doc = "A Git repository whose contents become Bundles.",
    namespaced,
    status = "GitRepoStatus",
    printcolumn(name = "Repo", type_ = "string", json_path = ".spec.repo"),
    printcolumn(name = "Commit", type_ = "string", json_path = ".status.commit"),
    printcolumn(name = "Job", type_ = "string", json_path = ".status.gitJobStatus"),
    printcolumn(
        name = "BundleDeployments-Ready",
        type_ = "string",
        json_path = ".status.display.readyBundleDeployments"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct GitRepoSpec {
    /// The repository's HTTP, HTTPS or SSH address.
    #[schemars(length(min = 1))]
    pub repo: String,
    /// The branch to follow. Defaults to `master`.
    pub branch: Option<String>,
    /// A tag to follow, or a full commit hash to stay on. It wins over `branch`.
    pub revision: Option<String>,
    /// Directories to search for Bundles. Defaults to the repository's root.
    pub paths: Option<Vec<String>>,
    /// The exact Bundles to build, in place of a search.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bundles: Vec<BundlePath>,
    /// The clusters to deploy to. Defaults to the cluster group `default`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    /// The namespace that everything is deployed into.
    pub target_namespace: Option<String>,
    /// The ServiceAccount that deploys on each cluster.
    pub service_account: Option<String>,

    /// A Secret with Git credentials. Defaults to `gitcredential`, if that exists.
    pub client_secret_name: Option<String>,
    /// PEM certificates to trust beside the system's.
    #[schemars(with = "Option<String>", extend("format" = "byte"))]
    pub ca_bundle: Option<ByteString>,
    /// Accepts any TLS certificate from the Git host and from chart hosts.
    #[serde(
        default,
        rename = "insecureSkipTLSVerify",
        skip_serializing_if = "is_default"
    )]
    pub insecure_skip_tls_verify: bool,
    /// A Secret with credentials for Helm repositories.
    pub helm_secret_name: Option<String>,
    /// A Secret with Helm credentials for each path. It wins over `helmSecretName`.
    pub helm_secret_name_for_paths: Option<String>,
    /// Helm credentials go only to repositories that match this expression.
    #[serde(rename = "helmRepoURLRegex")]
    pub helm_repo_url_regex: Option<String>,
    /// A Secret that names an OCI registry to store Bundle contents in.
    pub oci_registry_secret: Option<String>,
    /// How often Fleet's image scanner writes new tags back to the repository.
    #[serde(skip_serializing)]
    pub image_scan_interval: Option<String>,
    /// How that scanner writes its commits.
    #[serde(skip_serializing)]
    pub image_scan_commit: Option<ImageScanCommit>,
    /// A Secret that verifies webhook deliveries for this repository.
    pub webhook_secret: Option<String>,

    /// The time between lookups, such as `1m30s`. Defaults to 15 seconds.
    pub polling_interval: Option<String>,
    /// Looks for a commit only after a webhook delivery or an edit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_polling: bool,
    /// Changing this builds and deploys the current commit again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_sync_generation: i64,
    /// Bundles are still built, but not rolled out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Leaves deployed resources in place when the GitRepo is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_resources: bool,
    /// Deletes `targetNamespace` when the GitRepo is deleted, if that Namespace consents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_namespace: bool,
    /// Whether and how changes made on a cluster are undone.
    pub correct_drift: Option<CorrectDrift>,
}

/// The commits of Fleet's image scanner.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageScanCommit {
    /// Their author's name.
    pub author_name: Option<String>,
    /// Their author's address.
    pub author_email: Option<String>,
    /// A Go template for their message.
    pub message_template: Option<String>,
}

impl GitRepoSpec {
    /// The certificates to trust for Git beside the system's: `caBundle`, or else `fallback`.
    pub fn trusted_ca<'a>(&'a self, fallback: &'a [u8]) -> &'a [u8] {
        match &self.ca_bundle {
            Some(ByteString(pem)) if !pem.is_empty() => pem,
            _ => fallback,
        }
    }

    /// The Helm Secret in force, and the field that names it.
    pub fn helm_secret(&self) -> Option<(&'static str, &str)> {
        let for_paths = self.helm_secret_name_for_paths.non_empty();
        for_paths
            .map(|name| ("HelmSecretNameForPaths", name))
            .or_else(|| Some(("helmSecretName", self.helm_secret_name.non_empty()?)))
    }
}

/// One directory that is a Bundle.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct BundlePath {
    /// The directory.
    pub base: Option<String>,
    /// The file, relative to `base`, that stands for its `fleet.yaml`.
    pub options: Option<String>,
}

/// A set of clusters.
// The order of the fields, here and in `Selector`, decides the targets ConfigMap's name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// A name for this entry.
    #[serde(skip_serializing_if = "is_blank")]
    pub name: Option<String>,
    /// One cluster.
    #[serde(skip_serializing_if = "is_blank")]
    pub cluster_name: Option<String>,
    /// Clusters by label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<Selector>,
    /// One cluster group.
    #[serde(skip_serializing_if = "is_blank")]
    pub cluster_group: Option<String>,
    /// Cluster groups by label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_group_selector: Option<Selector>,
}

/// A label selector.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements, all of which must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: String,
    /// The values for `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// Whether and how changes made on a cluster are undone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CorrectDrift {
    /// Undoes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: bool,
    /// Replaces resources rather than patching them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
    /// Keeps failed rollbacks in Helm's history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_fail_history: bool,
}

/// How far following the repository has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitRepoStatus {
    /// The commit of the latest build.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: String,
    /// The generation of the latest build.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The `forceSyncGeneration` of the latest build.
    #[serde(default, skip_serializing_if = "is_default")]
    pub update_generation: i64,
    /// The latest build's outcome: `Current`, `InProgress`, `Failed` or `Terminating`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git_job_status: String,
    /// The commit that the latest successful lookup found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub polling_commit: String,
    /// When the repository was polled. While nothing changes it is refreshed every 11 to 21 minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_polling_triggered: Option<Time>,
    /// The commit that a webhook announced. It prompts a lookup, and is never deployed on trust.
    #[serde(default, skip_serializing_if = "is_default")]
    pub webhook_commit: String,
    /// When a webhook last announced a commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_webhook_time: Option<Time>,
    /// `Accepted`, `GitPolling`, `Reconciling`, `Stalled`, `BundlesStored`, `CommitStatus` and `Ready`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the clusters report.
    // It can be a thousand times the rest, so the watch and the answers to writes skip it.
    #[serde(flatten, skip_deserializing)]
    #[schemars(!skip_deserializing)]
    pub rollout: Rollout,
}

impl GitRepo {
    /// Whether no reconcile has reported on it yet.
    pub fn is_new(&self) -> bool {
        (self.status.as_ref()).is_none_or(|status| status.conditions.is_empty())
    }

    /// The summary of the Bundles that the last build left. It is empty until a build is `Current`.
    pub fn stored_bundles(&self) -> &str {
        let conditions = self.status.as_ref().map(|status| &*status.conditions);
        Condition::message_of(conditions.unwrap_or_default(), super::BUNDLES_STORED)
    }
}

impl GitRepoStatus {
    /// The commit that the remote was last seen to have.
    pub fn known_commit(&self) -> &str {
        if self.polling_commit.is_empty() {
            &self.commit
        } else {
            &self.polling_commit
        }
    }

    /// The announced commit, if the remote was last seen to have another.
    pub fn awaited_commit(&self) -> Option<&str> {
        Some(&*self.webhook_commit)
            .filter(|commit| !commit.is_empty() && *commit != self.known_commit())
    }
}

/// The values of `status.gitJobStatus`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobState {
    /// The latest build succeeded, or none has been due.
    #[default]
    Current,
    /// A build is running, or is waiting for a slot.
    InProgress,
    /// The latest build failed.
    Failed,
    /// An unfinished Job is being deleted.
    Terminating,
}

impl JobState {
    /// Reads `status.gitJobStatus`.
    pub fn of(status: &GitRepoStatus) -> Self {
        [Self::InProgress, Self::Failed, Self::Terminating]
            .into_iter()
            .find(|state| state.as_str() == status.git_job_status)
            .unwrap_or_default()
    }

    /// The value as it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "Current",
            Self::InProgress => "InProgress",
            Self::Failed => "Failed",
            Self::Terminating => "Terminating",
        }
    }
}
