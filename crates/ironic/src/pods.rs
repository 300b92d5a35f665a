//! Looking things up in a pod.

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec};

use crate::names::IRONIC_CONTAINER;

pub fn ironic_container(pod: &PodSpec) -> Option<&Container> {
    pod.containers.iter().find(|c| c.name == IRONIC_CONTAINER)
}

/// The value of a variable in the `ironic` container.
pub fn variable<'a>(pod: &'a PodSpec, name: &str) -> Option<&'a str> {
    let env = ironic_container(pod)?.env.as_ref()?;
    env.iter().rfind(|v| v.name == name)?.value.as_deref()
}

/// The name of the Secret behind a volume.
pub fn mounted_secret<'a>(pod: &'a PodSpec, volume: &str) -> Option<&'a str> {
    let volume = pod.volumes.as_ref()?.iter().find(|v| v.name == volume)?;
    volume.secret.as_ref()?.secret_name.as_deref()
}

/// Whether some volume is the Secret or ConfigMap of this name.
pub fn mounts(template: &PodTemplateSpec, name: &str) -> bool {
    let mut volumes = template.spec.iter().flat_map(|pod| &pod.volumes).flatten();
    volumes.any(|volume| {
        let secret = volume
            .secret
            .as_ref()
            .and_then(|s| s.secret_name.as_deref());
        secret == Some(name) || volume.config_map.iter().any(|map| map.name == name)
    })
}

pub fn all_containers(pod: &PodSpec) -> impl Iterator<Item = &Container> {
    pod.init_containers.iter().flatten().chain(&pod.containers)
}

pub fn all_containers_mut(pod: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    let init = pod.init_containers.iter_mut().flatten();
    init.chain(&mut pod.containers)
}

/// Visits each container of `live` with its namesake in `wanted`.
pub fn for_each_pair(
    live: &mut PodSpec,
    wanted: &PodSpec,
    visit: impl Fn(&mut Container, &Container),
) {
    for container in all_containers_mut(live) {
        if let Some(namesake) = all_containers(wanted).find(|c| c.name == container.name) {
            visit(container, namesake);
        }
    }
}

pub fn label<'a>(template: &'a PodTemplateSpec, key: &str) -> Option<&'a str> {
    let labels = template.metadata.as_ref()?.labels.as_ref()?;
    labels.get(key).map(String::as_str)
}

pub fn annotation<'a>(template: &'a PodTemplateSpec, key: &str) -> Option<&'a str> {
    let annotations = template.metadata.as_ref()?.annotations.as_ref()?;
    annotations.get(key).map(String::as_str)
}

/// The API server stores an empty collection as an absent one.
pub fn non_empty<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
