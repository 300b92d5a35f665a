//! The DHCP and TFTP server.

use k8s_openapi::api::core::v1::Container;

use super::containers::{exec_probe, ironic_container, with_network_capabilities};
use super::env::join;
use super::{Site, ironic_env};
use crate::api::Dhcp;
use crate::names::{DHCP_RANGE_VARIABLE, DNSMASQ_CONTAINER};
use crate::reconcile::validate::Pool;

pub fn container(site: &Site<'_>, dhcp: &Dhcp) -> Container {
    let mut env = ironic_env::common(site);
    env.set(DHCP_RANGE_VARIABLE, ranges(site));
    if dhcp.serve_dns {
        env.set("DNS_IP", "provisioning");
    }
    env.set("DNS_IP", &dhcp.dns_address);
    env.set("GATEWAY_IP", &dhcp.gateway_address);
    env.set("DHCP_OPTIONS", routers(site, dhcp));
    env.set("DHCP_HOSTS", join(&dhcp.hosts, ";"));
    env.set("DHCP_IGNORE", join(&dhcp.ignore, ","));

    let probe = exec_probe(["sh", "-c", &listening(site)]);
    Container {
        env: env.finish(),
        liveness_probe: Some(probe.clone()),
        readiness_probe: Some(probe),
        security_context: Some(with_network_capabilities("NET_BIND_SERVICE")),
        ..ironic_container(site, DNSMASQ_CONTAINER, "/bin/rundnsmasq")
    }
}

fn tagged<'a>(site: &Site<'a>) -> impl Iterator<Item = (String, &'a Pool)> {
    let numbered = site.pools.extra.iter().zip(1_usize..);
    numbered.map(|(pool, number)| (format!("range_{number}"), pool))
}

fn ranges(site: &Site<'_>) -> String {
    let range = |pool: &Pool| {
        let mask = if pool.is_ipv4() && !site.has_older_image() {
            pool.network.netmask().to_string()
        } else {
            pool.network.prefix_len().to_string()
        };
        format!("{},{},{mask}", pool.range.range_begin, pool.range.range_end)
    };
    let extra = tagged(site).map(|(tag, pool)| format!("set:{tag},{}", range(pool)));
    join(site.pools.main.iter().map(range).chain(extra), ";")
}

/// A router option without a value keeps the main gateway from being announced on another subnet.
fn routers(site: &Site<'_>, dhcp: &Dhcp) -> String {
    let options = tagged(site).filter_map(|(tag, pool)| {
        let option = format!("tag:{tag},option:router");
        match pool.range.gateway_address.as_str() {
            "" => (pool.is_ipv4() && !dhcp.gateway_address.is_empty()).then_some(option),
            gateway => Some(format!("{option},{gateway}")),
        }
    });
    join(options, ";")
}

fn listening(site: &Site<'_>) -> String {
    let dhcp_v4 = site.pools.all().any(Pool::is_ipv4).then_some(67);
    let dhcp_v6 = site.pools.all().any(|pool| !pool.is_ipv4()).then_some(547);
    let tftp = Some(69);
    let ports = [dhcp_v4, dhcp_v6, tftp].into_iter().flatten();
    join(ports.map(|port| format!("ss -lun | grep :{port}")), " && ")
}
