//! One build, in as many rounds as its charts need.

#[cfg(test)]
mod download_tests;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fleet_bundle::{Chart, ChartSource, Charts, Error, Options, Outcome};
use git_remote::ProxySettings;
use tracing::{Instrument, info_span};
use url::Url;

use crate::limits::{MAX_BUILD_CHART_BYTES, MIB};
use crate::repository::LastIndex;
use crate::session::Session;
use crate::shared::Shared;
use crate::trees::{Commit, Download};
use crate::{BuildError, Built, DownloadError, HelmAccess, Packed, Workspace};
use crate::{error, git_chart, registry, repository};

/// Builds Bundles. Use one for the whole process, so that builds share its connections and caches.
pub struct Bundler(pub(crate) Shared);

impl Bundler {
    /// No chart is fetched from `api_server`, nor from the API server's in-cluster address. Up to
    /// `cache_bytes` of charts and indexes are kept on disk for later builds.
    pub fn new(
        proxies: &ProxySettings,
        api_server: Option<Url>,
        cache_bytes: u64,
    ) -> Result<Self, git_remote::Error> {
        Shared::new(proxies, api_server, cache_bytes).map(Self)
    }

    /// Builds one GitRepo's Bundles. Dropping the future stops its downloads.
    ///
    /// Each round finds the charts that are missing and downloads them. A downloaded chart may need
    /// dependencies, which takes another round.
    pub async fn build(
        &self,
        mut workspace: Workspace,
        options: &Arc<Options>,
        access: &HelmAccess,
    ) -> Result<Built, BuildError> {
        let (mut charts, mut files) = (Charts::new(), Vec::new());
        let ticket = workspace.ticket.clone();
        loop {
            let (options, known) = (Arc::clone(options), Arc::new(charts.clone()));
            let disk = ticket.disk().clone();
            let round = workspace.pass(move |tree, bounds| {
                let file = Arc::new(disk.scratch().map_err(Error::NotKept)?);
                let mut bundles = Vec::new();
                let take = |bundle| Packed::new(bundle, &file).map(|packed| bundles.push(packed));
                let outcome = fleet_bundle::build(tree, &options, &known, bounds, take)?;
                Ok((outcome, bundles))
            });
            let round = round.await.inspect_err(|error| {
                // Drop this build's charts from the cache, since the server may repair a damaged
                // one without changing the digest that it lists.
                if matches!(error, BuildError::Bundle(Error::DamagedChart(_))) {
                    self.0
                        .charts
                        .retain(|file| !files.iter().any(|own| Arc::ptr_eq(own, file)));
                }
            });
            let missing = match round? {
                (Outcome::Built(build), mut bundles) => {
                    bundles.sort_by(|one, other| one.name.cmp(&other.name));
                    return Ok(Built { bundles, build });
                }
                (Outcome::NeedsCharts(missing), _) => missing,
            };

            self.0.api_servers.refresh().await;
            let mut last_index = None;
            for (request, at) in missing {
                let (source, access) =
                    (&request.source, access.at(request.credential_path.as_ref()));
                let url = error::printable(source.url());
                let span = info_span!("download chart", url.full = url);
                let pull = self.pull(&ticket, source, access, &mut last_index);
                let pulled = Box::pin(pull).instrument(span).await;
                let chart = match pulled
                    .map_err(|cause| BuildError::chart(at.clone(), source, access, cause))?
                {
                    Pulled::File(download) => {
                        files.push(Arc::clone(&download.file));
                        Chart {
                            file_name: download.name.clone(),
                            version: download.version.clone(),
                            files: Arc::new(download),
                        }
                    }
                    Pulled::Commit(commit) => {
                        workspace.charts.push((Arc::clone(&commit), at, url));
                        Chart {
                            file_name: String::new(),
                            version: String::new(),
                            files: commit,
                        }
                    }
                };
                if files.iter().map(|file| file.size()).sum::<u64>() > MAX_BUILD_CHART_BYTES as u64
                {
                    return Err(BuildError::TooManyChartBytes(MAX_BUILD_CHART_BYTES / MIB));
                }
                charts.insert(request, chart);
            }
        }
    }

    async fn pull(
        &self,
        ticket: &build_pool::Ticket,
        source: &ChartSource,
        access: &HelmAccess,
        last_index: &mut LastIndex,
    ) -> Result<Pulled, DownloadError> {
        let session = || Session::new(&self.0, ticket, access, source.url());
        Ok(Pulled::File(match source {
            ChartSource::Repository { name, version, .. } => {
                repository::pull(&session()?, name, version, last_index).await?
            }
            ChartSource::Registry { version, .. } => registry::pull(&session()?, version).await?,
            ChartSource::Archive { .. } => repository::pull_archive(&session()?, "", "").await?,
            ChartSource::Git {
                url,
                reference,
                ssh_key,
            } => {
                let checkout = git_chart::open(&self.0, ticket, access, url, reference, ssh_key);
                return Ok(Pulled::Commit(Arc::new(Commit(checkout.await?))));
            }
        }))
    }
}

enum Pulled {
    File(Download),
    Commit(Arc<Commit>),
}
