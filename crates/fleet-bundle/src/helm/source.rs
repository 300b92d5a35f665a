//! Where a `helm` block's chart comes from.

use std::collections::BTreeMap;

use super::archive::is_archive_name;
use crate::config::Config;
use crate::discover::BundleDir;
use crate::error::Stop;
use crate::tree::{Found, Reader};
use crate::{Place, Unsupported, json, limits};

const GIT_PREFIXES: [&str; 7] = [
    "git::",
    "ssh::",
    "git://",
    "ssh://",
    "github.com/",
    "gitlab.com/",
    "bitbucket.org/",
];

/// A chart to download, as the repository wrote it. A URL here may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// A `.tgz` file.
    Archive {
        /// Its HTTP or HTTPS address.
        url: String,
    },
}

impl ChartSource {
    /// What `helmRepoURLRegex` is matched against.
    pub fn url(&self) -> &str {
        let (Self::Repository { url, .. } | Self::Registry { url, .. } | Self::Archive { url }) =
            self;
        url
    }
}

/// The charts that a Bundle must download, by the directory where Fleet's agent looks for each.
pub(crate) fn remote_charts(
    reader: Reader<'_>,
    bundle: &BundleDir,
    config: &Config,
) -> Result<BTreeMap<String, (ChartSource, Place)>, Stop> {
    let mut charts = BTreeMap::new();
    for block in config
        .helm_blocks()
        .filter(crate::config::HelmBlock::names_chart)
    {
        let at = config.place(&block.field);
        let [chart, repo, version] =
            ["chart", "repo", "version"].map(|field| json::text(block.helm, field));
        limits::PATH.check(chart.len() + repo.len() + version.len(), || at.clone())?;
        let remote = if repo.is_empty() {
            match reader.find(&bundle.directory, chart)? {
                Found::File(_) | Found::Directory(_) => continue,
                Found::Outside => return Err(reader.outside(at, chart).into()),
                Found::Missing => from_address(chart, version, &at)?,
            }
        } else {
            from_repository(repo, chart, version, &at)?
        };
        let prefix = format!(".chart/{}", json::sha256(&[chart, repo, version].join(":")));
        charts.entry(prefix).or_insert((remote, at));
    }
    Ok(charts)
}

fn from_repository(
    repo: &str,
    chart: &str,
    version: &str,
    at: &Place,
) -> Result<ChartSource, Stop> {
    let (url, version) = (repo.to_owned(), version.to_owned());
    if repo.starts_with("oci://") {
        Ok(ChartSource::Registry { url, version })
    } else if !is_http(repo) {
        Err(at
            .clone()
            .invalid("helm.repo must start with https://, http:// or oci://")
            .into())
    } else if chart.is_empty() {
        Err(at
            .clone()
            .invalid("helm.chart must name a chart in helm.repo")
            .into())
    } else {
        Ok(ChartSource::Repository {
            url,
            name: chart.to_owned(),
            version,
        })
    }
}

fn from_address(chart: &str, version: &str, at: &Place) -> Result<ChartSource, Stop> {
    let url = chart.to_owned();
    let is_scp = !chart.contains("://")
        && chart
            .split_once(':')
            .is_some_and(|(host, _)| host.contains('@'));
    if chart.starts_with("oci://") {
        Ok(ChartSource::Registry {
            url,
            version: version.to_owned(),
        })
    } else if is_scp || GIT_PREFIXES.iter().any(|prefix| chart.starts_with(prefix)) {
        Err(Unsupported::GitChart(at.clone()).into())
    } else if is_http(chart) && is_plain_archive(chart) {
        Ok(ChartSource::Archive { url })
    } else if chart.contains("//") {
        Err(Unsupported::ChartFormat(at.clone()).into())
    } else {
        Err(at
            .clone()
            .invalid(format!(
                "there is no chart at {chart:?}, and helm.repo is not set"
            ))
            .into())
    }
}

pub(super) fn is_http(url: &str) -> bool {
    let scheme = url
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// Fleet gives `//` in a path, and two query parameters, a meaning of their own.
fn is_plain_archive(url: &str) -> bool {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let is_special =
        |parameter: &str| matches!(parameter.split_once('='), Some(("checksum" | "archive", _)));
    is_archive_name(path) && path.matches("//").count() == 1 && !query.split('&').any(is_special)
}
