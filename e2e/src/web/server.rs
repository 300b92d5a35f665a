//! A loopback server whose answers a test writes.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::pki::Identity;

const BODY_LIMIT: usize = 64 << 20;

type Received = Arc<Mutex<Vec<Request<Bytes>>>>;

/// An HTTP server on a free loopback port. It records each request, and stops when dropped.
///
/// It runs on the caller's runtime, so a test that blocks its thread also blocks the server.
pub struct Server {
    address: SocketAddr,
    scheme: &'static str,
    received: Received,
    _accepting: JoinSet<()>,
}

impl Server {
    /// Serves plain HTTP: `Server::start(|_request| async { response(200, "ok") })`.
    pub async fn start<H, F>(handler: H) -> Result<Self>
    where
        H: Fn(Request<Bytes>) -> F + Send + Sync + 'static,
        F: Future<Output = Response<Bytes>> + Send + 'static,
    {
        Self::listen(None, handler).await
    }

    /// Serves HTTPS as `identity`.
    pub async fn start_tls<H, F>(identity: &Identity, handler: H) -> Result<Self>
    where
        H: Fn(Request<Bytes>) -> F + Send + Sync + 'static,
        F: Future<Output = Response<Bytes>> + Send + 'static,
    {
        Self::listen(Some(tls_acceptor(identity)?), handler).await
    }

    async fn listen<H, F>(tls: Option<TlsAcceptor>, handler: H) -> Result<Self>
    where
        H: Fn(Request<Bytes>) -> F + Send + Sync + 'static,
        F: Future<Output = Response<Bytes>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let received = Received::default();
        let shared = Arc::new((handler, received.clone()));
        let service = service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let (handler, received) = &*shared;
                let (head, body) = request.into_parts();
                let body = Limited::new(body, BODY_LIMIT).collect().await;
                let body = body.map_err(|error| anyhow!(error))?.to_bytes();
                let request = Request::from_parts(head, body);
                received.lock().push(request.clone());
                anyhow::Ok(handler(request).await.map(Full::new))
            }
        });

        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (tls, service) = (tls.clone(), service.clone());
                connections.spawn(async move {
                    stream.set_nodelay(true)?;
                    let http = http1::Builder::new();
                    if let Some(tls) = tls {
                        let stream = tls.accept(stream).await?;
                        http.serve_connection(TokioIo::new(stream), service).await?;
                    } else {
                        http.serve_connection(TokioIo::new(stream), service).await?;
                    }
                    anyhow::Ok(())
                });
            }
        });
        Ok(Self {
            address,
            scheme,
            received,
            _accepting: accepting,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`, or `https://...`, with no trailing slash.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// The requests received so far, answered or not, oldest first.
    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.received.lock().clone()
    }
}

/// The server's side of TLS, as `identity`.
pub(crate) fn tls_acceptor(identity: &Identity) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
    let config = ServerConfig::builder_with_provider(super::crypto())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    Ok(Arc::new(config).into())
}

/// A response with no headers. A number that is no status code gives 500.
pub fn response(status: u16, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}
