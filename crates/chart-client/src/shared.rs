//! What all builds share: connections, caches and the bounds on work.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use bytes::Bytes;
use fleet_bundle::Index;
use git_remote::{ProxySettings, WebClient, ip};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::JoinError;
use tracing::Span;
use url::Url;

use crate::DownloadError;
use crate::api_server::{self, ApiServers};
use crate::cache::{Cache, Key};
use crate::limits::{CHART_CACHE_BYTES, COMPUTE_TIME, INDEX_CACHE_BYTES, LARGE_DOWNLOADS_AT_ONCE};

const PRIVATE: &str = "a private address; in a namespace with allowedRepoPatterns, such a host must \
    be the repository's own or match one of the patterns";

pub(crate) struct Shared {
    proxies: ProxySettings,
    web: WebClient,
    /// It has a pool of its own, so that no tenant is lent a connection to a private host.
    public_web: OnceLock<Result<WebClient, git_remote::Error>>,
    pub(crate) api_servers: Arc<ApiServers>,
    pub(crate) charts: Cache<Bytes>,
    pub(crate) indexes: Cache<KnownIndex>,
    pub(crate) index_flights: IndexFlights,
    pub(crate) large_downloads: Arc<Semaphore>,
    /// Held only while computing, so a slow chart host delays no other GitRepo.
    processors: Arc<Semaphore>,
}

impl Shared {
    pub(crate) fn new(
        proxies: &ProxySettings,
        api_server: Option<Url>,
        concurrency: NonZeroUsize,
    ) -> Result<Self, git_remote::Error> {
        let api_servers = api_server.into_iter().chain(api_server::in_cluster());
        let api_servers = Arc::new(ApiServers::new(api_servers.collect()));
        let rule = Arc::clone(&api_servers);
        Ok(Self {
            proxies: proxies.clone(),
            web: WebClient::new(proxies, move |address| rule.objection(address))?,
            public_web: OnceLock::new(),
            api_servers,
            charts: Cache::new(CHART_CACHE_BYTES),
            indexes: Cache::new(INDEX_CACHE_BYTES),
            index_flights: IndexFlights::default(),
            large_downloads: Arc::new(Semaphore::new(LARGE_DOWNLOADS_AT_ONCE)),
            processors: Arc::new(Semaphore::new(concurrency.get())),
        })
    }

    pub(crate) fn web(&self, may_be_private: bool) -> Result<&WebClient, git_remote::Error> {
        if may_be_private {
            return Ok(&self.web);
        }
        let public_web = self.public_web.get_or_init(|| {
            let rule = Arc::clone(&self.api_servers);
            WebClient::new(&self.proxies, move |address| {
                rule.objection(address)
                    .or(ip::is_private(address.ip()).then_some(PRIVATE))
            })
        });
        public_web.as_ref().map_err(Clone::clone)
    }

    /// A server may answer 200 with a maintenance page. That is the download's fault, and may pass.
    pub(crate) async fn check_archive(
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
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(Instant) -> Result<T, fleet_bundle::Error> + Send + 'static,
    ) -> Result<T, fleet_bundle::Error> {
        // The semaphore is never closed.
        let permit = Arc::clone(&self.processors).acquire_owned().await;
        let span = Span::current();
        let task = tokio::task::spawn_blocking(move || {
            // The permit goes with the work, which cannot be cancelled.
            let _permit = permit;
            span.in_scope(|| work(Instant::now() + COMPUTE_TIME))
        });
        match task.await.map_err(JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => Err(fleet_bundle::Error::Timeout),
        }
    }
}

/// An index from an earlier build. It is used again only if the server says that it is unchanged.
#[derive(Clone)]
pub(crate) struct KnownIndex {
    pub(crate) etag: HeaderValue,
    pub(crate) index: Arc<Index>,
}

type Flight = OnceCell<Result<Arc<Index>, DownloadError>>;

/// The index downloads under way. Each serves all the builds that ask for its key meanwhile.
#[derive(Default)]
pub(crate) struct IndexFlights(Mutex<HashMap<Key, Weak<Flight>>>);

impl IndexFlights {
    pub(crate) fn join(&self, key: &Key) -> Arc<Flight> {
        let mut flights = self.0.lock();
        // Whoever comes after the answer asks the server again.
        flights.retain(|_, flight| flight.upgrade().is_some_and(|flight| !flight.initialized()));
        flights.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let flight = Arc::default();
            flights.insert(key.clone(), Arc::downgrade(&flight));
            flight
        })
    }
}
