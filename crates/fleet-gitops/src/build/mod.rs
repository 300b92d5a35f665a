//! The Job for one trigger, and the objects that it needs. No client, clock or randomness.

mod bundler;
mod cloner;
mod companions;
mod job;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PodSpec, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

pub use self::bundler::NoSeparator;
use crate::api::GitRepo;
use crate::trigger::Trigger;

/// What the process's settings contribute to every Job.
#[derive(Clone, Debug, Default)]
pub struct JobSettings {
    pub image: String,
    pub debug: bool,
    pub image_scan: bool,
    pub oci_storage: bool,
    pub strict_host_keys: bool,
    pub conflict_retries: u32,
    pub bundle_concurrency: u32,
    pub timeout: Option<Duration>,
    pub shard_node_selector: BTreeMap<String, String>,
    /// The proxy variables that are set, by name.
    pub proxy: Vec<(&'static str, String)>,
}

/// How the clone signs in. The secret parts stay in the Secret, which is mounted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloneLogin {
    pub secret: String,
    pub method: LoginMethod,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoginMethod {
    Password { user: String },
    SshKey,
    GitHubApp { app: u64, installation: u64 },
}

/// What the Helm Secret in force holds beside credentials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HelmOptions {
    pub has_ca: bool,
    pub insecure: bool,
    pub plain_http: bool,
}

/// Everything that a Job is made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub settings: &'a JobSettings,
    pub repo: &'a GitRepo,
    pub trigger: &'a Trigger,
    pub retries: u32,
    pub login: Option<&'a CloneLogin>,
    pub known_hosts: &'a str,
    pub helm: HelmOptions,
    /// Empty outside Rancher.
    pub rancher_ca: &'a [u8],
    /// The pod of Fleet's controller. A Job runs where that may run.
    pub controller_pod: &'a PodSpec,
    pub now: Timestamp,
}

/// A Job, and what must exist before it does.
#[derive(Debug)]
pub struct Desired {
    pub service_account: ServiceAccount,
    pub role: Role,
    pub role_binding: RoleBinding,
    pub targets: ConfigMap,
    pub git_ca: Option<Secret>,
    pub rancher_ca: Option<Secret>,
    pub job: Job,
}

pub fn build(inputs: &Inputs<'_>) -> Result<Desired, NoSeparator> {
    let targets = companions::targets(inputs.repo);
    Ok(Desired {
        job: job::job(inputs, &targets.name_any())?,
        service_account: companions::service_account(inputs.repo),
        role: companions::role(inputs.repo, inputs.settings.image_scan),
        role_binding: companions::role_binding(inputs.repo),
        targets,
        git_ca: companions::git_ca(inputs),
        rancher_ca: companions::rancher_ca(inputs),
    })
}

impl Inputs<'_> {
    /// The certificates that the clone trusts beside the system's.
    fn git_ca(&self) -> Option<&[u8]> {
        Some(self.repo.spec.trusted_ca(self.rancher_ca)).filter(|pem| !pem.is_empty())
    }

    /// Whether chart downloads trust Rancher's certificates, for want of their own.
    fn charts_use_rancher_ca(&self) -> bool {
        !self.rancher_ca.is_empty() && !self.helm.has_ca
    }
}

/// A reference to `repo` as one owner among others.
///
/// It never blocks the owner's deletion: where the API server enforces it, that takes a right on
/// `gitrepos/finalizers` which Fleet's chart does not grant.
pub fn owner(repo: &GitRepo) -> OwnerReference {
    OwnerReference {
        api_version: GitRepo::api_version(&()).into_owned(),
        kind: GitRepo::kind(&()).into_owned(),
        name: repo.name_any(),
        uid: repo.uid().unwrap_or_default(),
        ..Default::default()
    }
}

/// The metadata of an object that `repo` controls.
fn controlled(repo: &GitRepo, name: String) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        namespace: repo.namespace(),
        owner_references: Some(vec![OwnerReference {
            controller: Some(true),
            ..owner(repo)
        }]),
        ..Default::default()
    }
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}
