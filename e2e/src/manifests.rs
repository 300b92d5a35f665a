//! YAML manifests as JSON values.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{process, programs};

/// The non-empty documents of a YAML stream.
pub fn parse(yaml: &str) -> Result<Vec<Value>> {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// The documents of one file.
pub fn read_file(file: &Path) -> Result<Vec<Value>> {
    let read = || parse(&fs::read_to_string(file)?);
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// The documents of a folder's YAML files, in order of file name.
pub fn read_dir(dir: &Path) -> Result<Vec<Value>> {
    let files = yaml_files(dir)?;
    let documents: Result<Vec<_>> = files.iter().map(|file| read_file(file)).collect();
    Ok(documents?.concat())
}

/// The objects of the kustomization in a folder.
pub async fn kustomize(dir: &Path) -> Result<Vec<Value>> {
    let mut kubectl = programs::KUBECTL.command().await?;
    kubectl.arg("kustomize").arg(dir);
    let yaml = process::run(kubectl).await;
    parse(&yaml.with_context(|| format!("cannot render {}", dir.display()))?)
}

/// A folder's YAML files, sorted.
pub fn yaml_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
        let file = entry?.path();
        if file
            .extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml")
        {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

/// Shorthands for reading a Kubernetes object. What is missing reads as empty.
pub trait Object {
    /// `metadata.name`.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The string at a JSON pointer, such as `/status/commit`.
    fn text(&self, pointer: &str) -> &str;

    /// The array at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];

    /// The entry of `status.conditions` with this type, or `null`.
    fn condition(&self, type_: &str) -> &Value {
        let conditions = self.items("/status/conditions");
        let found = conditions
            .iter()
            .find(|condition| condition["type"] == type_);
        found.unwrap_or(&Value::Null)
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }
}
