//! Opens a byte stream to a server, directly or through a proxy.

use std::net::SocketAddr;
use std::time::Duration;
use std::{future, io};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio_socks::tcp::Socks5Stream;
use tower::ServiceExt;

use super::certificate::Roots;
use super::pauses::Pauses;
use super::proxy::{Protocol, Proxies, Proxy};
use super::tls::Tls;
use super::{Endpoint, ProxySettings, Trust};
use crate::error::root_cause;
use crate::{Error, ip};

/// The most that a proxy may send in answer to `CONNECT`.
const MAX_TUNNEL_ANSWER_BYTES: u64 = 16 * 1024;
/// How long to wait for DNS before using a proxy. On such networks, a query for an outside name may
/// never be answered.
const PROXIED_LOOKUP_TIME: Duration = Duration::from_secs(2);

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// TCP, under any layers of TLS and tunnel.
pub(crate) type Stream = Box<dyn Duplex>;

/// Returns why an address is forbidden, such as "a private address", or `None` to allow it.
pub(crate) type AddressRule = Box<dyn Fn(SocketAddr) -> Option<&'static str> + Send + Sync>;

pub(crate) struct Dialer {
    pub(super) proxies: Proxies,
    pub(super) roots: Roots,
    pub(super) pauses: Pauses,
    /// TLS settings for the proxy itself. A remote's settings are not used, since lax ones could
    /// expose the proxy's password.
    proxy_tls: Tls,
    /// An extra rule, besides the built-in one against metadata services. Both apply to servers,
    /// not to proxies.
    rule: Option<AddressRule>,
}

impl Dialer {
    pub(crate) fn new(settings: &ProxySettings) -> Result<Self, Error> {
        let proxies = Proxies::parse(settings)?;
        let roots = Roots::system()
            .with_bundle(settings.ca_bundle.as_bytes())
            .map_err(|detail| Error::InvalidProxy {
                variable: "PROXY_CA_BUNDLE",
                detail,
            })?;
        let proxy_tls = Tls::new(&roots, &Trust::default())?;
        Ok(Self {
            proxies,
            roots,
            pauses: Pauses::default(),
            proxy_tls,
            rule: None,
        })
    }

    pub(crate) fn with_rule(mut self, rule: AddressRule) -> Self {
        self.rule = Some(rule);
        self
    }

    /// A stream for a protocol other than HTTP.
    pub(crate) async fn open(&self, server: &Endpoint) -> Result<Stream, Error> {
        self.open_through(self.proxies.for_ssh(server), server)
            .await
    }

    pub(super) async fn open_through(
        &self,
        proxy: Option<&Proxy>,
        server: &Endpoint,
    ) -> Result<Stream, Error> {
        match proxy {
            Some(proxy) if proxy.speaks_http() => {
                tunnel(self.open_proxy(proxy, server).await?, proxy, server).await
            }
            Some(proxy) => socks(self.open_proxy(proxy, server).await?, proxy, server).await,
            None => tcp(server, |addresses| self.check(server, addresses)).await,
        }
    }

    fn check(&self, server: &Endpoint, addresses: &[SocketAddr]) -> Result<(), Error> {
        let is_metadata = ip::is_forbidden_host(&server.host)
            || addresses
                .iter()
                .any(|address| ip::is_forbidden(address.ip()));
        let objection = is_metadata
            .then_some(ip::FORBIDDEN)
            .or_else(|| addresses.iter().copied().find_map(self.rule.as_ref()?));
        objection.map_or(Ok(()), |what| {
            Err(Error::ForbiddenAddress {
                host: server.to_string(),
                what,
            })
        })
    }

    /// A stream to the proxy that `server` is reached through.
    pub(super) async fn open_proxy(
        &self,
        proxy: &Proxy,
        server: &Endpoint,
    ) -> Result<Stream, Error> {
        // Outside names often resolve only at the proxy. If the lookup fails here, only the name is
        // checked, and blocking its addresses is up to the proxy.
        let found = tokio::time::timeout(PROXIED_LOOKUP_TIME, resolve(server)).await;
        self.check(server, &found.ok().and_then(Result::ok).unwrap_or_default())?;
        let stream = match tcp(&proxy.endpoint, |_| Ok(())).await {
            Ok(stream) if proxy.protocol == Protocol::Https => {
                self.proxy_tls.start(stream, &proxy.endpoint).await
            }
            other => other,
        };
        stream.map_err(|error| proxy.failure(error))
    }
}

async fn resolve(server: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    // RFC 6761 reserves these names, and says to fail them without asking a DNS server.
    if server.host.ends_with(".invalid") {
        return Err(io::Error::other("no name under .invalid has an address"));
    }
    Ok(tokio::net::lookup_host((server.host.as_str(), server.port))
        .await?
        .collect())
}

