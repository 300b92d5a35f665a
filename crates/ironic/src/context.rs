//! What every reconcile shares: the settings, the clients and the watches.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::PartialObjectMeta;
use kube::{Client, ResourceExt};
use operator_core::Key;
use operator_core::apply::Applier;
use operator_core::controller::Queue;
use operator_core::events::Events;
use operator_core::objects::Kind;
use operator_core::ownership::Claim;
use operator_core::process::{Process, Rights};
use operator_core::references::References;
use operator_core::watch::{Cache, Watch};

use crate::api::{BareMetalHost, Ironic, ServiceMonitor};
use crate::args::Args;
use crate::names::{CONSENT_LABEL, INSTANCE_LABEL, IRONIC_LABEL};
use crate::passwords::Checker;
use crate::settings::Settings;
use crate::timeline::Timeline;
use crate::trouble::Trouble;
use crate::{NAME, metrics};

const BY_OWNER: &str = "owner";

pub struct Context {
    pub settings: Settings,
    pub adopt_secrets: bool,
    pub restart_wait: Duration,
    /// The hosts that Ironic is working on. `None` with `--restart-wait=0`.
    pub busy_hosts: Option<Cache<BareMetalHost>>,
    pods: [Cache<Pod>; 2],
    pub client: Client,
    pub applier: Applier,
    pub events: Events,
    pub checker: Checker,
    pub timeline: Timeline,

    pub ironics: Cache<Ironic>,
    pub secrets: References<Secret>,
    pub config_maps: References<ConfigMap>,
    /// Shows which Secrets an Ironic owns, including those that its spec no longer names.
    pub labelled_secrets: Cache<PartialObjectMeta<Secret>>,

    pub deployments: Cache<Deployment>,
    pub daemon_sets: Cache<DaemonSet>,
    pub services: Cache<Service>,
    pub ingresses: Cache<Ingress>,
    pub jobs: Cache<Job>,
    pub service_monitors: Cache<ServiceMonitor>,
    // Upstream gives the networking service's objects a different label, and a selector cannot say
    // "or", so they need their own watches.
    pub networking_deployments: Cache<Deployment>,
    pub networking_services: Cache<Service>,
}

impl Context {
    pub fn new(process: &mut Process, args: &Args, queue: &Queue) -> Self {
        let namespace = args.namespace();
        process.require(rights(namespace));
        let annotated = queue.clone();
        let ironics = process.watch(Watch::<Ironic>::within(namespace).enqueue(queue).on_change(
            move |change| {
                if change.touches(|ironic| &ironic.metadata.annotations) {
                    annotated.add(change.key.clone());
                }
            },
        ));
        let wake = || {
            let queue = queue.clone();
            move |key| queue.add(key)
        };
        let (all, wake_one) = (ironics.clone(), wake());
        let service_monitors = children(namespace, IRONIC_LABEL, queue)
            .optional()
            .on_served(move |_| all.list().iter().for_each(|i| wake_one(Key::of(&**i))));
        let consenting = format!("{CONSENT_LABEL}=true");
        Self {
            settings: args.settings.clone(),
            timeline: Timeline::default(),
            adopt_secrets: args.adopt_secrets,
            restart_wait: args.restart_wait,
            busy_hosts: (!args.restart_wait.is_zero())
                .then(|| process.watch(busy_hosts(namespace, ironics.clone(), queue.clone()))),
            pods: [IRONIC_LABEL, INSTANCE_LABEL]
                .map(|label| process.watch(pods(namespace, label, queue.clone()))),
            client: process.client(),
            applier: Applier::new(process.client(), NAME),
            events: Events::new(process.client(), "ironic-controller"),
            checker: Checker::new(metrics::password_checks(process.metrics())),
            ironics,
            secrets: process.references(namespace, wake()),
            config_maps: process.references(namespace, wake()),
            labelled_secrets: process.watch(owned(namespace, &consenting, queue)),
            deployments: process.watch(children(namespace, IRONIC_LABEL, queue)),
            daemon_sets: process.watch(children(namespace, IRONIC_LABEL, queue)),
            services: process.watch(children(namespace, IRONIC_LABEL, queue)),
            ingresses: process.watch(children(namespace, IRONIC_LABEL, queue)),
            jobs: process.watch(owned(namespace, IRONIC_LABEL, queue)),
            service_monitors: process.watch(service_monitors),
            networking_deployments: process.watch(children(namespace, INSTANCE_LABEL, queue)),
            networking_services: process.watch(children(namespace, INSTANCE_LABEL, queue)),
        }
    }

