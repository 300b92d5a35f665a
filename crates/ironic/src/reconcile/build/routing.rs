//! The ways in: the Service, the Ingress and the ServiceMonitor.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, Ingress, IngressBackend, IngressRule,
    IngressServiceBackend, IngressSpec, IngressTLS, ServiceBackendPort,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::workload::pod_selector;
use super::{Labels, Site, labels, non_empty, selector};
use crate::api::{Endpoint, ServiceMonitor, ServiceMonitorSpec};
use crate::names::{API_PORT, IRONIC_LABEL, METRICS_PORT};

pub fn service(site: &Site<'_>) -> Service {
    let metrics = (METRICS_PORT, site.spec.networking.prometheus_exporter_port);
    let ports = site
        .spec
        .fixed_service_ports()
        .chain(site.spec.exporter().and(Some(metrics)));
    cluster_ip_service(
        site.metadata(site.names.0, site.labels()),
        pod_selector(site),
        ports.map(|(name, port)| service_port(name, port)).collect(),
    )
}

/// A port that targets the container port of the same name.
pub fn service_port(name: &str, port: i32) -> ServicePort {
    ServicePort {
        name: Some(name.to_owned()),
        port,
        protocol: Some("TCP".to_owned()),
        target_port: Some(IntOrString::String(name.to_owned())),
        ..Default::default()
    }
}

pub fn cluster_ip_service(metadata: ObjectMeta, pods: Labels, ports: Vec<ServicePort>) -> Service {
    Service {
        metadata,
        spec: Some(ServiceSpec {
            type_: Some("ClusterIP".to_owned()),
            selector: Some(pods),
            ports: Some(ports),
            ..Default::default()
        }),
        status: None,
    }
}

pub fn ingress(site: &Site<'_>) -> Option<Ingress> {
    let wanted = site.spec.networking.ingress.as_ref()?;
    let mut paths = vec![path(site, "/", API_PORT)];
    if let Some((port, _)) = site.spec.image_port() {
        paths.extend([path(site, "/redfish", port), path(site, "/images", port)]);
    }
    Some(Ingress {
        metadata: ObjectMeta {
            annotations: non_empty(wanted.annotations.clone()),
            ..site.metadata(site.names.0, site.labels())
        },
        spec: Some(IngressSpec {
            ingress_class_name: non_empty(wanted.class_name.clone()),
            tls: Some(vec![IngressTLS {
                hosts: Some(vec![wanted.host.clone()]),
                secret_name: Some(site.names.ingress_certificate()),
            }]),
            rules: Some(vec![IngressRule {
                host: Some(wanted.host.clone()),
                http: Some(HTTPIngressRuleValue { paths }),
            }]),
            default_backend: None,
        }),
        status: None,
    })
}

fn path(site: &Site<'_>, path: &str, port: &str) -> HTTPIngressPath {
    HTTPIngressPath {
        path: Some(path.to_owned()),
        path_type: "ImplementationSpecific".to_owned(),
        backend: IngressBackend {
            service: Some(IngressServiceBackend {
                name: site.names.0.to_owned(),
                port: Some(ServiceBackendPort {
                    name: Some(port.to_owned()),
                    number: None,
                }),
            }),
            resource: None,
        },
    }
}

pub fn service_monitor(site: &Site<'_>) -> Option<ServiceMonitor> {
    site.spec.wants_service_monitor().then(|| {
        let labels = labels([(IRONIC_LABEL, site.names.0)]);
        let endpoint = Endpoint {
            path: "/metrics".to_owned(),
            port: METRICS_PORT.to_owned(),
            scheme: "HTTP".to_owned(),
        };
        ServiceMonitor {
            metadata: site.metadata(site.names.service_monitor(), labels.clone()),
            spec: ServiceMonitorSpec {
                endpoints: vec![endpoint],
                selector: selector(labels),
                ..Default::default()
            },
        }
    })
}
