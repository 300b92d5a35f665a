//! What a real Jaeger shows of an installation, an upgrade and a failed rollout.

use anyhow::{Result, ensure};
use e2e::ironic::{self, workloads};
use e2e::jaeger::Trace;
use e2e::kinds::DEPLOYMENT;
use e2e::{Jaeger, Object, Protocol};
use serde_json::json;

use crate::fixture::{NAME, Site, WORKLOAD};

const SERVICE: &str = "ironic-operator";

fn ended(name: &str, outcome: &str) -> impl Fn(&Trace) -> bool {
    move |trace| {
        trace
            .root()
            .is_some_and(|root| root.name == name && root.tag("outcome") == outcome)
    }
}

fn count(trace: &Trace, part: &str) -> usize {
    trace
        .spans
        .iter()
        .filter(|span| span.name.contains(part))
        .count()
}

#[tokio::test]
async fn an_installation_an_upgrade_and_a_failed_rollout_are_a_trace_each() -> Result<()> {
    let (site, jaeger) = tokio::try_join!(Site::new(), Jaeger::start())?;
    let operator = ironic::launch(&site)
        .traced(&jaeger, Protocol::Http)
        .start()
        .await?;
    let mut spec = json!({
        "version": "37.0",
        "database": {"host": "db.example", "name": "ironic", "credentialsName": "database"},
    });
    site.install(&spec).await?;
    let installation = jaeger
        .wait_trace(SERVICE, ended("install Ironic", "Ready"))
        .await?;
    installation.ensure_one_timeline()?;
    ensure!(
        count(&installation, "deployments") > 0,
        "{}",
        installation.outline()
    );
    let event = site.wait_event("IronicReady").await?;
    ensure!(event.text("/note").contains(&installation.id), "{event}");

    spec["version"] = json!("38.0");
    site.install(&spec).await?;
    let upgrade = jaeger
        .wait_trace(SERVICE, ended("update Ironic", "Ready"))
        .await?;
    upgrade.ensure_one_timeline()?;
    ensure!(
        count(&upgrade, "waiting for") == 3 && count(&upgrade, "roll out") > 0,
        "{}",
        upgrade.outline()
    );
    let ready = [
        ("kind", "Ironic"),
        ("resource_name", NAME),
        ("type", "Ready"),
    ];
    let metrics = operator.metrics().await?;
    assert_eq!(
        metrics.value("quintet_resource_condition", &ready),
        Some(1.0)
    );

    spec["extraConfig"] = json!([{"group": "api", "name": "max_limit", "value": "broken"}]);
    site.put(&spec).await?;
    site.wait_pending("to roll out").await?;
    let mut status = workloads::rolled_out(&site.get(DEPLOYMENT, WORKLOAD).await?);
    status["conditions"][1] = json!({
        "type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded", "message": "timed out",
    });
    site.patch_status(DEPLOYMENT, WORKLOAD, status).await?;
    jaeger.wait_error(SERVICE, NAME, "timed out").await?;
    site.finish().await
}
