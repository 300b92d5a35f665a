//! Lays `spec.overrides` over a generated pod.

mod defaults;
mod quantity;

use std::collections::BTreeMap;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec, Probe};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use self::defaults::choose_pull_policies;
use self::defaults::time_probes;
use crate::api::{OverrideMode, Overrides};
use crate::names::{
    CONTAINERS, DATABASE_TLS_VOLUME, DATABASE_VOLUME, DOWNLOADER_CONTAINER, HTTPD_CONTAINER,
    IRONIC_CONTAINER,
};
use crate::pods::non_empty;

type Labels = BTreeMap<String, String>;

/// A pod before the overrides.
pub struct Pod {
    pub labels: Labels,
    pub annotations: Labels,
    pub spec: PodSpec,
}

pub fn for_main_pod(mut pod: Pod, overrides: &Overrides) -> PodTemplateSpec {
    let mode = overrides.mode();
    // In merge mode an entry may be for a container that this spec does not run, or for a Job's.
    let is_addition = |given: &Container, generated: &[&str]| {
        mode == OverrideMode::Replace || !generated.contains(&given.name.as_str())
    };
    let mut init = pod.spec.init_containers.take().unwrap_or_default();
    lay_over(&mut init, &overrides.init_containers, mode, |given| {
        is_addition(given, &[DOWNLOADER_CONTAINER])
    });
    pod.spec.init_containers = non_empty(init);

    let containers = &mut pod.spec.containers;
    lay_over(containers, &overrides.containers, mode, |given| {
        is_addition(given, &CONTAINERS)
    });
    if let Some(httpd) = containers.iter_mut().find(|c| c.name == HTTPD_CONTAINER) {
        if let Some(probe) = &overrides.httpd_liveness_probe {
            httpd.liveness_probe = Some(probe.clone());
        }
        if let Some(probe) = &overrides.httpd_readiness_probe {
            httpd.readiness_probe = Some(probe.clone());
        }
    }
    containers.iter_mut().for_each(time_probes);
    add_volumes(&mut pod.spec, overrides);
    finish(pod, overrides)
}

/// Applies the overrides to a Job's pod. Extra containers are not added, since one that keeps
/// running would keep the Job from completing. An extra init container is added if the Job has all
/// the volumes that it mounts.
pub fn for_job(mut pod: Pod, overrides: &Overrides) -> PodTemplateSpec {
    let mode = overrides.mode();
    add_volumes(&mut pod.spec, overrides);
    let containers = &mut pod.spec.containers;
    lay_over(containers, &overrides.containers, mode, |_| false);

    let volumes = pod.spec.volumes.as_deref().unwrap_or_default();
    let mut init = Vec::new();
    lay_over(&mut init, &overrides.init_containers, mode, |given| {
        let mut mounts = given.volume_mounts.iter().flatten();
        given.name != DOWNLOADER_CONTAINER
            && mounts.all(|mount| volumes.iter().any(|volume| volume.name == mount.name))
    });
    pod.spec.init_containers = non_empty(init);
    finish(pod, overrides)
}

/// The fields of `spec.database` whose value in Ironic's pod comes from an override.
pub fn overridden_database_fields(overrides: &Overrides) -> Vec<&'static str> {
    let variable = |name: &str| {
        let given = overrides
            .containers
            .iter()
            .filter(|c| c.name == IRONIC_CONTAINER);
        given
            .flat_map(|c| c.env.iter().flatten())
            .any(|v| v.name == name)
    };
    let volume = |name: &str| overrides.volumes.iter().any(|given| given.name == name);
    let fields = [
        ("credentialsName", volume(DATABASE_VOLUME)),
        ("host", variable("MARIADB_HOST")),
        ("name", variable("MARIADB_DATABASE")),
        ("tlsCertificateName", volume(DATABASE_TLS_VOLUME)),
    ];
    let fields = fields.into_iter();
    fields
        .filter_map(|(field, overridden)| overridden.then_some(field))
        .collect()
}

fn add_volumes(pod: &mut PodSpec, overrides: &Overrides) {
    for volume in &overrides.volumes {
        put(pod.volumes.get_or_insert_default(), volume.clone(), |v| {
            &v.name
        });
    }
}

fn finish(mut pod: Pod, overrides: &Overrides) -> PodTemplateSpec {
    choose_pull_policies(&mut pod.spec);
    quantity::respell_all(&mut pod.spec);
    let own_keys_win =
        |given: &Labels, own| non_empty(given.clone().into_iter().chain(own).collect());
    PodTemplateSpec {
        metadata: Some(ObjectMeta {
            labels: own_keys_win(&overrides.labels, pod.labels),
            annotations: own_keys_win(&overrides.annotations, pod.annotations),
            ..Default::default()
        }),
        spec: Some(PodSpec {
            tolerations: non_empty(overrides.tolerations.clone()),
            ..pod.spec
        }),
    }
}

fn lay_over(
    containers: &mut Vec<Container>,
    given: &[Container],
    mode: OverrideMode,
    may_add: impl Fn(&Container) -> bool,
) {
    for given in given {
        let existing = containers.iter_mut().find(|c| c.name == given.name);
        match (existing, mode) {
            (Some(existing), OverrideMode::Replace) => existing.clone_from(given),
            (Some(existing), OverrideMode::Merge) => merge(existing, given.clone()),
            (None, _) if may_add(given) => containers.push(given.clone()),
            (None, _) => {}
        }
    }
}

/// Kubernetes' strategic merge, except where it would mix two alternatives: a variable has one
/// source, and a probe one handler.
fn merge(container: &mut Container, mut given: Container) {
    for variable in given.env.take().into_iter().flatten() {
        put(container.env.get_or_insert_default(), variable, |v| &v.name);
    }
    for (probe, given) in [
        (&mut container.liveness_probe, &given.liveness_probe),
        (&mut container.readiness_probe, &given.readiness_probe),
    ] {
        probe.take_if(|_| given.as_ref().is_some_and(has_handler));
    }
    given.image.take_if(|image| image.is_empty());
    container.merge_from(given);
}

fn has_handler(probe: &Probe) -> bool {
    probe.exec.is_some()
        || probe.http_get.is_some()
        || probe.tcp_socket.is_some()
        || probe.grpc.is_some()
}

/// Replaces the last item of the same name, which is the one that counts, or appends.
fn put<T>(items: &mut Vec<T>, item: T, name: impl Fn(&T) -> &str) {
    match items.iter_mut().rfind(|other| name(other) == name(&item)) {
        Some(existing) => *existing = item,
        None => items.push(item),
    }
}
