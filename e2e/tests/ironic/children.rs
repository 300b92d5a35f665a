//! What reaches the cluster, and what is left alone.

use anyhow::Result;
use e2e::Object;
use e2e::ironic::{self, SERVICE_MONITOR, workloads};
use e2e::kinds::{DAEMON_SET, DEPLOYMENT, INGRESS, IRONIC, SERVICE};
use serde_json::{Value, json};

use crate::fixture::{NAME, NETWORKING, Site, WORKLOAD, container, spec, with};

#[tokio::test]
async fn overrides_arrive_whole() -> Result<()> {
    let site = Site::new().await?;
    site.start().await?;
    let mut given = spec("override-containers")?;
    given["overrides"] = with(&given["overrides"], &spec("override-probes")?["overrides"]);
    site.install(&given).await?;

    let template = site.template(WORKLOAD).await?;
    let sidecar = container(&template, "sidecar");
    assert_eq!(sidecar["args"], json!(["--verbose"]));
    assert_eq!(
        sidecar["resources"]["limits"],
        json!({"cpu": "500m", "memory": "1Gi"})
    );
    assert_eq!(
        container(&template, "httpd")["livenessProbe"]["periodSeconds"],
        30
    );
    site.finish().await
}

#[tokio::test]
async fn the_operators_settings_reach_the_stored_pod() -> Result<()> {
    let site = Site::new().await?;
    let launch = site
        .launch()
        .args(["--no-service-account-token", "--ironic-version=37.0"]);
    launch
        .env("IRONIC_IMAGE", "mirror/ironic:37")
        .env("IPA_HTTPS_PROXY", "http://proxy")
        .start()
        .await?;
    site.install(&json!({})).await?;
    let template = site.template(WORKLOAD).await?;
    assert_eq!(template["spec"]["automountServiceAccountToken"], false);
    assert_eq!(container(&template, "ironic")["image"], "mirror/ironic:37");
    let proxy = json!([{"name": "HTTPS_PROXY", "value": "http://proxy"}]);
    assert_eq!(template["spec"]["initContainers"][0]["env"], proxy);
    assert_eq!(site.ironic().await?["status"]["installedVersion"], "37.0");

    site.install(&json!({"version": "38.0"})).await?;
    site.wait_event("StockImageUsed").await?;
    site.finish().await
}

#[tokio::test]
async fn a_deleted_or_edited_child_is_restored() -> Result<()> {
    let (site, _) = Site::installed(&spec("everything")?).await?;
    let wanted = ironic::children(&site).await?;
    for (kind, name) in [
        (INGRESS, NAME),
        (SERVICE, NAME),
        (SERVICE_MONITOR, "ironic-metrics"),
        (DEPLOYMENT, WORKLOAD),
        (SERVICE, "ironic-networking-service"),
        (DEPLOYMENT, NETWORKING),
    ] {
        site.delete(kind, name).await?;
        site.wait_exists(kind, name).await?;
    }
    workloads::settle(&site).await?;
    let edit = json!({"metadata": {"labels": {"ironic.metal3.io/ironic": null}}, "spec": {"template": {"spec": {"hostNetwork": false}}}});
    site.patch(DEPLOYMENT, WORKLOAD, edit).await?;
    site.wait_for(DEPLOYMENT, WORKLOAD, |now| {
        now["spec"]["template"]["spec"]["hostNetwork"] == true
    })
    .await?;
    assert_eq!(ironic::children(&site).await?, wanted);
    site.finish().await
}

#[tokio::test]
async fn other_writers_fields_survive_with_and_without_repeated_variables() -> Result<()> {
    let (site, _) = Site::installed(&json!({})).await?;
    let restart = json!({"kubectl.kubernetes.io/restartedAt": "noon"});
    let theirs =
        json!({"metadata": {"annotations": restart}, "spec": {"priorityClassName": "high"}});
    site.patch(DEPLOYMENT, WORKLOAD, json!({"spec": {"template": theirs}}))
        .await?;
    for name in ["node-selector", "extra-config-repeated", "version-38"] {
        site.install(&spec(name)?).await?;
        let template = site.template(WORKLOAD).await?;
        assert_eq!(
            template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"], "noon",
            "{name}"
        );
        assert_eq!(template["spec"]["priorityClassName"], "high", "{name}");
    }
    site.finish().await
}

#[tokio::test]
async fn objects_of_others_are_neither_deleted_nor_overwritten() -> Result<()> {
    let site = Site::new().await?;
    let labels = json!({"ironic.metal3.io/ironic": NAME, "ironic.metal3.io/instance": NAME});
    let pods = json!({
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}},
    });
    let mut foreign = Vec::new();
    for (kind, name, spec) in [
        (DAEMON_SET, WORKLOAD, pods.clone()),
        (DEPLOYMENT, NETWORKING, pods),
        (
            SERVICE,
            "ironic-networking-service",
            json!({"ports": [{"port": 1}]}),
        ),
        (SERVICE_MONITOR, "ironic-metrics", json!({})),
    ] {
        let metadata = json!({"name": name, "labels": labels});
        let object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec});
        foreign.push((kind, site.create(object).await?));
    }
    site.start().await?;
    site.install(&json!({})).await?;

    site.put(&spec("ha")?).await?;
    site.wait_pending("Job").await?;
    workloads::finish_all(&site).await?;
    site.wait_failed("belongs to someone else").await?;
    site.get(DEPLOYMENT, WORKLOAD).await?;

    site.delete(IRONIC, NAME).await?;
    site.wait_gone(IRONIC, NAME).await?;
    for (kind, object) in foreign {
        let now: Value = site.get(kind, object.name()).await?;
        assert_eq!(now["spec"], object["spec"]);
    }
    site.finish().await
}
