//! The Job around its two containers.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{PodSecurityContext, PodSpec, PodTemplateSpec, Toleration};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::container::CHECKOUT_DIRECTORY;
use super::inputs::{Inputs, controlled};
use super::{bundler, cloner};
use crate::api::keys;
use crate::builder::job::names;
use crate::error::Error;

pub fn job(inputs: &Inputs<'_>, targets: &str) -> Result<Job, Error> {
    let Inputs { repo, settings, .. } = inputs;
    let name = names::job(&repo.name_any(), &repo.spec.repo, &inputs.trigger.commit);

    let (cloner, cloner_volumes) =
        cloner::draft(inputs).finish("gitcloner-initializer", inputs.image);
    let (mut bundler, mut volumes) =
        bundler::draft(inputs, &name, targets)?.finish("fleet", inputs.image);
    bundler.working_dir = Some(format!("{}/{CHECKOUT_DIRECTORY}", bundler::SOURCE));
    volumes.extend(cloner_volumes);

    let pod = PodSpec {
        init_containers: Some(vec![cloner]),
        containers: vec![bundler],
        volumes: Some(volumes),
        restart_policy: Some("Never".into()),
        service_account_name: Some(names::service_account(&repo.name_any())),
        security_context: Some(PodSecurityContext {
            run_as_user: Some(1000),
            ..Default::default()
        }),
        node_selector: Some(node_selector(inputs)),
        tolerations: Some(tolerations(inputs.controller_pod)),
        image_pull_secrets: inputs.controller_pod.image_pull_secrets.clone(),
        ..Default::default()
    };
    Ok(Job {
        metadata: metadata(inputs, name),
        spec: Some(JobSpec {
            // The operator does the retrying, so that it can report each failure and back off for
            // longer.
            backoff_limit: Some(0),
            active_deadline_seconds: settings
                .timeout
                .and_then(|timeout| timeout.as_secs().max(1).try_into().ok()),
            template: PodTemplateSpec {
                metadata: None,
                spec: Some(pod),
            },
            ..Default::default()
        }),
        status: None,
    })
}

/// Records the whole trigger, so that any later reconcile can tell what the Job is for.
fn metadata(inputs: &Inputs<'_>, name: String) -> ObjectMeta {
    let Inputs {
        repo,
        trigger,
        attempt,
        ..
    } = *inputs;
    let mut labels = BTreeMap::from([
        (keys::GENERATION.into(), trigger.generation.to_string()),
        (
            keys::FORCE_SYNC_GENERATION.into(),
            trigger.force_sync.to_string(),
        ),
    ]);
    if let Some(shard) = repo.labels().get(keys::SHARD) {
        labels.insert(keys::SHARD.into(), shard.clone());
    }

    let mut annotations = BTreeMap::from([
        ("generation".into(), trigger.generation.to_string()),
        (keys::COMMIT.into(), trigger.commit.clone()),
    ]);
    let hashes = trigger.secrets.annotations().into_iter();
    annotations.extend(hashes.filter_map(|(key, hash)| Some((key.into(), hash?.into()))));
    if attempt.retries > 0 {
        annotations.insert(keys::RETRIES.into(), attempt.retries.to_string());
    }
    if attempt.is_protected {
        annotations.insert(keys::PROTECTED.into(), true.to_string());
    }
    ObjectMeta {
        labels: Some(labels),
        annotations: Some(annotations),
        ..controlled(repo, name)
    }
}

fn node_selector(inputs: &Inputs<'_>) -> BTreeMap<String, String> {
    let mut selector = BTreeMap::from([("kubernetes.io/os".into(), "linux".into())]);
    if inputs
        .repo
        .labels()
        .get(keys::SHARD)
        .is_some_and(|shard| !shard.is_empty())
    {
        selector.extend(inputs.settings.shard_node_selector.clone());
    }
    selector.extend(
        inputs
            .controller_pod
            .node_selector
            .clone()
            .unwrap_or_default(),
    );
    selector
}

fn tolerations(controller_pod: &PodSpec) -> Vec<Toleration> {
    let taints = [
        ("cattle.io/os", "linux"),
        ("node.cloudprovider.kubernetes.io/uninitialized", "true"),
    ];
    let own = taints.map(|(key, value)| Toleration {
        key: Some(key.into()),
        operator: Some("Equal".into()),
        value: Some(value.into()),
        effect: Some("NoSchedule".into()),
        ..Default::default()
    });
    let inherited = controller_pod.tolerations.iter().flatten().cloned();
    own.into_iter().chain(inherited).collect()
}
