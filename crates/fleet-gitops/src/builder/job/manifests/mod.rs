//! The Job for one trigger, and the objects that it needs. No client, clock or randomness.

mod bundler;
mod cloner;
mod companions;
mod container;
pub(crate) mod helm_regex;
mod inputs;
mod job;
#[cfg(test)]
mod tests;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::ResourceExt;

pub use self::companions::with_finalizers;
pub use self::inputs::{HelmOptions, Inputs, owner};
use crate::error::Error;

/// A Job, and what must exist before it does.
#[derive(Debug)]
pub struct Desired {
    pub service_account: ServiceAccount,
    pub role: Role,
    pub role_binding: RoleBinding,
    pub targets: ConfigMap,
    pub git_ca: Option<Secret>,
    pub rancher_ca: Option<Secret>,
    pub url: Option<Secret>,
    pub job: Job,
}

pub fn build(inputs: &Inputs<'_>) -> Result<Desired, Error> {
    let targets = companions::targets(inputs.repo);
    Ok(Desired {
        job: job::job(inputs, &targets.name_any())?,
        service_account: companions::service_account(inputs.repo),
        role: companions::role(inputs.repo, inputs.settings.image_scan),
        role_binding: companions::role_binding(inputs.repo),
        targets,
        url: companions::url(inputs),
        git_ca: companions::git_ca(inputs),
        rancher_ca: companions::rancher_ca(inputs),
    })
}
