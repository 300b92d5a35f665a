//! Ready says what is true.

use anyhow::Result;
use e2e::ironic::{self, SERVICE_MONITOR, workloads};
use e2e::kinds::{DAEMON_SET, DEPLOYMENT, IRONIC, NAMESPACE, POD, SECRET, SERVICE};
use e2e::{ControlPlane, Crds, Mark, Object, Operator, eventually};
use serde_json::{Value, json};

use crate::fixture::{NAME, NETWORKING, Site, WORKLOAD, spec};

#[tokio::test]
async fn an_empty_spec_is_ready_once_kubernetes_has_rolled_it_out() -> Result<()> {
    let site = Site::on(&ControlPlane::shared()?).await?;
    site.start().await?;
    site.put(&json!({})).await?;
    site.wait_pending("Deployment ironic-service").await?;
    site.get(SECRET, &site.credentials_name().await?).await?;
    let service = site.get(SERVICE, NAME).await?;
    assert_eq!(service["spec"]["ports"][0]["port"], 80);

    let pod = eventually("a pod", async || {
        let pod = site.list(POD).await?.pop();
        pod.ok_or_else(|| anyhow::anyhow!("none"))
    })
    .await?;
    assert_eq!(
        pod["metadata"]["labels"]["ironic.metal3.io/app"],
        service["spec"]["selector"]["ironic.metal3.io/app"]
    );
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    site.patch_status(POD, pod.name(), running).await?;

    let ironic = site.wait_condition(IRONIC, NAME, "Ready", "True").await?;
    assert_eq!(ironic.condition("Ready")["reason"], "DeploymentAvailable");
    assert_eq!(ironic["status"]["installedVersion"], "38.0");
    for reason in ["VersionChange", "APISecretCreated", "IronicReady"] {
        assert_eq!(
            site.wait_event(reason).await?["reportingController"],
            "ironic-controller"
        );
    }
    site.finish().await
}

#[tokio::test]
async fn a_pod_that_admission_refuses_is_a_failure_with_its_cause() -> Result<()> {
    let site = Site::on(&ControlPlane::shared()?).await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    site.patch(
        NAMESPACE,
        site.namespace(),
        json!({"metadata": {"labels": labels}}),
    )
    .await?;
    site.start().await?;
    site.put(&json!({})).await?;
    site.wait_failed("violates PodSecurity").await?;
    site.wait_event("RolloutFailed").await?;
    site.finish().await
}

#[tokio::test]
async fn it_is_not_ready_while_only_the_old_pod_runs() -> Result<()> {
    let (site, operator) = Site::installed(&json!({"version": "37.0"})).await?;
    site.put(&json!({"version": "38.0"})).await?;
    site.wait_pending("to roll out").await?;
    site.wait_event("IronicNotReady").await?;

    let mut status = workloads::rolled_out(&site.get(DEPLOYMENT, WORKLOAD).await?);
    status["conditions"][1]["reason"] = json!("ReplicaSetUpdated");
    let before = operator.reconciles().await?;
    site.patch_status(DEPLOYMENT, WORKLOAD, status.clone())
        .await?;
    operator.wait_reconciles(before + 1.0).await?;
    let ironic = site.wait_pending("to roll out").await?;
    assert_eq!(ironic["status"]["installedVersion"], "37.0");
    assert_eq!(ironic["status"]["requestedVersion"], "38.0");

    status["conditions"][1] = json!({
        "type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded", "message": "timed out",
    });
    site.patch_status(DEPLOYMENT, WORKLOAD, status).await?;
    site.wait_failed("timed out").await?;

    site.install(&json!({"version": "37.0"})).await?;
    assert_eq!(site.ironic().await?["status"]["requestedVersion"], "37.0");
    site.finish().await
}

