//! Secrets that are someone else's.

use anyhow::Result;
use e2e::kinds::{CONFIG_MAP, SECRET};
use e2e::{Mark, Object, Scenario};
use serde_json::{Value, json};

use crate::support::{
    OUTPUT, TOKEN_SECRET, age_token_secret, create_token_secret, launch, plain, wait_note,
    wait_synced, wait_working,
};

const OWNER: &str = "ConfigMap kube-root-ca.crt";

/// A reference to an object that exists, so that the garbage collector leaves its dependent.
async fn owned(scenario: &Scenario, controller: bool) -> Result<Value> {
    let owner = scenario.get(CONFIG_MAP, "kube-root-ca.crt").await?;
    Ok(json!([{
        "apiVersion": "v1", "kind": "ConfigMap", "name": owner.name(),
        "uid": owner["metadata"]["uid"], "controller": controller,
    }]))
}

fn workload_kubeconfig(owners: &Value) -> Value {
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config",
        "clusters": [{"name": "demo", "cluster": {"server": "https://workload.invalid"}}],
        "users": [{"name": "demo-admin", "user": {"client-key-data": "a2V5"}}],
    });
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret",
        "metadata": {
            "name": OUTPUT,
            "labels": {"cluster.x-k8s.io/cluster-name": "demo"},
            "ownerReferences": owners,
        },
        "stringData": {"value": kubeconfig.to_string()},
    })
}

/// The Secret has a controller if a control plane provider made it, a plain owner if Cluster API
/// did, and no owner if a user did.
#[tokio::test]
async fn another_clusters_kubeconfig_is_left_alone_until_it_consents() -> Result<()> {
    for (controller, note) in [
        (Some(true), OWNER),
        (Some(false), OWNER),
        (None, "capi-kubeconfig.quintet.dev/overwrite=true"),
    ] {
        let scenario = plain().await?;
        let owners = match controller {
            Some(controller) => owned(&scenario, controller).await?,
            None => Value::Null,
        };
        let theirs = scenario.create(workload_kubeconfig(&owners)).await?;
        let operator = launch(&scenario).start().await?;
        wait_note(&scenario, "NotOwned", note).await?;
        wait_synced(&operator, false).await?;
        assert_eq!(scenario.get(SECRET, OUTPUT).await?, theirs);
        let writes = scenario.writes_since(Mark::START)?;
        assert!(writes.iter().all(|w| w.resource == "events"), "{writes:?}");

        let consent = json!({"metadata": {
            "annotations": {"capi-kubeconfig.quintet.dev/overwrite": "true"},
            "ownerReferences": null,
        }});
        scenario.patch(SECRET, OUTPUT, consent).await?;
        wait_working(&scenario, |_| true).await?;
        scenario.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_that_a_provider_takes_over_is_not_taken_back() -> Result<()> {
    let scenario = plain().await?;
    launch(&scenario).start().await?;
    wait_working(&scenario, |_| true).await?;

    let theirs = workload_kubeconfig(&owned(&scenario, true).await?);
    let theirs = scenario.patch(SECRET, OUTPUT, theirs).await?;
    wait_note(&scenario, "NotOwned", OWNER).await?;
    assert_eq!(scenario.get(SECRET, OUTPUT).await?, theirs);
    scenario.finish().await
}

#[tokio::test]
async fn a_token_secret_with_another_controller_is_published_but_never_rotated() -> Result<()> {
    let scenario = plain().await?;
    create_token_secret(&scenario).await?;
    let adopted = json!({"metadata": {"ownerReferences": owned(&scenario, true).await?}});
    scenario.patch(SECRET, TOKEN_SECRET, adopted).await?;
    let aged = age_token_secret(&scenario).await?;
    let token = scenario.secret_data(TOKEN_SECRET).await?["token"].clone();

    // Naming the Secret chooses that source.
    let flag = format!("--token-secret={TOKEN_SECRET}");
    launch(&scenario).arg(flag).start().await?;
    wait_note(&scenario, "RotationSkipped", OWNER).await?;
    wait_working(&scenario, |kubeconfig| kubeconfig.token == token).await?;
    // The API server labels a token Secret when its token is used.
    let now = scenario.get(SECRET, TOKEN_SECRET).await?;
    for field in [
        "/data",
        "/metadata/uid",
        "/metadata/annotations",
        "/metadata/ownerReferences",
    ] {
        assert_eq!(now.pointer(field), aged.pointer(field), "{field}");
    }
    scenario.finish().await
}
