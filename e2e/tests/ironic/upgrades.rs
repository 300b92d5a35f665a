//! Changes of version, image and database.

use anyhow::Result;
use e2e::Object;
use e2e::ironic::workloads::{self, job_complete, job_failed, job_running};
use e2e::kinds::{DEPLOYMENT, IRONIC, JOB};
use serde_json::{Value, json};

use crate::fixture::{NAME, Site, WORKLOAD, container, spec, with};

const PRE: &str = "ironic-pre-37.0-to-38.0";
const POST: &str = "ironic-post-37.0-to-38.0";

fn at(version: &str) -> Result<Value> {
    Ok(with(&spec("database")?, &json!({"version": version})))
}

fn with_image(image: &str) -> Result<Value> {
    Ok(with(&at("38.0")?, &json!({"images": {"ironic": image}})))
}

fn job_image(job: &Value) -> &str {
    job.text("/spec/template/spec/containers/0/image")
}

impl Site {
    async fn image(&self) -> Result<String> {
        let template = self.template(WORKLOAD).await?;
        Ok(container(&template, "ironic").text("/image").to_owned())
    }

    /// Waits until the operator waits for this Job, and gives it a status.
    async fn end_job(&self, name: &str, status: impl Fn(&Value) -> Value) -> Result<Value> {
        self.wait_pending(name).await?;
        let job = self.get(JOB, name).await?;
        self.patch_status(JOB, name, status(&job)).await
    }
}

#[tokio::test]
async fn an_upgrade_migrates_the_schema_then_rolls_out_then_migrates_the_data() -> Result<()> {
    let (site, _) = Site::installed(&at("37.0")?).await?;
    site.get(JOB, "ironic-pre-none-to-37.0").await?;
    site.put(&at("38.0")?).await?;
    site.wait_pending(PRE).await?;
    assert!(site.image().await?.ends_with("release-37.0"));

    let job = site.end_job(PRE, job_complete).await?;
    assert_eq!(job["spec"]["podReplacementPolicy"], "Failed");
    assert_eq!(
        job["spec"]["template"]["metadata"]["labels"]["ironic.metal3.io/app"],
        Value::Null
    );
    site.wait_pending("to roll out").await?;
    assert!(site.image().await?.ends_with("release-38.0"));
    assert_eq!(site.find(JOB, POST).await?, None);

    let status = workloads::rolled_out(&site.get(DEPLOYMENT, WORKLOAD).await?);
    site.patch_status(DEPLOYMENT, WORKLOAD, status).await?;
    assert_eq!(
        site.wait_pending(POST).await?["status"]["installedVersion"],
        "37.0"
    );
    site.end_job(POST, job_complete).await?;
    let ironic = site.wait_condition(IRONIC, NAME, "Ready", "True").await?;
    assert_eq!(ironic["status"]["installedVersion"], "38.0");
    site.finish().await
}

#[tokio::test]
async fn a_downgrade_is_refused_only_with_a_database() -> Result<()> {
    let (site, _) = Site::installed(&at("38.0")?).await?;
    site.put(&at("37.0")?).await?;
    let ironic = site.wait_failed("cannot be downgraded").await?;
    assert_eq!(ironic["status"]["requestedVersion"], "38.0");
    site.wait_event("DowngradeRejected").await?;
    assert!(site.image().await?.ends_with("release-38.0"));

    site.install(&json!({"version": "37.0"})).await?;
    assert!(site.image().await?.ends_with("release-37.0"));
    site.finish().await
}

#[tokio::test]
async fn going_back_waits_for_a_running_migration_and_is_refused_once_it_completes() -> Result<()> {
    let (site, _) = Site::installed(&at("37.0")?).await?;
    site.put(&at("38.0")?).await?;
    site.end_job(PRE, job_running).await?;
    site.put(&at("37.0")?).await?;
    site.end_job(PRE, job_complete).await?;
    site.wait_failed("migrated to 38.0").await?;

    site.install(&at("38.0")?).await?;
    site.finish().await
}

