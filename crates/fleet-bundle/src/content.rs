//! Reads back what a Bundle deploys.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

use crate::limits::Limit;

/// The part of a Bundle's spec, built or stored, that decides which objects it deploys.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deployed {
    pub(crate) resources: Vec<Resource>,
    pub(crate) helm: Helm,
    /// Whether the deployed objects stay when the Bundle is deleted. An object that is removed from
    /// the Bundle is still deleted.
    pub keep_resources: bool,
    contents_id: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Helm {
    pub(crate) release_name: String,
}

/// An entry of `spec.resources`. The fields must stay in Fleet's order, because Fleet hashes this
/// JSON.
#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Resource {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) content: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) encoding: String,
}

impl Deployed {
    /// Takes the files from `contents`, the OCI artifact that `contentsId` names.
    #[must_use]
    pub fn with_contents(self, contents: Self) -> Self {
        Self {
            resources: contents.resources,
            ..self
        }
    }

    /// Each file's name and bytes. One that is damaged or too large is given as it is stored.
    pub fn files(&self) -> impl Iterator<Item = (&str, Vec<u8>)> {
        self.resources.iter().map(|file| {
            let bytes = file.decode(crate::limits::BUNDLE_CONTENT);
            (
                &*file.name,
                bytes.unwrap_or_else(|| file.content.clone().into()),
            )
        })
    }

    /// Whether the files are unknown, because they are in an OCI artifact that has not been loaded.
    pub fn is_opaque(&self) -> bool {
        self.contents_id.is_some() && self.resources.is_empty()
    }
}

impl Resource {
    /// Its bytes, unless it is damaged or over the limit.
    pub(crate) fn decode(&self, limit: Limit) -> Option<Vec<u8>> {
        let content = self.content.as_str();
        let bytes = match self.encoding.as_str() {
            "" => content.into(),
            "base64" => BASE64_STANDARD.decode(content).ok()?,
            "base64+gz" => {
                let (packed, mut bytes) = (BASE64_STANDARD.decode(content).ok()?, Vec::new());
                let mut unpacked = GzDecoder::new(packed.as_slice()).take(limit.max as u64 + 1);
                unpacked.read_to_end(&mut bytes).ok()?;
                bytes
            }
            _ => return None,
        };
        (bytes.len() <= limit.max).then_some(bytes)
    }
}
