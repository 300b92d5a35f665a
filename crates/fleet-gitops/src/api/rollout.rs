//! The part of a GitRepo's status that sums up its BundleDeployments.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ModifiedStatus, NonReadyStatus, is_blank, is_default};

// Fleet writes a zero for some counts and leaves others out. Both are kept as they are.

/// What the clusters report.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Clusters on which every deployment is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_clusters: Option<i64>,
    /// Clusters that are deployed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_ready_clusters: Option<i64>,
    /// Deployments by state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// A digest for tables and dashboards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub display: Display,
    /// Resources by state, over all clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_counts: Option<ResourceCounts>,
    /// Resources by state, for each cluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub per_cluster_resource_counts: BTreeMap<String, ResourceCounts>,
    /// Each deployed resource, as far as the size of an object allows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
}

/// Deployments by state.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// All deployments.
    #[serde(default)]
    pub desired_ready: i64,
    /// Applied, unmodified and ready.
    #[serde(default)]
    pub ready: i64,
    /// Applied, with resources that are not ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_ready: i64,
    /// Not applied yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_applied: i64,
    /// Failed to apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub err_applied: i64,
    /// With a newer version staged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub out_of_sync: i64,
    /// Changed on the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub modified: i64,
    /// The first ten deployments that are not ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub non_ready_resources: Option<Vec<NonReadyDeployment>>,
}

/// A deployment that is not ready.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NonReadyDeployment {
    /// Its name, which is its Bundle's.
    #[serde(skip_serializing_if = "is_blank")]
    pub name: Option<String>,
    /// Its state.
    #[serde(skip_serializing_if = "is_blank")]
    pub bundle_state: Option<String>,
    /// What the agent says.
    #[serde(skip_serializing_if = "is_blank")]
    pub message: Option<String>,
    /// Its resources that differ from the Bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified_status: Option<Vec<ModifiedStatus>>,
    /// Its resources that are not ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub non_ready_status: Option<Vec<NonReadyStatus>>,
}

/// A digest for tables and dashboards.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Display {
    /// Ready deployments out of all, such as `2/3`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_bundle_deployments: String,
    /// The worst deployment's state, or `GitUpdating` until the latest build has succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: String,
    /// The worst deployment's message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// Whether there is a message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: bool,
}

/// Resources by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceCounts {
    /// All resources.
    #[serde(default)]
    pub desired_ready: i64,
    /// Ready.
    #[serde(default)]
    pub ready: i64,
    /// Not ready.
    #[serde(default)]
    pub not_ready: i64,
    /// Not applied yet.
    #[serde(default)]
    pub wait_applied: i64,
    /// Changed on the cluster.
    #[serde(default)]
    pub modified: i64,
    /// On the cluster, but no longer in the Bundle.
    #[serde(default)]
    pub orphaned: i64,
    /// In the Bundle, but not on the cluster.
    #[serde(default)]
    pub missing: i64,
    /// Not reported.
    #[serde(default)]
    pub unknown: i64,
}

impl ResourceCounts {
    /// Adds `other`'s counts to these.
    pub fn include(&mut self, other: &Self) {
        for (total, count) in [
            (&mut self.desired_ready, other.desired_ready),
            (&mut self.ready, other.ready),
            (&mut self.not_ready, other.not_ready),
            (&mut self.wait_applied, other.wait_applied),
            (&mut self.modified, other.modified),
            (&mut self.orphaned, other.orphaned),
            (&mut self.missing, other.missing),
            (&mut self.unknown, other.unknown),
        ] {
            *total = total.saturating_add(count);
        }
    }
}

/// One resource, over all the clusters that have it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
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
    /// Its group and kind, such as `apps.deployment`.
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    pub type_: String,
    /// Its namespace and name, such as `shop/web`.
    #[serde(skip_serializing_if = "is_blank")]
    pub id: Option<String>,
    /// Its state on the first cluster where it is not ready, or `Ready`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: String,
    /// Whether some cluster reported only part of its state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete_state: bool,
    /// Cluster ids by state.
    pub per_cluster_state: Option<BTreeMap<String, Vec<String>>>,
}
