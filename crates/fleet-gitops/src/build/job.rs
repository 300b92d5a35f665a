//! The Job around its two containers.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, EmptyDirVolumeSource, EnvVar, PodSecurityContext, PodSpec,
    PodTemplateSpec, SeccompProfile, SecretVolumeSource, SecurityContext, Toleration, Volume,
    VolumeMount,
};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::{Inputs, JobSettings, NoSeparator, bundler, cloner, controlled, strings};
use crate::api::keys;
use crate::names;

/// The volume through which the cloner hands the checkout to the bundler.
pub const CHECKOUT: &str = "git-cloner";

pub fn job(inputs: &Inputs<'_>, targets: &str) -> Result<Job, NoSeparator> {
    let Inputs { repo, settings, .. } = inputs;
    let name = names::job(&repo.name_any(), &repo.spec.repo, &inputs.trigger.commit);

    let (cloner, cloner_volumes) = cloner::draft(inputs).finish("gitcloner-initializer", settings);
    let (mut bundler, mut volumes) =
        bundler::draft(inputs, &name, targets)?.finish("fleet", settings);
    bundler.working_dir = Some(bundler::SOURCE.into());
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
            // Retries are the operator's, which can show each failure and wait longer.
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

/// Records the whole trigger, so that any later pass can tell what the Job is for.
fn metadata(inputs: &Inputs<'_>, name: String) -> ObjectMeta {
    let Inputs {
        repo,
        trigger,
        retries,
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
    if retries > 0 {
        annotations.insert(keys::RETRIES.into(), retries.to_string());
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

/// A container in the making, with the volumes that it brings to the pod.
#[derive(Default)]
pub struct Draft {
    pub env: Vec<EnvVar>,
    args: Vec<String>,
    mounts: Vec<VolumeMount>,
    volumes: Vec<Volume>,
}

impl Draft {
    pub fn args(&mut self, args: &[&str]) {
        self.args.extend(args.iter().map(|arg| literal(arg)));
    }

    pub fn flag_if(&mut self, condition: bool, flag: &str) {
        self.args.extend(condition.then(|| flag.to_owned()));
    }

    pub fn var(&mut self, name: &str, value: &str) {
        self.env.push(EnvVar {
            name: name.into(),
            value: Some(literal(value)),
            ..Default::default()
        });
    }

    pub fn proxy_vars(&mut self, settings: &JobSettings) {
        for (name, value) in &settings.proxy {
            self.var(name, value);
        }
    }

    /// Mounts a volume that the other container brings.
    pub fn share(&mut self, volume: &str, path: &str) {
        self.mounts.push(VolumeMount {
            name: volume.into(),
            mount_path: path.into(),
            ..Default::default()
        });
    }

    pub fn mount(&mut self, name: &str, path: &str, source: Volume) {
        self.share(name, path);
        self.volumes.push(Volume {
            name: name.into(),
            ..source
        });
    }

    fn finish(self, name: &str, settings: &JobSettings) -> (Container, Vec<Volume>) {
        let container = Container {
            name: name.into(),
            image: Some(settings.image.clone()),
            command: Some(strings(&["fleet"])),
            args: Some(self.args),
            env: Some(self.env),
            volume_mounts: Some(self.mounts),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            security_context: Some(restricted()),
            ..Default::default()
        };
        (container, self.volumes)
    }
}

/// The kubelet replaces `$(NAME)` with a variable's value, and `$$` with `$`. This undoes both.
fn literal(text: &str) -> String {
    if text.contains("$(") || text.contains("$$") {
        text.replace('$', "$$")
    } else {
        text.to_owned()
    }
}

pub fn empty_dir() -> Volume {
    Volume {
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Default::default()
    }
}

pub fn secret(name: &str) -> Volume {
    Volume {
        secret: Some(SecretVolumeSource {
            secret_name: Some(name.into()),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn restricted() -> SecurityContext {
    SecurityContext {
        run_as_non_root: Some(true),
        privileged: Some(false),
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities {
            add: None,
            drop: Some(strings(&["ALL"])),
        }),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        ..Default::default()
    }
}
