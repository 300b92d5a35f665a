//! What a Job is made from, and the metadata that ties it to its GitRepo.

use git_remote::Address;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::api::{GitRepo, GitRepoSpec, Text, Trigger};
use crate::args::JobSettings;
use crate::builder::run::Attempt;
use crate::credentials::{CloneLogin, Credentials, is_on, text};

/// What the Helm Secret in force holds beside credentials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HelmOptions {
    pub has_ca: bool,
    pub insecure: bool,
    pub plain_http: bool,
}

impl HelmOptions {
    pub fn of(spec: &GitRepoSpec, credentials: &Credentials) -> Self {
        let secret = credentials.helm.as_deref();
        // A Secret with credentials for each path has these switches inside its file.
        let for_all_paths =
            secret.filter(|_| spec.helm_secret_name_for_paths.non_empty().is_none());
        let is_on = |entry| for_all_paths.is_some_and(|secret| is_on(secret, entry));
        Self {
            has_ca: secret.is_some_and(|secret| text(secret, "cacerts").is_some()),
            insecure: spec.insecure_skip_tls_verify || is_on("insecureSkipVerify"),
            plain_http: is_on("basicHTTP"),
        }
    }
}

/// Everything that a Job is made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub settings: &'a JobSettings,
    pub image: &'a str,
    pub repo: &'a GitRepo,
    /// `spec.repo`, as the restrictions saw it.
    pub address: &'a Address,
    pub trigger: &'a Trigger,
    pub attempt: Attempt,
    pub login: Option<&'a CloneLogin>,
    pub known_hosts: &'a str,
    pub helm: HelmOptions,
    /// Empty outside Rancher.
    pub rancher_ca: &'a [u8],
    /// The pod of Fleet's controller. A Job inherits its node selector, tolerations and pull
    /// Secrets.
    pub controller_pod: &'a PodSpec,
    pub now: Timestamp,
}

impl Inputs<'_> {
    /// The certificates that the clone trusts beside the system's.
    pub fn git_ca(&self) -> Option<&[u8]> {
        Some(self.repo.spec.trusted_ca(self.rancher_ca)).filter(|pem| !pem.is_empty())
    }

    /// Whether chart downloads trust Rancher's certificates, for want of their own.
    pub fn charts_use_rancher_ca(&self) -> bool {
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
pub fn controlled(repo: &GitRepo, name: String) -> ObjectMeta {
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

pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}
