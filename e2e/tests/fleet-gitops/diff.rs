//! `diff`, run by someone who may only read one namespace.

use std::process::Command;

use anyhow::Result;
use e2e::kinds::BUNDLE;
use e2e::{Api, Kubeconfig, Object, Operator, eventually, manual, patience, process};
use serde_json::{Value, json};

use crate::fixture::Fleet;

const FILES: [(&str, &str); 5] = [
    ("web/app.yaml", "kind: ConfigMap\nreplicas: 1\n"),
    (
        "web/secret.yaml",
        "kind: Secret\nstringData: {key: old-private}\n",
    ),
    ("chart/Chart.yaml", "name: chart\nversion: 1.0.0\n"),
    (
        "chart/fleet.yaml",
        "helm: {values: {db: {password: old-private}, same: 1}}",
    ),
    ("old/app.yaml", "a: 1"),
];

async fn reader(fleet: &Fleet) -> Result<Api> {
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "reader"}));
    let rules = json!([{"apiGroups": ["", "fleet.cattle.io"], "resources": ["*"], "verbs": ["get", "list"]}]);
    fleet
        .apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
        .await?;
    fleet
        .apply(json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}))
        .await?;
    fleet.apply(json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "reader"}, "subjects": [{"kind": "ServiceAccount", "name": "reader"}],
    }))
    .await?;
    let api = Api::new(Kubeconfig {
        token: fleet.token_for("reader").await?,
        ..fleet.kubeconfig().clone()
    })?;
    eventually("the binding", async || api.list(BUNDLE).await).await?;
    Ok(api)
}

/// The exit code, and what it printed as its result and as progress.
async fn diff(fleet: &Fleet, api: &Api, args: &[&str]) -> Result<(i32, String, String)> {
    let mut command = Command::new(Operator::FleetGitops.binary()?);
    let kubeconfig = fleet
        .scratch()
        .write("reader", api.kubeconfig().to_file_content())?;
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .arg("diff")
        .args(args);
    let output = process::output(command, &[], patience()).await?;
    Ok((
        anyhow::Context::context(output.status.code(), "ended by a signal")?,
        String::from_utf8(output.stdout)?,
        String::from_utf8(output.stderr)?,
    ))
}

