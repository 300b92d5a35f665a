//! The containers of the main pod.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, ExecAction, HTTPGetAction, Probe, SecurityContext,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::env::{Env, join};
use super::volumes::shared_mount;
use super::{Site, dnsmasq, ironic_env, non_empty};
use crate::api::Exporter;
use crate::names;

pub fn init_containers(site: &Site<'_>) -> Vec<Container> {
    let wanted = !site.spec.deploy_ramdisk.disable_downloader;
    wanted.then(|| downloader(site)).into_iter().collect()
}

pub fn containers(site: &Site<'_>, mounts: &[VolumeMount]) -> Vec<Container> {
    let network = &site.spec.networking;
    let logs = Container {
        volume_mounts: Some(vec![shared_mount()]),
        ..ironic_container(site, names::LOGS_CONTAINER, "/bin/runlogwatch.sh")
    };
    let mut containers = vec![ironic(site, mounts), httpd(site, mounts), logs];
    containers.extend(network.dhcp.iter().map(|d| dnsmasq::container(site, d)));
    containers.extend(network.runs_keepalived().then(|| keepalived(site)));
    containers.extend(site.spec.exporter().map(|e| exporter(site, e)));
    containers
}

fn downloader(site: &Site<'_>) -> Container {
    let mut env = Env::default();
    env.set("IPA_BRANCH", &site.spec.images.deploy_ramdisk_branch);
    for (name, value) in &site.settings.downloader_environment {
        env.set(name, value);
    }
    Container {
        name: names::DOWNLOADER_CONTAINER.to_owned(),
        image: Some(site.settings.downloader_image(site.spec).to_owned()),
        env: env.finish(),
        security_context: Some(unprivileged()),
        volume_mounts: Some(vec![shared_mount()]),
        ..Default::default()
    }
}

fn ironic(site: &Site<'_>, mounts: &[VolumeMount]) -> Container {
    let (tls, port) = (site.spec.tls.enabled(), site.spec.networking.api_port);
    let scheme = if tls { "https" } else { "http" };
    let probe = curl_probe(&format!("{scheme}://127.0.0.1:{port}/v1"), true);
    Container {
        env: ironic_env::ironic(site).finish(),
        // With TLS, httpd serves the API.
        ports: (!tls).then(|| vec![node_port(site, names::API_PORT, port)]),
        liveness_probe: Some(probe.clone()),
        readiness_probe: Some(probe),
        volume_mounts: Some(mounts.to_vec()),
        ..ironic_container(site, names::IRONIC_CONTAINER, "/bin/runironic")
    }
}

fn httpd(site: &Site<'_>, mounts: &[VolumeMount]) -> Container {
    let (spec, network) = (site.spec, &site.spec.networking);
    let mut env = ironic_env::common(site);
    let mut ports = vec![node_port(
        site,
        names::IMAGE_PORT,
        network.image_server_port,
    )];
    if spec.tls.enabled() {
        env.set_htpasswd(site);
        ports.push(node_port(site, names::API_PORT, network.api_port));
    }
    if spec.tls.covers_virtual_media() {
        let port = network.image_server_tls_port;
        ports.push(node_port(site, names::IMAGE_TLS_PORT, port));
    }
    let kernel_is_local =
        !spec.deploy_ramdisk.disable_downloader && spec.overrides.agent_images.is_empty();
    let kernel = format!(
        "http://127.0.0.1:{}/images/ironic-python-agent.kernel",
        network.image_server_port
    );
    let probe = curl_probe(&kernel, kernel_is_local);
    Container {
        env: env.finish(),
        ports: Some(ports),
        liveness_probe: Some(probe.clone()),
        readiness_probe: Some(probe),
        volume_mounts: Some(mounts.to_vec()),
        ..ironic_container(site, names::HTTPD_CONTAINER, "/bin/runhttpd")
    }
}

