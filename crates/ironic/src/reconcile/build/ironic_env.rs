//! The variables through which the Ironic image is configured.

use super::Site;
use super::env::{Env, join};
use super::networking_service::RPC_PORT;
use super::volumes::{TLS_PATH, TRUSTED_CA_PATH};
use crate::api::{AgentImage, Ingress, PortMode, ProviderNetwork};
use crate::linked::Role;
use crate::names::{
    NETWORKING_HOST_VARIABLE, OLDER_RPC_PORT_VARIABLE, RPC_PORT_VARIABLE, SENSOR_INTERVAL_VARIABLE,
    TLS_CA_VARIABLE, TRUSTED_CA_VARIABLE,
};

/// What `ironic`, `httpd` and `dnsmasq` all start with.
pub fn common(site: &Site<'_>) -> Env {
    let (spec, network) = (site.spec, &site.spec.networking);
    let mut env = Env::default();
    env.set("IRONIC_LISTEN_PORT", network.api_port);
    env.set("IRONIC_ACCESS_PORT", network.api_port);
    env.set("HTTP_PORT", network.image_server_port);
    env.set("LISTEN_ALL_INTERFACES", !network.bind_interface);
    if network.names_a_network() {
        env.set("PROVISIONING_IP", &network.ip_address);
        env.set("PROVISIONING_INTERFACE", &network.interface);
        env.set("PROVISIONING_MACS", join(&network.mac_addresses, ","));
    } else if network.disable_host_network {
        env.set_from_pod("PROVISIONING_IP", "status.podIP");
    } else {
        env.set_from_pod("PROVISIONING_IP", "status.hostIP");
    }
    if spec.tls.enabled() {
        env.set("IRONIC_PRIVATE_PORT", "unix");
        env.set("IRONIC_REVERSE_PROXY_SETUP", true);
    }
    if spec.tls.covers_virtual_media() {
        env.set("VMEDIA_TLS_PORT", network.image_server_tls_port);
    }
    let (ramdisk, inspection) = (&spec.deploy_ramdisk, &spec.inspection);
    env.set("IRONIC_KERNEL_PARAMS", &ramdisk.extra_kernel_params);
    env.set("IRONIC_RAMDISK_SSH_KEY", &ramdisk.ssh_key);
    env.set("IRONIC_IPA_COLLECTORS", join(&inspection.collectors, ","));
    let vlan_interfaces = join(&inspection.vlan_interfaces, ",");
    env.set("IRONIC_ENABLE_VLAN_INTERFACES", vlan_interfaces);
    agent_images(&spec.overrides.agent_images, &mut env);
    env
}

fn agent_images(images: &[AgentImage], env: &mut Env) {
    let fallback = images.iter().find(|i| i.architecture.name().is_none());
    if let Some(image) = fallback {
        env.set("DEPLOY_KERNEL_URL", &image.kernel);
        env.set("DEPLOY_RAMDISK_URL", &image.initramfs);
    }
    let by_architecture = |url: fn(&AgentImage) -> &str| {
        let entries = images.iter().filter_map(|image| {
            let architecture = image.architecture.name()?;
            Some(format!("{architecture}:{}", url(image).trim()))
        });
        join(entries, ",")
    };
    env.set("DEPLOY_KERNEL_BY_ARCH", by_architecture(|i| &i.kernel));
    env.set("DEPLOY_RAMDISK_BY_ARCH", by_architecture(|i| &i.initramfs));
}

