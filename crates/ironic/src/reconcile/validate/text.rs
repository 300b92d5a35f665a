//! The rules for text that reaches a pod.
//!
//! The images paste their variables into the files of dnsmasq, Ironic, iPXE and keepalived, with no
//! quoting. So a value must not hold what would end it there. Space around it is trimmed later.

use super::Violations;
use crate::api::IronicSpec;

pub fn check(spec: &IronicSpec, found: &mut Violations) {
    let (network, ramdisk, inspection) = (&spec.networking, &spec.deploy_ramdisk, &spec.inspection);
    let mut value = |field: &str, text: &str, separators: &str| {
        if let Some(problem) = problem(text, separators) {
            found.add(field, problem);
        }
    };
    // Keepalived's addresses are one list, with commas inside each entry.
    let keepalived = network.enabled_keepalived();
    let in_interface = if keepalived.is_some() { " ," } else { "" };
    for (field, text, separators) in [
        (
            "deployRamdisk.extraKernelParams",
            &ramdisk.extra_kernel_params,
            "",
        ),
        ("deployRamdisk.sshKey", &ramdisk.ssh_key, "\""),
        (
            "images.deployRamdiskBranch",
            &spec.images.deploy_ramdisk_branch,
            "",
        ),
        (
            "networking.externalCallbackURL",
            &network.external_callback_url,
            " ",
        ),
        (
            "networking.imageServerExternalURL",
            &network.image_server_external_url,
            " ",
        ),
        ("networking.interface", &network.interface, in_interface),
    ] {
        value(field, text, separators);
    }
    if let Some(database) = &spec.database {
        value("database.host", &database.host, "");
        value("database.name", &database.name, "");
    }
    let vips = keepalived.iter().flat_map(|block| &block.additional_vips);
    for (index, vip) in vips.enumerate() {
        let field = format!("networking.keepalived.additionalVIPs[{index}].interface");
        value(&field, &vip.interface, in_interface);
    }
    for (index, image) in spec.overrides.agent_images.iter().enumerate() {
        // The URLs of images that name an architecture are joined by commas.
        let separators = image.architecture.name().map_or(" ", |_| " ,");
        for (name, url) in [("kernel", &image.kernel), ("initramfs", &image.initramfs)] {
            value(
                &format!("overrides.agentImages[{index}].{name}"),
                url,
                separators,
            );
        }
    }

    let mut list = |field: &str, items: &[String], separators| {
        for (index, item) in items.iter().enumerate() {
            value(&format!("{field}[{index}]"), item, separators);
        }
    };
    // Each of these two lists becomes one kernel parameter of the ramdisk, which a space would end.
    list("inspection.collectors", &inspection.collectors, " ");
    list(
        "inspection.vlanInterfaces",
        &inspection.vlan_interfaces,
        " ",
    );
    list("networking.macAddresses", &network.mac_addresses, "");
    if let Some(dhcp) = &network.dhcp {
        list("networking.dhcp.hosts", &dhcp.hosts, "");
        list("networking.dhcp.ignore", &dhcp.ignore, "");
    }
    let service = &spec.networking_service;
    let networks = service.provider_networks.iter().filter(|_| service.enabled);
    for (index, network) in networks.enumerate() {
        let field = format!("networkingService.providerNetworks[{index}].allowedVLANs");
        list(&field, &network.allowed_vlans, "");
    }
    extra_config(spec, found);
}

/// Whether the text would be more than one line of a file.
pub fn breaks_a_line(text: &str) -> bool {
    let breaks = |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}');
    text.trim().contains(breaks)
}

/// The text is not repeated: it may hold a password.
fn problem(text: &str, separators: &str) -> Option<String> {
    if breaks_a_line(text) {
        let problem = "has a line break or another control character, which would start a new line of a configuration file; write it on one line";
        return Some(problem.to_owned());
    }
    let separator = text.trim().chars().find(|&c| separators.contains(c))?;
    Some(format!(
        "has the character {separator:?}, which would end the value early; remove it"
    ))
}

/// An option reaches Ironic as an environment variable and is never pasted into a file, so its
/// value may have several lines.
fn extra_config(spec: &IronicSpec, found: &mut Violations) {
    let options = spec.extra_config.iter().enumerate();
    for (index, option) in options.filter(|(_, option)| option.is_complete()) {
        let field = |name| format!("extraConfig[{index}].{name}");
        for (name, text) in [("group", &option.group), ("name", &option.name)] {
            let suits = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
            let problem = "may have only letters, digits, '_', '-' and '.'";
            found.add_if(!text.trim().chars().all(suits), &field(name), problem);
        }
        let problem = "has a NUL character, which no variable can hold; remove it";
        found.add_if(option.value.contains('\0'), &field("value"), problem);
    }
}
