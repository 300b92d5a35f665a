//! The Secret, its repair, and the FluxReport, with the vendor that needs no network.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{CRD, NAMESPACE, SECRET};
use e2e::proxy::{Fault, Proxy};
use e2e::{Crds, Kind, Mark, Object, Operator, Scenario, consistently, eventually};
use serde_json::{Value, json};

use crate::support::{
    NAME, OFFLINE, annotate_namespace, assert_no_writes, namespace_uid, offline_token, wait_data,
    wait_valid,
};

const FLUX_REPORT: Kind = Kind::new("fluxcd.controlplane.io/v1", "FluxReport");
const REQUESTED_AT: &str = "/metadata/annotations/reconcile.fluxcd.io~1requestedAt";

async fn scenario_and_token() -> Result<(Scenario, String)> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let token = offline_token(OFFLINE, &namespace_uid(&scenario).await?);
    Ok((scenario, token))
}

#[tokio::test]
async fn creates_the_secret_with_the_offline_token() -> Result<()> {
    let (scenario, token) = scenario_and_token().await?;
    let operator = scenario.start().await?;

    wait_data(&scenario, &[("token", &token), ("vendor", OFFLINE)]).await?;
    let secret = scenario.get(SECRET, NAME).await?;
    assert_eq!(secret["type"], "Opaque");
    let labels = json!({
        "app.kubernetes.io/name": "flux-operator",
        "app.kubernetes.io/component": "entitlement",
        "app.kubernetes.io/managed-by": "flux-operator",
    });
    assert_eq!(secret["metadata"]["labels"], labels);
    for absent in ["annotations", "ownerReferences", "finalizers"] {
        assert_eq!(secret["metadata"].get(absent), None);
    }
    let event = scenario.wait_event(SECRET, NAME, "Registered").await?;
    assert_eq!(event["type"], "Normal");
    wait_valid(&operator, true).await?;
    scenario.finish().await
}

#[tokio::test]
async fn adopts_a_valid_secret_and_rechecks_it_without_a_write() -> Result<()> {
    let (scenario, token) = scenario_and_token().await?;
    let data = [("token", token.as_str()), ("vendor", OFFLINE)];
    scenario.put_secret(NAME, &data).await?;

    let launch = scenario.launch().arg("--recheck-interval=200ms");
    let operator = launch.start().await?;
    operator.wait_reconciles(6.0).await?;
    wait_valid(&operator, true).await?;
    assert_no_writes(&scenario, Mark::START).await?;
    scenario.finish().await
}

/// The next recheck is half an hour away, so only the watch can bring these repairs about.
#[tokio::test]
async fn repairs_a_deleted_emptied_or_tampered_secret() -> Result<()> {
    let (scenario, token) = scenario_and_token().await?;
    let whole = [("token", token.as_str()), ("vendor", OFFLINE)];
    scenario.start().await?;
    wait_data(&scenario, &whole).await?;

    scenario.delete(SECRET, NAME).await?;
    wait_data(&scenario, &whole).await?;
    scenario.wait_event(SECRET, NAME, "Repaired").await?;
    let uid = scenario.get(SECRET, NAME).await?["metadata"]["uid"].clone();

    for damage in [
        json!({"data": null}),
        json!({"data": {"token": ""}}),
        json!({"data": {"vendor": null}}),
        json!({"data": {"token": "//4="}}),
        json!({"stringData": {"token": format!("{token}\n")}}),
        json!({"stringData": {"vendor": "someone-else"}}),
    ] {
        scenario.patch(SECRET, NAME, damage).await?;
        wait_data(&scenario, &whole).await?;
    }
    assert_eq!(scenario.get(SECRET, NAME).await?["metadata"]["uid"], uid);
    scenario.finish().await
}

#[tokio::test]
async fn replaces_only_the_token_of_a_secret_restored_from_elsewhere() -> Result<()> {
    let (scenario, token) = scenario_and_token().await?;
    let stale = offline_token(OFFLINE, "the UID of a namespace that is gone");
    let restored = scenario
        .create(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": NAME, "labels": {"team": "a"}, "annotations": {"note": "b"}},
            "stringData": {"extra": "mine", "token": stale, "vendor": OFFLINE},
        }))
        .await?;
    scenario.start().await?;

    let expected = [("extra", "mine"), ("token", &token), ("vendor", OFFLINE)];
    wait_data(&scenario, &expected).await?;
    let secret = scenario.get(SECRET, NAME).await?;
    for kept in ["uid", "labels", "annotations"] {
        assert_eq!(secret["metadata"][kept], restored["metadata"][kept]);
    }
    let event = scenario.wait_event(SECRET, NAME, "TokenInvalid").await?;
    assert!(event.text("/note").contains("this namespace's UID"));
    scenario.finish().await
}

#[tokio::test]
async fn rechecks_when_the_namespace_is_annotated_but_not_when_it_is_labelled() -> Result<()> {
    let (scenario, token) = scenario_and_token().await?;
    let data = [("token", token.as_str()), ("vendor", OFFLINE)];
    scenario.put_secret(NAME, &data).await?;
    let operator = scenario.start().await?;
    operator.wait_reconciles(1.0).await?;

    let label = json!({"metadata": {"labels": {"team": "a"}}});
    let labelled = scenario.patch(NAMESPACE, scenario.namespace(), label);
    labelled.await?;
    consistently("one reconcile", Duration::from_secs(1), async || {
        ensure!(operator.reconciles().await? < 2.0);
        Ok(())
    })
    .await?;

    annotate_namespace(&scenario).await?;
    operator.wait_reconciles(2.0).await?;
    scenario.finish().await
}

