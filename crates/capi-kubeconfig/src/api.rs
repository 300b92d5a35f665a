//! The Secret that Cluster API looks for, and the parts of OpenShift's `config.openshift.io/v1`
//! that this operator uses.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use operator_core::Key;
use serde::{Deserialize, Serialize};

pub const GROUP: &str = "config.openshift.io";

pub const SECRET_TYPE: &str = "cluster.x-k8s.io/secret";
pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// The Secret's key for the kubeconfig.
pub const VALUE: &str = "value";
/// With `true`, this annotation consents to our replacing someone else's kubeconfig.
pub const OVERWRITE: &str = "capi-kubeconfig.quintet.dev/overwrite";

pub fn secret_key(namespace: &str, cluster: &str) -> Key {
    Key::new(namespace, format!("{cluster}-kubeconfig"))
}

/// Cluster-wide facts about the platform. The only instance is named `cluster`.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Infrastructure",
    status = "InfrastructureStatus",
    schema = "disabled"
)]
pub struct InfrastructureSpec {}

/// What the installer found.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InfrastructureStatus {
    /// The cluster's name in Cluster API.
    pub infrastructure_name: Option<String>,
    /// No kubeconfig is published while this is absent.
    pub platform_status: Option<PlatformStatus>,
}

/// The platform that the cluster runs on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct PlatformStatus {
    /// For example `AWS` or `BareMetal`.
    #[serde(rename = "type")]
    pub type_: Option<String>,
}

/// The health of one OpenShift component.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterOperator",
    status = "ClusterOperatorStatus",
    schema = "disabled"
)]
pub struct ClusterOperatorSpec {}

/// Shared by all controllers of the component.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterOperatorStatus {
    /// The component's state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<OperatorCondition>,
    /// The versions of the operator and of what it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<OperandVersion>,
    /// What to collect when debugging the component.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedObject>,
}

impl ClusterOperatorStatus {
    pub fn condition(&self, type_: &str) -> Option<&OperatorCondition> {
        self.conditions.iter().find(|c| c.type_ == type_)
    }
}

/// Unlike the standard condition, this has no `observedGeneration` and needs no reason.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorCondition {
    /// The aspect that is reported.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, for a person.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Time,
}

/// The version of one part of the component.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct OperandVersion {
    /// `operator` stands for the operator itself.
    pub name: String,
    /// The release that is running.
    pub version: String,
}

/// One object, or all objects of a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct RelatedObject {
    /// Empty for the core group.
    pub group: String,
    /// The resource's name in the API.
    pub resource: String,
    /// Empty for all objects.
    pub name: String,
    /// Absent for a cluster-scoped resource.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}
