//! On OpenShift: sharing the ClusterOperator with others.

use anyhow::Result;
use e2e::kinds::SECRET;
use e2e::proxy::{Fault, Proxy};
use e2e::{Mark, Object};
use serde_json::{Value, json};

use crate::openshift::{
    CLUSTER_OPERATOR, COMPONENT, OpenShift, SYNCED, object, standard_conditions,
};
use crate::support::{OUTPUT, assert_no_writes, wait_synced};

async fn installed() -> Result<OpenShift> {
    let cluster = OpenShift::new().await?;
    cluster.install().await?;
    Ok(cluster)
}

fn condition(type_: &str, status: &str) -> Value {
    json!({"type": type_, "status": status, "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

#[tokio::test]
async fn a_missing_one_is_created_with_its_version_and_related_objects() -> Result<()> {
    let cluster = installed().await?;
    cluster
        .launch()
        .env("RELEASE_VERSION", "4.21.0")
        .start()
        .await?;

    let operator = cluster.wait_state("Published").await?;
    let versions = json!([{"name": "operator", "version": "4.21.0"}]);
    assert_eq!(operator["status"]["versions"], versions);
    assert!(
        operator
            .condition("Available")
            .text("/message")
            .contains("4.21.0")
    );
    let related = operator.items("/status/relatedObjects");
    let namespace = cluster.namespace();
    for expected in [
        json!({"group": "", "resource": "namespaces", "name": namespace}),
        json!({"group": "cluster.x-k8s.io", "resource": "machines", "name": "", "namespace": namespace}),
        json!({
            "group": "infrastructure.cluster.x-k8s.io", "resource": "metal3machine",
            "name": "", "namespace": namespace,
        }),
    ] {
        assert!(related.contains(&expected), "{expected} in {related:?}");
    }
    assert_eq!(related.len(), 11, "{related:?}");

    cluster.delete(CLUSTER_OPERATOR, COMPONENT).await?;
    let recreated = cluster.wait_state("Published").await?;
    assert_eq!(recreated.items("/status/relatedObjects"), related);
    cluster.finish().await
}

#[tokio::test]
async fn an_existing_one_keeps_what_others_wrote() -> Result<()> {
    let cluster = installed().await?;
    cluster.create(object(CLUSTER_OPERATOR, COMPONENT)).await?;
    let theirs = json!({
        "conditions": [condition("InstallerAvailable", "True"), condition("Available", "True")],
        "versions": [{"name": "operator", "version": "4.20.0"}],
        "relatedObjects": [{"group": "", "resource": "pods", "name": ""}],
        "extension": {"theirs": 1},
    });
    cluster
        .patch_status(CLUSTER_OPERATOR, COMPONENT, theirs.clone())
        .await?;
    cluster.start().await?;

    let operator = cluster.wait_state("Published").await?;
    for field in ["versions", "relatedObjects", "extension"] {
        assert_eq!(operator["status"][field], theirs[field]);
    }
    assert_eq!(
        operator.condition("InstallerAvailable"),
        &theirs["conditions"][0]
    );
    let since = &operator.condition("Available")["lastTransitionTime"];
    assert_eq!(since, "2026-01-01T00:00:00Z");

    let overwritten = json!({"conditions": [condition("Degraded", "True")]});
    cluster
        .patch_status(CLUSTER_OPERATOR, COMPONENT, overwritten)
        .await?;
    cluster
        .wait_condition(CLUSTER_OPERATOR, COMPONENT, SYNCED, "True")
        .await?;
    cluster.finish().await
}

#[tokio::test]
async fn reconciles_and_a_restart_write_nothing_even_over_another_controllers_failure() -> Result<()>
{
    let cluster = installed().await?;
    let replica = cluster
        .launch()
        .env("RELEASE_VERSION", "4.21.0")
        .start()
        .await?;
    let mut conditions = cluster
        .wait_state("Published")
        .await?
        .items("/status/conditions")
        .to_vec();
    conditions.retain(|condition| condition["type"] != "Degraded");
    conditions.push(condition("Degraded", "True"));
    let failing = json!({"conditions": conditions});
    cluster
        .patch_status(CLUSTER_OPERATOR, COMPONENT, failing)
        .await?;

    let mark = Mark::now();
    for round in 0..10 {
        let before = replica.reconciles().await?;
        let touched = json!({"metadata": {"annotations": {"round": round.to_string()}}});
        cluster.patch(SECRET, OUTPUT, touched).await?;
        replica.wait_reconciles(before + 1.0).await?;
    }
    replica.restart().await?;
    wait_synced(&replica, true).await?;
    assert_no_writes(&cluster, mark).await?;
    let operator = cluster.get(CLUSTER_OPERATOR, COMPONENT).await?;
    assert_eq!(standard_conditions(&operator), "True False True True");
    cluster.finish().await
}

#[tokio::test]
async fn an_api_failure_degrades_only_once_it_has_lasted_and_until_a_retry_succeeds() -> Result<()>
{
    let cluster = installed().await?;
    let proxy = Proxy::start(cluster.identity()).await?;
    proxy.inject(|request| request.path.ends_with(OUTPUT).then_some(Fault::Refuse(500)));
    let launch = || {
        cluster
            .launch()
            .kubeconfig(proxy.kubeconfig())
            .arg(format!("--server={}", cluster.kubeconfig().server))
    };
    let patient = launch().start().await?;
    let operator = cluster.wait_state("ApiUnavailable").await?;
    assert_eq!(standard_conditions(&operator), "- - - -");
    assert_eq!(operator.condition(SYNCED)["status"], "Unknown");
    patient.stop().await?;

    launch().arg("--degraded-after=3s").start().await?;
    let operator = cluster
        .wait_condition(CLUSTER_OPERATOR, COMPONENT, SYNCED, "False")
        .await?;
    assert_eq!(standard_conditions(&operator), "- - True False");
    assert!(
        operator
            .condition("Degraded")
            .text("/message")
            .contains(OUTPUT)
    );

    proxy.heal();
    let operator = cluster.wait_state("Published").await?;
    assert_eq!(standard_conditions(&operator), "True False False True");
    cluster.finish().await
}
