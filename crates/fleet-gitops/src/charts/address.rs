//! Where a repository may not send the operator for a chart.
//!
//! The rule is applied to each address just before connecting to it, so neither a redirect nor a
//! name that resolves differently the second time gets past.

use std::env;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use parking_lot::RwLock;
use url::{Host, Url};

/// Instance metadata services that are not link-local: AWS's and Google's over IPv6, and Alibaba's.
const METADATA: [IpAddr; 3] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];
const LOOKUP_TIME: Duration = Duration::from_secs(10);

pub(super) struct AddressRule {
    api_servers: Vec<Url>,
    resolved: RwLock<Vec<SocketAddr>>,
}

impl AddressRule {
    pub(super) fn new(api_servers: Vec<Url>) -> Self {
        Self {
            api_servers,
            resolved: RwLock::default(),
        }
    }

    /// Looks up the API server's addresses. If that fails, those known already stay forbidden.
    pub(super) async fn refresh(&self) {
        let mut found = Vec::new();
        let mut is_complete = true;
        for server in &self.api_servers {
            let lookup = tokio::net::lookup_host(authority(server));
            match tokio::time::timeout(LOOKUP_TIME, lookup).await {
                Ok(Ok(addresses)) => found.extend(addresses),
                _ => is_complete = false,
            }
        }
        let mut resolved = self.resolved.write();
        resolved.retain(|known| !is_complete && !found.contains(known));
        resolved.extend(found);
    }

    pub(super) fn allows(&self, address: SocketAddr) -> bool {
        is_allowed(address, &self.resolved.read())
    }

    /// What can be told without a lookup. Behind a proxy, a name may resolve only there.
    pub(super) fn allows_url(&self, url: &Url) -> bool {
        let port = url.port_or_known_default().unwrap_or_default();
        match url.host() {
            Some(Host::Ipv4(ip)) => self.allows((ip, port).into()),
            Some(Host::Ipv6(ip)) => self.allows((ip, port).into()),
            Some(Host::Domain(name)) => {
                let is_service = format!("{name}.").starts_with("kubernetes.default.svc.");
                !is_service
                    && self
                        .api_servers
                        .iter()
                        .all(|server| authority(server) != authority(url))
            }
            None => false,
        }
    }
}

/// The address that the kubelet gives every pod.
pub(super) fn in_cluster_api_server() -> Option<Url> {
    let host = env::var("KUBERNETES_SERVICE_HOST").ok()?;
    let port = env::var("KUBERNETES_SERVICE_PORT").ok()?;
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    Url::parse(&format!("https://{host}:{port}")).ok()
}

/// `host:port`.
pub(super) fn authority(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    format!("{host}:{}", url.port_or_known_default().unwrap_or_default())
}

/// Only the API server's port is refused, since a small cluster may serve charts from the same host.
fn is_allowed(address: SocketAddr, api_servers: &[SocketAddr]) -> bool {
    let ip = destination(address.ip());
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    let is_api_server =
        |server: &SocketAddr| server.port() == address.port() && destination(server.ip()) == ip;
    !is_link_local && !METADATA.contains(&ip) && !api_servers.iter().any(is_api_server)
}

/// One spelling for all the addresses that reach the same host.
fn destination(ip: IpAddr) -> IpAddr {
    let ip = match ip {
        IpAddr::V6(v6) if !v6.is_loopback() => match v6.octets() {
            // NAT64's well-known prefix.
            [0, 0x64, 0xff, 0x9b, 0, 0, 0, 0, 0, 0, 0, 0, a, b, c, d] => [a, b, c, d].into(),
            _ => v6.to_ipv4().map_or(ip, IpAddr::V4),
        },
        _ => ip,
    };
    if ip.is_loopback() || ip.is_unspecified() {
        Ipv4Addr::LOCALHOST.into()
    } else {
        ip
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(address: &str, api_server: &str) -> bool {
        is_allowed(address.parse().unwrap(), &[api_server.parse().unwrap()])
    }

    #[test]
    fn link_local_and_metadata_addresses_are_refused_in_every_spelling() {
        for address in [
            "169.254.169.254:80",
            "169.254.0.1:443",
            "[fe80::1]:80",
            "[febf::1]:80",
            "[::ffff:169.254.169.254]:80",
            "[::169.254.169.254]:80",
            "[64:ff9b::169.254.169.254]:80",
            "[fd00:ec2::254]:80",
            "100.100.100.200:80",
        ] {
            assert!(!allowed(address, "10.96.0.1:443"), "{address}");
        }
    }

    #[test]
    fn the_api_server_is_refused_in_every_spelling() {
        assert!(!allowed("10.96.0.1:443", "10.96.0.1:443"));
        assert!(!allowed("[::ffff:10.96.0.1]:443", "10.96.0.1:443"));
        for address in ["127.0.0.2:6443", "0.0.0.0:6443", "[::1]:6443", "[::]:6443"] {
            assert!(!allowed(address, "127.0.0.1:6443"), "{address}");
        }
    }

    #[test]
    fn other_private_and_public_addresses_are_allowed() {
        for address in [
            "10.96.0.1:8080",
            "10.96.0.2:443",
            "169.253.0.1:80",
            "192.0.2.1:443",
            "[2001:db8::1]:443",
        ] {
            assert!(allowed(address, "10.96.0.1:443"), "{address}");
        }
    }

    #[test]
    fn a_url_is_judged_by_its_host_however_that_is_written() {
        let rule = AddressRule::new(vec!["https://api.cluster.test:6443".parse().unwrap()]);
        for (url, expected) in [
            ("http://2852039166/", false),
            ("http://0xa9.254.0251.0xfe/", false),
            ("https://API.cluster.test.:6443/", false),
            ("https://kubernetes.default.svc/", false),
            ("https://kubernetes.default.svc.cluster.local/", false),
            ("https://api.cluster.test/", true),
            ("https://charts.default.svc/", true),
        ] {
            assert_eq!(rule.allows_url(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
