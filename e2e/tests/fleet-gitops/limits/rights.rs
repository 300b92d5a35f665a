//! The shipped role starts no Job, but sees one to its end.

use anyhow::Result;
use e2e::kinds::JOB;
use serde_json::json;

use crate::fixture::Fleet;

#[tokio::test]
async fn the_job_builder_without_its_rights_says_so_at_start() -> Result<()> {
    let fleet = Fleet::new().await?;
    let launch = fleet
        .launch()
        .without_test_flags()
        .arg("--bundle-builder=job");
    let operator = launch.spawn().await?;
    let complaint = operator.wait_not_ready("create jobs.batch").await?;
    for named in [
        "create serviceaccounts",
        "create rolebindings",
        "job-builder",
    ] {
        assert!(complaint.contains(named), "{complaint}");
    }
    fleet.finish().await
}

#[tokio::test]
async fn a_job_that_was_left_running_is_seen_to_its_end_and_a_failed_one_is_built_natively()
-> Result<()> {
    let fleet = Fleet::new().await?;
    let earlier = fleet.without_retries().start().await?;
    let mut jobs = Vec::new();
    for name in ["good", "bad"] {
        fleet.add(name, json!({})).await?;
        jobs.push(fleet.wait_job(name, &fleet.first).await?);
    }
    earlier.stop().await?;
    fleet.revoke_component("job-builder").await?;

    fleet.native().start().await?;
    fleet.succeed(&jobs[0]).await?;
    fleet.fail(&jobs[1], "the clone failed").await?;
    for (name, job) in ["good", "bad"].into_iter().zip(&jobs) {
        fleet.wait_built(name, &fleet.first).await?;
        fleet
            .wait_gone(JOB, job["metadata"]["name"].as_str().unwrap())
            .await?;
    }
    fleet.stays_at_jobs(2).await?;
    fleet.finish().await
}
