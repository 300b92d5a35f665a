//! Stops a chart URL in a repository from making the operator send requests to the Kubernetes API
//! server.
//!
//! The rule is applied to each address just before connecting to it, so neither a redirect nor a
//! name that resolves differently the second time gets past.

use std::env;
use std::net::SocketAddr;
use std::time::Duration;

use git_remote::ip;
use parking_lot::RwLock;
use url::Url;

const OBJECTION: &str = "the API server's address";
const LOOKUP_TIME: Duration = Duration::from_secs(10);

pub(crate) struct ApiServers {
    urls: Vec<Url>,
    resolved: RwLock<Vec<SocketAddr>>,
}

impl ApiServers {
    pub(crate) fn new(urls: Vec<Url>) -> Self {
        Self {
            urls,
            resolved: RwLock::default(),
        }
    }

    /// Looks up the API server's addresses. If that fails, those known already stay forbidden.
    pub(crate) async fn refresh(&self) {
        let mut found = Vec::new();
        let mut is_complete = true;
        for server in &self.urls {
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

    /// Only the API server's port is refused, since a small cluster may serve charts from the same
    /// host.
    pub(crate) fn objection(&self, address: SocketAddr) -> Option<&'static str> {
        let place = |address: &SocketAddr| (ip::canonical(address.ip()), address.port());
        let resolved = self.resolved.read();
        let is_api_server = resolved.iter().any(|known| place(known) == place(&address));
        is_api_server.then_some(OBJECTION)
    }

    /// Refuses the API server by name, without a DNS lookup. This matters behind a proxy, where
    /// only the proxy may be able to resolve the name.
    pub(crate) fn check_name(&self, url: &Url) -> Result<(), git_remote::Error> {
        let host = authority(url);
        let name = url.host_str().unwrap_or_default();
        let is_service = format!("{name}.").starts_with("kubernetes.default.svc.");
        if is_service || self.urls.iter().any(|server| authority(server) == host) {
            return Err(git_remote::Error::ForbiddenAddress {
                host,
                what: OBJECTION,
            });
        }
        Ok(())
    }
}

/// The API server's address, from the variables that the kubelet sets in every pod.
pub(crate) fn in_cluster() -> Option<Url> {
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
fn authority(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    format!("{host}:{}", url.port_or_known_default().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(address: &str, api_server: &str) -> bool {
        let rule = ApiServers::new(Vec::new());
        rule.resolved.write().push(api_server.parse().unwrap());
        rule.objection(address.parse().unwrap()).is_none()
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
    fn other_hosts_and_ports_are_allowed() {
        for address in ["10.96.0.1:8080", "10.96.0.2:443", "[2001:db8::1]:443"] {
            assert!(allowed(address, "10.96.0.1:443"), "{address}");
        }
    }

    #[test]
    fn its_names_are_refused_without_a_lookup() {
        let rule = ApiServers::new(vec!["https://api.cluster.test:6443".parse().unwrap()]);
        for (url, expected) in [
            ("https://API.cluster.test.:6443/", false),
            ("https://kubernetes.default.svc/", false),
            ("https://kubernetes.default.svc.cluster.local/", false),
            ("https://api.cluster.test/", true),
            ("https://charts.default.svc/", true),
        ] {
            assert_eq!(
                rule.check_name(&url.parse().unwrap()).is_ok(),
                expected,
                "{url}"
            );
        }
    }
}
