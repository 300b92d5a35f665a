//! Which proxy, if any, a connection goes through.

use std::{env, fmt};

use url::Url;

use super::Endpoint;
use super::no_proxy::NoProxy;
use crate::Error;
use crate::credential::Password;

/// How to reach servers through proxies. An empty field is unset.
///
/// A proxy is `[http://, https:// or socks5://][user:password@]host[:port]`. Loopback servers are
/// always reached directly.
#[derive(Clone, Default)]
pub struct ProxySettings {
    /// The proxy for `http://` URLs, and for SSH if there is no other.
    pub http_proxy: String,
    /// The proxy for `https://` URLs and SSH.
    pub https_proxy: String,
    /// The proxy for SSH if there is neither of those. As in Go, only a SOCKS proxy counts.
    pub all_proxy: String,
    /// Servers to reach directly, separated by commas: `*`, a domain with its subdomains,
    /// `.domain` for the subdomains alone, an address or a CIDR range. A domain or an address may
    /// have a port.
    pub no_proxy: String,
    /// PEM certificates to trust everywhere, for proxies that use or intercept TLS.
    pub ca_bundle: String,
}

impl ProxySettings {
    /// Reads `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY`, `NO_PROXY` and `PROXY_CA_BUNDLE`, or else
    /// their lowercase forms.
    pub fn from_env() -> Self {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let read = |name: &str| {
            let value = lookup(name).filter(|value| !value.is_empty());
            value
                .or_else(|| lookup(&name.to_ascii_lowercase()))
                .unwrap_or_default()
        };
        Self {
            http_proxy: read("HTTP_PROXY"),
            https_proxy: read("HTTPS_PROXY"),
            all_proxy: read("ALL_PROXY"),
            no_proxy: read("NO_PROXY"),
            ca_bundle: read("PROXY_CA_BUNDLE"),
        }
    }
}

/// Leaves out the proxies' URLs, which can hold passwords.
impl fmt::Debug for ProxySettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProxySettings")
            .field("no_proxy", &self.no_proxy)
            .finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(super) struct Proxy {
    pub(super) endpoint: Endpoint,
    pub(super) protocol: Protocol,
    pub(super) login: Option<Password>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    Https,
    Socks5,
}

impl Proxy {
    fn parse(variable: &'static str, value: &str) -> Result<Option<Self>, Error> {
        let url = match value.trim() {
            "" => return Ok(None),
            value if value.contains("://") => Url::parse(value),
            value => Url::parse(&format!("http://{value}")),
        };
        let invalid = || Error::InvalidProxy {
            variable,
            detail:
                "use http://[user:password@]host[:port], or the same with https:// or socks5://"
                    .into(),
        };
        let mut url = url.ok().filter(Url::has_host).ok_or_else(invalid)?;
        // As in Go, a SOCKS proxy looks names up itself, with or without the `h`.
        let (protocol, port) = match url.scheme() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return Err(invalid()),
        };
        Ok(Some(Self {
            login: Password::take_from(&mut url),
            endpoint: Endpoint::new(
                url.host_str().unwrap_or_default(),
                url.port().unwrap_or(port),
            ),
            protocol,
        }))
    }

    pub(super) fn speaks_http(&self) -> bool {
        self.protocol != Protocol::Socks5
    }

    pub(super) fn failure(&self, detail: impl fmt::Display) -> Error {
        Error::Proxy {
            proxy: self.endpoint.to_string(),
            detail: detail.to_string(),
        }
    }

    pub(super) fn authentication_failure(&self) -> Error {
        self.failure(match self.login {
            Some(_) => "it rejected the user and password in its URL",
            None => "it wants a user and password in its URL",
        })
    }
}

/// Checked [`ProxySettings`].
#[derive(Debug)]
pub(super) struct Proxies {
    http: Option<Proxy>,
    https: Option<Proxy>,
    socks: Option<Proxy>,
    direct: NoProxy,
}

impl Proxies {
    pub(super) fn parse(settings: &ProxySettings) -> Result<Self, Error> {
        Ok(Self {
            http: Proxy::parse("HTTP_PROXY", &settings.http_proxy)?,
            https: Proxy::parse("HTTPS_PROXY", &settings.https_proxy)?,
            socks: match settings.all_proxy.trim() {
                socks if socks.starts_with("socks5") => Proxy::parse("ALL_PROXY", socks)?,
                _ => None,
            },
            direct: NoProxy::parse(&settings.no_proxy),
        })
    }

    pub(super) fn for_http(&self, server: &Endpoint) -> Option<&Proxy> {
        self.http.as_ref().filter(|_| !self.direct.covers(server))
    }

    pub(super) fn for_https(&self, server: &Endpoint) -> Option<&Proxy> {
        self.https.as_ref().filter(|_| !self.direct.covers(server))
    }

    pub(super) fn for_ssh(&self, server: &Endpoint) -> Option<&Proxy> {
        let mut proxies = [&self.https, &self.http, &self.socks].into_iter().flatten();
        proxies.next().filter(|_| !self.direct.covers(server))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(variables: &[(&str, &str)]) -> ProxySettings {
        ProxySettings::from_variables(|wanted| {
            let found = variables.iter().find(|(name, _)| *name == wanted);
            found.map(|(_, value)| (*value).to_owned())
        })
    }

    /// The proxies for HTTP, HTTPS and SSH.
    fn routes(variables: &[(&str, &str)]) -> [String; 3] {
        let proxies = Proxies::parse(&settings(variables)).unwrap();
        let server = Endpoint::new("git.example.com", 443);
        [
            proxies.for_http(&server),
            proxies.for_https(&server),
            proxies.for_ssh(&server),
        ]
        .map(|proxy| proxy.map_or("direct".into(), |proxy| proxy.endpoint.to_string()))
    }

    #[test]
    fn each_transport_takes_its_own_variable() {
        let (http, https) = (("HTTP_PROXY", "a:3128"), ("HTTPS_PROXY", "https://b"));
        assert_eq!(routes(&[]), ["direct"; 3]);
        assert_eq!(
            routes(&[("ALL_PROXY", "socks5://c")]),
            ["direct", "direct", "c:1080"]
        );
        assert_eq!(routes(&[http]), ["a:3128", "direct", "a:3128"]);
        assert_eq!(routes(&[https]), ["direct", "b:443", "b:443"]);
        assert_eq!(routes(&[http, https]), ["a:3128", "b:443", "b:443"]);
        assert_eq!(
            routes(&[http, https, ("NO_PROXY", "example.com")]),
            ["direct"; 3]
        );
    }

    #[test]
    fn lowercase_variables_count_when_uppercase_ones_are_empty() {
        assert_eq!(
            settings(&[("HTTP_PROXY", ""), ("http_proxy", "b")]).http_proxy,
            "b"
        );
        assert_eq!(
            settings(&[("HTTP_PROXY", "a"), ("http_proxy", "b")]).http_proxy,
            "a"
        );
    }

    #[test]
    fn a_bad_proxy_names_its_variable_but_not_its_password() {
        for value in ["socks4://me:s3cret@proxy", "http://me:s3cret@proxy:port"] {
            let settings = settings(&[("HTTPS_PROXY", value)]);
            let message = Proxies::parse(&settings).unwrap_err().to_string();
            assert!(
                message.starts_with("invalid HTTPS_PROXY: use http://"),
                "{message}"
            );
            assert!(!format!("{message} {settings:?}").contains("s3cret"));
        }
    }
}
