//! On OpenShift: what each state of the inputs leads to.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::SECRET;
use e2e::{Api, Mark, Object, ScenarioBuilder, consistently};
use jiff::Timestamp;
use serde_json::json;

use crate::openshift::{
    CLUSTER_OPERATOR, COMPONENT, INFRASTRUCTURE, OpenShift, standard_conditions,
};
use crate::support::{
    EXPIRY, OUTPUT, TOKEN_SECRET, age_token_secret, create_token_secret, probe, published,
    wait_note, wait_synced, wait_working,
};

#[tokio::test]
async fn the_overlay_as_shipped_publishes_in_openshift_cluster_api() -> Result<()> {
    let cluster = OpenShift::with(ScenarioBuilder::in_place).await?;
    let api = cluster.in_namespace("openshift-cluster-api");
    cluster.install().await?;
    cluster.start().await?;

    let kubeconfig = wait_working(&api, |_| true).await?;
    let secrets = "/api/v1/namespaces/openshift-cluster-api/secrets";
    let client = Api::new(kubeconfig.clone())?;
    let reply = client.send("GET", secrets, "", &json!(null)).await?;
    assert_eq!(reply.status, 403);
    assert_eq!(kubeconfig.namespace, "openshift-cluster-api");
    assert_eq!(kubeconfig.server, cluster.kubeconfig().server);
    let operator = cluster.wait_state("Published").await?;
    assert_eq!(standard_conditions(&operator), "True False False True");
    cluster.finish().await
}

#[tokio::test]
async fn with_no_flags_the_token_expires_and_the_token_secret_is_left_alone() -> Result<()> {
    let cluster = OpenShift::new().await?;
    cluster.install().await?;
    create_token_secret(&cluster).await?;
    let aged = age_token_secret(&cluster).await?;
    let lasting = cluster.secret_data(TOKEN_SECRET).await?["token"].clone();
    let operator = cluster.start().await?;

    cluster.wait_state("Published").await?;
    wait_working(&cluster, |kubeconfig| kubeconfig.token != lasting).await?;
    let expiry = operator
        .metrics()
        .await?
        .value(EXPIRY, &[("source", "request")]);
    assert!(expiry.is_some());
    assert_eq!(cluster.get(SECRET, TOKEN_SECRET).await?, aged);
    cluster.finish().await
}

/// No Secret exists at the start, and only the Infrastructure changes.
#[tokio::test]
async fn follows_the_infrastructure_from_missing_to_renamed() -> Result<()> {
    let cluster = OpenShift::new().await?;
    cluster.launch().arg("--degraded-after=0").start().await?;

    let operator = cluster.wait_state("InfrastructureMissing").await?;
    assert_eq!(standard_conditions(&operator), "- - True False");
    let degraded = operator.condition("Degraded");
    assert_eq!(degraded["reason"], "SyncingFailed");
    assert!(
        degraded
            .text("/message")
            .starts_with("Infrastructure cluster does not exist")
    );
    let event = cluster
        .wait_event(CLUSTER_OPERATOR, COMPONENT, "Status degraded")
        .await?;
    assert_eq!(
        (event.text("/type"), &event["note"]),
        ("Warning", &degraded["message"])
    );
    cluster
        .wait_event(INFRASTRUCTURE, "cluster", "InfrastructureMissing")
        .await?;

    cluster
        .set_infrastructure(json!({"infrastructureName": "demo"}))
        .await?;
    let operator = cluster.wait_state("NoPlatform").await?;
    assert_eq!(standard_conditions(&operator), "True False False True");
    assert!(cluster.list(SECRET).await?.is_empty());

    let nameless = json!({"infrastructureName": "", "platformStatus": {"type": "None"}});
    cluster.set_infrastructure(nameless).await?;
    let operator = cluster.wait_state("InfrastructureInvalid").await?;
    assert_eq!(standard_conditions(&operator), "True False True False");

    cluster.install().await?;
    wait_working(&cluster, |_| true).await?;
    let operator = cluster.wait_state("Published").await?;
    assert_eq!(standard_conditions(&operator), "True False False True");

    cluster
        .set_infrastructure(json!({"infrastructureName": "next"}))
        .await?;
    cluster.wait_exists(SECRET, "next-kubeconfig").await?;
    cluster.get(SECRET, OUTPUT).await?;
    cluster.finish().await
}

