//! The Deployment or DaemonSet that runs Ironic.

use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, Deployment, DeploymentSpec, DeploymentStrategy,
};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use serde::Serialize;

use super::{Labels, Site, containers, labels, selector, volumes};
use crate::names::{APP_LABEL, DATABASE_OVERRIDES_LABEL, OVERRIDES_LABEL};
use crate::overlay::{self, Pod};
use crate::template::RunsPods;
use crate::{digests, linked};

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Workload {
    Single(Box<Deployment>),
    HighlyAvailable(Box<DaemonSet>),
}

impl Workload {
    pub fn template(&self) -> Option<&PodTemplateSpec> {
        match self {
            Self::Single(deployment) => deployment.template(),
            Self::HighlyAvailable(daemon_set) => daemon_set.template(),
        }
    }
}

pub fn pod_selector(site: &Site<'_>) -> Labels {
    labels([(APP_LABEL, &site.names.workload())])
}

pub fn workload(site: &Site<'_>) -> Workload {
    let (selector, template) = (selector(pod_selector(site)), template(site));
    let metadata = site.metadata(site.names.workload(), own_labels(site, &template));
    if site.spec.high_availability {
        return Workload::HighlyAvailable(Box::new(DaemonSet {
            metadata,
            spec: Some(DaemonSetSpec {
                selector,
                template,
                ..Default::default()
            }),
            status: None,
        }));
    }
    Workload::Single(Box::new(Deployment {
        metadata,
        spec: Some(DeploymentSpec {
            replicas: Some(1),
            selector,
            // Two pods would fight over the node's ports and over the machines.
            strategy: Some(DeploymentStrategy {
                type_: Some("Recreate".to_owned()),
                rolling_update: None,
            }),
            template,
            ..Default::default()
        }),
        status: None,
    }))
}

fn own_labels(site: &Site<'_>, template: &PodTemplateSpec) -> Labels {
    let mut labels = site.labels();
    labels.extend(site.digest_labels(template));
    let gated = digests::of_overrides(&site.spec.overrides);
    labels.extend(gated.map(|digests| (OVERRIDES_LABEL.to_owned(), digests)));
    // Record the overridden fields. Otherwise, once an override is removed, the running pod's value
    // would look like a forbidden change of database.
    let overridden = overlay::overridden_database_fields(&site.spec.overrides);
    if site.spec.database.is_some() && !overridden.is_empty() {
        labels.insert(DATABASE_OVERRIDES_LABEL.to_owned(), overridden.join("."));
    }
    labels
}

fn template(site: &Site<'_>) -> PodTemplateSpec {
    let storage = volumes::main_pod(site);
    let host_network = !site.spec.networking.disable_host_network;
    let dns_policy = if host_network {
        "ClusterFirstWithHostNet"
    } else {
        "ClusterFirst"
    };
    let pod = Pod {
        labels: site
            .labels()
            .into_iter()
            .chain(pod_selector(site))
            .collect(),
        annotations: site.restart_annotations(&linked::restarting_roles(site.spec)),
        spec: PodSpec {
            init_containers: Some(containers::init_containers(site)),
            containers: containers::containers(site, &storage.mounts),
            volumes: Some(storage.volumes),
            host_network: host_network.then_some(true),
            dns_policy: Some(dns_policy.to_owned()),
            ..site.pod()
        },
    };
    overlay::for_main_pod(pod, &site.spec.overrides)
}
