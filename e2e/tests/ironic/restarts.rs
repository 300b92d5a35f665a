//! A restart waits for hosts. They are valid under Bare Metal Operator's CRD too, which `--crds` puts in place.

use anyhow::Result;
use e2e::ironic::{self, workloads};
use e2e::kinds::{BARE_METAL_HOST, DEPLOYMENT, IRONIC, JOB, SECRET, SERVICE};
use e2e::{Mark, Object, manual};
use serde_json::{Value, json};

use crate::fixture::{NAME, NETWORKING, Site, WORKLOAD, spec, with};

impl Site {
    async fn put_host(&self, state: &str, operational: &str) -> Result<()> {
        let (kind, metadata) = (BARE_METAL_HOST, json!({"name": "worker"}));
        self.apply(json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": {"online": true}})).await?;
        let status = json!({
            "provisioning": {"ID": "", "state": state}, "operationalStatus": operational,
            "errorCount": 0, "errorMessage": "", "poweredOn": true,
        });
        self.patch_status(kind, "worker", status).await.map(drop)
    }

    async fn wait_held(&self, work: &str) -> Result<Value> {
        self.wait_for(IRONIC, NAME, |ironic| {
            let ready = ironic.condition("Ready");
            (
                &ready["status"],
                &ready["reason"],
                &ready["observedGeneration"],
            ) == (
                &json!("True"),
                &json!("RestartHeld"),
                &ironic["metadata"]["generation"],
            ) && ready
                .text("/message")
                .contains(&format!("/worker is {work}"))
        })
        .await
    }

    /// Waits for another template than `old`, lets it roll out, and returns it.
    async fn wait_restart(&self, old: &Value) -> Result<Value> {
        self.wait_for(DEPLOYMENT, WORKLOAD, |new| new["spec"]["template"] != *old)
            .await?;
        workloads::settle(self).await?;
        self.wait_reason(IRONIC, NAME, "Ready", "DeploymentAvailable")
            .await?;
        self.template(WORKLOAD).await
    }
}

#[tokio::test]
async fn a_renewal_waits_until_the_hosts_are_done_or_a_person_says_so() -> Result<()> {
    let site = Site::new().await?;
    site.put_host("inspecting", "OK").await?;
    let operator = site.start().await?;
    site.install(&json!({"tls": {"certificateName": "tls"}}))
        .await?;
    let mut template = site.template(WORKLOAD).await?;

    ironic::renew(&site, "tls").await?;
    for state in ["inspecting", "preparing", "provisioning", "deprovisioning"] {
        site.put_host(state, "OK").await?;
        site.wait_held(state).await?;
    }
    site.put_host("provisioned", "servicing").await?;
    site.wait_held("servicing").await?;
    operator.stop().await?;
    let mark = Mark::now();
    operator.restart().await?;
    site.stays_quiet(mark).await?;
    assert_eq!(site.template(WORKLOAD).await?, template);
    manual::run(
        "ironic.md#Restart with care",
        &site,
        site.scratch().path(),
        &[],
    )
    .await?;
    template = site.wait_restart(&template).await?;

    // The annotation released that restart alone.
    ironic::renew(&site, "tls").await?;
    site.wait_held("servicing").await?;
    site.put_host("provisioned", "OK").await?;
    site.wait_restart(&template).await?;
    site.finish().await
}

#[tokio::test]
async fn an_ironic_that_is_down_or_has_a_new_password_is_not_held() -> Result<()> {
    let site = Site::new().await?;
    site.put_host("provisioning", "OK").await?;
    site.start().await?;
    site.install(&json!({"tls": {"certificateName": "tls"}}))
        .await?;
    let template = site.template(WORKLOAD).await?;
    site.set_secret(
        &site.credentials_name().await?,
        "password",
        "the-next-password",
    )
    .await?;
    let template = site.wait_restart(&template).await?;

    ironic::renew(&site, "tls").await?;
    site.wait_held("provisioning").await?;
    site.patch_status(DEPLOYMENT, WORKLOAD, json!({"availableReplicas": 0}))
        .await?;
    site.wait_restart(&template).await?;
    site.finish().await
}

#[tokio::test]
async fn an_upgrade_waits_before_its_migration_and_for_no_longer_than_it_may() -> Result<()> {
    let site = Site::new().await?;
    site.put_host("provisioning", "OK").await?;
    let operator = site.start().await?;
    let at = |version| anyhow::Ok(with(&spec("database")?, &json!({"version": version})));
    site.install(&at("37.0")?).await?;
    let jobs = site.list(JOB).await?.len();
    site.put(&at("38.0")?).await?;
    assert_eq!(
        site.wait_held("provisioning").await?["status"]["installedVersion"],
        "37.0"
    );
    assert_eq!(site.list(JOB).await?.len(), jobs);

    operator.stop().await?;
    let operator = ironic::launch(&site)
        .arg("--restart-wait=3s")
        .start()
        .await?;
    site.wait_pending("to migrate the database").await?;
    workloads::settle(&site).await?;

    operator.stop().await?;
    ironic::launch(&site)
        .arg("--restart-wait=0")
        .start()
        .await?;
    site.put(&at("latest")?).await?;
    site.wait_pending("to migrate the database").await?;
    site.finish().await
}

#[tokio::test]
async fn a_renewal_is_not_held_where_the_client_trusts_only_the_new_certificate() -> Result<()> {
    let site = Site::new().await?;
    site.put_host("provisioning", "OK").await?;
    site.start().await?;
    site.install(&json!({"tls": {"certificateName": "tls"}}))
        .await?;
    let template = site.template(WORKLOAD).await?;
    let read = json!({"metadata": {"labels": {"environment.metal3.io": "baremetal"}}});
    site.patch(SECRET, "tls", read).await?;
    ironic::renew(&site, "tls").await?;
    site.wait_restart(&template).await?;
    site.finish().await
}

#[tokio::test]
async fn a_held_pod_keeps_what_it_depends_on() -> Result<()> {
    let site = Site::new().await?;
    site.put_host("provisioning", "OK").await?;
    site.start().await?;
    let mut spec = spec("everything")?;
    site.install(&spec).await?;
    spec["networkingService"] = json!({"enabled": false});
    site.put(&spec).await?;
    site.wait_held("provisioning").await?;
    site.get(DEPLOYMENT, NETWORKING).await?;
    site.delete(SERVICE, NAME).await?;
    site.wait_for(SERVICE, NAME, |_| true).await?;

    site.put_host("provisioned", "OK").await?;
    site.wait_gone(DEPLOYMENT, NETWORKING).await?;
    site.finish().await
}

#[tokio::test]
async fn what_the_api_server_drops_or_fills_in_is_no_reason_to_hold() -> Result<()> {
    let site = Site::new().await?;
    site.put_host("provisioning", "OK").await?;
    site.start().await?;
    let sidecar = json!({
        "name": "own", "image": "own:1", "tty": false, "startupProbe": {"tcpSocket": {"port": 1}},
        "volumeMounts": [{"name": "own", "mountPath": "/own", "readOnly": false}],
    });
    let overrides = json!({"containers": [sidecar], "volumes": [{"name": "own", "emptyDir": {}}]});
    site.install(&json!({"overrides": overrides})).await?;
    site.wait_reason(IRONIC, NAME, "Ready", "DeploymentAvailable")
        .await?;
    site.finish().await
}
