//! The five operators, as seen from outside.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::{Kind, kinds, manifests};

/// One of the project's operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `entitlement-operator`.
    Entitlement,
    /// `capi-kubeconfig-operator`.
    CapiKubeconfig,
    /// `gitreceiver-operator`.
    GitReceiver,
    /// `ironic-operator`.
    Ironic,
    /// `fleet-gitops-operator`.
    FleetGitops,
}

impl Operator {
    /// Every operator.
    pub const ALL: &[Self] = &[
        Self::Entitlement,
        Self::CapiKubeconfig,
        Self::GitReceiver,
        Self::Ironic,
        Self::FleetGitops,
    ];

    /// The name of its folders under `crates/`, `deploy/` and `e2e/tests/`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Entitlement => "entitlement",
            Self::CapiKubeconfig => "capi-kubeconfig",
            Self::GitReceiver => "gitreceiver",
            Self::Ironic => "ironic",
            Self::FleetGitops => "fleet-gitops",
        }
    }

    /// The kind whose Ready condition it keeps, if it has one.
    pub fn own_kind(self) -> Option<Kind> {
        match self {
            Self::Entitlement | Self::CapiKubeconfig => None,
            Self::GitReceiver => Some(kinds::GIT_RECEIVER),
            Self::Ironic => Some(kinds::IRONIC),
            Self::FleetGitops => Some(kinds::GIT_REPO),
        }
    }

    /// The name of its package, binary, ServiceAccount and traced service.
    pub fn binary_name(self) -> String {
        format!("{self}-operator")
    }

    /// Its binary: in the folder `QUINTET_BINARIES`, or else built beside the running test or `xtask`.
    pub fn binary(self) -> Result<PathBuf> {
        if let Some(dir) = std::env::var_os("QUINTET_BINARIES") {
            return Ok(Path::new(&dir).join(self.binary_name()));
        }
        let current = std::env::current_exe()?;
        let dir = current
            .ancestors()
            .skip(1)
            .find(|dir| !dir.ends_with("deps"));
        Ok(dir
            .context("the running program has no folder")?
            .join(self.binary_name()))
    }

    /// `deploy/<name>`.
    pub fn deploy_dir(self) -> PathBuf {
        workspace_root().join("deploy").join(self.name())
    }

    /// Renders the kustomization in a folder below [`Self::deploy_dir`]; `""` is the base.
    pub async fn render(self, overlay: &str) -> Result<Vec<Value>> {
        manifests::kustomize(&self.deploy_dir().join(overlay)).await
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Operator {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|operator| operator.name() == name);
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|operator| operator.name()).collect();
            anyhow!("expected one of {}", names.join(", "))
        })
    }
}

/// The top of the checkout.
pub fn workspace_root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().unwrap_or(package)
}
