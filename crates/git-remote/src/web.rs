//! Plain HTTP(S) requests, over the same proxies and TLS as Git's.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Response};
use hyper::body::Incoming;
use url::Url;

use crate::net::{Dialer, HttpClients, Trust};
use crate::{Error, ProxySettings};

/// Fetches URLs that a repository's contents name, and which therefore cannot be trusted.
#[derive(Clone)]
pub struct WebClient(Arc<HttpClients>);

impl WebClient {
    /// `objection` is asked about each of a server's addresses before connecting. If it says what
    /// is wrong with one, such as "a private address", the result is [`Error::ForbiddenAddress`],
    /// as it always is for [a metadata service](crate::ip::is_forbidden).
    ///
    /// A proxy looks names up for itself, so through one the rules cover only the addresses that
    /// can be found here.
    pub fn new(
        proxy: &ProxySettings,
        objection: impl Fn(SocketAddr) -> Option<&'static str> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let dialer = Dialer::new(proxy)?.with_rule(Box::new(objection));
        Ok(Self(Arc::new(HttpClients::new(Arc::new(dialer)))))
    }

    /// Sends one `GET`. Redirects, a deadline and a limit on the body are the caller's to handle.
    pub async fn get(
        &self,
        url: &Url,
        headers: HeaderMap,
        ca_bundle: &[u8],
        insecure_skip_tls_verify: bool,
    ) -> Result<Response<Incoming>, Error> {
        let trust = Trust {
            ca_bundle: ca_bundle.into(),
            skip_verify: insecure_skip_tls_verify,
        };
        self.0
            .get(&trust)?
            .send(Method::GET, url, headers, Bytes::new())
            .await
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::net::TcpListener;

    use super::*;

    /// A listener that accepts nothing, so that a connection would wait in its queue.
    fn listener() -> (TcpListener, u16) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        (listener, port)
    }

    async fn assert_refused(web: &WebClient, url: &str, listener: &TcpListener) {
        let error = web
            .get(&url.parse().unwrap(), HeaderMap::new(), b"", false)
            .await
            .unwrap_err();
        assert_eq!(error.reason(), "ForbiddenAddress", "{url}");
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }

    #[tokio::test]
    async fn a_refused_server_is_not_connected_to_by_address_or_by_name() {
        let (server, port) = listener();
        let web = WebClient::new(&ProxySettings::default(), move |address| {
            (address.port() == port).then_some("refused")
        })
        .unwrap();
        for start in ["http://127.0.0.1", "http://localhost", "https://localhost"] {
            assert_refused(&web, &format!("{start}:{port}/"), &server).await;
        }
    }

    #[tokio::test]
    async fn a_proxy_is_not_asked_for_a_refused_server() {
        let (proxy, port) = listener();
        let settings = ProxySettings {
            http_proxy: format!("127.0.0.1:{port}"),
            https_proxy: format!("127.0.0.1:{port}"),
            ..ProxySettings::default()
        };
        let web =
            WebClient::new(&settings, |address| address.is_ipv6().then_some("refused")).unwrap();
        // Loopback in its IPv6 spelling, which is sent to the proxy.
        for scheme in ["http", "https"] {
            assert_refused(
                &web,
                &format!("{scheme}://[::ffff:127.0.0.1]:{port}/"),
                &proxy,
            )
            .await;
        }
    }
}