#[tokio::test]
async fn a_daemon_set_needs_a_node_and_a_current_pod_on_each() -> Result<()> {
    let (site, _) = Site::installed(&spec("ha")?).await?;
    let nodes = |desired: u8, updated: u8| json!({"desiredNumberScheduled": desired, "updatedNumberScheduled": updated});
    site.patch_status(DAEMON_SET, WORKLOAD, nodes(0, 0)).await?;
    site.wait_pending("matches no node").await?;
    site.patch_status(DAEMON_SET, WORKLOAD, nodes(3, 1)).await?;
    site.wait_pending("to roll out").await?;
    site.patch_status(DAEMON_SET, WORKLOAD, nodes(3, 3)).await?;
    site.wait_condition(IRONIC, NAME, "Ready", "True").await?;
    site.finish().await
}

#[tokio::test]
async fn ironic_waits_for_its_networking_service_and_says_so() -> Result<()> {
    let site = Site::new().await?;
    site.start().await?;
    site.put(&spec("networking-service")?).await?;
    site.wait_pending("networking service").await?;
    assert_eq!(site.find(DEPLOYMENT, WORKLOAD).await?, None);

    workloads::settle(&site).await?;
    site.patch_status(
        DEPLOYMENT,
        NETWORKING,
        json!({"readyReplicas": 0, "availableReplicas": 0}),
    )
    .await?;
    site.wait_pending("networking service").await?;
    site.finish().await
}

#[tokio::test]
async fn a_rejected_write_withdraws_ready_until_the_spec_is_corrected() -> Result<()> {
    let (site, _) = Site::installed(&json!({})).await?;
    let template = site.template(WORKLOAD).await?;
    site.put(&json!({"nodeSelector": {"not a label": "x"}}))
        .await?;
    site.wait_failed("not a label").await?;
    site.wait_event("Rejected").await?;

    site.install(&json!({})).await?;
    assert_eq!(site.template(WORKLOAD).await?, template);
    site.finish().await
}

#[tokio::test]
async fn a_missing_service_monitor_crd_is_reported_and_noticed_when_it_comes() -> Result<()> {
    let plane = ironic::start_plane(&Crds::plain(&[Operator::Ironic])?).await?;
    let site = Site::on(&plane).await?;
    site.start().await?;
    site.install(&spec("exporter-loopback")?).await?;

    site.put(&spec("exporter")?).await?;
    site.wait_failed("no ServiceMonitor CRD").await?;
    Crds::none()
        .with(ironic::service_monitor_crd())
        .install(&site)
        .await?;
    workloads::settle(&site).await?;
    let monitor = site.get(SERVICE_MONITOR, "ironic-metrics").await?;
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], "metrics");
    site.finish().await
}

#[tokio::test]
async fn a_settled_ironic_costs_no_write_and_no_bcrypt() -> Result<()> {
    let site = Site::new().await?;
    let operator = site.start().await?;
    let names = [
        "everything",
        "ha-everything",
        "extra-config-repeated",
        "override-probes",
        "override-containers",
    ];
    for name in names {
        site.create(ironic::manifest(name, &spec(name)?)).await?;
    }
    workloads::settle(&site).await?;
    for name in names {
        site.0.wait_event(IRONIC, name, "IronicReady").await?;
    }
    let checks = async || -> Result<Value> {
        Ok(json!(
            operator
                .metrics()
                .await?
                .value("ironic_password_checks_total", &[])
        ))
    };

    let (mark, checked, passed) = (Mark::now(), checks().await?, operator.reconciles().await?);
    for name in names {
        let touch = json!({"metadata": {"annotations": {"example.com/touched": "yes"}}});
        site.patch(SERVICE, name, touch).await?;
    }
    operator.wait_reconciles(passed + 5.0).await?;
    site.stays_quiet(mark).await?;
    assert_eq!(checks().await?, checked);

    operator.restart().await?;
    operator.wait_reconciles(5.0).await?;
    site.stays_quiet(mark).await?;
    assert_eq!(checks().await?, 5.0);
    site.finish().await
}
