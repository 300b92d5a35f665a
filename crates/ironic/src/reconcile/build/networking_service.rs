//! The service that configures switch ports for Ironic.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::containers::{ironic_container, port, read_only_root};
use super::env::Env;
use super::routing::{cluster_ip_service, service_port};
use super::secrets::SWITCH_CONFIG_KEY;
use super::volumes::{self, SWITCH_CONFIG_PATH};
use super::{Labels, Site, labels, selector};
use crate::linked::Role;
use crate::names::{INSTANCE_LABEL, NETWORKING_HOST_VARIABLE};
use crate::overlay::choose_pull_policies;

pub const RPC_PORT: i32 = 6190;
const RPC_PORT_NAME: &str = "networking-rpc";

fn own_labels(site: &Site<'_>) -> Labels {
    labels([("app", "ironic-networking"), (INSTANCE_LABEL, site.names.0)])
}

pub fn deployment(site: &Site<'_>) -> Deployment {
    let storage = volumes::networking_pod(site);
    let container = Container {
        env: environment(site).finish(),
        ports: Some(vec![port(RPC_PORT_NAME, RPC_PORT)]),
        security_context: Some(read_only_root()),
        volume_mounts: Some(storage.mounts),
        ..ironic_container(site, "ironic-networking", "/bin/runironic-networking")
    };
    let mut pod = PodSpec {
        containers: vec![container],
        volumes: Some(storage.volumes),
        ..site.pod()
    };
    choose_pull_policies(&mut pod);
    let template = PodTemplateSpec {
        metadata: Some(ObjectMeta {
            labels: Some(own_labels(site)),
            annotations: Some(site.restart_annotations(&[
                Role::Api,
                Role::Tls,
                Role::TrustedCa,
                Role::SwitchConfig,
                Role::SwitchCredentials,
            ])),
            ..Default::default()
        }),
        spec: Some(pod),
    };
    let mut labels = own_labels(site);
    labels.extend(site.digest_labels(&template));
    Deployment {
        metadata: site.metadata(site.names.networking_deployment(), labels),
        spec: Some(DeploymentSpec {
            replicas: Some(1),
            selector: selector(own_labels(site)),
            template,
            ..Default::default()
        }),
        status: None,
    }
}

fn environment(site: &Site<'_>) -> Env {
    let tls = &site.spec.tls;
    let switch_configs = format!("{SWITCH_CONFIG_PATH}/{SWITCH_CONFIG_KEY}");
    let mut env = Env::default();
    env.set("IRONIC_NETWORKING_ENABLED", true);
    env.set_from_pod(NETWORKING_HOST_VARIABLE, "status.podIP");
    env.set("IRONIC_NETWORKING_JSON_RPC_PORT", RPC_PORT);
    env.set("IRONIC_NETWORKING_SWITCH_CONFIGS", switch_configs);
    env.set("IRONIC_NETWORKING_ENABLED_SWITCH_DRIVERS", "generic-switch");
    env.set_htpasswd(site);
    env.set("IRONIC_IP", &site.spec.networking.ip_address);
    if tls.enabled() && tls.insecure_rpc == Some(true) {
        env.set("IRONIC_INSECURE", true);
    }
    env
}

pub fn service(site: &Site<'_>) -> Service {
    let mut port = service_port(RPC_PORT_NAME, RPC_PORT);
    port.target_port = Some(IntOrString::Int(RPC_PORT));
    let metadata = site.metadata(site.names.networking_service(), own_labels(site));
    cluster_ip_service(metadata, own_labels(site), vec![port])
}
