//! The rules for `spec.networking`, apart from DHCP.

use std::net::IpAddr;

use url::Url;

use super::{Violations, is_dns_name};
use crate::api::{IronicSpec, Networking};

pub fn check(spec: &IronicSpec, found: &mut Violations) {
    ports(spec, found);
    host_network(&spec.networking, found);
    outside_access(&spec.networking, found);
    wildcard_host(spec, found);
    keepalived(&spec.networking, found);
}

/// A port that nothing listens on cannot collide.
fn ports(spec: &IronicSpec, found: &mut Violations) {
    let network = &spec.networking;
    let ports = [
        ("apiPort", network.api_port, true),
        ("imageServerPort", network.image_server_port, true),
        ("rpcPort", network.rpc_port, true),
        (
            "imageServerTLSPort",
            network.image_server_tls_port,
            spec.tls.covers_virtual_media(),
        ),
        (
            "prometheusExporterPort",
            network.prometheus_exporter_port,
            spec.exporter().is_some(),
        ),
    ];
    let mut taken = Vec::new();
    for (name, port, used) in ports {
        let field = format!("networking.{name}");
        found.within(&field, port, 1..=65535);
        if !used {
            continue;
        }
        if let Some((other, _)) = taken.iter().find(|(_, number)| *number == port) {
            found.add(&field, format!("is the same as {other}"));
        }
        taken.push((name, port));
    }
    // The exporter's port has the same number in the Service, whose other ports are fixed.
    found.add_if(
        spec.exporter().is_some()
            && spec
                .fixed_service_ports()
                .any(|(_, port)| port == network.prometheus_exporter_port),
        "networking.prometheusExporterPort",
        "is the same as another port of the Service",
    );
}

fn host_network(network: &Networking, found: &mut Violations) {
    if !network.disable_host_network {
        return;
    }
    for (name, used) in [
        ("bindInterface", network.bind_interface),
        ("dhcp", network.dhcp.is_some()),
        ("interface", !network.interface.is_empty()),
        ("ipAddress", !network.ip_address.is_empty()),
        ("macAddresses", !network.mac_addresses.is_empty()),
        ("keepalived", network.keepalived.is_some()),
    ] {
        if used {
            found.add("networking.disableHostNetwork", format!("excludes {name}"));
        }
    }
}

fn outside_access(network: &Networking, found: &mut Violations) {
    let urls = [
        ("externalCallbackURL", &network.external_callback_url),
        ("imageServerExternalURL", &network.image_server_external_url),
    ];
    let any_url = urls.iter().any(|(_, url)| !url.is_empty());
    found.optional_address("networking.externalIP", &network.external_ip);
    found.add_if(
        !network.external_ip.is_empty() && (any_url || network.ingress.is_some()),
        "networking.externalIP",
        "excludes ingress, externalCallbackURL and imageServerExternalURL",
    );
    for (name, url) in urls {
        let field = format!("networking.{name}");
        if url.is_empty() {
            let needed = any_url && network.ingress.is_none();
            let problem = "is required with the other external URL, unless ingress is set";
            found.add_if(needed, &field, problem);
        } else {
            // The URL is not repeated: it may hold a password.
            let has_host = Url::parse(url).is_ok_and(|url| url.has_host());
            found.add_if(!has_host, &field, "must be a URL with a host");
        }
    }
    if let Some(ingress) = &network.ingress {
        let host = ingress.host.strip_prefix("*.").unwrap_or(&ingress.host);
        found.add_if(
            !is_dns_name(host) || host.parse::<IpAddr>().is_ok(),
            "networking.ingress.host",
            "must be a host name in lower case",
        );
    }
}

/// Refuses a wildcard Ingress host if the host would be used in place of an unset external URL.
fn wildcard_host(spec: &IronicSpec, found: &mut Violations) {
    let network = &spec.networking;
    let stands_in = network.external_callback_url.is_empty()
        || (network.image_server_external_url.is_empty() && spec.image_port().is_some());
    found.add_if(
        stands_in && network.ingress.iter().any(|i| i.host.starts_with("*.")),
        "networking.ingress.host",
        "is a wildcard, which agents cannot call; set externalCallbackURL and imageServerExternalURL too",
    );
}

fn keepalived(network: &Networking, found: &mut Violations) {
    for (field, value) in [
        ("networking.ipAddress", &network.ip_address),
        ("networking.interface", &network.interface),
    ] {
        let missing = network.runs_keepalived() && value.trim().is_empty();
        found.add_if(missing, field, "is required with keepalived");
    }
    let Some(keepalived) = network.enabled_keepalived() else {
        return;
    };
    found.add_if(
        network.uses_deprecated_keepalived(),
        "networking.ipAddressManager",
        "cannot be used with keepalived.enabled",
    );
    for (index, vip) in keepalived.additional_vips.iter().enumerate() {
        let field = |name| format!("networking.keepalived.additionalVIPs[{index}].{name}");
        found.address(&field("ipAddress"), &vip.ip_address);
        found.add_if(
            vip.interface.trim().is_empty(),
            &field("interface"),
            "is required",
        );
        if let Some(prefix) = vip.prefix {
            found.within(&field("prefix"), prefix, 0..=128);
        }
    }
}
