//! Choosing the CRDs of a control plane.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{Api, Object, Operator, eventually, kinds, manifests, workspace_root};

/// Names a folder whose CRDs replace ours. `cargo xtask test --crds` sets it.
pub const REPLACEMENTS_VARIABLE: &str = "QUINTET_CRDS";

/// A cluster that serves this group counts as OpenShift. An upgrade test may start from release
/// 0.1.0, which has such CRDs under `deploy/`, so they are filtered out.
const OPENSHIFT_GROUP: &str = "config.openshift.io";

/// A stand-in for another project's CRD, which accepts any content.
pub fn stand_in(kind: crate::Kind) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap_or_default();
    let plural = format!("{}s", kind.kind.to_lowercase());
    serde_json::json!({
        "apiVersion": kinds::CRD.api_version,
        "kind": kinds::CRD.kind,
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind.kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// A set of CRDs. Under `cargo xtask test --crds DIR`, each is replaced by the CRD of the same name
/// in DIR.
#[derive(Clone, Default)]
pub struct Crds {
    by_name: BTreeMap<String, Value>,
    replacements: Option<PathBuf>,
}

impl Crds {
    /// No CRDs.
    pub fn none() -> Self {
        Self::default()
    }

    /// The CRDs that these operators need on plain Kubernetes: their own, and those of the
    /// operators whose objects they change. OpenShift's are left out.
    pub fn plain(operators: &[Operator]) -> Result<Self> {
        Self::plain_of(workspace_root(), operators)
    }

    /// [`Self::plain`], from another copy of the project, such as a [`Revision`](crate::Revision).
    pub fn plain_of(root: &Path, operators: &[Operator]) -> Result<Self> {
        let mut crds = Self::none();
        for operator in Operator::with_acted_on(operators) {
            crds = crds.with_folder(&root.join(format!("deploy/{operator}/crds")))?;
        }
        crds.by_name
            .retain(|_, crd| crd["spec"]["group"] != OPENSHIFT_GROUP);
        Ok(crds)
    }

    /// Stand-ins for the kinds of OpenShift that capi-kubeconfig uses.
    pub fn openshift() -> Result<Self> {
        Self::none().with_folder(&workspace_root().join("e2e/openshift-crds"))
    }

    /// Everything in `deploy/<operator>/crds`.
    pub fn shipped(operator: Operator) -> Result<Self> {
        Self::none().with_shipped(operator)
    }

    /// Adds everything in `deploy/<operator>/crds`. An operator without CRDs has no such folder.
    pub fn with_shipped(self, operator: Operator) -> Result<Self> {
        self.with_folder(&operator.deploy_dir().join("crds"))
    }

    fn with_folder(self, dir: &Path) -> Result<Self> {
        if !dir.exists() {
            return Ok(self);
        }
        Ok(manifests::read_dir(dir)?.into_iter().fold(self, Self::with))
    }

    /// Adds one CRD.
    #[must_use]
    pub fn with(mut self, crd: Value) -> Self {
        self.by_name.insert(crd.name().to_owned(), crd);
        self
    }

    /// Leaves one out, by a name such as `imagescans.fleet.cattle.io`.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.by_name.remove(name);
        self
    }

    /// Takes replacements from `dir`, whatever the environment says.
    #[must_use]
    pub fn replaced_from(mut self, dir: &Path) -> Self {
        self.replacements = Some(dir.to_owned());
        self
    }

    /// Installs the set, and waits until each kind is served.
    ///
    /// A running garbage collector takes up to 40 s to learn of a new kind, so prefer to give
    /// CRDs to [`ControlPlane::start`](crate::ControlPlane::start).
    pub async fn install(&self, api: &Api) -> Result<()> {
        let crds = self.resolve()?;
        for crd in &crds {
            let applied = api.apply(crd.clone()).await;
            applied.with_context(|| format!("the API server refuses the CRD {}", crd.name()))?;
        }
        for crd in &crds {
            api.wait_condition(kinds::CRD, crd.name(), "Established", "True")
                .await?;
            for version in crd
                .items("/spec/versions")
                .iter()
                .filter(|v| v["served"] == true)
            {
                let path = format!(
                    "/apis/{}/{}",
                    crd.text("/spec/group"),
                    version.text("/name")
                );
                let plural = crd.text("/spec/names/plural");
                eventually(&format!("{path} to list {plural}"), async || {
                    let served = api.read(&path).await?;
                    ensure!(
                        served
                            .items("/resources")
                            .iter()
                            .any(|r| r["name"] == plural)
                    );
                    Ok(())
                })
                .await?;
            }
        }
        Ok(())
    }

    fn resolve(&self) -> Result<Vec<Value>> {
        let mut by_name = self.by_name.clone();
        let from_env = || std::env::var_os(REPLACEMENTS_VARIABLE).map(PathBuf::from);
        if let Some(dir) = self.replacements.clone().or_else(from_env) {
            let mut others = manifests::read_dir(&dir)?;
            others.retain(|other| other["kind"] == kinds::CRD.kind);
            ensure!(!others.is_empty(), "{} holds no CRD", dir.display());
            for other in others {
                if let Some(ours) = by_name.get_mut(other.name()) {
                    *ours = other;
                }
            }
        }
        Ok(by_name.into_values().collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Scratch;

    fn crd(name: &str, source: &str) -> Value {
        json!({"kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": source})
    }

    #[test]
    fn replacements_take_the_place_of_namesakes_and_add_nothing() {
        let dir = Scratch::new().unwrap();
        let theirs = format!("{}\n---\n{}", crd("b", "theirs"), crd("c", "theirs"));
        dir.write("all.yaml", theirs).unwrap();
        let crds = Crds::none().with(crd("a", "ours")).with(crd("b", "ours"));
        let resolved = crds.replaced_from(dir.path()).resolve().unwrap();
        assert_eq!(resolved, [crd("a", "ours"), crd("b", "theirs")]);
    }

    #[test]
    fn a_replacement_folder_without_crds_is_an_error() {
        let dir = Scratch::new().unwrap();
        let error = Crds::none()
            .replaced_from(dir.path())
            .resolve()
            .unwrap_err();
        assert!(error.to_string().ends_with("holds no CRD"), "{error}");
    }
}
