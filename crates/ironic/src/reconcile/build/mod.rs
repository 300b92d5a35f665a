//! Builds an installation's objects. Nothing here reads a cluster, a clock or a random number.
//!
//! The order of every list is upstream's. A pod template that differed in order alone would restart
//! the pod at a takeover, and a restart erases an Ironic that has no database.

mod containers;
mod dnsmasq;
mod env;
mod ironic_env;
mod jobs;
mod networking_service;
mod routing;
pub mod secrets;
mod volumes;
mod workload;

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec, Service};
use k8s_openapi::api::networking::v1::Ingress;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use kube::Resource;

pub use self::jobs::{Jobs, TEMPLATE_DIGEST};
pub use self::workload::Workload;
use crate::api::{Ironic, IronicSpec, ServiceMonitor};
use crate::linked::{CA_ROLES, Contents, Role};
use crate::names::{IRONIC_LABEL, Names, SPEC_LABEL, TEMPLATE_LABEL, VERSION_LABEL};
use crate::pods::non_empty;
use crate::reconcile::validate::{Placement, Pools, Valid};
use crate::settings::Settings;
use crate::version::Version;
use crate::{digests, hold};

type Labels = BTreeMap<String, String>;

/// The objects that should exist. One that is `None` should not.
#[derive(Debug)]
pub struct Children {
    pub networking_deployment: Option<Deployment>,
    pub networking_service: Option<Service>,
    /// The migration Jobs, if there is a database. `upgrade` decides whether they have to run.
    pub jobs: Option<Jobs>,
    pub workload: Workload,
    /// The digests of the CA bundles that the workload reads and does not restart for.
    pub ca_bundles: Labels,
    pub service: Service,
    pub ingress: Option<Ingress>,
    pub service_monitor: Option<ServiceMonitor>,
}

/// `contents` holds every object that the spec links to, and the API credentials.
#[tracing::instrument(skip_all)]
pub fn build(valid: &Valid<'_>, contents: &Contents, settings: &Settings) -> Children {
    let ironic = valid.ironic();
    let site = Site {
        ironic,
        spec: &ironic.spec,
        names: Names(ironic.metadata.name.as_deref().unwrap_or_default()),
        version: valid.version(),
        pools: valid.pools(),
        placement: valid.placement(),
        contents,
        settings,
    };
    let networking = site.spec.networking_service.enabled;
    Children {
        networking_deployment: networking.then(|| networking_service::deployment(&site)),
        networking_service: networking.then(|| networking_service::service(&site)),
        jobs: jobs::jobs(&site),
        workload: workload::workload(&site),
        ca_bundles: match site.spec.database {
            Some(_) => Labels::new(),
            None => site.restart_annotations(&CA_ROLES),
        },
        service: routing::service(&site),
        ingress: routing::ingress(&site),
        service_monitor: routing::service_monitor(&site),
    }
}

/// Everything that the objects are built from.
struct Site<'a> {
    ironic: &'a Ironic,
    spec: &'a IronicSpec,
    names: Names<'a>,
    version: Version,
    pools: &'a Pools,
    placement: &'a Placement,
    contents: &'a Contents,
    settings: &'a Settings,
}

impl Site<'_> {
    fn image(&self) -> String {
        self.settings.ironic_image(self.spec, self.version)
    }

    /// Images before 35.0 read a few settings in an older form.
    fn has_older_image(&self) -> bool {
        self.version < Version::release(35)
    }

    fn labels(&self) -> Labels {
        labels([
            (IRONIC_LABEL, self.names.0),
            (VERSION_LABEL, &self.version.to_string()),
        ])
    }

    fn metadata(&self, name: impl Into<String>, labels: Labels) -> ObjectMeta {
        child_metadata(self.ironic, name.into(), labels)
    }

    fn restart_annotations(&self, roles: &[Role]) -> Labels {
        let used = self
            .contents
            .iter()
            .filter(|(role, _)| roles.contains(role));
        used.map(|(&role, content)| {
            (
                role.annotation().to_owned(),
                content.version(role).to_owned(),
            )
        })
        .collect()
    }

    /// The labels that record the digests of the spec and of this template.
    fn digest_labels(&self, template: &PodTemplateSpec) -> Labels {
        let credentials = self.contents.get(&Role::Api);
        let credentials = credentials.map_or("", |secret| &secret.name);
        let mut spec = digests::of_spec(self.spec, credentials);
        // The placement annotations count as part of the spec. They are hashed in only when set, so
        // that the stored digests of other Ironics stay valid.
        if *self.placement != Placement::default() {
            spec = digests::of(&(spec, self.placement));
        }
        labels([
            (SPEC_LABEL, &spec),
            (TEMPLATE_LABEL, &hold::template_digest(template)),
        ])
    }

    /// What all the pods have in common.
    fn pod(&self) -> PodSpec {
        PodSpec {
            automount_service_account_token: (!self.settings.mounts_a_token()).then_some(false),
            node_selector: non_empty(self.spec.node_selector.clone()),
            image_pull_secrets: self.placement.pull_secrets.clone(),
            priority_class_name: self.placement.priority_class.clone(),
            affinity: self.placement.affinity.clone(),
            ..Default::default()
        }
    }
}

fn child_metadata(ironic: &Ironic, name: String, labels: Labels) -> ObjectMeta {
    let owner = ironic
        .controller_owner_ref(&())
        .map(|owner| OwnerReference {
            block_owner_deletion: Some(true),
            ..owner
        });
    ObjectMeta {
        name: Some(name),
        namespace: ironic.metadata.namespace.clone(),
        labels: Some(labels),
        owner_references: owner.map(|owner| vec![owner]),
        ..Default::default()
    }
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}

fn selector(labels: Labels) -> LabelSelector {
    LabelSelector {
        match_labels: Some(labels),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests;
