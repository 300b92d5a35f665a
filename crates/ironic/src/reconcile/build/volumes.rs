//! Volumes, and where they are mounted.

use k8s_openapi::api::core::v1::{ConfigMapVolumeSource, SecretVolumeSource, Volume, VolumeMount};

use super::Site;
use crate::api::SourceKind;
use crate::linked::Role;
use crate::names::{CREDENTIALS_VOLUME, DATABASE_TLS_VOLUME, DATABASE_VOLUME};

pub const TLS_PATH: &str = "/certs/ironic";
pub const TRUSTED_CA_PATH: &str = "/certs/ca/trusted";
pub const SWITCH_CONFIG_PATH: &str = "/etc/ironic/networking/configs";

const SHARED_VOLUME: &str = "ironic-shared";
const RPC_CREDENTIALS_PATH: &str = "/auth/ironic-rpc";

#[derive(Default)]
pub struct Storage {
    pub volumes: Vec<Volume>,
    pub mounts: Vec<VolumeMount>,
}

pub fn main_pod(site: &Site<'_>) -> Storage {
    let spec = site.spec;
    let mut storage = Storage::default();
    storage.empty_dir(SHARED_VOLUME, &["/shared"]);
    if spec.high_availability || spec.networking_service.enabled {
        storage.linked(site, Role::Api, &[RPC_CREDENTIALS_PATH]);
    } else {
        storage.linked(site, Role::Api, &[]);
    }
    if spec.tls.covers_virtual_media() {
        storage.linked(site, Role::Tls, &[TLS_PATH, "/certs/vmedia"]);
    } else {
        storage.linked(site, Role::Tls, &[TLS_PATH]);
    }
    storage.linked(site, Role::BmcCa, &["/certs/ca/bmc"]);
    storage.linked(site, Role::TrustedCa, &[TRUSTED_CA_PATH]);
    storage.database(site);
    storage
}

pub fn job(site: &Site<'_>) -> Storage {
    let mut storage = Storage::default();
    storage.database(site);
    storage.empty_dir(SHARED_VOLUME, &["/shared"]);
    storage.scratch();
    storage
}

pub fn networking_pod(site: &Site<'_>) -> Storage {
    let mut storage = Storage::default();
    storage.linked(site, Role::Api, &[RPC_CREDENTIALS_PATH]);
    storage.linked(site, Role::SwitchConfig, &[SWITCH_CONFIG_PATH]);
    let credentials = "/etc/ironic/networking/credentials";
    storage.linked(site, Role::SwitchCredentials, &[credentials]);
    storage.linked(site, Role::Tls, &[TLS_PATH]);
    storage.linked(site, Role::TrustedCa, &[TRUSTED_CA_PATH]);
    storage.scratch();
    storage
}

pub fn shared_mount() -> VolumeMount {
    mount(SHARED_VOLUME, "/shared", false)
}

impl Storage {
    fn database(&mut self, site: &Site<'_>) {
        self.linked(site, Role::Database, &["/auth/mariadb"]);
        self.linked(site, Role::DatabaseTls, &["/certs/ca/mariadb"]);
    }

    /// The places that the image writes to when its root is read-only.
    fn scratch(&mut self) {
        self.empty_dir("ironic-data", &["/data", "/conf"]);
        self.empty_dir("ironic-tmp", &["/tmp"]);
    }

    fn empty_dir(&mut self, name: &str, paths: &[&str]) {
        self.volumes.push(Volume {
            name: name.to_owned(),
            empty_dir: Some(Default::default()),
            ..Default::default()
        });
        let mounts = paths.iter().map(|path| mount(name, path, false));
        self.mounts.extend(mounts);
    }

    /// Adds the object that has this role, if the spec names one.
    fn linked(&mut self, site: &Site<'_>, role: Role, paths: &[&str]) {
        let Some(content) = site.contents.get(&role) else {
            return;
        };
        let (name, read_only) = match role {
            Role::Api => (CREDENTIALS_VOLUME, false),
            Role::Tls => ("cert-ironic", true),
            Role::BmcCa => ("cert-bmc", true),
            Role::TrustedCa => ("trusted-ca", true),
            Role::Database => (DATABASE_VOLUME, false),
            Role::DatabaseTls => (DATABASE_TLS_VOLUME, false),
            Role::SwitchConfig => ("switch-config", true),
            Role::SwitchCredentials => ("switch-credentials", true),
        };
        let default_mode = Some(0o644);
        self.volumes.push(Volume {
            name: name.to_owned(),
            secret: (content.kind == SourceKind::Secret).then(|| SecretVolumeSource {
                secret_name: Some(content.name.clone()),
                default_mode,
                ..Default::default()
            }),
            config_map: (content.kind == SourceKind::ConfigMap).then(|| ConfigMapVolumeSource {
                name: content.name.clone(),
                default_mode,
                ..Default::default()
            }),
            ..Default::default()
        });
        let mounts = paths.iter().map(|path| mount(name, path, read_only));
        self.mounts.extend(mounts);
    }
}

fn mount(volume: &str, path: &str, read_only: bool) -> VolumeMount {
    VolumeMount {
        name: volume.to_owned(),
        mount_path: path.to_owned(),
        read_only: read_only.then_some(true),
        ..Default::default()
    }
}