/// Connects to the very addresses that passed `check`, without looking the name up again.
///
/// hyper's connector races IPv6 against IPv4, so a broken route to one does not cost the deadline.
async fn tcp(
    server: &Endpoint,
    check: impl FnOnce(&[SocketAddr]) -> Result<(), Error>,
) -> Result<Stream, Error> {
    let unreachable = |detail| Error::Unreachable {
        host: server.to_string(),
        detail,
    };
    let uri = Uri::try_from(format!("http://{server}"))
        .map_err(|error| unreachable(error.to_string()))?;
    let addresses = resolve(server)
        .await
        .map_err(|error| unreachable(root_cause(&error)))?;
    check(&addresses)?;
    let resolved =
        tower::service_fn(move |_| future::ready(io::Result::Ok(addresses.clone().into_iter())));
    let mut connector = HttpConnector::new_with_resolver(resolved);
    connector.set_nodelay(true);
    match connector.oneshot(uri).await {
        Ok(stream) => Ok(Box::new(stream.into_inner())),
        Err(error) => Err(unreachable(root_cause(&error))),
    }
}

async fn socks(stream: Stream, proxy: &Proxy, server: &Endpoint) -> Result<Stream, Error> {
    use tokio_socks::Error::{AuthorizationRequired, NoAcceptableAuthMethods, PasswordAuthFailure};

    let target = (server.host.as_str(), server.port);
    let opened = match proxy.login.as_ref().map(crate::Password::expose) {
        Some([user, password]) => {
            Socks5Stream::connect_with_password_and_socket(stream, target, user, password).await
        }
        None => Socks5Stream::connect_with_socket(stream, target).await,
    };
    match opened {
        Ok(opened) => Ok(opened.into_inner()),
        Err(AuthorizationRequired | NoAcceptableAuthMethods | PasswordAuthFailure(_)) => {
            Err(proxy.authentication_failure())
        }
        Err(error) => Err(proxy.failure(format!("no SOCKS tunnel to {server}: {error}"))),
    }
}

/// Opens an HTTP `CONNECT` tunnel. hyper-util's tunnel is not used, because it discards bytes that
/// arrive together with the proxy's answer, such as an SSH server's greeting.
async fn tunnel(stream: Stream, proxy: &Proxy, server: &Endpoint) -> Result<Stream, Error> {
    let mut request = format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n").into_bytes();
    if let Some(login) = &proxy.login {
        let authorization = login.header()?;
        request.extend([b"Proxy-Authorization: ", authorization.as_bytes(), b"\r\n"].concat());
    }
    request.extend(b"\r\n");

    let mut stream = BufReader::new(stream);
    let status = exchange(&mut stream, &request).await;
    match status.map_err(|error| proxy.failure(root_cause(&error)))? {
        Some(200..300) => Ok(Box::new(stream)),
        Some(407) => Err(proxy.authentication_failure()),
        Some(status) => Err(proxy.failure(format!("status {status} for a tunnel to {server}"))),
        None => Err(proxy.failure("its answer is not HTTP, is cut short or is too long")),
    }
}

/// Sends `request` and reads up to the end of the answer's headers. Returns the status.
async fn exchange(stream: &mut BufReader<Stream>, request: &[u8]) -> io::Result<Option<u16>> {
    stream.write_all(request).await?;
    stream.flush().await?;

    let mut answer = stream.take(MAX_TUNNEL_ANSWER_BYTES);
    let mut line = Vec::new();
    answer.read_until(b'\n', &mut line).await?;
    let Some(status) = parse_status(&line) else {
        return Ok(None);
    };
    while line != b"\r\n" && line != b"\n" {
        line.clear();
        if answer.read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
    }
    Ok(Some(status))
}

fn parse_status(line: &[u8]) -> Option<u16> {
    let line = String::from_utf8_lossy(line.strip_prefix(b"HTTP/1.")?);
    line.split_whitespace().nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing is looked up or connected to.
    #[test]
    fn a_name_is_refused_if_any_of_its_addresses_is_a_metadata_service() {
        let plain = Dialer::new(&ProxySettings::default()).unwrap();
        let lax = Dialer::new(&ProxySettings::default())
            .unwrap()
            .with_rule(Box::new(|_| None));
        let addresses = ["192.0.2.1:80", "169.254.169.254:80"].map(|text| text.parse().unwrap());
        let server = Endpoint::new("git.example.com", 80);
        for dialer in [plain, lax] {
            assert_eq!(dialer.check(&server, &addresses[..1]), Ok(()));
            assert_eq!(
                dialer.check(&server, &addresses).unwrap_err().to_string(),
                "git.example.com:80 may not be reached: it is a link-local or metadata address"
            );
            let unresolved = Endpoint::new("metadata.google.internal", 80);
            assert!(dialer.check(&unresolved, &[]).is_err());
        }
    }
}
