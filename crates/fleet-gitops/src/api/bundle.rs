//! Bundles, BundleDeployments and ImageScans. Only the fields in use are modelled, so caches hold
//! nothing else.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, ResourceCounts, Text, is_blank, is_default};

/// The files and deployment options of one directory.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "fleet.cattle.io",
    version = "v1alpha1",
    kind = "Bundle",
    doc = "The files and deployment options of one directory.",
    namespaced,
    status = "BundleStatus"
)]
#[serde(rename_all = "camelCase")]
pub struct BundleSpec {
    /// The agent deploys again whenever this changes.
    #[serde(default)]
    #[schemars(skip)]
    pub force_sync_generation: i64,
}

/// What Fleet's controller says of a Bundle.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleStatus {
    /// `Ready` and others.
    pub conditions: Option<Vec<Condition>>,
    /// The generation that it has found clusters for.
    #[schemars(skip)]
    pub observed_generation: Option<i64>,
    /// Its deployments.
    #[schemars(skip)]
    pub summary: Option<BundleSummary>,
}

/// A count of a Bundle's deployments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleSummary {
    /// How many clusters it targets.
    pub desired_ready: usize,
}

impl Bundle {
    /// How many clusters it targets, by Fleet's last count.
    pub fn clusters(&self) -> usize {
        let summary = self.status.as_ref().and_then(|status| status.summary);
        summary.unwrap_or_default().desired_ready
    }
}

/// One Bundle on one cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "fleet.cattle.io",
    version = "v1alpha1",
    kind = "BundleDeployment",
    doc = "One Bundle on one cluster.",
    namespaced,
    status = "BundleDeploymentStatus"
)]
pub struct BundleDeploymentSpec {
    /// The version that the cluster should have.
    #[serde(rename = "deploymentID")]
    pub deployment_id: Option<String>,
    /// The version that is next.
    #[serde(rename = "stagedDeploymentID")]
    pub staged_deployment_id: Option<String>,
    /// What it has taken from its Bundle's spec.
    #[schemars(skip)]
    pub options: Option<BundleSpec>,
}

/// What a cluster's agent says of a deployment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleDeploymentStatus {
    /// The version that the cluster has.
    #[serde(rename = "appliedDeploymentID")]
    pub applied_deployment_id: Option<String>,
    /// Whether every resource is ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: bool,
    /// Whether every resource is as the Bundle has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub non_modified: bool,
    /// Whether the two lists of troubled resources were cut short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete_state: bool,
    /// `Deployed`, `Installed`, `Monitored` and others.
    pub conditions: Option<Vec<Condition>>,
    /// Resources by state.
    pub resource_counts: Option<ResourceCounts>,
    /// Every resource.
    pub resources: Option<Vec<ResourceName>>,
    /// Resources that differ from the Bundle.
    pub modified_status: Option<Vec<ModifiedStatus>>,
    /// Resources that are not ready.
    pub non_ready_status: Option<Vec<NonReadyStatus>>,
}

/// Names a resource on a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceName {
    /// Its group and version.
    #[serde(skip_serializing_if = "is_blank")]
    pub api_version: Option<String>,
    /// Its kind.
    #[serde(skip_serializing_if = "is_blank")]
    pub kind: Option<String>,
    /// Its namespace.
    #[serde(skip_serializing_if = "is_blank")]
    pub namespace: Option<String>,
    /// Its name.
    #[serde(skip_serializing_if = "is_blank")]
    pub name: Option<String>,
}

impl ResourceName {
    /// The name, after the namespace if there is one.
    pub fn id(&self) -> String {
        match self.namespace.non_empty() {
            Some(namespace) => format!("{namespace}/{}", self.name.text()),
            None => self.name.text().to_owned(),
        }
    }
}

/// A resource that differs from the Bundle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub struct ModifiedStatus {
    /// Which resource.
    #[serde(flatten)]
    pub resource: ResourceName,
    /// The deployment does not have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: bool,
    /// With `missing`: it exists, but belongs to something else.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exist: bool,
    /// The Bundle no longer has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete: bool,
    /// The difference.
    #[serde(skip_serializing_if = "is_blank")]
    pub patch: Option<String>,
}

/// A resource that is not ready.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub struct NonReadyStatus {
    /// Which resource.
    #[serde(flatten)]
    pub resource: ResourceName,
    /// Its UID.
    #[serde(skip_serializing_if = "is_blank")]
    pub uid: Option<String>,
    /// Why it is not ready.
    #[serde(default)]
    pub summary: ResourceSummary,
}

/// Why a resource is not ready.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub struct ResourceSummary {
    /// Its state, such as `updating`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: String,
    /// It has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: bool,
    /// It is still changing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub transitioning: bool,
    /// What it says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub message: Vec<String>,
}

/// A container image whose tags Fleet's controller follows.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "fleet.cattle.io",
    version = "v1alpha1",
    kind = "ImageScan",
    doc = "A container image whose tags Fleet's controller follows.",
    namespaced,
    status = "ImageScanStatus"
)]
#[serde(rename_all = "camelCase")]
pub struct ImageScanSpec {
    /// The GitRepo that asked for it.
    pub gitrepo_name: Option<String>,
}

/// What Fleet's controller found.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ImageScanStatus {}