/// The environment of the `ironic` container.
pub fn ironic(site: &Site<'_>) -> Env {
    let spec = site.spec;
    let mut env = common(site);
    env.set("IRONIC_USE_MARIADB", spec.database.is_some());
    env.set("IRONIC_EXPOSE_JSON_RPC", spec.high_availability);
    if site.has_older_image() {
        env.set(OLDER_RPC_PORT_VARIABLE, spec.networking.rpc_port);
    } else {
        env.set(RPC_PORT_VARIABLE, spec.networking.rpc_port);
    }
    if let Some(database) = &spec.database {
        env.set("MARIADB_HOST", &database.host);
        env.set("MARIADB_DATABASE", &database.name);
        env.set("IRONIC_SKIP_DBSYNC", true);
    }
    if spec.high_availability {
        env.set("IRONIC_DEPLOYMENT", "Conductor");
        if spec.tls.insecure_rpc == Some(true) {
            env.set("OS_JSON_RPC__INSECURE", true);
        }
    }
    // With TLS, httpd checks passwords for the API, but Ironic still does for calls between
    // replicas.
    if !spec.tls.enabled() || spec.high_availability {
        env.set_htpasswd(site);
    }
    if spec.networking_service.enabled {
        networking_service(site, &mut env);
    }
    trust(site, &mut env);
    extra_config(site, &mut env);
    outside_access(site, &mut env);
    if let Some(exporter) = spec.exporter() {
        env.set("SEND_SENSOR_DATA", true);
        let interval = exporter.sensor_collection_interval;
        env.set(SENSOR_INTERVAL_VARIABLE, interval);
    }
    env
}

fn networking_service(site: &Site<'_>, env: &mut Env) {
    let namespace = site.ironic.metadata.namespace.as_deref();
    let service = site.names.networking_service();
    let host = site
        .settings
        .service_host(&service, namespace.unwrap_or("default"));
    env.set("IRONIC_NETWORKING_ENABLED", true);
    env.set("IRONIC_FORCE_DHCP", true);
    env.set(NETWORKING_HOST_VARIABLE, host);
    env.set("IRONIC_NETWORKING_JSON_RPC_PORT", RPC_PORT);
    for network in &site.spec.networking_service.provider_networks {
        let stage = network.stage.as_str().to_uppercase();
        let name = format!("IRONIC_NETWORKING_{stage}_NETWORK");
        env.set(&name, switch_port(network));
    }
    env.set("IRONIC_DEFAULT_NETWORK_INTERFACE", "ironic-networking");
}

fn switch_port(network: &ProviderNetwork) -> String {
    let tagged = network.mode != PortMode::Access;
    let parts = [
        Some(network.mode.as_str().to_owned()),
        Some(format!("native_vlan={}", network.native_vlan)),
        tagged.then(|| format!("allowed_vlans={}", join(&network.allowed_vlans, ","))),
        network.mtu.map(|mtu| format!("mtu={mtu}")),
    ];
    join(parts.into_iter().flatten(), "/")
}

fn trust(site: &Site<'_>, env: &mut Env) {
    let trusted = site.contents.get(&Role::TrustedCa);
    let first_key = trusted.and_then(|ca| ca.keys.first()).map(String::as_str);
    let key = site.spec.tls.trusted_key().or(first_key);
    let bundle = key.map_or_else(String::new, |key| format!("{TRUSTED_CA_PATH}/{key}"));
    env.set(TRUSTED_CA_VARIABLE, &bundle);
    // The image turns TLS on when this variable is set, so set it only if there is a certificate.
    match site.contents.get(&Role::Tls) {
        Some(tls) if tls.keys.contains("ca.crt") => {
            env.set(TLS_CA_VARIABLE, format!("{TLS_PATH}/ca.crt"));
        }
        Some(_) => env.set(TLS_CA_VARIABLE, &bundle),
        None => {}
    }
}

fn extra_config(site: &Site<'_>, env: &mut Env) {
    let options = site.spec.extra_config.iter();
    for option in options.filter(|option| option.is_complete()) {
        env.set_whole(&option.variable(), &option.value);
    }
}

fn outside_access(site: &Site<'_>, env: &mut Env) {
    let network = &site.spec.networking;
    env.set("IRONIC_EXTERNAL_IP", &network.external_ip);
    let mut set = |name, url: &str, ingress: Option<&Ingress>| match ingress {
        Some(ingress) if url.is_empty() => env.set(name, format!("https://{}", ingress.host)),
        _ => env.set(name, url),
    };
    let ingress = network.ingress.as_ref();
    set(
        "IRONIC_EXTERNAL_CALLBACK_URL",
        &network.external_callback_url,
        ingress,
    );
    // Where the Ingress has no path to the images, each replica gives out its own address.
    let ingress = ingress.filter(|_| site.spec.image_port().is_some());
    set(
        "IRONIC_EXTERNAL_HTTP_URL",
        &network.image_server_external_url,
        ingress,
    );
}
