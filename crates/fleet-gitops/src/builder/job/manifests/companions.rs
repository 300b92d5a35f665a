//! The Job's identity, targets and Secrets.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Serialize;

use super::inputs::{Inputs, controlled, strings};
use crate::api::{GitRepo, Target};
use crate::builder::job::names;

fn identity(repo: &GitRepo) -> ObjectMeta {
    controlled(repo, names::service_account(&repo.name_any()))
}

pub fn service_account(repo: &GitRepo) -> ServiceAccount {
    ServiceAccount {
        metadata: identity(repo),
        ..Default::default()
    }
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(strings(&[group])),
        resources: Some(strings(resources)),
        verbs: strings(verbs),
        ..Default::default()
    }
}

/// Adds the right to `bundles/finalizers`. Some API servers demand it before a Bundle may be made
/// the owner of its values Secret.
pub fn with_finalizers(mut role: Role) -> Role {
    let finalizers = rule("fleet.cattle.io", &["bundles/finalizers"], &["update"]);
    role.rules.get_or_insert_default().push(finalizers);
    role
}

pub fn role(repo: &GitRepo, image_scan: bool) -> Role {
    let built: &[_] = if image_scan {
        &["bundles", "imagescans"]
    } else {
        &["bundles"]
    };
    Role {
        metadata: identity(repo),
        rules: Some(vec![
            rule(
                "fleet.cattle.io",
                built,
                &["get", "create", "update", "list", "delete"],
            ),
            rule("fleet.cattle.io", &["gitrepos"], &["get"]),
            // A repository chooses the names of its values Secrets, so they cannot be listed here.
            rule("", &["secrets"], &["get", "create", "update", "delete"]),
            rule("", &["events"], &["create"]),
        ]),
    }
}

pub fn role_binding(repo: &GitRepo) -> RoleBinding {
    let name = names::service_account(&repo.name_any());
    RoleBinding {
        metadata: identity(repo),
        subjects: Some(vec![Subject {
            kind: "ServiceAccount".into(),
            name: name.clone(),
            namespace: repo.namespace(),
            api_group: None,
        }]),
        role_ref: RoleRef {
            api_group: "rbac.authorization.k8s.io".into(),
            kind: "Role".into(),
            name,
        },
    }
}

pub fn targets(repo: &GitRepo) -> ConfigMap {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct File<'a> {
        targets: &'a [Target],
        target_restrictions: &'a [Target],
    }

    let default = [Target {
        name: Some("default".into()),
        cluster_group: Some("default".into()),
        ..Target::default()
    }];
    let targets = match repo.spec.targets.as_slice() {
        [] => &default,
        own => own,
    };
    let file = File {
        targets,
        target_restrictions: targets,
    };
    #[expect(
        clippy::expect_used,
        reason = "strings, lists and string maps always serialise"
    )]
    let json = serde_json::to_vec(&file).expect("JSON");
    ConfigMap {
        metadata: controlled(repo, names::targets(&repo.name_any(), &json)),
        binary_data: Some([("targets.yaml".into(), ByteString(json))].into()),
        ..Default::default()
    }
}

pub fn git_ca(inputs: &Inputs<'_>) -> Option<Secret> {
    let name = names::git_ca(&inputs.repo.name_any());
    Some(secret(inputs, name, "additional-ca.crt", inputs.git_ca()?))
}

pub fn rancher_ca(inputs: &Inputs<'_>) -> Option<Secret> {
    let name = names::rancher_ca(&inputs.repo.name_any());
    inputs
        .charts_use_rancher_ca()
        .then(|| secret(inputs, name, "cacerts", inputs.rancher_ca))
}

pub fn url(inputs: &Inputs<'_>) -> Option<Secret> {
    let address = inputs.address;
    let url = address.url().filter(|_| address.login().is_some())?;
    let name = names::url(&inputs.repo.name_any());
    Some(secret(inputs, name, "url", url.as_str().as_bytes()))
}

fn secret(inputs: &Inputs<'_>, name: String, key: &str, value: &[u8]) -> Secret {
    Secret {
        metadata: ObjectMeta {
            annotations: Some([("revision".into(), inputs.now.as_second().to_string())].into()),
            ..controlled(inputs.repo, name)
        },
        data: Some([(key.into(), ByteString(value.to_vec()))].into()),
        ..Default::default()
    }
}
