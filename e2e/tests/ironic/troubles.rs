//! Ready says what is wrong with a linked object, a pod or an annotation.

use anyhow::Result;
use e2e::ironic::{self, workloads};
use e2e::kinds::{CONFIG_MAP, IRONIC, JOB, POD, SECRET};
use e2e::{Object, manual, process, programs};
use serde_json::{Value, json};

use crate::fixture::{NAME, NETWORKING, Site, WORKLOAD, spec};

impl Site {
    async fn put_pod(&self, name: &str, job: Option<&str>, status: Value) -> Result<()> {
        let mut labels = json!({"ironic.metal3.io/ironic": NAME});
        if let Some(job) = job {
            labels["batch.kubernetes.io/job-name"] = job.into();
        }
        self.wait_exists(e2e::kinds::SERVICE_ACCOUNT, "default")
            .await?;
        let spec = json!({"containers": [{"name": "ironic", "image": "none"}]});
        self.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})).await?;
        self.patch_status(POD, name, status).await.map(drop)
    }
}

fn container(state: &Value) -> Value {
    let status = json!({"name": "ironic", "image": "mirror/ironic", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    json!({"conditions": [], "containerStatuses": [status]})
}

#[tokio::test]
async fn a_bad_renewal_is_named_and_leaves_the_pod_alone() -> Result<()> {
    let (site, _) = Site::installed(&spec("everything")?).await?;
    let (template, other) = (site.template(WORKLOAD).await?, ironic::new_identity()?);
    let text = |key: &str, value: &str| json!({"stringData": {key: value}});
    for (kind, name, change, cause) in [
        (
            SECRET,
            "tls-with-ca",
            json!({"data": {"tls.key": null}}),
            "lacks the key tls.key, and has [ca.crt tls.crt]",
        ),
        (
            SECRET,
            "tls-with-ca",
            text("tls.crt", &other.certificate[..200]),
            "tls.crt holds no whole certificate",
        ),
        (
            SECRET,
            "tls-with-ca",
            text("tls.key", "not-a-key"),
            "no unencrypted private key",
        ),
        (
            SECRET,
            "tls-with-ca",
            text("tls.key", &other.key),
            "is not the key of the first certificate",
        ),
        (
            SECRET,
            "database",
            json!({"data": {"password": null}}),
            "database credentials: it lacks the key password",
        ),
        (
            SECRET,
            "database-tls",
            text("tls.crt", "bad"),
            "the database's CA",
        ),
        (SECRET, "ca-secret", text("ca.crt", "bad"), "the BMCs' CA"),
        (
            CONFIG_MAP,
            "ca",
            json!({"data": {"bundle.pem": "bad", "other.pem": "bad"}}),
            "the trusted CA",
        ),
    ] {
        let good = site.get(kind, name).await?;
        site.patch(kind, name, change).await?;
        site.wait_failed(cause).await?;
        site.patch(kind, name, json!({"data": good["data"]}))
            .await?;
        site.wait_condition(IRONIC, NAME, "Ready", "True").await?;
        assert_eq!(site.template(WORKLOAD).await?, template);
    }
    site.finish().await
}

#[tokio::test]
async fn a_failing_migration_or_pod_is_explained_without_its_secrets() -> Result<()> {
    let site = Site::new().await?;
    site.start().await?;
    site.put(&spec("database")?).await?;
    site.wait_pending("to migrate the database").await?;
    let job = site.list(JOB).await?.remove(0);
    let password = &site.secret_data("database").await?["password"];
    let crash =
        json!({"terminated": {"exitCode": 3, "message": format!("Access denied with {password}")}});
    site.put_pod("migration", Some(job.name()), container(&crash))
        .await?;
    site.patch_status(
        JOB,
        job.name(),
        workloads::job_failed(&job, "BackoffLimitExceeded"),
    )
    .await?;
    site.wait_failed(
        "Container ironic of pod migration exited with 3 (Error): Access denied with [hidden]",
    )
    .await?;

    site.put(&json!({})).await?;
    let unscheduled = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"}]});
    site.put_pod("main", None, unscheduled).await?;
    site.wait_pending("No node fits pod main: 0/3 nodes are available")
        .await?;
    site.put_pod(
        "main",
        None,
        container(&json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}})),
    )
    .await?;
    site.wait_pending("Container ironic of pod main cannot pull mirror/ironic: not found")
        .await?;

    let kubeconfig = site.plane().kubeconfig_file();
    let table = process::run(
        programs::KUBECTL
            .command_on(&kubeconfig, &["get", "ironic", "-n", site.namespace()])
            .await?,
    )
    .await?;
    // Upstream's CRD has neither column.
    assert!(
        std::env::var_os(e2e::crds::REPLACEMENTS_VARIABLE).is_some()
            || table.contains("cannot pull"),
        "{table}"
    );
    site.finish().await
}

#[tokio::test]
async fn annotations_give_every_pod_its_pull_secrets_priority_and_affinity() -> Result<()> {
    let (site, _) = Site::installed(&spec("everything")?).await?;
    manual::run(
        "ironic.md#Place the pods",
        &site,
        site.scratch().path(),
        &[],
    )
    .await?;
    site.wait_pending("").await?;
    workloads::settle(&site).await?;
    for name in [WORKLOAD, NETWORKING] {
        let pod = site.template(name).await?["spec"].take();
        assert_eq!(
            pod["imagePullSecrets"],
            json!([{"name": "mirror"}, {"name": "vendor"}])
        );
        assert_eq!(pod["priorityClassName"], "provisioning");
        assert!(pod["affinity"]["nodeAffinity"].is_object(), "{pod}");
    }
    let typo =
        json!({"metadata": {"annotations": {"ironic.quintet.dev/affinity": "nodeAfinity: {}"}}});
    site.patch(IRONIC, NAME, typo).await?;
    site.wait_failed("has the unknown field nodeAfinity")
        .await?;
    site.finish().await
}