#[tokio::test]
async fn going_back_before_the_migration_has_begun_removes_its_job() -> Result<()> {
    let (site, _) = Site::installed(&at("37.0")?).await?;
    site.put(&at("38.0")?).await?;
    site.wait_pending(PRE).await?;
    site.put(&at("37.0")?).await?;
    let ironic = site.wait_condition(IRONIC, NAME, "Ready", "True").await?;
    assert_eq!(ironic["status"]["requestedVersion"], "37.0");
    assert_eq!(site.find(JOB, PRE).await?, None);
    site.finish().await
}

#[tokio::test]
async fn a_failed_job_runs_again_when_deleted_or_given_another_image() -> Result<()> {
    let (site, _) = Site::installed(&at("37.0")?).await?;
    site.put(&with_image("mistyped:38")?).await?;
    site.end_job(PRE, |job| job_failed(job, "too many attempts"))
        .await?;
    site.wait_failed("too many attempts").await?;
    site.wait_event("MigrationFailed").await?;

    site.delete(JOB, PRE).await?;
    site.end_job(PRE, |job| job_failed(job, "failed again"))
        .await?;
    site.wait_failed("failed again").await?;

    site.put(&with_image("corrected:38")?).await?;
    site.wait_for(JOB, PRE, |job| job_image(job) == "corrected:38")
        .await?;
    workloads::settle(&site).await?;
    site.finish().await
}

#[tokio::test]
async fn a_new_database_or_image_is_migrated_under_the_same_version() -> Result<()> {
    let (pre, post) = ("ironic-pre-38.0-to-38.0", "ironic-post-38.0-to-38.0");
    let (site, _) = Site::installed(&json!({"version": "38.0"})).await?;
    for (spec, image) in [
        (at("38.0")?, "quay.io/metal3-io/ironic:release-38.0"),
        (with_image("patched:38")?, "patched:38"),
    ] {
        let before = site.template(WORKLOAD).await?;
        site.put(&spec).await?;
        site.wait_for(JOB, pre, |job| job_image(job) == image)
            .await?;
        site.wait_pending(pre).await?;
        assert_eq!(site.template(WORKLOAD).await?, before);
        workloads::settle(&site).await?;
        assert_eq!(job_image(&site.get(JOB, post).await?), image);
    }
    site.finish().await
}

#[tokio::test]
async fn a_sidecar_stays_out_of_the_jobs() -> Result<()> {
    let spec = spec("database-sidecar")?;
    let (site, _) = Site::installed(&spec).await?;
    let jobs = site.list(JOB).await?;
    assert_eq!(jobs.len(), 2);
    for job in jobs {
        assert_eq!(job.items("/spec/template/spec/containers").len(), 1);
        assert_eq!(
            job["spec"]["template"]["spec"]["nodeSelector"],
            spec["nodeSelector"]
        );
    }
    site.finish().await
}

#[tokio::test]
async fn a_data_migration_stays_owed_when_its_jobs_are_replaced_or_expire() -> Result<()> {
    let (pre, post) = ("ironic-pre-38.0-to-38.0", "ironic-post-38.0-to-38.0");
    let (site, _) = Site::installed(&at("38.0")?).await?;
    let patched = with_image("patched:38")?;
    site.put(&patched).await?;
    site.end_job(pre, job_complete).await?;
    site.wait_pending("to roll out").await?;
    let status = workloads::rolled_out(&site.get(DEPLOYMENT, WORKLOAD).await?);
    site.patch_status(DEPLOYMENT, WORKLOAD, status).await?;
    site.wait_pending(post).await?;

    site.delete(JOB, pre).await?;
    site.end_job(pre, job_complete).await?;
    site.end_job(post, |job| job_failed(job, "no route"))
        .await?;
    site.wait_failed("no route").await?;

    let nodes = json!({"database": "reachable"});
    site.install(&with(&patched, &json!({"nodeSelector": nodes})))
        .await?;
    let job = site.get(JOB, post).await?;
    assert_eq!(job["spec"]["template"]["spec"]["nodeSelector"], nodes);
    assert_eq!(job.condition("Complete")["status"], "True");
    let labels = site.get(DEPLOYMENT, WORKLOAD).await?["metadata"]["labels"].take();
    assert_eq!(labels["ironic.metal3.io/migration-owed"], Value::Null);
    site.finish().await
}
