//! The rules for `spec.networkingService.providerNetworks`.

use std::ops::RangeInclusive;

use super::Violations;
use crate::api::{NetworkingService, PortMode};

const VLAN_IDS: RangeInclusive<i32> = 1..=4094;

pub fn check(service: &NetworkingService, found: &mut Violations) {
    if !service.enabled {
        return;
    }
    let networks = &service.provider_networks;
    for (index, network) in networks.iter().enumerate() {
        let field = |name: &str| format!("networkingService.providerNetworks[{index}].{name}");
        let mut earlier = networks.iter().take(index);
        let repeated = earlier.any(|other| other.stage == network.stage);
        found.add_if(repeated, &field("type"), "may appear only once");
        found.within(&field("nativeVLAN"), network.native_vlan, VLAN_IDS);
        if let Some(mtu) = network.mtu {
            found.within(&field("mtu"), mtu, 1280..=9216);
        }
        match (network.mode, network.allowed_vlans.is_empty()) {
            (PortMode::Access, false) => {
                found.add(&field("allowedVLANs"), "cannot be used in access mode");
            }
            (PortMode::Trunk | PortMode::Hybrid, true) => {
                found.add(&field("allowedVLANs"), "is required outside access mode");
            }
            _ => {}
        }
        for (position, entry) in network.allowed_vlans.iter().enumerate() {
            found.add_if(
                !is_id_or_range(entry),
                &field(&format!("allowedVLANs[{position}]")),
                "must be an ID from 1 to 4094, or a rising range of them",
            );
        }
    }
}

fn is_id_or_range(entry: &str) -> bool {
    let id = |text: &str| text.trim().parse().ok().filter(|id| VLAN_IDS.contains(id));
    match entry.split_once('-') {
        Some((first, last)) => id(first).zip(id(last)).is_some_and(|(a, b)| a < b),
        None => id(entry).is_some(),
    }
}
