//! `NO_PROXY`, read as Go programs read it, since one setting serves a whole cluster.
//!
//! hyper-util's matcher differs: it takes no ports, and lets `.example.com` cover `example.com`.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::Endpoint;

/// The servers that are reached directly. Loopback always is.
#[derive(Debug)]
pub(super) struct NoProxy(Vec<Rule>);

#[derive(Debug)]
enum Rule {
    Everything,
    Network {
        network: IpNet,
        port: Option<u16>,
    },
    Domain {
        name: String,
        subdomains_only: bool,
        port: Option<u16>,
    },
}

impl NoProxy {
    pub(super) fn parse(list: &str) -> Self {
        let entries = list
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty());
        Self(entries.map(Rule::parse).collect())
    }

    pub(super) fn covers(&self, endpoint: &Endpoint) -> bool {
        let address = endpoint.host.parse::<IpAddr>().ok();
        endpoint.host == "localhost"
            || address.is_some_and(|address| address.is_loopback())
            || self.0.iter().any(|rule| rule.covers(endpoint, address))
    }
}

impl Rule {
    fn parse(entry: &str) -> Self {
        if entry == "*" {
            return Self::Everything;
        }
        if let Ok(network) = entry.parse() {
            return Self::Network {
                network,
                port: None,
            };
        }
        if let Ok(address) = entry.parse::<IpAddr>() {
            return Self::Network {
                network: address.into(),
                port: None,
            };
        }
        if let Ok(socket) = entry.parse::<SocketAddr>() {
            return Self::Network {
                network: socket.ip().into(),
                port: Some(socket.port()),
            };
        }
        let (pattern, port) = entry
            .rsplit_once(':')
            .and_then(|(pattern, port)| Some((pattern, Some(port.parse().ok()?))))
            .unwrap_or((entry, None));
        let parent = pattern.strip_prefix("*.").or(pattern.strip_prefix('.'));
        Self::Domain {
            name: parent.unwrap_or(pattern).to_ascii_lowercase(),
            subdomains_only: parent.is_some(),
            port,
        }
    }

    fn covers(&self, endpoint: &Endpoint, address: Option<IpAddr>) -> bool {
        let on_port = |port: &Option<u16>| port.is_none_or(|port| port == endpoint.port);
        match (self, address) {
            (Self::Everything, _) => true,
            (Self::Network { network, port }, Some(address)) => {
                on_port(port) && network.contains(&address)
            }
            (
                Self::Domain {
                    name,
                    subdomains_only,
                    port,
                },
                None,
            ) => {
                let rest = endpoint.host.strip_suffix(name);
                on_port(port)
                    && rest.is_some_and(|rest| {
                        rest.ends_with('.') || (rest.is_empty() && !subdomains_only)
                    })
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_covers_what_it_names_and_no_more() {
        for (list, host, port, covered) in [
            ("", "example.com", 443, false),
            ("", "localhost", 443, true),
            ("", "127.0.0.2", 443, true),
            ("", "::1", 443, true),
            ("*", "192.0.2.1", 443, true),
            ("a.test, Example.com ,", "example.com", 443, true),
            ("example.com", "git.example.com", 22, true),
            ("example.com", "notexample.com", 443, false),
            (".example.com", "git.example.com", 443, true),
            (".example.com", "example.com", 443, false),
            ("*.example.com", "git.example.com", 443, true),
            ("*.example.com", "example.com", 443, false),
            ("example.com:22", "example.com", 22, true),
            ("example.com:22", "example.com", 443, false),
            ("192.0.2.0/24", "192.0.2.7", 443, true),
            ("192.0.2.0/24", "192.0.3.7", 443, false),
            ("192.0.2.7", "192.0.2.7", 443, true),
            ("192.0.2.7:22", "192.0.2.7", 443, false),
            ("2.7", "192.0.2.7", 443, false),
            ("2001:db8::/32", "2001:db8::1", 443, true),
            ("[2001:db8::1]:22", "2001:db8::1", 22, true),
        ] {
            let actual = NoProxy::parse(list).covers(&Endpoint::new(host, port));
            assert_eq!(actual, covered, "{list:?} and {host}:{port}");
        }
    }
}
