//! One build, in as many rounds as its charts need.

#[cfg(test)]
mod download_tests;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;

use fleet_bundle::{Build, Chart, ChartSource, Charts, Options, Outcome, Tree, Unsupported};
use git_remote::ProxySettings;
use tracing::{Instrument, info_span};
use url::Url;

use crate::limits::{BUILD_TIME, MAX_BUILD_CHART_BYTES, MIB};
use crate::session::Session;
use crate::shared::Shared;
use crate::{BuildError, DownloadError, HelmAccess, error, registry, repository};

/// What a tree came to.
pub enum Built {
    /// Every Bundle of the GitRepo, with its values.
    Bundles(Build),
    /// Only Fleet's Job can build it.
    NeedsJob(Unsupported),
}

/// One serves the whole process, so that builds share its caches and its bound on concurrency.
pub struct Bundler(Shared);

impl Bundler {
    /// No chart is fetched from `api_server`, nor from the address that a pod is given for it.
    pub fn new(
        proxies: &ProxySettings,
        api_server: Option<Url>,
        concurrency: NonZeroUsize,
    ) -> Result<Self, git_remote::Error> {
        Shared::new(proxies, api_server, concurrency).map(Self)
    }

    /// Builds one GitRepo's Bundles. Dropping the future stops its downloads.
    pub async fn build(
        &self,
        tree: Arc<dyn Tree>,
        options: Options,
        access: &HelmAccess,
    ) -> Result<Built, BuildError> {
        let rounds = Box::pin(self.build_in_rounds(tree, Arc::new(options), access));
        tokio::time::timeout(BUILD_TIME, rounds)
            .await
            .map_err(|_| BuildError::Timeout(BUILD_TIME))?
    }

    /// A round finds the charts that are missing. One of those may itself lack dependencies.
    async fn build_in_rounds(
        &self,
        tree: Arc<dyn Tree>,
        options: Arc<Options>,
        access: &HelmAccess,
    ) -> Result<Built, BuildError> {
        let mut charts = Charts::new();
        loop {
            let inputs = (Arc::clone(&tree), Arc::clone(&options), charts.clone());
            let round = self.0.compute(move |deadline| {
                let (tree, options, charts) = inputs;
                fleet_bundle::build(&*tree, &options, &charts, deadline)
            });
            let missing = match round.await? {
                Outcome::Built(build) => return Ok(Built::Bundles(build)),
                Outcome::NeedsJob(why) => return Ok(Built::NeedsJob(why)),
                Outcome::NeedsCharts(missing) => missing,
            };

            self.0.api_servers.refresh().await;
            let mut last_index = None;
            for (source, at) in missing {
                if access.by_path {
                    return Ok(Built::NeedsJob(Unsupported::CredentialsByPath(at)));
                }
                let span = info_span!("download chart", url.full = error::printable(source.url()));
                let download = self
                    .download(&source, access, &mut last_index)
                    .instrument(span);
                let chart = download
                    .await
                    .map_err(|cause| BuildError::chart(at, &source, access, cause))?;
                charts.insert(source, chart);
                if charts
                    .values()
                    .map(|chart| chart.archive.len())
                    .sum::<usize>()
                    > MAX_BUILD_CHART_BYTES
                {
                    return Err(BuildError::TooManyChartBytes(MAX_BUILD_CHART_BYTES / MIB));
                }
            }
        }
    }

    async fn download(
        &self,
        source: &ChartSource,
        access: &HelmAccess,
        last_index: &mut repository::LastIndex,
    ) -> Result<Chart, DownloadError> {
        let session = Session::new(&self.0, access, source.url())?;
        match source {
            ChartSource::Repository { name, version, .. } => {
                repository::pull(&session, name, version, last_index).await
            }
            ChartSource::Registry { version, .. } => registry::pull(&session, version).await,
            ChartSource::Archive { .. } => repository::pull_archive(&session, "", "").await,
        }
    }
}
