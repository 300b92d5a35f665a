//! `spec.overrides`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Probe, Toleration, Volume};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;
use super::schema::without_nested_descriptions;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Overrides {
    /// Where machines get the agent, at most once for each architecture.
    #[schemars(length(max = 3), extend("x-kubernetes-validations" = rules::agent_images()))]
    pub agent_images: Vec<AgentImage>,
    /// Added to the pods' annotations. The operator's own win.
    pub annotations: BTreeMap<String, String>,
    /// Whether a container here replaces the generated one of its name (the default) or merges into it.
    pub container_override_mode: Option<OverrideMode>,
    /// Containers to change, by name, or to add. Needs the `Overrides` feature gate.
    #[schemars(transform = without_nested_descriptions)]
    pub containers: Vec<Container>,
    /// Replaces the liveness probe of `httpd`.
    #[schemars(transform = without_nested_descriptions)]
    pub httpd_liveness_probe: Option<Probe>,
    /// Replaces the readiness probe of `httpd`.
    #[schemars(transform = without_nested_descriptions)]
    pub httpd_readiness_probe: Option<Probe>,
    /// Init containers to change, by name, or to add. Needs the `Overrides` feature gate.
    #[schemars(transform = without_nested_descriptions)]
    pub init_containers: Vec<Container>,
    /// Added to the pods' labels. The operator's own win.
    pub labels: BTreeMap<String, String>,
    /// Tolerations of the pods.
    #[schemars(transform = without_nested_descriptions)]
    pub tolerations: Vec<Toleration>,
    /// Volumes to replace, by name, or to add. Needs the `Overrides` feature gate.
    #[schemars(transform = without_nested_descriptions)]
    pub volumes: Vec<Volume>,
}

impl Overrides {
    /// The Secrets that its containers and volumes hand to the pods.
    pub fn secret_names(&self) -> Vec<String> {
        let containers = || self.containers.iter().chain(&self.init_containers);
        let variables = containers()
            .flat_map(|container| container.env.iter().flatten())
            .filter_map(|variable| {
                Some(&variable.value_from.as_ref()?.secret_key_ref.as_ref()?.name)
            });
        let whole = containers()
            .flat_map(|container| container.env_from.iter().flatten())
            .filter_map(|source| Some(&source.secret_ref.as_ref()?.name));
        let mounted = self
            .volumes
            .iter()
            .filter_map(|volume| volume.secret.as_ref()?.secret_name.as_ref());
        let projected = self
            .volumes
            .iter()
            .filter_map(|volume| volume.projected.as_ref()?.sources.as_ref())
            .flatten()
            .filter_map(|source| Some(&source.secret.as_ref()?.name));
        variables
            .chain(whole)
            .chain(mounted)
            .chain(projected)
            .cloned()
            .collect()
    }

    pub fn mode(&self) -> OverrideMode {
        self.container_override_mode
            .unwrap_or(OverrideMode::Replace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OverrideMode {
    Replace,
    Merge,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct AgentImage {
    /// Architecture that boots this image. When empty, every other one.
    #[serde(default)]
    pub architecture: Architecture,
    /// URL of the initramfs: `http`, `https`, `oci` or `file`.
    #[schemars(length(max = 4096), extend("x-kubernetes-validations" = rules::agent_url()))]
    pub initramfs: String,
    /// URL of the kernel: `http`, `https`, `oci` or `file`.
    #[schemars(length(max = 4096), extend("x-kubernetes-validations" = rules::agent_url()))]
    pub kernel: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Architecture {
    #[default]
    #[serde(rename = "")]
    Any,
    #[serde(rename = "x86_64")]
    X86_64,
    #[serde(rename = "aarch64")]
    Aarch64,
}

impl Architecture {
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Any => None,
            Self::X86_64 => Some("x86_64"),
            Self::Aarch64 => Some("aarch64"),
        }
    }
}
