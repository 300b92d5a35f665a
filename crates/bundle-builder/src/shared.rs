//! What all builds share: connections and caches.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use build_pool::Scratch;
use git_remote::{Client, ProxySettings, ip};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use url::Url;

use crate::DownloadError;
use crate::api_server::{self, ApiServers};
use crate::cache::{Cache, Key};

const PRIVATE: &str = "a private address; in a namespace with allowedRepoPatterns, such a host must \
    be the repository's own or match one of the patterns";

pub(crate) struct Shared {
    proxies: ProxySettings,
    client: Client,
    /// The client that refuses private addresses. It has its own connection pool, so that a tenant
    /// never reuses a connection to a private host.
    public_client: OnceLock<Result<Client, git_remote::Error>>,
    pub(crate) api_servers: Arc<ApiServers>,
    pub(crate) charts: Cache<Arc<Scratch>>,
    pub(crate) indexes: Cache<KnownIndex>,
    pub(crate) index_flights: IndexFlights,
}

impl Shared {
    pub(crate) fn new(
        proxies: &ProxySettings,
        api_server: Option<Url>,
        cache_bytes: u64,
    ) -> Result<Self, git_remote::Error> {
        let api_servers = api_server.into_iter().chain(api_server::in_cluster());
        let api_servers = Arc::new(ApiServers::new(api_servers.collect()));
        let rule = Arc::clone(&api_servers);
        Ok(Self {
            proxies: proxies.clone(),
            client: Client::guarded(proxies, move |address| rule.objection(address))?,
            public_client: OnceLock::new(),
            api_servers,
            charts: Cache::new(cache_bytes / 2),
            indexes: Cache::new(cache_bytes / 2),
            index_flights: IndexFlights::default(),
        })
    }

    pub(crate) fn client(&self, may_be_private: bool) -> Result<&Client, git_remote::Error> {
        if may_be_private {
            return Ok(&self.client);
        }
        let public_client = self.public_client.get_or_init(|| {
            let rule = Arc::clone(&self.api_servers);
            Client::guarded(&self.proxies, move |address| {
                rule.objection(address)
                    .or(ip::is_private(address.ip()).then_some(PRIVATE))
            })
        });
        public_client.as_ref().map_err(Clone::clone)
    }
}

/// An index from an earlier build. It is used again only if the server says that it is unchanged.
#[derive(Clone)]
pub(crate) struct KnownIndex {
    pub(crate) etag: HeaderValue,
    /// The JSON of its [`Index`](fleet_bundle::Index).
    pub(crate) index: Arc<Scratch>,
}

type Flight = OnceCell<Result<Arc<Scratch>, DownloadError>>;

/// The index downloads under way. Each serves all the builds that ask for its key meanwhile.
#[derive(Default)]
pub(crate) struct IndexFlights(Mutex<HashMap<Key, Weak<Flight>>>);

impl IndexFlights {
    pub(crate) fn join(&self, key: &Key) -> Arc<Flight> {
        let mut flights = self.0.lock();
        // Forget finished downloads, so that a later build asks the server again.
        flights.retain(|_, flight| flight.upgrade().is_some_and(|flight| !flight.initialized()));
        flights.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let flight = Arc::default();
            flights.insert(*key, Arc::downgrade(&flight));
            flight
        })
    }
}
