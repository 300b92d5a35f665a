//! Listening addresses in Go's syntax.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::{fmt, io};

use tokio::net::TcpListener;

/// `host:port`, `:port` for every interface, or `0` (or nothing) for off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress(Option<(String, u16)>);

/// The text was no listening address.
#[derive(Debug, thiserror::Error)]
#[error("expected host:port, :port, or 0 for off")]
pub struct InvalidAddress;

impl BindAddress {
    /// No listener.
    pub const OFF: Self = Self(None);

    /// Whether the system picks the port.
    pub(crate) fn is_any_port(&self) -> bool {
        matches!(self.0, Some((_, 0)))
    }

    pub(crate) async fn bind(&self) -> io::Result<Option<TcpListener>> {
        let Some((host, port)) = &self.0 else {
            return Ok(None);
        };
        let listener = if host.is_empty() {
            // The IPv6 wildcard serves both families; the second is for hosts without IPv6.
            let wildcards = [
                SocketAddr::from((Ipv6Addr::UNSPECIFIED, *port)),
                (Ipv4Addr::UNSPECIFIED, *port).into(),
            ];
            TcpListener::bind(wildcards.as_slice()).await
        } else {
            TcpListener::bind((host.trim_matches(['[', ']']), *port)).await
        };
        listener.map(Some)
    }
}

impl FromStr for BindAddress {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if matches!(text, "" | "0") {
            return Ok(Self::OFF);
        }
        let (host, port) = text.rsplit_once(':').ok_or(InvalidAddress)?;
        let is_name = host
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        if !is_name && text.parse::<SocketAddr>().is_err() {
            return Err(InvalidAddress);
        }
        Ok(Self(Some((
            host.to_owned(),
            port.parse().map_err(|_| InvalidAddress)?,
        ))))
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some((host, port)) => write!(f, "{host}:{port}"),
            None => f.write_str("0"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_hosts_bare_ports_and_off() {
        for text in [":8080", "127.0.0.1:1", "localhost:9", "[::1]:80", "0"] {
            assert_eq!(text.parse::<BindAddress>().unwrap().to_string(), text);
        }
        assert_eq!("".parse::<BindAddress>().unwrap(), BindAddress::OFF);
    }

    #[test]
    fn refuses_the_rest() {
        for text in [
            "8080",
            "localhost",
            ":http",
            ":70000",
            "::1:80",
            "http://host:80",
        ] {
            assert!(text.parse::<BindAddress>().is_err(), "{text}");
        }
    }
}
