//! Requests whose answers are read whole, within a deadline.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;

use crate::wait;

/// Room for the largest release archive.
const BODY_LIMIT: usize = 512 << 20;

/// An HTTP/1.1 client that keeps connections open and follows no redirect.
#[derive(Clone)]
pub struct Client {
    inner: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    deadline: Duration,
}

/// A whole response.
#[derive(Clone)]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

impl Client {
    /// A client for plain HTTP.
    pub fn new() -> Result<Self> {
        Self::with_roots(RootCertStore::empty(), wait::patience())
    }

    /// A client that trusts only the certificates in `pem`.
    pub fn trusting(pem: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
            roots.add(certificate?)?;
        }
        Self::with_roots(roots, wait::patience())
    }

    pub(crate) fn for_downloads(deadline: Duration) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Self::with_roots(roots, deadline)
    }

    fn with_roots(roots: RootCertStore, deadline: Duration) -> Result<Self> {
        let tls = ClientConfig::builder_with_provider(super::crypto())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let inner = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { inner, deadline })
    }

    /// Sends any request. Every status code is `Ok`.
    pub async fn send(&self, request: Request<impl Into<Bytes>>) -> Result<Reply> {
        let what = format!("{} {}", request.method(), request.uri());
        let request = request.map(|body| Full::new(body.into()));
        let exchange = async {
            let (head, body) = self.inner.request(request).await?.into_parts();
            let body = Limited::new(body, BODY_LIMIT).collect().await;
            anyhow::Ok(Reply {
                status: head.status.as_u16(),
                headers: head.headers,
                body: body.map_err(|error| anyhow!(error))?.to_bytes(),
            })
        };
        let reply = tokio::time::timeout(self.deadline, exchange).await;
        reply
            .unwrap_or_else(|_| Err(anyhow!("no answer within {:?}", self.deadline)))
            .context(what)
    }

    /// Sends a request and leaves the answer's body unread, with no deadline: it may be a watch.
    pub(crate) async fn open(
        &self,
        request: Request<Bytes>,
    ) -> Result<http::Response<hyper::body::Incoming>> {
        Ok(self.inner.request(request.map(Full::new)).await?)
    }

    /// Sends a GET.
    pub async fn get(&self, url: &str) -> Result<Reply> {
        self.send(Request::get(url).body("")?).await
    }

    /// Sends a POST.
    pub async fn post(
        &self,
        url: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Result<Reply> {
        let mut request = Request::post(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        self.send(request.body(body)?).await
    }
}

/// Sends a GET on a new plain connection.
pub async fn get(url: &str) -> Result<Reply> {
    Client::new()?.get(url).await
}

/// Sends a POST on a new plain connection.
pub async fn post(url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Result<Reply> {
    Client::new()?.post(url, headers, body).await
}

impl Reply {
    /// Fails unless the status is 2xx.
    pub fn success(self) -> Result<Self> {
        ensure!((200..300).contains(&self.status), "{self:?}");
        Ok(self)
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.body).with_context(|| format!("not JSON: {self:?}"))
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "HTTP {}: {:.2000}",
            self.status,
            self.text().trim_end()
        )
    }
}