#[tokio::test]
async fn an_unfilled_token_secret_is_waited_for_without_degrading() -> Result<()> {
    let cluster = OpenShift::new().await?;
    cluster.install().await?;
    // Kubernetes would fill a real token Secret at once.
    cluster.put_secret(TOKEN_SECRET, &[]).await?;
    cluster.with_token_secret().start().await?;

    let waiting = cluster.wait_state("WaitingForToken").await?;
    assert_eq!(standard_conditions(&waiting), "- True False True");
    cluster
        .put_secret(TOKEN_SECRET, &[("token", "test-token")])
        .await?;
    consistently("waiting for the CA", Duration::from_secs(2), async || {
        ensure!(cluster.get(CLUSTER_OPERATOR, COMPONENT).await? == waiting);
        ensure!(cluster.find(SECRET, OUTPUT).await?.is_none());
        Ok(())
    })
    .await?;

    let filled = [("ca.crt", "test-ca"), ("token", "test-token")];
    cluster.put_secret(TOKEN_SECRET, &filled).await?;
    let operator = cluster.wait_state("Published").await?;
    assert_eq!(
        operator.condition("Degraded"),
        waiting.condition("Degraded")
    );
    assert_eq!(published(&cluster).await?.token, "test-token");
    cluster.finish().await
}

#[tokio::test]
async fn a_missing_token_secret_is_progressing_then_degraded_across_restarts() -> Result<()> {
    let cluster = OpenShift::new().await?;
    cluster.install().await?;
    let patient = cluster.with_token_secret().start().await?;
    cluster.wait_state("WaitingForToken").await?;
    patient.stop().await?;

    let impatient = cluster
        .with_token_secret()
        .arg("--token-wait=2s")
        .start()
        .await?;
    let degraded = cluster.wait_state("TokenUnavailable").await?;
    assert_eq!(standard_conditions(&degraded), "- True True False");
    impatient.stop().await?;

    patient.restart().await?;
    wait_synced(&patient, false).await?;
    consistently("still degraded", Duration::from_secs(1), async || {
        ensure!(cluster.get(CLUSTER_OPERATOR, COMPONENT).await? == degraded);
        Ok(())
    })
    .await?;

    create_token_secret(&cluster).await?;
    let operator = cluster.wait_state("Published").await?;
    assert_eq!(standard_conditions(&operator), "True False False True");
    cluster.finish().await
}

#[tokio::test]
async fn rotation_by_deletion_waits_for_the_secret_to_be_recreated() -> Result<()> {
    let cluster = OpenShift::new().await?;
    cluster.install().await?;
    create_token_secret(&cluster).await?;
    // On OpenShift, the cluster version controls this Secret. The garbage collector ignores an
    // owner whose kind is not served.
    let owned = json!({"metadata": {"ownerReferences": [{
        "apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "name": "version",
        "uid": "1", "controller": true,
    }]}});
    cluster.patch(SECRET, TOKEN_SECRET, owned).await?;
    cluster
        .with_token_secret()
        .arg("--token-rotation=delete")
        .start()
        .await?;
    cluster.wait_state("Published").await?;
    let kept = cluster.get(SECRET, OUTPUT).await?;

    age_token_secret(&cluster).await?;
    cluster.wait_gone(SECRET, TOKEN_SECRET).await?;
    let operator = cluster
        .wait_condition(CLUSTER_OPERATOR, COMPONENT, "Progressing", "True")
        .await?;
    assert_eq!(standard_conditions(&operator), "True True False True");
    assert_eq!(cluster.get(SECRET, OUTPUT).await?, kept);

    create_token_secret(&cluster).await?;
    let token = cluster.secret_data(TOKEN_SECRET).await?["token"].clone();
    wait_working(&cluster, |kubeconfig| kubeconfig.token == token).await?;
    cluster.wait_state("Published").await?;
    cluster.finish().await
}

/// This API server grants at most an hour. By the lifetime asked for, renewal would be hours away.
#[tokio::test]
async fn renewal_follows_the_lifetime_that_the_server_granted() -> Result<()> {
    let cluster = OpenShift::new().await?;
    let launch = cluster.launch().args([
        "--cluster-name=demo",
        "--cluster-operator=",
        "--token-lifetime=8760h",
        "--token-renew-at=0.0005",
    ]);
    let operator = launch.start().await?;
    let first = wait_working(&cluster, |_| true).await?;
    wait_working(&cluster, |next| next.token != first.token).await?;
    wait_note(&cluster, "Published", "renewal point").await?;
    probe(&first).await?;

    let expiry = operator.metrics().await?.value(EXPIRY, &[]);
    let in_an_hour = u32::try_from(Timestamp::now().as_second() + 3600)?;
    assert!(
        expiry.is_some_and(|at| at <= in_an_hour.into()),
        "{expiry:?}"
    );
    let requests = cluster.requests_since(Mark::START)?;
    assert!(requests.iter().all(|r| !r.uri.contains("openshift.io")));
    cluster.finish().await
}
