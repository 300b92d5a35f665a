//! A user's own kustomization on top of `deploy/`.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Operator, Scratch, manifests, workspace_root};

/// A temporary kustomization, in which `deploy` is the project's folder.
pub struct Overlay(Scratch);

impl Overlay {
    /// From the content of its `kustomization.yaml`.
    pub fn new(kustomization: &Value) -> Result<Self> {
        let scratch = Scratch::new()?;
        // kustomize takes no absolute paths.
        symlink(
            workspace_root().join("deploy"),
            scratch.path().join("deploy"),
        )?;
        scratch.write("kustomization.yaml", kustomization.to_string())?;
        Ok(Self(scratch))
    }

    /// An operator with some of `deploy/components`.
    pub fn with_components(operator: Operator, components: &[&str]) -> Result<Self> {
        let components: Vec<_> = components
            .iter()
            .map(|name| format!("deploy/components/{name}"))
            .collect();
        Self::new(&json!({
            "resources": [format!("deploy/{operator}")],
            "components": components,
        }))
    }

    /// The folder, for `kubectl apply -k`.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Its objects.
    pub async fn render(&self) -> Result<Vec<Value>> {
        manifests::kustomize(self.path()).await
    }
}
