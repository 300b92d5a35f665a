//! What a container gets where neither the operator nor an override has set it.

use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::pods::{self, non_empty};

/// Sets Kubernetes' default pull policy explicitly. The API server fills it in only once, so after
/// a change from `latest` to a release or back it would keep the old image's policy.
pub fn choose_pull_policies(pod: &mut PodSpec) {
    for container in pods::all_containers_mut(pod) {
        let image = container.image.as_deref().unwrap_or_default();
        let (name, digest) = image.split_once('@').unwrap_or((image, ""));
        let last_part = name.rsplit('/').next().unwrap_or(name);
        let floats = match last_part.split_once(':') {
            Some((_, tag)) => tag == "latest",
            None => digest.is_empty(),
        };
        let policy = if floats { "Always" } else { "IfNotPresent" };
        container
            .image_pull_policy
            .get_or_insert_with(|| policy.to_owned());
    }
}

/// Gives each probe, an override's too, the timings that it does not set itself.
pub fn time_probes(container: &mut Container) {
    let probes = [
        &mut container.liveness_probe,
        &mut container.readiness_probe,
    ];
    for probe in probes.into_iter().flatten() {
        for (timing, default) in [
            (&mut probe.initial_delay_seconds, 1),
            (&mut probe.timeout_seconds, 5),
            (&mut probe.failure_threshold, 12),
        ] {
            *timing = timing.and_then(non_empty).or(Some(default));
        }
    }
}
