//! A build's Bundles, which wait on disk until they are stored one at a time.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use build_pool::Scratch;
use fleet_bundle::{Build, Bundle, Deployed};
use git_remote::Payload;
use serde::de::DeserializeOwned;

/// The result of a build.
pub struct Built {
    /// Every Bundle, sorted by name. The list is empty only if `build` reports empty paths.
    pub bundles: Vec<Packed>,
    /// The build's warnings and empty paths.
    pub build: Build,
}

/// A Bundle on disk. The fields that decide whether and when to store it are kept in memory.
#[derive(Clone)]
#[non_exhaustive]
pub struct Packed {
    /// The Bundle's name.
    pub name: String,
    /// Its `spec.paused`.
    pub is_paused: bool,
    /// Whether it has a values Secret.
    pub has_values: bool,
    /// Its `spec.contentsId`.
    pub contents_id: Option<String>,
    /// The names of its ImageScans.
    pub image_scans: Vec<String>,
    file: Arc<Scratch>,
    bundle: Range<u64>,
    contents: Range<u64>,
}

impl Packed {
    pub(crate) fn new(mut bundle: Bundle, file: &Arc<Scratch>) -> io::Result<Self> {
        let contents = bundle.contents.take().unwrap_or_default();
        // Sort the keys as the API server does, so that an unchanged spec compares equal as text.
        bundle.spec.sort_all_objects();
        Ok(Self {
            is_paused: bundle.spec["paused"] == true,
            has_values: !bundle.values.is_empty(),
            contents_id: bundle.spec["contentsId"].as_str().map(str::to_owned),
            image_scans: bundle
                .image_scans
                .iter()
                .map(|scan| scan.name.clone())
                .collect(),
            file: Arc::clone(file),
            contents: file.append(contents.as_bytes())?,
            bundle: file.append(&serde_json::to_vec(&bundle)?)?,
            name: bundle.name,
        })
    }

    /// The size of its JSON, with its values.
    pub fn size(&self) -> u64 {
        self.bundle.end - self.bundle.start
    }

    /// Reads it back, without its artifact.
    pub fn load<Spec: DeserializeOwned>(&self) -> io::Result<Bundle<Spec>> {
        Ok(serde_json::from_slice(
            &self.file.read(self.bundle.clone())?,
        )?)
    }

    /// Reads back what it deploys, with the files of its artifact.
    pub fn load_deployed(&self) -> io::Result<Bundle<Deployed>> {
        let mut bundle: Bundle<Deployed> = self.load()?;
        if self.contents_id.is_some() {
            bundle.spec = bundle.spec.with_contents(serde_json::from_slice(
                &self.file.read(self.contents.clone())?,
            )?);
        }
        Ok(bundle)
    }

    /// The size of its artifact.
    pub fn contents_size(&self) -> u64 {
        self.contents.end - self.contents.start
    }

    /// The artifact that `spec.contentsId` names. It is empty if there is none.
    pub(crate) fn contents(&self) -> Payload {
        Payload::File(Arc::clone(&self.file), self.contents.clone())
    }
}
