//! The operators, as seen from outside. Each has a [`Descriptor`] in a file of its own.

mod capi_kubeconfig;
mod descriptor;
mod entitlement;
mod fleet_gitops;
mod gitreceiver;
mod ironic;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, anyhow};
pub use descriptor::{Descriptor, Listener, Objects, Work};
use serde_json::Value;

use crate::{Kind, build_dir, manifests, workspace_root};

/// The list of operators: calls a macro with each one's module and variant after its arguments.
#[macro_export]
macro_rules! with_operators {
    ($($callback:ident)::+ ! { $($arguments:tt)* }) => {
        $($callback)::+! { $($arguments)*
            entitlement Entitlement,
            capi_kubeconfig CapiKubeconfig,
            gitreceiver GitReceiver,
            ironic Ironic,
            fleet_gitops FleetGitops,
        }
    };
}

/// Makes one test for each operator out of an `async fn name(Operator) -> Result<()>`.
#[macro_export]
macro_rules! test_each_operator {
    ($name:ident) => {
        $crate::with_operators!($crate::test_each_operator! { $name: });
    };
    ($name:ident: $($module:ident $variant:ident,)+) => {
        mod $name {$(
            #[tokio::test]
            async fn $module() -> anyhow::Result<()> {
                super::$name($crate::Operator::$variant).await
            }
        )+}
    };
}

macro_rules! define_operator {
    ($($module:ident $variant:ident,)+) => {
        /// One of the project's operators.
        ///
        /// It is non-exhaustive so that no test or command can need a new arm for a new operator.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Operator {$(
            #[doc = concat!("Described in `", stringify!($module), ".rs`.")]
            $variant,
        )+}

        impl Operator {
            /// Every operator.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// What sets it apart from the others.
            pub fn descriptor(self) -> &'static Descriptor {
                match self {$(Self::$variant => &$module::DESCRIPTOR,)+}
            }
        }
    };
}
with_operators!(define_operator! {});

impl Operator {
    /// The name of its folders under `crates/`, `deploy/` and `e2e/tests/`.
    pub fn name(self) -> &'static str {
        self.descriptor().name
    }

    /// The simplest thing that it does.
    pub fn work(self) -> &'static Work {
        &self.descriptor().work
    }

    /// The kind whose Ready condition it keeps, if it has one.
    pub fn own_kind(self) -> Option<Kind> {
        self.work().objects().map(|objects| objects.kind)
    }

    /// These operators, and those whose objects they change.
    pub fn with_acted_on(operators: &[Self]) -> Vec<Self> {
        let is_needed = |other: &Self| {
            operators.iter().any(|operator| {
                operator == other || operator.descriptor().acts_on.contains(&other.name())
            })
        };
        Self::ALL.iter().copied().filter(is_needed).collect()
    }

    /// The name of its package, binary, ServiceAccount and traced service.
    pub fn binary_name(self) -> String {
        format!("{self}-operator")
    }

    /// Its binary: in the folder `QUINTET_BINARIES`, or else built beside the running test or
    /// `xtask`.
    pub fn binary(self) -> Result<PathBuf> {
        if let Some(dir) = std::env::var_os("QUINTET_BINARIES") {
            return Ok(Path::new(&dir).join(self.binary_name()));
        }
        Ok(build_dir()?.join(self.binary_name()))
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