#[tokio::test]
async fn explains_an_immutable_secret_and_recovers_once_it_is_deleted() -> Result<()> {
    let (scenario, token) = scenario_and_token().await?;
    let frozen = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": NAME}, "immutable": true,
    });
    scenario.create(frozen).await?;
    let operator = scenario.start().await?;
    scenario.wait_event(SECRET, NAME, "SecretImmutable").await?;
    wait_valid(&operator, false).await?;

    scenario.delete(SECRET, NAME).await?;
    wait_data(&scenario, &[("token", &token), ("vendor", OFFLINE)]).await?;
    wait_valid(&operator, true).await?;
    scenario.finish().await
}

#[tokio::test]
async fn backs_off_from_a_writer_that_keeps_undoing_it_and_names_it() -> Result<()> {
    let (scenario, _) = scenario_and_token().await?;
    let operator = scenario.start().await?;
    wait_valid(&operator, true).await?;

    let theirs = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": NAME},
        "data": {"vendor": "dW5kb2Vy"},
    });
    let event = eventually("a backoff", async || {
        scenario.apply_as("undoer", theirs.clone()).await?;
        let events = scenario.events(SECRET, NAME).await?;
        let found = events.into_iter().find(|e| e["reason"] == "Contested");
        found.ok_or_else(|| anyhow::anyhow!("still fighting"))
    })
    .await?;
    assert!(event.text("/note").contains("changed by undoer"), "{event}");
    assert_eq!(scenario.secret_data(NAME).await?["vendor"], "undoer");
    scenario.finish().await
}

#[tokio::test]
async fn serves_another_vendor_under_another_name() -> Result<()> {
    let shipped = serde_json::to_string(&Operator::Entitlement.render("").await?)?;
    let renamed = serde_json::from_str(&shipped.replace(NAME, "acme-operator-entitlement"))?;
    let builder = Scenario::builder(Operator::Entitlement).manifests(renamed);
    let scenario = builder.build().await?;
    let flags = ["--manager-name=acme-operator", "--vendor=acme"];
    wait_valid(&scenario.launch().args(flags).start().await?, true).await?;

    let data = scenario.secret_data("acme-operator-entitlement").await?;
    let token = offline_token("acme", &namespace_uid(&scenario).await?);
    assert_eq!((&*data["vendor"], &data["token"]), ("acme", &token));
    let labelled = scenario.list_labelled(SECRET, "app.kubernetes.io/managed-by=acme-operator");
    assert_eq!(labelled.await?.len(), 1);
    assert_eq!(scenario.find(SECRET, NAME).await?, None);
    scenario.finish().await
}

#[tokio::test]
async fn refreshes_the_flux_report_if_there_is_one() -> Result<()> {
    let (scenario, token) = scenario_and_token().await?;
    let whole = [("token", token.as_str()), ("vendor", OFFLINE)];
    let crd = flux_report_crd();
    assert_eq!(scenario.find(CRD, crd.name()).await?, None);
    let operator = scenario.start().await?;
    scenario.wait_event(SECRET, NAME, "Registered").await?;

    Crds::none().with(crd.clone()).install(&scenario).await?;
    scenario.delete(SECRET, NAME).await?;
    scenario.wait_event(SECRET, NAME, "Repaired").await?;
    assert_eq!(scenario.find(FLUX_REPORT, "flux").await?, None);
    assert!(!operator.logs().contains("WARN"), "{}", operator.logs());

    operator.stop().await?;
    scenario.put_secret(NAME, &[("token", "")]).await?;
    let report = json!({
        "apiVersion": FLUX_REPORT.api_version, "kind": "FluxReport",
        "metadata": {"name": "flux", "labels": {"made-by": "someone"}},
    });
    scenario.create(report).await?;
    let started = jiff::Timestamp::now().as_second();
    operator.restart().await?;
    let asked = |report: &Value| report.text(REQUESTED_AT).parse::<i64>().ok();
    let first = scenario
        .wait_for(FLUX_REPORT, "flux", |r| asked(r) >= Some(started))
        .await?;
    wait_data(&scenario, &whole).await?;
    let writers = first.items("/metadata/managedFields");
    assert!(writers.iter().any(|w| w["manager"] == "flux-operator"));

    scenario.delete(SECRET, NAME).await?;
    scenario
        .wait_for(FLUX_REPORT, "flux", |r| asked(r) > asked(&first))
        .await?;
    scenario.delete(CRD, crd.name()).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_failed_read_does_not_call_the_token_invalid() -> Result<()> {
    let (scenario, _) = scenario_and_token().await?;
    let proxy = Proxy::start(scenario.identity()).await?;
    let launch = scenario.launch().kubeconfig(proxy.kubeconfig());
    let operator = launch.start().await?;
    wait_valid(&operator, true).await?;

    proxy.inject(|request| request.path.ends_with(NAME).then_some(Fault::Refuse(500)));
    annotate_namespace(&scenario).await?;
    scenario.wait_event(SECRET, NAME, "ApiUnavailable").await?;
    let metrics = operator.metrics().await?;
    assert_eq!(metrics.value("entitlement_token_valid", &[]), Some(1.0));
    scenario.finish().await
}

fn flux_report_crd() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "fluxreports.fluxcd.controlplane.io"},
        "spec": {
            "group": "fluxcd.controlplane.io",
            "names": {"kind": "FluxReport", "plural": "fluxreports"},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }],
        },
    })
}
