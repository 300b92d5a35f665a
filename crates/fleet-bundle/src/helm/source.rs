//! Where a `helm` block's chart comes from.

use std::collections::BTreeMap;
use std::fmt;

use super::address;
use super::download::Remote;
use crate::config::Config;
use crate::discover::BundleDir;
use crate::tree::{Found, Reader};
use crate::{Error, Place, json, limits};

/// A chart to download, as the repository wrote it. A URL here may hold a password.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChartSource {
    /// An entry in a Helm repository's index.
    Repository {
        /// The repository.
        url: String,
        /// The chart's name.
        name: String,
        /// A version, a range, or empty for the newest.
        version: String,
    },
    /// An artifact in an OCI registry.
    Registry {
        /// `oci://host/path`, perhaps with a tag or a digest.
        url: String,
        /// A version, a range, or empty for the newest.
        version: String,
    },
    /// A file, which is usually an archive.
    Archive {
        /// Its HTTP or HTTPS address.
        url: String,
    },
    /// A Git repository.
    Git {
        /// Its address.
        url: String,
        /// A branch, a tag, a commit, or empty for the default branch.
        reference: String,
        /// A private key in base64, or empty.
        ssh_key: String,
    },
}

impl ChartSource {
    /// What `helmRepoURLRegex` is matched against.
    pub fn url(&self) -> &str {
        let (Self::Repository { url, .. }
        | Self::Registry { url, .. }
        | Self::Archive { url }
        | Self::Git { url, .. }) = self;
        url
    }
}

/// Leaves out the URL and the key, so that no log line can show a credential.
impl fmt::Debug for ChartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variant = match self {
            Self::Repository { .. } => "Repository",
            Self::Registry { .. } => "Registry",
            Self::Archive { .. } => "Archive",
            Self::Git { .. } => "Git",
        };
        f.debug_struct(variant).finish_non_exhaustive()
    }
}

/// The charts that a Bundle must download, by the directory where Fleet's agent looks for each.
pub(crate) fn remote_charts(
    reader: Reader<'_>,
    bundle: &BundleDir,
    config: &Config,
) -> Result<BTreeMap<String, Remote>, Error> {
    let mut charts = BTreeMap::new();
    for block in config
        .helm_blocks()
        .filter(crate::config::HelmBlock::names_chart)
    {
        let at = config.place(&block.field);
        let [chart, repo, version] =
            ["chart", "repo", "version"].map(|field| json::text(block.helm, field));
        limits::CHART_ADDRESS.check(chart.len() + repo.len() + version.len(), || at.clone())?;
        let remote = if repo.is_empty() {
            let is_path = chart.len() <= limits::PATH.max;
            match is_path
                .then(|| reader.find(&bundle.directory, chart))
                .transpose()?
                .unwrap_or(Found::Missing)
            {
                Found::File(_) | Found::Directory(_) => continue,
                Found::Outside => return Err(reader.outside(at, chart)),
                Found::Missing => address::parse(chart, version, at)?,
            }
        } else {
            Remote::whole(from_repository(repo, chart, version, &at)?, at)
        };
        let prefix = format!(".chart/{}", json::sha256(&[chart, repo, version].join(":")));
        charts.entry(prefix).or_insert(remote);
    }
    Ok(charts)
}

fn from_repository(
    repo: &str,
    chart: &str,
    version: &str,
    at: &Place,
) -> Result<ChartSource, Error> {
    let (url, version) = (repo.to_owned(), version.to_owned());
    if repo.starts_with("oci://") {
        Ok(ChartSource::Registry { url, version })
    } else if !is_http(repo) {
        Err(at
            .clone()
            .invalid("helm.repo must start with https://, http:// or oci://"))
    } else if chart.is_empty() {
        Err(at
            .clone()
            .invalid("helm.chart must name a chart in helm.repo"))
    } else {
        Ok(ChartSource::Repository {
            url,
            name: chart.to_owned(),
            version,
        })
    }
}

pub(super) fn is_http(url: &str) -> bool {
    let scheme = url
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}
