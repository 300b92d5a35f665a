//! `deleteNamespace` needs the namespace's own consent.

use anyhow::{Result, ensure};
use e2e::kinds::{GIT_REPO, NAMESPACE};
use e2e::{Api, Kubeconfig, Object, eventually};
use serde_json::json;

use crate::fixture::{CONSENT, Fleet};

/// A user who may only write GitRepos in the test's namespace.
async fn tenant(fleet: &Fleet) -> Result<Api> {
    let (group, metadata) = ("rbac.authorization.k8s.io", json!({"name": "tenant"}));
    for object in [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({
            "apiVersion": format!("{group}/v1"), "kind": "Role", "metadata": metadata,
            "rules": [{"apiGroups": ["fleet.cattle.io"], "resources": ["gitrepos"], "verbs": ["list", "create", "delete"]}],
        }),
        json!({
            "apiVersion": format!("{group}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": group, "kind": "Role", "name": "tenant"},
            "subjects": [{"kind": "ServiceAccount", "name": "tenant"}],
        }),
    ] {
        fleet.create(object).await?;
    }
    let tenant = Api::new(Kubeconfig {
        token: fleet.token_for("tenant").await?,
        ..fleet.kubeconfig().clone()
    })?;
    eventually("the tenant's rights", async || tenant.list(GIT_REPO).await).await?;
    Ok(tenant)
}

#[tokio::test]
async fn a_namespace_goes_only_with_the_gitrepo_that_it_names() -> Result<()> {
    let fleet = Fleet::new().await?;
    let tenant = tenant(&fleet).await?;
    fleet.native().start().await?;
    let home = fleet.namespace();
    let cases = [
        ("unmarked", None, false),
        ("other-name", Some(format!("{home}/another")), false),
        ("other-home", Some("team-b/other-home".to_owned()), false),
        ("no-home", Some("no-home".to_owned()), false),
        ("named", Some(format!("{home}/named")), true),
    ];
    for (name, consent, is_deleted) in cases {
        let target = fleet.extra_namespace(name).await?;
        let target = target.namespace();
        let marked = json!({"metadata": {"annotations": {CONSENT: consent}}});
        fleet.patch(NAMESPACE, target, marked).await?;

        let spec = json!({"targetNamespace": target, "deleteNamespace": true});
        tenant.create(fleet.gitrepo(name, &spec)).await?;
        fleet.wait_built(name, &fleet.first).await?;
        tenant.delete(GIT_REPO, name).await?;
        fleet.wait_gone(GIT_REPO, name).await?;

        let found = fleet.find(NAMESPACE, target).await?;
        let is_active = found.is_some_and(|found| found["status"]["phase"] == "Active");
        ensure!(is_active != is_deleted, "{name}: active is {is_active}");
        if !is_deleted {
            let event = fleet.wait_event(GIT_REPO, name, "NamespaceKept").await?;
            let note = event.text("/note");
            ensure!(note.contains(target) && note.contains(CONSENT), "{note}");
        }
    }
    fleet.finish().await
}
