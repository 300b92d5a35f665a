//! A Helm repository's index.yaml.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::VersionRange;
use crate::budget::Budget;
use crate::limits;
use crate::yaml::{self, Data, Node};
use crate::{Bounds, Error, Place};

const FILE: &str = "index.yaml";

/// The versions of each chart in a repository.
#[derive(Debug, Deserialize, Serialize)]
pub struct Index(HashMap<String, Vec<Release>>);

/// One version of a chart.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Release {
    /// The version, as the index writes it.
    pub version: String,
    /// Where the archive is, perhaps relative to the repository.
    pub url: String,
    /// The archive's SHA-256 in hex, or empty.
    pub digest: String,
}

impl Index {
    /// Reads index.yaml. Descriptions and the like, which are most of it, are not kept.
    pub fn parse(content: &[u8], bounds: Bounds) -> Result<Self, Error> {
        limits::INDEX.check(content.len(), || Place::file(FILE))?;
        let wanted = |depth, key: &str| depth != 3 || matches!(key, "version" | "urls" | "digest");
        let parse =
            |budget: &Budget| yaml::parse_part(content, FILE, budget, limits::INDEX, wanted);
        let root = Budget::within(bounds, parse)?;
        let Some(Data::Map(entries)) = root.get("entries").map(|entries| &*entries.data) else {
            return Err(Place::file(FILE).invalid("this is not a Helm repository's index"));
        };
        let releases = |list: &Node| list.items().iter().filter_map(Release::read).collect();
        Ok(Self(
            entries
                .iter()
                .map(|(name, list)| (name.clone(), releases(list)))
                .collect(),
        ))
    }

    /// Whether there is any version of `chart`.
    pub fn has(&self, chart: &str) -> bool {
        self.0.contains_key(chart)
    }

    /// The release whose version is exactly the text of `range`, or else the newest in the range.
    pub fn find(&self, chart: &str, range: &VersionRange) -> Option<&Release> {
        let releases = self.0.get(chart)?;
        let best = range.best(releases.iter().map(|release| release.version.as_str()))?;
        releases.iter().find(|release| release.version == best)
    }
}

impl Release {
    fn read(node: &Node) -> Option<Self> {
        let url = node.get("urls")?.items().first()?.data.as_text()?;
        Some(Self {
            version: node.text("version"),
            url,
            digest: node.text("digest"),
        })
    }
}