    pub fn secrets_owned_by(&self, uid: &str) -> Vec<Arc<PartialObjectMeta<Secret>>> {
        self.labelled_secrets.find(BY_OWNER, uid)
    }

    pub fn pods_of(&self, ironic: &Key) -> Vec<Arc<Pod>> {
        self.pods
            .iter()
            .flat_map(|pods| pods.find(BY_OWNER, &ironic.to_string()))
            .collect()
    }

    pub fn jobs_controlled_by(&self, uid: &str) -> Vec<Arc<Job>> {
        let mut jobs = self.jobs.find(BY_OWNER, uid);
        jobs.retain(|job| Claim::ControlledBy(uid).covers(&job.metadata));
        jobs
    }
}

fn rights(namespace: Option<&str>) -> Rights {
    let (applied, updated) = (
        ["get", "create", "patch", "delete"],
        ["get", "create", "update", "patch", "delete"],
    );
    Rights::within(namespace)
        .to(&["patch"], "ironics.ironic.metal3.io")
        .to(&["patch"], "ironics.ironic.metal3.io/status")
        .to(&["get"], "configmaps")
        .to(&applied, "secrets")
        .to(&applied, "services")
        .to(&applied, "ingresses.networking.k8s.io")
        .to(&applied, "servicemonitors.monitoring.coreos.com")
        .to(&updated, "deployments.apps")
        .to(&updated, "daemonsets.apps")
        .to(&["create", "delete"], "jobs.batch")
        .to_publish_events()
}

fn busy_hosts(
    namespace: Option<&str>,
    ironics: Cache<Ironic>,
    queue: Queue,
) -> Watch<BareMetalHost> {
    let watch = Watch::<BareMetalHost>::within(namespace)
        .optional()
        .retain(|host| host.work().is_some());
    watch
        .trim(|host| host.metadata.annotations = None)
        .on_change(move |change| {
            if change.old.and_then(BareMetalHost::work) != change.new.and_then(BareMetalHost::work)
            {
                ironics
                    .list()
                    .iter()
                    .for_each(|ironic| queue.add(Key::of(&**ironic)));
            }
        })
}

/// Watches the pods whose `label` names an Ironic. Only a change in a pod's `Trouble` queues a
/// reconcile, since the workload's status shows everything else.
fn pods(namespace: Option<&str>, label: &'static str, queue: Queue) -> Watch<Pod> {
    let ironic = move |pod: &Pod| Some(Key::of(pod).sibling(pod.labels().get(label)?));
    Watch::<Pod>::within(namespace)
        .labels(label)
        .trim(|pod| pod.spec = None)
        .index(BY_OWNER, move |pod| {
            Vec::from_iter(ironic(pod).map(|key| key.to_string()))
        })
        .on_change(move |change| {
            if change.old.and_then(Trouble::of) != change.new.and_then(Trouble::of) {
                change
                    .versions()
                    .filter_map(ironic)
                    .for_each(|key| queue.add(key));
            }
        })
}

fn owned<K: Kind>(namespace: Option<&str>, selector: &str, queue: &Queue) -> Watch<K> {
    labelled(namespace, selector, queue).index(BY_OWNER, |object: &K| {
        let owners = object.meta().owner_references.iter().flatten();
        owners.map(|owner| owner.uid.clone()).collect()
    })
}

/// Children are applied, which needs their managed fields.
fn children<K: Kind>(namespace: Option<&str>, selector: &str, queue: &Queue) -> Watch<K> {
    labelled(namespace, selector, queue).keep_managed_fields()
}

fn labelled<K: Kind>(namespace: Option<&str>, selector: &str, queue: &Queue) -> Watch<K> {
    Watch::within(namespace)
        .labels(selector)
        .enqueue_owners::<Ironic>(queue)
}
