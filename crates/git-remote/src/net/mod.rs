//! Connections: TCP, TLS, proxies and pooled HTTP. Nothing here knows Git.

mod body;
mod certificate;
mod dial;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod http;
mod no_proxy;
mod pauses;
mod payload;
mod proxy;
mod tls;

use std::fmt;

use url::Url;

pub use self::body::Body;
pub(crate) use self::dial::{Dialer, Stream};
pub(crate) use self::http::{HttpClient, HttpClients};
pub use self::payload::Payload;
pub use self::proxy::ProxySettings;
pub(crate) use self::tls::Trust;

/// Where a server listens. It displays as `host:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// A lowercase name, or an IP address without brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Endpoint {
    pub(crate) fn new(host: &str, port: u16) -> Self {
        Self {
            host: host.trim_matches(['[', ']']).to_ascii_lowercase(),
            port,
        }
    }

    /// The server of an HTTP(S) URL, which always has a host and a port.
    pub(crate) fn of(url: &Url) -> Self {
        let port = url.port_or_known_default().unwrap_or_default();
        Self::new(url.host_str().unwrap_or_default(), port)
    }

    /// The host as a URL writes it.
    pub(crate) fn url_host(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]", self.host)
        } else {
            self.host.clone()
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.url_host(), self.port)
    }
}
