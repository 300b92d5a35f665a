//! A GitRepo whose writes are refused, or hang, holds up no other.

use anyhow::{Context, Result, ensure};
use e2e::kinds::GIT_REPO;
use e2e::{Mark, Object, eventually};
use serde_json::{Value, json};

use super::admission::{Admission, Verdict};
use crate::fixture::{Fleet, report_deployment};

fn credential(rotation: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "gitcredential"},
        "type": "kubernetes.io/basic-auth",
        "stringData": {"username": "ci", "password": format!("the {rotation} password")},
    })
}

#[tokio::test]
async fn sixteen_gitrepos_that_may_not_be_edited_stop_no_other_and_say_so() -> Result<()> {
    let fleet = Fleet::new().await?;
    let frozen = fleet.extra_namespace("frozen").await?;
    frozen.apply(credential("first")).await?;
    let operator = fleet.native().start().await?;
    let names: Vec<_> = (0..16).map(|n| format!("app{n}")).collect();
    let wait_all_built = async |commit: &str| {
        for name in &names {
            let is_built = |repo: &Value| {
                repo["status"]["commit"] == commit && repo["status"]["gitJobStatus"] == "Current"
            };
            frozen.wait_for(GIT_REPO, name, is_built).await?;
        }
        anyhow::Ok(())
    };
    for name in &names {
        let spec = json!({"clientSecretName": "gitcredential"});
        frozen.create(fleet.gitrepo(name, &spec)).await?;
    }
    wait_all_built(&fleet.first).await?;

    let resources = ["gitrepos", "gitrepos/status"];
    let policy = Admission::install(&frozen, &resources, |_| Verdict::Refuse).await?;
    frozen.apply(credential("second")).await?;
    let commit = fleet.push().await?;
    for name in &names {
        eventually(&format!("a warning about {name}"), async || {
            let events = frozen.events(GIT_REPO, name).await?;
            let says_so = |event: &&Value| {
                event["type"] == "Warning" && event.text("/note").contains("frozen by policy")
            };
            events.iter().find(says_so).map(drop).context("none")
        })
        .await?;
    }
    fleet.add("free", json!({})).await?;
    fleet.wait_built("free", &commit).await?;
    operator.restart().await?;
    fleet.wait_built("free", &fleet.push().await?).await?;

    policy.remove().await?;
    wait_all_built(&fleet.push().await?).await?;
    fleet.finish().await
}

#[tokio::test]
async fn jobs_that_hang_in_admission_delay_no_other_rollout_status() -> Result<()> {
    let fleet = Fleet::new().await?;
    let launch = fleet.launch().arg("--bundle-builder=job");
    let operator = launch.start().await?;
    fleet.add("app", json!({})).await?;
    fleet.deploy("app", &fleet.first).await?;

    let admission = Admission::install(&fleet, &["jobs"], |_| Verdict::Hang).await?;
    let mark = Mark::now();
    // As many as there are workers.
    let names: Vec<_> = ('a'..='p')
        .map(|letter| format!("stuck-{letter}"))
        .collect();
    for name in &names {
        fleet.add(name, json!({})).await?;
    }
    for name in &names {
        admission.wait_asked_about(name).await?;
    }
    let healthy = json!({"ready": true, "nonModified": true});
    for (ready, cluster) in (1..).zip(["east", "west"]) {
        report_deployment(&fleet, fleet.namespace(), cluster, healthy.clone()).await?;
        let is_counted = |repo: &Value| repo["status"]["summary"]["ready"] == ready;
        fleet.wait_for(GIT_REPO, "app", is_counted).await?;
    }
    let mut answered = fleet.writes_since(mark)?;
    answered.retain(|write| write.resource == "jobs" && write.verb == "create");
    ensure!(answered.is_empty(), "the status waited for {answered:?}");

    admission.remove().await?;
    operator.kill().await?;
    fleet.finish().await
}
