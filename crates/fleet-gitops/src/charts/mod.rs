//! Builds Bundles off the async workers, and downloads the charts that they ask for.

mod access;
mod address;
mod challenge;
#[cfg(test)]
mod download_tests;
mod error;
mod options;
mod registry;
mod repository;
mod session;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fleet_bundle::{Bundle, Chart, ChartSource, Charts, Options, Outcome, Tree, Unsupported};
use git_remote::{ProxySettings, WebClient};
use tokio::sync::Semaphore;
use tracing::{Instrument, Span, info_span};
use url::Url;

pub use self::access::HelmAccess;
use self::address::AddressRule;
pub use self::error::BuildError;
use self::error::DownloadError;
pub use self::options::options;
use self::repository::{IndexFlights, KnownIndex};
use self::session::Session;
use crate::blocking;
use crate::cache::Cache;

const MIB: usize = 1024 * 1024;
/// For one stretch of computing: reading the tree once, or parsing an index.
const COMPUTE_TIME: Duration = Duration::from_mins(1);
/// For a whole build, downloads included.
const BUILD_TIME: Duration = Duration::from_mins(5);
const MAX_CHART_BYTES: usize = 16 * MIB;
/// All the charts of one build are in memory together.
const MAX_BUILD_CHART_BYTES: usize = 128 * MIB;
/// A download that grows past this waits for a turn, so that few large ones are in memory at once.
const LARGE_DOWNLOAD_BYTES: usize = 4 * MIB;
const LARGE_DOWNLOADS_AT_ONCE: usize = 2;
const CHART_CACHE_BYTES: usize = 32 * MIB;
const INDEX_CACHE_BYTES: usize = 16 * MIB;

/// What a tree came to.
pub enum Built {
    /// Every Bundle of the GitRepo, with its values.
    Bundles(Vec<Bundle>),
    /// Only Fleet's Job can build it.
    NeedsJob(Unsupported),
}

/// One serves the whole process, so that builds share its caches and its bound on concurrency.
pub struct Bundler {
    web: WebClient,
    addresses: Arc<AddressRule>,
    charts: Cache<Bytes>,
    indexes: Cache<KnownIndex>,
    index_flights: IndexFlights,
    large_downloads: Arc<Semaphore>,
    /// Held only while computing, so a slow chart host delays no other GitRepo.
    processors: Arc<Semaphore>,
}

impl Bundler {
    /// No chart is fetched from `api_server`, nor from the address that a pod is given for it.
    pub fn new(
        proxies: &ProxySettings,
        api_server: Option<Url>,
        concurrency: NonZeroUsize,
    ) -> Result<Self, git_remote::Error> {
        let api_servers = api_server
            .into_iter()
            .chain(address::in_cluster_api_server());
        let addresses = Arc::new(AddressRule::new(api_servers.collect()));
        let rule = Arc::clone(&addresses);
        Ok(Self {
            web: WebClient::new(proxies, move |address| rule.allows(address))?,
            addresses,
            charts: Cache::new(CHART_CACHE_BYTES),
            indexes: Cache::new(INDEX_CACHE_BYTES),
            index_flights: IndexFlights::default(),
            large_downloads: Arc::new(Semaphore::new(LARGE_DOWNLOADS_AT_ONCE)),
            processors: Arc::new(Semaphore::new(concurrency.get())),
        })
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

    /// A round finds the charts that are missing. One of those may lack dependencies in turn.
    async fn build_in_rounds(
        &self,
        tree: Arc<dyn Tree>,
        options: Arc<Options>,
        access: &HelmAccess,
    ) -> Result<Built, BuildError> {
        let mut charts = Charts::new();
        loop {
            let inputs = (Arc::clone(&tree), Arc::clone(&options), charts.clone());
            let round = self.compute(move |deadline| {
                let (tree, options, charts) = inputs;
                fleet_bundle::build(&*tree, &options, &charts, deadline)
            });
            let missing = match round.await? {
                Outcome::Built(bundles) => return Ok(Built::Bundles(bundles)),
                Outcome::NeedsJob(why) => return Ok(Built::NeedsJob(why)),
                Outcome::NeedsCharts(missing) => missing,
            };

            self.addresses.refresh().await;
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
        let session = Session::new(self, access, source.url())?;
        match source {
            ChartSource::Repository { name, version, .. } => {
                repository::pull(&session, name, version, last_index).await
            }
            ChartSource::Registry { version, .. } => registry::pull(&session, version).await,
            ChartSource::Archive { .. } => repository::pull_archive(&session, "", "").await,
        }
    }

    /// A server may answer 200 with a maintenance page. That is the download's fault, and may pass.
    async fn check_archive(
        &self,
        url: &Url,
        file_name: &str,
        archive: &Bytes,
    ) -> Result<(), DownloadError> {
        let (file_name, archive) = (file_name.to_owned(), archive.clone());
        let is_damaged =
            self.compute(move |_| Ok(fleet_bundle::is_damaged_chart(&file_name, &archive)));
        if is_damaged.await.map_err(Arc::new)? {
            return Err(DownloadError::bad_answer(
                url,
                "is not a whole .tgz archive",
            ));
        }
        Ok(())
    }

    /// Runs `work` on a thread of its own, with the deadline that it must keep.
    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(Instant) -> Result<T, fleet_bundle::Error> + Send + 'static,
    ) -> Result<T, fleet_bundle::Error> {
        // The semaphore is never closed.
        let permit = Arc::clone(&self.processors).acquire_owned().await;
        let timed = move || work(Instant::now() + COMPUTE_TIME);
        let result = blocking::run(permit, Span::current(), timed).await;
        result.unwrap_or(Err(fleet_bundle::Error::Timeout))
    }
}
