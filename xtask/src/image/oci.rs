//! Writes an OCI image archive. The same files and settings always give the same bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::ARCH;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

/// The user and group that every image runs as.
pub const USER: u32 = 65_532;

const MEDIA: &str = "application/vnd.oci.image";
const PATH: &str = "PATH=/usr/local/bin:/usr/bin:/bin";

/// Files by their absolute path in the image. All belong to root.
#[derive(Default)]
pub struct Layer(BTreeMap<PathBuf, Entry>);

enum Entry {
    File { content: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

impl Layer {
    pub fn file(&mut self, path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) {
        let (content, mode) = (content.into(), 0o644);
        self.0.insert(path.into(), Entry::File { content, mode });
    }

    pub fn executable(&mut self, path: impl Into<PathBuf>, content: Vec<u8>) {
        let mode = 0o755;
        self.0.insert(path.into(), Entry::File { content, mode });
    }

    pub fn link(&mut self, path: impl Into<PathBuf>, target: impl Into<PathBuf>) {
        self.0.insert(path.into(), Entry::Link(target.into()));
    }

    fn to_tar(&self) -> Result<Vec<u8>> {
        let mut tar = Builder::new(Vec::new());
        let folders: BTreeSet<&Path> = self
            .0
            .keys()
            .flat_map(|path| path.ancestors().skip(1))
            .filter(|folder| folder.parent().is_some())
            .collect();
        for folder in folders {
            let mut header = header(EntryType::Directory, 0o755, 0);
            tar.append_data(&mut header, folder.strip_prefix("/")?, std::io::empty())?;
        }
        for (path, entry) in &self.0 {
            let path = path.strip_prefix("/")?;
            match entry {
                Entry::File { content, mode } => append(&mut tar, path, *mode, content)?,
                Entry::Link(target) => {
                    tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?;
                }
            }
        }
        Ok(tar.into_inner()?)
    }
}

/// An image for this machine's architecture.
pub struct Image {
    /// As a pod names it, with its tag.
    pub name: String,
    pub entrypoint: PathBuf,
    pub created: Timestamp,
    pub labels: BTreeMap<String, String>,
    pub layers: Vec<Layer>,
}

impl Image {
    /// Writes the archive, and returns the digest of its manifest.
    pub fn write(&self, file: &Path) -> Result<String> {
        let write = || self.write_to(File::create(file)?);
        write().with_context(|| format!("cannot write {}", file.display()))
    }

    fn write_to(&self, output: impl Write) -> Result<String> {
        let mut tar = Builder::new(output);
        // Layers stay uncompressed, so that no compressor's version can change a digest.
        let layers = self
            .layers
            .iter()
            .map(|layer| blob(&mut tar, "layer.v1.tar", &layer.to_tar()?))
            .collect::<Result<Vec<_>>>()?;
        let config = self.config(&layers).to_string();
        let config = blob(&mut tar, "config.v1+json", config.as_bytes())?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA}.manifest.v1+json"),
            "config": config,
            "layers": layers,
            "annotations": self.labels,
        });
        let mut manifest = blob(
            &mut tar,
            "manifest.v1+json",
            manifest.to_string().as_bytes(),
        )?;
        let (_, tag) = self.name.rsplit_once(':').context("the name has no tag")?;
        manifest["annotations"] = json!({
            "io.containerd.image.name": qualified(&self.name),
            "org.opencontainers.image.ref.name": tag,
        });

        let index = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA}.index.v1+json"),
            "manifests": [manifest],
        });
        // What `docker load` reads.
        let docker = json!([{
            "Config": blob_path(&config),
            "RepoTags": [self.name],
            "Layers": layers.iter().map(blob_path).collect::<Vec<_>>(),
        }]);
        for (name, content) in [
            ("index.json", index),
            ("manifest.json", docker),
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ] {
            append(&mut tar, name, 0o644, content.to_string().as_bytes())?;
        }
        tar.into_inner()?.flush()?;
        Ok(manifest["digest"].as_str().unwrap_or_default().to_owned())
    }

    fn config(&self, layers: &[Value]) -> Value {
        let architecture = match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let digests: Vec<_> = layers.iter().map(|layer| &layer["digest"]).collect();
        json!({
            "created": self.created.to_string(),
            "os": "linux",
            "architecture": architecture,
            "config": {
                "User": format!("{USER}:{USER}"),
                "Env": [PATH],
                "Entrypoint": [self.entrypoint],
                "Labels": self.labels,
            },
            "rootfs": {"type": "layers", "diff_ids": digests},
        })
    }
}

/// The name that a container runtime looks up for a pod's `image`.
fn qualified(name: &str) -> String {
    match name.split_once('/') {
        None => format!("docker.io/library/{name}"),
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
    }
}

/// Stores content under its digest, and returns its descriptor.
fn blob(tar: &mut Builder<impl Write>, media: &str, content: &[u8]) -> Result<Value> {
    let descriptor = json!({
        "mediaType": format!("{MEDIA}.{media}"),
        "digest": format!("sha256:{}", hex::encode(digest(&SHA256, content))),
        "size": content.len(),
    });
    append(tar, blob_path(&descriptor), 0o644, content)?;
    Ok(descriptor)
}

fn blob_path(descriptor: &Value) -> String {
    let digest = descriptor["digest"].as_str().unwrap_or_default();
    format!("blobs/{}", digest.replace(':', "/"))
}

fn append(
    tar: &mut Builder<impl Write>,
    path: impl AsRef<Path>,
    mode: u32,
    content: &[u8],
) -> Result<()> {
    let mut header = header(EntryType::Regular, mode, content.len() as u64);
    Ok(tar.append_data(&mut header, path, content)?)
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_qualified_as_a_runtime_does() {
        for (name, expected) in [
            ("a:1", "docker.io/library/a:1"),
            ("team/a:1", "docker.io/team/a:1"),
            ("localhost/a:1", "localhost/a:1"),
            ("registry:5000/a:1", "registry:5000/a:1"),
            ("registry.example.com/a:1", "registry.example.com/a:1"),
        ] {
            assert_eq!(qualified(name), expected);
        }
    }
}
