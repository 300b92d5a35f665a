//! Plain HTTP(S) requests, over the same proxies and TLS as Git's.

use std::sync::Arc;

use http::{HeaderMap, Method, Response};
use hyper::body::Incoming;
use url::Url;

use crate::net::{HttpClients, Trust};
use crate::{Error, Fingerprint};

/// Fetches URLs that a repository's contents name, and which therefore cannot be trusted.
#[derive(Clone)]
pub struct WebClient(pub(crate) Arc<HttpClients>);

impl WebClient {
    /// Sends one request. Redirects, a deadline and a limit on the body are the caller's to handle.
    ///
    /// A server's `Retry-After` holds back later requests for the same `credential`.
    pub async fn send(
        &self,
        (method, url, headers, body): (Method, &Url, HeaderMap, crate::Payload),
        (ca_bundle, insecure_skip_tls_verify): (&[u8], bool),
        credential: &[u8],
    ) -> Result<Response<Incoming>, Error> {
        let trust = Trust {
            ca_bundle: ca_bundle.into(),
            skip_verify: insecure_skip_tls_verify,
        };
        let client = self.0.get(&trust, Fingerprint::of(&[credential]))?;
        client.send(method, url, headers, body).await
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::net::TcpListener;

    use super::*;
    use crate::{Client, ProxySettings};

    /// A listener that accepts nothing, so that a connection would wait in its queue.
    fn listener() -> (TcpListener, u16) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        (listener, port)
    }

    async fn assert_refused(web: &WebClient, url: &str, listener: &TcpListener) {
        let error = web
            .send(
                (
                    Method::GET,
                    &url.parse().unwrap(),
                    HeaderMap::new(),
                    "".into(),
                ),
                (b"", false),
                b"",
            )
            .await
            .unwrap_err();
        assert_eq!(error.reason(), "ForbiddenAddress", "{url}");
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }

    #[tokio::test]
    async fn a_refused_server_is_not_connected_to_by_address_or_by_name() {
        let (server, port) = listener();
        let web = Client::guarded(&ProxySettings::default(), move |address| {
            (address.port() == port).then_some("refused")
        })
        .unwrap()
        .web();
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
        let web = Client::guarded(&settings, |address| address.is_ipv6().then_some("refused"))
            .unwrap()
            .web();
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
