//! Moves an operator's shipped RBAC into a test's namespace, granting no more and no less.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{Api, Object, eventually};

const KINDS: &[&str] = &[
    "ServiceAccount",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
];

/// The accounts, roles and bindings among `shipped`, as they are in `namespace`.
///
/// `home` is the namespace of the operator's Deployment. To keep names unique, cluster-scoped
/// objects get `namespace` appended, and roles and bindings from outside `home` get their original
/// namespace appended.
pub(super) fn relocate(shipped: &[Value], home: &str, namespace: &str) -> Vec<Value> {
    let rename = |kind: &str, name: &str, from: &str| {
        if kind.starts_with("Cluster") {
            format!("{name}-{namespace}")
        } else if kind == "ServiceAccount" || from == home {
            name.to_owned()
        } else {
            format!("{name}-{from}")
        }
    };
    let is_shipped = |kind: &str, name: &str| {
        shipped
            .iter()
            .any(|object| object["kind"] == kind && object.name() == name)
    };

    let mut moved = Vec::new();
    for original in shipped
        .iter()
        .filter(|object| KINDS.contains(&object.text("/kind")))
    {
        let (kind, from) = (original.text("/kind"), original.text("/metadata/namespace"));
        let mut object = original.clone();
        object["metadata"]["name"] = rename(kind, original.name(), from).into();
        if !kind.starts_with("Cluster") {
            object["metadata"]["namespace"] = namespace.into();
        }
        let (role_kind, role) = (
            original.text("/roleRef/kind"),
            original.text("/roleRef/name"),
        );
        if is_shipped(role_kind, role) {
            object["roleRef"]["name"] = rename(role_kind, role, from).into();
        }
        for subject in entries(&mut object, "subjects") {
            if subject["kind"] == "ServiceAccount" {
                subject["namespace"] = namespace.into();
            }
        }
        for rule in entries(&mut object, "rules") {
            if rule["resources"] == json!(["namespaces"]) {
                entries(rule, "resourceNames").for_each(|name| *name = namespace.into());
            }
        }
        moved.push(object);
    }
    moved
}

fn entries<'a>(
    object: &'a mut Value,
    field: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object
        .get_mut(field)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// Waits until the authoriser, which works from a cache, knows each binding of `account`.
pub(super) async fn wait_effective(
    api: &Api,
    objects: &[Value],
    account: &str,
    user: &str,
) -> Result<()> {
    let binds_account = |object: &&Value| {
        object
            .items("/subjects")
            .iter()
            .any(|s| s["name"] == account)
    };
    for binding in objects.iter().filter(binds_account) {
        let bound = objects.iter().find(|role| {
            let namespace = role.text("/metadata/namespace");
            role["kind"] == binding["roleRef"]["kind"]
                && role.name() == binding.text("/roleRef/name")
                && (namespace.is_empty() || namespace == binding.text("/metadata/namespace"))
        });
        let rules = bound.map(|role| role.items("/rules")).unwrap_or_default();
        let Some(rule) = rules.iter().find(|rule| rule.get("resources").is_some()) else {
            continue;
        };
        let resource = rule.text("/resources/0");
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "resourceAttributes": {
                "namespace": binding.text("/metadata/namespace"),
                "group": rule.text("/apiGroups/0"),
                "resource": resource,
                "subresource": subresource,
                "name": rule.text("/resourceNames/0"),
                "verb": rule.text("/verbs/0"),
            }},
        });
        eventually(
            &format!("the binding {} to take effect", binding.name()),
            async || {
                let answer = api.create(review.clone()).await?;
                ensure!(answer["status"]["allowed"] == true, "{answer}");
                Ok(())
            },
        )
        .await?;
    }
    Ok(())
}

impl super::Scenario {
    /// Takes back the rules that a launch was given for one of `deploy/components`.
    pub async fn revoke_component(&self, component: &str) -> Result<()> {
        let name = format!("{component}-{}", self.namespace());
        self.delete(crate::kinds::CLUSTER_ROLE_BINDING, &name)
            .await
            .map(drop)
    }

    /// Gives the operator's account the rules that one of `deploy/components` adds to its role.
    pub(super) async fn grant_component(&self, component: &str) -> Result<()> {
        let file =
            crate::workspace_root().join(format!("deploy/components/{component}/rules.yaml"));
        let patch = crate::manifests::read_file(&file)?;
        let rules: Vec<_> = patch[0].items("").iter().map(|add| &add["value"]).collect();
        let account = self.user().rsplit(':').next().unwrap_or_default();
        let (group, name) = (
            "rbac.authorization.k8s.io",
            format!("{component}-{}", self.namespace()),
        );
        let (version, metadata) = (format!("{group}/v1"), json!({ "name": name }));
        let objects = [
            json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
                "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace()}],
            }),
        ];
        for object in &objects {
            self.apply(object.clone()).await?;
        }
        wait_effective(self, &objects, account, self.user()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifests;

    #[test]
    fn names_become_unique_and_references_follow() {
        let shipped = "
{kind: Deployment, metadata: {name: op, namespace: home}}
---
{kind: ClusterRole, metadata: {name: op}, rules: [{resources: [namespaces], resourceNames: [home]}]}
---
{kind: Role, metadata: {name: op, namespace: home}}
---
{kind: Role, metadata: {name: op, namespace: away}}
---
{kind: RoleBinding, metadata: {name: op, namespace: away}, roleRef: {kind: Role, name: op},
  subjects: [{kind: ServiceAccount, name: op, namespace: home}]}
---
{kind: ClusterRoleBinding, metadata: {name: op}, roleRef: {kind: ClusterRole, name: view}}
";
        let expected = "
{kind: ClusterRole, metadata: {name: op-t}, rules: [{resources: [namespaces], resourceNames: [t]}]}
---
{kind: Role, metadata: {name: op, namespace: t}}
---
{kind: Role, metadata: {name: op-away, namespace: t}}
---
{kind: RoleBinding, metadata: {name: op-away, namespace: t}, roleRef: {kind: Role, name: op-away},
  subjects: [{kind: ServiceAccount, name: op, namespace: t}]}
---
{kind: ClusterRoleBinding, metadata: {name: op-t}, roleRef: {kind: ClusterRole, name: view}}
";
        let moved = relocate(&manifests::parse(shipped).unwrap(), "home", "t");
        assert_eq!(moved, manifests::parse(expected).unwrap());
    }
}
