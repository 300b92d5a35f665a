//! What the Job's two containers have in common.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, SeccompProfile,
    SecretKeySelector, SecretVolumeSource, SecurityContext, Volume, VolumeMount,
};
use operator_core::pod::literal;

use super::inputs::strings;
use crate::args::JobSettings;

/// The volume through which the cloner hands the checkout to the bundler.
pub const CHECKOUT: &str = "git-cloner";
/// The checkout's place in that volume. When a server hands out no commit by its hash, the cloner
/// removes this directory and starts over, which it could not do with a mount point.
pub const CHECKOUT_DIRECTORY: &str = "checkout";

/// A container in the making, with the volumes that it brings to the pod.
#[derive(Default)]
pub struct Draft {
    env: Vec<EnvVar>,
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

    /// Sets a variable to a Secret's entry, so that the value does not show in the pod.
    pub fn secret_var(&mut self, name: &str, secret: &str, key: &str) {
        self.env.push(EnvVar {
            name: name.into(),
            value: None,
            value_from: Some(EnvVarSource {
                secret_key_ref: Some(SecretKeySelector {
                    name: secret.into(),
                    key: key.into(),
                    optional: Some(true),
                }),
                ..Default::default()
            }),
        });
    }

    /// Adds a Secret's entry as an argument, by way of the variable `name`.
    pub fn secret_arg(&mut self, name: &str, secret: &str, key: &str) {
        self.secret_var(name, secret, key);
        self.args.push(format!("$({name})"));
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

    pub fn finish(self, name: &str, image: &str) -> (Container, Vec<Volume>) {
        let container = Container {
            name: name.into(),
            image: Some(image.into()),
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
