//! With no flags, nothing restarts, and no pod gets more than it needs.

use anyhow::Result;
use e2e::ironic::workloads;
use e2e::kinds::{CONFIG_MAP, DEPLOYMENT, IRONIC};
use e2e::{Mark, Object};
use serde_json::{Value, json};

use crate::fixture::{NAME, Site, WORKLOAD, container, with};

fn ready_message(ironic: &Value) -> &str {
    ironic.condition("Ready").text("/message")
}

#[tokio::test]
async fn a_new_ironic_gets_the_newest_release_and_no_token() -> Result<()> {
    let (site, _) = Site::installed(&json!({})).await?;
    let template = site.template(WORKLOAD).await?;
    let image = container(&template, "ironic").text("/image");
    assert!(image.ends_with(":release-38.0"), "{image}");
    assert_eq!(template["spec"]["automountServiceAccountToken"], false);
    site.finish().await
}

#[tokio::test]
async fn an_ironic_without_a_version_keeps_the_one_that_it_runs() -> Result<()> {
    let site = Site::new().await?;
    let earlier = site.launch().arg("--ironic-version=37.0").start().await?;
    site.install(&json!({})).await?;
    earlier.stop().await?;

    let mark = Mark::now();
    site.launch().start().await?.wait_reconciles(1.0).await?;
    site.stays_quiet(mark).await?;
    site.install(&json!({"inspection": {"collectors": ["logs"]}}))
        .await?;
    assert_eq!(site.ironic().await?["status"]["installedVersion"], "37.0");
    let template = site.template(WORKLOAD).await?;
    let image = container(&template, "ironic").text("/image");
    assert!(image.ends_with(":release-37.0"), "{image}");
    site.finish().await
}

#[tokio::test]
async fn a_new_ca_leaves_the_restart_of_an_ironic_without_a_database_to_its_owner() -> Result<()> {
    let spec =
        json!({"tls": {"trustedCA": {"kind": "ConfigMap", "name": "ca", "key": "bundle.pem"}}});
    let site = Site::new().await?;
    let put_bundle = async || {
        let pem = e2e::ironic::new_identity()?.certificate;
        let patch = json!({"data": {"bundle.pem": pem}});
        site.patch(CONFIG_MAP, "ca", patch).await
    };
    site.start().await?;
    site.install(&spec).await?;
    let template = site.template(WORKLOAD).await?;

    put_bundle().await?;
    site.wait_event("RestartPending").await?;
    let is_pending = |ironic: &Value| ready_message(ironic).contains("a restart is pending");
    assert!(is_pending(&site.ironic().await?));
    assert_eq!(site.template(WORKLOAD).await?, template);

    let restart =
        json!({"spec": {"template": {"metadata": {"annotations": {"restartedAt": "noon"}}}}});
    site.patch(DEPLOYMENT, WORKLOAD, restart).await?;
    workloads::settle(&site).await?;
    site.wait_for(IRONIC, NAME, |ironic| !is_pending(ironic))
        .await?;
    site.finish().await
}

#[tokio::test]
async fn with_the_gate_off_an_override_may_stay_or_go_but_not_come_or_change() -> Result<()> {
    let overrides = |path: &str| {
        let shell = json!({"name": "shell", "image": "shell", "securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}});
        let volume = json!({"name": "host", "hostPath": {"path": path}});
        json!({"overrides": {"containers": [shell], "volumes": [volume]}})
    };
    let site = Site::new().await?;
    let closed = site.launch().start().await?;
    site.put(&overrides("/var/log")).await?;
    site.wait_failed("Overrides=true").await?;
    assert_eq!(site.find(DEPLOYMENT, WORKLOAD).await?, None);
    closed.stop().await?;

    let open = site
        .launch()
        .arg("--feature-gates=Overrides=true")
        .start()
        .await?;
    workloads::settle(&site).await?;
    let template = site.template(WORKLOAD).await?;
    open.stop().await?;
    closed.restart().await?;
    site.wait_event("OverridesGateOff").await?;
    site.put(&overrides("/")).await?;
    site.wait_failed("spec.overrides.volumes: is new or changed")
        .await?;
    assert_eq!(site.template(WORKLOAD).await?, template);

    let other_change = json!({"inspection": {"collectors": ["logs"]}});
    site.install(&with(&overrides("/var/log"), &other_change))
        .await?;
    site.install(&json!({})).await?;
    assert_eq!(
        *container(&site.template(WORKLOAD).await?, "shell"),
        Value::Null
    );
    site.finish().await
}

#[tokio::test]
async fn a_field_without_effect_is_named() -> Result<()> {
    let spec = json!({"tls": {"disableVirtualMediaTLS": true}});
    let (site, _) = Site::installed(&spec).await?;
    let event = site.wait_event("FieldsIgnored").await?;
    assert!(
        event
            .text("/note")
            .contains("spec.tls.disableVirtualMediaTLS"),
        "{event}"
    );
    site.finish().await
}