#[tokio::test]
async fn a_branch_or_a_checkout_shows_what_merging_it_would_do() -> Result<()> {
    let fleet = Fleet::new().await?;
    let commit = fleet.repository.commit(&FILES).await?;
    fleet.git.require_basic_auth("me", "git-password");
    fleet.put_basic_auth("login", "me", "git-password").await?;
    fleet.native().start().await?;
    fleet
        .add("app", json!({"paths": ["*"], "clientSecretName": "login"}))
        .await?;
    fleet.wait_built("app", &commit).await?;
    fleet
        .patch_status(BUNDLE, "app-web", json!({"summary": {"desiredReady": 7}}))
        .await?;
    // Fleet's own CRD adds this default to every Bundle, which is no change.
    let default = json!({"spec": {"targetCustomizationMode": "FirstMatch"}});
    fleet.patch(BUNDLE, "app-web", default).await?;
    let (reader, stored) = (reader(&fleet).await?, fleet.list(BUNDLE).await?);
    let (code, text, progress) = diff(&fleet, &reader, &[]).await?;
    assert_eq!((code, &*text), (0, ""), "{progress}");
    assert!(progress.contains("[1/1] building"), "{progress}");

    fleet
        .repository
        .git(&["switch", "--create", "topic"])
        .await?;
    fleet.repository.git(&["rm", "-r", "old"]).await?;
    fleet
        .repository
        .commit(&[
            ("web/app.yaml", "kind: ConfigMap\nreplicas: 2 # \u{1b}[2J\n"),
            (
                "web/secret.yaml",
                "kind: Secret\nstringData: {key: new-private}\n",
            ),
            (
                "chart/fleet.yaml",
                "defaultNamespace: shop\nhelm: {values: {db: {password: new-private}, same: 1}}",
            ),
            ("chart/values.yaml", "token: new-private"),
            ("new/app.yaml", "kind: ConfigMap"),
            ("new/prod.yaml", "token: new-private"),
            (
                "new/kustomization.yaml",
                "secretGenerator: [{name: a, literals: [b=private], envs: [db.env]}]",
            ),
            ("new/db.env", "TOKEN=private"),
        ])
        .await?;
    let (code, text, _) = diff(&fleet, &reader, &["app", "--revision=topic"]).await?;
    assert_eq!(code, 1, "{text}");
    for expected in [
        "Bundle app-web would be changed; it is on 7 cluster(s) now",
        "--- a/app-web/app.yaml\n+++ b/app-web/app.yaml\n@@ -1,2 +1,2 @@\n kind: ConfigMap\n-replicas: 1\n+replicas: 2",
        "~ file secret.yaml: holds a Secret",
        "~ value db.password\n",
        "+ setting defaultNamespace: unset -> \"shop\"",
        "Bundle app-new would be created",
        "Bundle app-old would be pruned",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(
        !text.contains("private") && !text.contains("same") && !text.contains('\u{1b}'),
        "{text}"
    );

    let checkout = fleet
        .repository
        .git(&["rev-parse", "--show-toplevel"])
        .await?;
    let example = manual::output(
        "fleet-gitops-git.md#Review a change",
        &reader,
        checkout.as_ref(),
        &[],
    )
    .await?;
    assert_eq!(example.status.code(), Some(1));
    assert!(String::from_utf8(example.stdout)?.ends_with(text.split_once('\n').unwrap().1));

    let (_, text, _) = diff(&fleet, &reader, &["--revision=topic", "-o", "json"]).await?;
    let report: Value = serde_json::from_str(&text)?;
    let actions: Vec<_> = report
        .items("/0/bundles")
        .iter()
        .map(|bundle| bundle.text("/action"))
        .collect();
    assert_eq!(actions, ["change", "create", "change", "prune"]);
    assert!(!text.contains("private"));
    assert_eq!(fleet.list(BUNDLE).await?, stored);
    fleet.finish().await
}

#[tokio::test]
async fn a_stall_and_a_failure_exit_with_2_and_the_cause() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.add("app", json!({})).await?;
    fleet.add("lost", json!({"paths": ["missing"]})).await?;
    fleet.add("typo", json!({"branch": "mian"})).await?;
    let reader = reader(&fleet).await?;
    let (code, text, progress) = diff(&fleet, &reader, &["-n", fleet.namespace()]).await?;
    assert_eq!(code, 2);
    assert!(
        progress.ends_with("3 GitRepo(s): 1 would change, 2 would stall\n"),
        "{progress}"
    );
    assert!(
        text.contains("missing") && text.contains("would stall: commit not found for branch: mian"),
        "{text}"
    );
    for (args, cause) in [
        (["-A"], "forbidden"),
        (["absent"], "no GitRepo absent"),
        (["--dri"], "--dri"),
        (["--dir=/absent"], "/absent"),
    ] {
        let (code, _, error) = diff(&fleet, &reader, &args).await?;
        assert!(code == 2 && error.contains(cause), "{code} {error}");
    }
    fleet.finish().await
}

#[tokio::test]
async fn every_namespace_is_tried_at_once() -> Result<()> {
    let crds = e2e::Crds::plain(&[Operator::FleetGitops])?;
    let scenario = e2e::Scenario::dedicated(Operator::FleetGitops, &crds).await?;
    let fleet = Fleet::with(scenario, e2e::GitServer::start().await?).await?;
    for name in ["a", "b"] {
        fleet
            .extra_namespace(name)
            .await?
            .create(fleet.gitrepo("app", &json!({})))
            .await?;
    }
    let (code, text, _) = diff(&fleet, &fleet, &["-A"]).await?;
    assert_eq!(
        (code, text.matches("would be created").count()),
        (1, 2),
        "{text}"
    );
    fleet.finish().await
}
