//! HTTP requests over connections that are kept for the next lookup.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::{PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use url::Url;

use super::Payload;
use super::tls::{self, Tls};
use super::{Dialer, Endpoint, Stream, Trust};
use crate::Error;
use crate::error::{chain, root_cause};
use crate::fingerprint::Fingerprint;

/// Some hosts serve Git's protocol only to an agent that starts with `git/`.
const AGENT: &str = concat!("git/quintet-", env!("CARGO_PKG_VERSION"));
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_IDLE_PER_HOST: usize = 8;
/// Connecting needs its own timeout. If a request is served by another connection first, the pool
/// finishes connecting in the background, where no lookup's deadline applies.
const CONNECT_TIMEOUT: Duration = Duration::from_mins(2);

type Pool = Client<Connector, Payload>;

/// One pool for each set of TLS settings, so that a connection checked by lax rules never serves a
/// remote with strict ones.
pub(crate) struct HttpClients {
    dialer: Arc<Dialer>,
    by_trust: Mutex<HashMap<Fingerprint, (Pool, Instant)>>,
}

impl HttpClients {
    pub(crate) fn new(dialer: Arc<Dialer>) -> Self {
        Self {
            dialer,
            by_trust: Mutex::default(),
        }
    }

    /// A client with these TLS settings. `caller` is the fingerprint of the credential, by which
    /// rate limits are tracked.
    pub(crate) fn get(&self, trust: &Trust, caller: Fingerprint) -> Result<HttpClient, Error> {
        Ok(HttpClient {
            dialer: Arc::clone(&self.dialer),
            pool: self.pool(trust)?,
            caller,
        })
    }

    fn pool(&self, trust: &Trust) -> Result<Pool, Error> {
        let key = trust.fingerprint();
        let mut by_trust = self.by_trust.lock();
        if let Some((pool, last_used)) = by_trust.get_mut(&key) {
            *last_used = Instant::now();
            return Ok(pool.clone());
        }
        by_trust.retain(|_, (_, last_used)| last_used.elapsed() < IDLE_TIMEOUT);
        let connector = Connector {
            tls: Tls::new(&self.dialer.roots, trust)?,
            dialer: Arc::clone(&self.dialer),
        };
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
            .build(connector);
        by_trust.insert(key, (pool.clone(), Instant::now()));
        Ok(pool)
    }
}

pub(crate) struct HttpClient {
    dialer: Arc<Dialer>,
    pool: Pool,
    caller: Fingerprint,
}

impl HttpClient {
    /// Sends a request that is safe to repeat, and follows no redirect.
    pub(crate) async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: impl Into<Payload>,
    ) -> Result<Response<Incoming>, Error> {
        let server = Endpoint::of(url);
        self.dialer.pauses.admit(url, self.caller)?;
        // Send the proxy's login only with plain HTTP, which the proxy reads. Inside a tunnel, the
        // header would reach the server.
        let proxy = self
            .dialer
            .proxies
            .for_http(&server)
            .filter(|proxy| url.scheme() == "http" && proxy.speaks_http());
        if let Some(login) = proxy.and_then(|proxy| proxy.login.as_ref()) {
            headers.insert(PROXY_AUTHORIZATION, login.header()?);
        }
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));

        let mut request = Request::new(body.into());
        *request.method_mut() = method;
        *request.headers_mut() = headers;
        *request.uri_mut() =
            Uri::try_from(url.as_str()).map_err(|error| Error::InvalidUrl(error.to_string()))?;

        let attempt = async |request| {
            let response = self.pool.request(request).await;
            response.map_err(|error| failure(&server, &error))
        };
        let response = match attempt(request.clone()).await {
            // A server may close an idle connection just as we reuse it.
            Err(Error::ConnectionLost { .. }) => attempt(request).await?,
            other => other?,
        };
        self.dialer.pauses.heed(url, self.caller, &response)?;
        match proxy {
            Some(proxy) if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(proxy.authentication_failure())
            }
            _ => Ok(response),
        }
    }
}

fn failure(server: &Endpoint, error: &legacy::Error) -> Error {
    if let Some(ours) = chain(error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let (host, detail) = (server.to_string(), root_cause(error));
    if let Some(refusal) = chain(error).find_map(|cause| tls::failure(&host, cause.downcast_ref()?))
    {
        return refusal;
    }
    let mut hyper_errors = chain(error).filter_map(|cause| cause.downcast_ref::<hyper::Error>());
    if hyper_errors.any(hyper::Error::is_parse) {
        Error::Protocol { host, detail }
    } else {
        Error::ConnectionLost { host, detail }
    }
}

#[derive(Clone)]
struct Connector {
    dialer: Arc<Dialer>,
    tls: Tls,
}

impl Connector {
    async fn connect(&self, server: &Endpoint, uses_tls: bool) -> Result<Link, Error> {
        let Self { dialer, tls } = self;
        let (stream, is_proxy) = if uses_tls {
            let stream = dialer
                .open_through(dialer.proxies.for_https(server), server)
                .await?;
            (tls.start(stream, server).await?, false)
        } else {
            match dialer.proxies.for_http(server) {
                Some(proxy) if proxy.speaks_http() => {
                    (dialer.open_proxy(proxy, server).await?, true)
                }
                proxy => (dialer.open_through(proxy, server).await?, false),
            }
        };
        Ok(Link {
            stream: TokioIo::new(stream),
            is_proxy,
        })
    }
}

impl tower::Service<Uri> for Connector {
    type Response = Link;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Link, Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move {
            let uses_tls = uri.scheme_str() == Some("https");
            let port = uri.port_u16().unwrap_or(if uses_tls { 443 } else { 80 });
            let server = Endpoint::new(uri.host().unwrap_or_default(), port);
            timeout(CONNECT_TIMEOUT, connector.connect(&server, uses_tls))
                .await
                .map_err(|_| Error::Timeout {
                    host: server.to_string(),
                    after: CONNECT_TIMEOUT,
                })?
        })
    }
}

/// A stream that can tell hyper to write requests for a proxy.
struct Link {
    stream: TokioIo<Stream>,
    is_proxy: bool,
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_proxy)
    }
}

impl Read for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Write for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