fn keepalived(site: &Site<'_>) -> Container {
    let network = &site.spec.networking;
    let mut env = Env::default();
    if let Some(keepalived) = network.enabled_keepalived() {
        let entry = |address: &str, interface: &str, prefix: Option<i32>| {
            let prefix = prefix.map(|prefix| prefix.to_string());
            join(
                [address, interface].into_iter().chain(prefix.as_deref()),
                ",",
            )
        };
        // Without the prefix the address is added as a /32, and dnsmasq finds no range to serve.
        let main_pool = site.pools.main.as_ref();
        let prefix = main_pool.map(|pool| pool.network.prefix_len().into());
        let first = entry(&network.ip_address, &network.interface, prefix);
        let others = keepalived.additional_vips.iter();
        let others = others.map(|vip| entry(&vip.ip_address, &vip.interface, vip.prefix));
        let entries = std::iter::once(first).chain(others);
        env.set("KEEPALIVED_VIRTUAL_IPS", join(entries, " "));
    } else {
        env.set("PROVISIONING_IP", &network.ip_address);
        env.set("PROVISIONING_INTERFACE", &network.interface);
    }
    Container {
        name: names::KEEPALIVED_CONTAINER.to_owned(),
        image: Some(site.settings.keepalived_image(site.spec).to_owned()),
        env: env.finish(),
        security_context: Some(SecurityContext {
            run_as_user: Some(65532),
            run_as_group: Some(65532),
            privileged: Some(false),
            ..with_network_capabilities("NET_BROADCAST")
        }),
        ..Default::default()
    }
}

fn exporter(site: &Site<'_>, exporter: &Exporter) -> Container {
    let number = site.spec.networking.prometheus_exporter_port;
    let mut env = Env::default();
    env.set("FLASK_RUN_HOST", exporter.address());
    env.set("FLASK_RUN_PORT", number);
    Container {
        env: env.finish(),
        ports: Some(vec![port(names::METRICS_PORT, number)]),
        readiness_probe: exporter_probe(site, exporter),
        volume_mounts: Some(vec![shared_mount()]),
        ..ironic_container(site, names::EXPORTER_CONTAINER, "/bin/runironic-exporter")
    }
}

fn exporter_probe(site: &Site<'_>, exporter: &Exporter) -> Option<Probe> {
    let network = &site.spec.networking;
    let address = exporter.address().parse::<IpAddr>().ok()?.to_canonical();
    if address.is_loopback() {
        return None;
    }
    let host = if address.is_unspecified() {
        "127.0.0.1"
    } else {
        exporter.address()
    };
    Some(Probe {
        http_get: Some(HTTPGetAction {
            // The kubelet probes from the node, which shares the pod's loopback only on the host
            // network.
            host: (!network.disable_host_network).then(|| host.to_owned()),
            path: Some("/metrics".to_owned()),
            port: IntOrString::Int(network.prometheus_exporter_port),
            scheme: Some("HTTP".to_owned()),
            ..Default::default()
        }),
        ..Default::default()
    })
}

/// A container that runs one of the Ironic image's entry points.
pub fn ironic_container(site: &Site<'_>, name: &str, command: &str) -> Container {
    Container {
        name: name.to_owned(),
        image: Some(site.image()),
        command: Some(vec![command.to_owned()]),
        security_context: Some(unprivileged()),
        ..Default::default()
    }
}

/// The Ironic image's user, with no capabilities.
fn unprivileged() -> SecurityContext {
    SecurityContext {
        run_as_user: Some(997),
        run_as_group: Some(994),
        capabilities: Some(capabilities(&[])),
        ..Default::default()
    }
}

pub fn read_only_root() -> SecurityContext {
    SecurityContext {
        read_only_root_filesystem: Some(true),
        ..unprivileged()
    }
}

/// The programs carry file capabilities, which take effect only if escalation is allowed.
pub fn with_network_capabilities(particular: &str) -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(true),
        capabilities: Some(capabilities(&["NET_ADMIN", particular, "NET_RAW"])),
        ..unprivileged()
    }
}

fn capabilities(added: &[&str]) -> Capabilities {
    Capabilities {
        add: non_empty(added.iter().map(|&name| name.to_owned()).collect()),
        drop: Some(vec!["ALL".to_owned()]),
    }
}

pub fn port(name: &str, number: i32) -> ContainerPort {
    ContainerPort {
        name: Some(name.to_owned()),
        container_port: number,
        protocol: Some("TCP".to_owned()),
        ..Default::default()
    }
}

/// A port that is also claimed on the node, when the pod shares its network.
fn node_port(site: &Site<'_>, name: &str, number: i32) -> ContainerPort {
    ContainerPort {
        host_port: (!site.spec.networking.disable_host_network).then_some(number),
        ..port(name, number)
    }
}

pub fn exec_probe<'a>(command: impl IntoIterator<Item = &'a str>) -> Probe {
    Probe {
        exec: Some(ExecAction {
            command: Some(command.into_iter().map(str::to_owned).collect()),
        }),
        ..Default::default()
    }
}

/// With `must_exist` off, any answer from the server will do.
fn curl_probe(url: &str, must_exist: bool) -> Probe {
    let curl = "curl --head --insecure --location --silent --show-error --output /dev/null";
    let fail = must_exist.then_some("--fail");
    exec_probe(curl.split(' ').chain(fail).chain([url]))
}
