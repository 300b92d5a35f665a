//! The kubeconfig's Secret, and others who write to it.

use anyhow::{Context, Result};
use e2e::kinds::SECRET;
use e2e::{Mark, Object, eventually, manifests};
use serde_json::{Value, json};

use crate::support::{
    OUTPUT, RENEW_OFTEN, TOKEN_SECRET, assert_no_writes, launch, plain, wait_note, wait_synced,
    wait_working,
};

const TYPE: &str = "cluster.x-k8s.io/secret";

fn secret(type_: &str, value: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": OUTPUT},
        "type": type_, "stringData": {"value": value},
    })
}

fn expected_kubeconfig(namespace: &str) -> Value {
    let user = "cluster-capi-operator";
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "demo", "cluster": {
            "certificate-authority-data": "dGVzdC1jYQ==",
            "server": "https://api.invalid:443",
        }}],
        "contexts": [{"name": "demo", "context": {
            "cluster": "demo", "namespace": namespace, "user": user,
        }}],
        "current-context": "demo",
        "users": [{"name": user, "user": {"token": "test-token"}}],
    })
}

#[tokio::test]
async fn has_the_form_that_cluster_api_looks_for_and_adopts_an_equal_one() -> Result<()> {
    let scenario = plain().await?;
    let source = [("ca.crt", "test-ca"), ("token", "test-token")];
    scenario.put_secret(TOKEN_SECRET, &source).await?;
    let flags = ["--token-source=secret", "--server=https://api.invalid"];
    let operator = launch(&scenario).args(flags).start().await?;

    let created = scenario.wait_exists(SECRET, OUTPUT).await?;
    let labels = json!({"cluster.x-k8s.io/cluster-name": "demo"});
    assert_eq!(created["type"], TYPE);
    assert_eq!(created["metadata"]["labels"], labels);
    let data = scenario.secret_data(OUTPUT).await?;
    assert_eq!(data.keys().collect::<Vec<_>>(), ["value"]);
    let mut expected = expected_kubeconfig(scenario.namespace());
    assert_eq!(manifests::parse(&data["value"])?, [expected.clone()]);

    operator.stop().await?;
    scenario.delete(SECRET, OUTPUT).await?;
    expected["preferences"] = json!({});
    let theirs = secret(TYPE, &expected.to_string());
    let theirs = scenario.create_as("cluster-capi-operator", theirs).await?;
    operator.restart().await?;
    let labelled = |secret: &Value| secret["metadata"]["labels"] == labels;
    let adopted = scenario.wait_for(SECRET, OUTPUT, labelled).await?;
    assert_eq!(adopted["data"], theirs["data"]);
    scenario.finish().await
}

#[tokio::test]
async fn what_other_writers_add_survives_renewals() -> Result<()> {
    let scenario = plain().await?;
    let mut theirs = secret(TYPE, "out of date");
    theirs["metadata"]["labels"] = json!({"backup": "yes"});
    theirs["metadata"]["annotations"] = json!({"owner": "platform"});
    theirs["metadata"]["finalizers"] = json!(["example.com/keep"]);
    theirs["stringData"]["extra"] = "mine".into();
    scenario.create_as("someone", theirs).await?;

    launch(&scenario).args(RENEW_OFTEN).start().await?;
    let first = wait_working(&scenario, |_| true).await?;
    wait_working(&scenario, |next| next.token != first.token).await?;

    let secret = scenario.get(SECRET, OUTPUT).await?;
    assert_eq!(secret.text("/metadata/labels/backup"), "yes");
    assert_eq!(secret.text("/metadata/annotations/owner"), "platform");
    assert_eq!(secret.text("/metadata/finalizers/0"), "example.com/keep");
    assert_eq!(scenario.secret_data(OUTPUT).await?["extra"], "mine");
    scenario.finish().await
}

#[tokio::test]
async fn a_deleted_or_edited_kubeconfig_is_restored() -> Result<()> {
    let scenario = plain().await?;
    launch(&scenario).start().await?;
    let good = wait_working(&scenario, |_| true).await?;
    let value = scenario.secret_data(OUTPUT).await?["value"].clone();
    let insecure = value.replace(
        "    server:",
        "    insecure-skip-tls-verify: true\n    server:",
    );
    assert_ne!(insecure, value);

    for damage in [
        json!({"data": null}),
        json!({"stringData": {"value": "{"}}),
        json!({"stringData": {"value": value.replace(&good.token, "another-token")}}),
        json!({"stringData": {"value": insecure}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": null}}),
    ] {
        let damaged = scenario.patch(SECRET, OUTPUT, damage).await?;
        let repaired = |secret: &Value| {
            let meta = &secret["metadata"];
            meta["resourceVersion"] != damaged["metadata"]["resourceVersion"]
                && meta["labels"].is_object()
                && meta["annotations"].is_object()
        };
        scenario.wait_for(SECRET, OUTPUT, repaired).await?;
        wait_working(&scenario, |_| true).await?;
        assert!(!scenario.secret_data(OUTPUT).await?["value"].contains("insecure-skip"));
    }
    scenario.delete(SECRET, OUTPUT).await?;
    wait_working(&scenario, |_| true).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_secret_that_cannot_become_ours_is_explained_once_and_left_alone() -> Result<()> {
    let mut immutable = secret(TYPE, "a user's own kubeconfig");
    immutable["immutable"] = true.into();
    let opaque = secret("Opaque", "a user's own kubeconfig");
    for (theirs, reason, advice) in [
        (opaque, "WrongSecretType", "delete secret demo-kubeconfig"),
        (immutable, "SecretImmutable", "delete it"),
    ] {
        let scenario = plain().await?;
        let theirs = scenario.create(theirs).await?;
        let operator = launch(&scenario).start().await?;
        wait_note(&scenario, reason, advice).await?;
        wait_synced(&operator, false).await?;

        assert_no_writes(&scenario, Mark::now()).await?;
        assert!(operator.reconciles().await? < 2.0, "it retries");
        assert_eq!(scenario.writes_since(Mark::START)?.len(), 1, "the Event");
        assert_eq!(scenario.get(SECRET, OUTPUT).await?, theirs);

        scenario.delete(SECRET, OUTPUT).await?;
        wait_working(&scenario, |_| true).await?;
        scenario.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn backs_off_from_a_writer_that_keeps_undoing_it_and_names_it() -> Result<()> {
    let scenario = plain().await?;
    launch(&scenario).start().await?;
    wait_working(&scenario, |_| true).await?;

    let theirs = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": OUTPUT},
        "data": {"value": "dW5kb2Vy"},
    });
    let event = eventually("a backoff", async || {
        scenario.apply_as("undoer", theirs.clone()).await?;
        let events = scenario.events(SECRET, OUTPUT).await?;
        let found = events.into_iter().find(|e| e["reason"] == "Contested");
        found.context("still fighting")
    })
    .await?;
    assert!(event.text("/note").contains("changed by undoer"), "{event}");
    let writes = scenario.writes_since(Mark::START)?;
    let minted = writes.iter().filter(|write| write.subresource == "token");
    assert_eq!(minted.count(), 1);
    scenario.finish().await
}
