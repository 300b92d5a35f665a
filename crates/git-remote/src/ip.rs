//! Classifies IP addresses as forbidden or private, in any of their spellings.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// How messages describe an address that [`is_forbidden`].
pub(crate) const FORBIDDEN: &str = "a link-local or metadata address";

/// Instance metadata services that are not link-local: those of AWS, Google, Alibaba, Azure and
/// Oracle.
const METADATA: [IpAddr; 5] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
];
const METADATA_NAMES: [&str; 2] = ["metadata.google.internal", "metadata.goog"];

/// Whether it is link-local or a cloud's metadata service, which hands out the node's credentials.
/// This crate connects to no server there.
pub fn is_forbidden(ip: IpAddr) -> bool {
    let ip = canonical(ip);
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    is_link_local || METADATA.contains(&ip)
}

/// The part of [`is_forbidden`] that needs no DNS lookup. `host` must be lowercase.
pub(crate) fn is_forbidden_host(host: &str) -> bool {
    host.parse().is_ok_and(is_forbidden) || METADATA_NAMES.contains(&host.trim_end_matches('.'))
}

/// Whether it is loopback, or in a range that only an organisation's own network routes.
pub fn is_private(ip: IpAddr) -> bool {
    match canonical(ip) {
        IpAddr::V4(ip) => {
            // Clusters also take their pods' addresses from the shared, benchmarking and reserved
            // ranges.
            let is_unrouted = matches!(
                ip.octets(),
                [0 | 240.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_unrouted
        }
        // Unique local, link-local and site-local.
        IpAddr::V6(ip) => ip.segments()[0] >= 0xfc00,
    }
}

/// One spelling for all the addresses that reach the same host.
pub fn canonical(ip: IpAddr) -> IpAddr {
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

    fn kinds(text: &str) -> (bool, bool) {
        let ip = text.parse().unwrap();
        (is_forbidden(ip), is_private(ip))
    }

    #[test]
    fn link_local_and_metadata_addresses_are_forbidden_in_every_spelling() {
        for ip in [
            "169.254.169.254",
            "169.254.0.1",
            "fe80::1",
            "febf::1",
            "::ffff:169.254.169.254",
            "::169.254.169.254",
            "64:ff9b::169.254.169.254",
            "fd00:ec2::254",
            "100.100.100.200",
            "168.63.129.16",
        ] {
            assert!(kinds(ip).0, "{ip}");
        }
    }

    #[test]
    fn private_and_loopback_addresses_are_private_and_not_forbidden() {
        for ip in [
            "10.96.0.1",
            "172.31.0.1",
            "192.168.0.1",
            "100.64.0.1",
            "240.0.0.1",
            "127.0.0.2",
            "0.0.0.0",
            "::",
            "::1",
            "fd12::1",
            "::ffff:10.0.0.1",
            "64:ff9b::10.0.0.1",
        ] {
            assert_eq!(kinds(ip), (false, true), "{ip}");
        }
    }

    #[test]
    fn other_addresses_are_neither() {
        for ip in [
            "169.253.0.1",
            "172.32.0.1",
            "100.128.0.1",
            "192.0.2.1",
            "2001:db8::1",
        ] {
            assert_eq!(kinds(ip), (false, false), "{ip}");
        }
    }
}
