//! The rules for `spec.networking.dhcp`, which also parse its ranges.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Violations;
use crate::api::{Dhcp, DhcpRange, Networking};

const DHCP: &str = "networking.dhcp";

/// A range of addresses inside a network.
#[derive(Clone, Debug)]
pub struct Pool {
    /// The range as it is spelt in the spec, which is how the pods get it.
    pub range: DhcpRange,
    pub network: IpNet,
    begin: IpAddr,
    end: IpAddr,
    field: String,
}

impl Pool {
    pub fn is_ipv4(&self) -> bool {
        self.begin.is_ipv4()
    }

    // Every IPv4 address sorts before every IPv6 one, so the two families never overlap.
    fn overlaps(&self, other: &Self) -> bool {
        self.begin <= other.end && other.begin <= self.end
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pools {
    pub main: Option<Pool>,
    pub extra: Vec<Pool>,
}

impl Pools {
    pub fn all(&self) -> impl Iterator<Item = &Pool> {
        self.main.iter().chain(&self.extra)
    }
}

pub fn check(network: &Networking, found: &mut Violations) -> Pools {
    let own_address = found.optional_address("networking.ipAddress", &network.ip_address);
    let Some(dhcp) = &network.dhcp else {
        return Pools::default();
    };
    found.add_if(
        !network.names_a_network(),
        DHCP,
        "needs ipAddress, interface or macAddresses",
    );
    found.optional_address("networking.dhcp.gatewayAddress", &dhcp.gateway_address);
    found.optional_address("networking.dhcp.dnsAddress", &dhcp.dns_address);
    found.add_if(
        dhcp.serve_dns && !dhcp.dns_address.is_empty(),
        "networking.dhcp.dnsAddress",
        "cannot be used with serveDNS",
    );
    if let (Some(address), Ok(main)) = (own_address, dhcp.network_cidr.parse::<IpNet>())
        && !main.contains(&address)
    {
        let problem = format!("is outside dhcp.networkCIDR, {main}");
        found.add("networking.ipAddress", problem);
    }

    let main = main_pool(dhcp, found);
    let ranges = dhcp.extra_ranges.iter().enumerate();
    let extra = ranges
        .filter_map(|(index, range)| extra_pool(index, range, found))
        .collect();
    let pools = Pools { main, extra };
    for (index, pool) in pools.all().enumerate() {
        if let Some(other) = pools.all().take(index).find(|other| other.overlaps(pool)) {
            let problem = format!("overlaps the range {} to {}", other.begin, other.end);
            found.add(&pool.field, problem);
        }
    }
    pools
}

fn main_pool(dhcp: &Dhcp, found: &mut Violations) -> Option<Pool> {
    let parts = [&dhcp.network_cidr, &dhcp.range_begin, &dhcp.range_end];
    if parts.iter().all(|part| part.is_empty()) && !dhcp.extra_ranges.is_empty() {
        return None;
    }
    let range = DhcpRange {
        gateway_address: dhcp.gateway_address.clone(),
        network_cidr: dhcp.network_cidr.clone(),
        range_begin: dhcp.range_begin.clone(),
        range_end: dhcp.range_end.clone(),
    };
    pool(DHCP.to_owned(), range, found)
}

fn extra_pool(index: usize, range: &DhcpRange, found: &mut Violations) -> Option<Pool> {
    let field = format!("{DHCP}.extraRanges[{index}]");
    let gateway_field = format!("{field}.gatewayAddress");
    let gateway = found.optional_address(&gateway_field, &range.gateway_address);
    if let Ok(network) = range.network_cidr.parse::<IpNet>() {
        found.add_if(
            network.prefix_len() == 0,
            &format!("{field}.networkCIDR"),
            "must have a prefix length above 0",
        );
        found.add_if(
            gateway.is_some_and(|gateway| !gateway.is_ipv4() || !network.contains(&gateway)),
            &gateway_field,
            "must be an IPv4 address inside networkCIDR",
        );
    }
    pool(field, range.clone(), found)
}

fn pool(field: String, range: DhcpRange, found: &mut Violations) -> Option<Pool> {
    let network = range.network_cidr.parse::<IpNet>().ok();
    if network.is_none() {
        let problem = match range.network_cidr.as_str() {
            "" => "is required".to_owned(),
            text => format!("{text:?} is not a network, such as 192.0.2.0/24"),
        };
        found.add(&format!("{field}.networkCIDR"), problem);
    }
    let mut bound = |name, text: &str| {
        let field = format!("{field}.{name}");
        found.add_if(text.is_empty(), &field, "is required");
        let (address, network) = (found.optional_address(&field, text)?, network?);
        if !network.contains(&address) {
            found.add(&field, format!("is outside networkCIDR, {network}"));
            return None;
        }
        Some(address)
    };
    let begin = bound("rangeBegin", &range.range_begin);
    let end = bound("rangeEnd", &range.range_end);
    let (network, begin, end) = (network?, begin?, end?);
    if begin > end {
        found.add(&format!("{field}.rangeBegin"), "is after rangeEnd");
        return None;
    }
    Some(Pool {
        range,
        network,
        begin,
        end,
        field,
    })
}
