//! Pods that the operators start, and what the kubelet makes of them.

use anyhow::{Result, ensure};
use e2e::kinds::{DEPLOYMENT, GIT_REPO, IRONIC, JOB};
use e2e::node::STAND_IN_IMAGE;
use e2e::{Object, Operator, Overlay, eventually};
use serde_json::{Value, json};

use crate::cluster;
use crate::duties::{self, bundle_at};
use crate::gitea;

#[tokio::test]
async fn a_fleet_jobs_failure_and_success_both_reach_the_status() -> Result<()> {
    cluster::run(async |cluster| {
        let append = |flag: &str| json!({"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": flag});
        let image = format!("--gitjob-image={STAND_IN_IMAGE}");
        let flags = json!([append(&image)]);
        let overlay = Overlay::new(&json!({
            "resources": ["deploy/fleet-gitops"],
            "components": ["deploy/components/job-builder"],
            "patches": [{"target": {"kind": "Deployment"}, "patch": flags.to_string()}],
        }))?;
        cluster.install(overlay.path()).await?;
        let gitea = gitea::connect(cluster).await?;
        let repository = gitea::new_repository(&gitea).await?;
        let (name, commit) = (repository.name(), gitea::push(&repository, "hello").await?);

        let mut repo = gitea::git_repo(&repository);
        repo["spec"]["paths"] = json!(["missing"]);
        cluster.apply(repo).await?;
        let failed = |repo: &Value| {
            let stalled = repo.condition("Stalled");
            repo["status"]["gitJobStatus"] == "Failed"
                && stalled["status"] == "True"
                && stalled.text("/message").contains("no resource found at missing")
        };
        cluster.wait_for(GIT_REPO, name, failed).await?;

        cluster.apply(gitea::git_repo(&repository)).await?;
        bundle_at(cluster, name, &commit).await?;
        let succeeded = |repo: &Value| {
            repo["status"]["gitJobStatus"] == "Current"
                && repo["status"]["commit"] == *commit
                && repo.condition("Stalled")["status"] == "False"
        };
        cluster.wait_for(GIT_REPO, name, succeeded).await?;
        eventually("the finished Job to go", async || {
            let jobs = cluster.list(JOB).await?;
            ensure!(jobs.is_empty(), "{jobs:?}");
            Ok(())
        })
        .await?;
        cluster.ensure_untroubled(Operator::FleetGitops).await
    })
    .await
}

#[tokio::test]
async fn an_ironic_rollouts_failure_and_success_both_reach_the_status() -> Result<()> {
    cluster::run(async |cluster| {
        cluster.install(Operator::Ironic.deploy_dir()).await?;
        let mut ironic = duties::ironic();
        ironic["spec"]["extraConfig"] = json!([{"name": "broken", "value": "true"}]);
        let name = cluster.apply(ironic).await?.name().to_owned();

        // By default Kubernetes takes ten minutes to give up on a rollout.
        let deployment = format!("{name}-service");
        let give_up_after = |seconds| json!({"spec": {"progressDeadlineSeconds": seconds}});
        cluster.wait_exists(DEPLOYMENT, &deployment).await?;
        let crashed = |pod: &Value| {
            let mut containers = pod.items("/status/containerStatuses").iter();
            containers.any(|one| one["lastState"]["terminated"]["exitCode"] == 1)
        };
        eventually("Ironic's container to crash", async || {
            let pods = cluster.list(e2e::kinds::POD).await?;
            ensure!(pods.iter().any(crashed), "{pods:?}");
            Ok(())
        })
        .await?;
        cluster
            .patch(DEPLOYMENT, &deployment, give_up_after(1))
            .await?;
        cluster
            .wait_reason(IRONIC, &name, "Ready", "DeploymentFailed")
            .await?;

        cluster
            .patch(DEPLOYMENT, &deployment, give_up_after(600))
            .await?;
        let repair = json!({"spec": {"extraConfig": null}});
        cluster.patch(IRONIC, &name, repair).await?;
        let ready = cluster
            .wait_condition(IRONIC, &name, "Ready", "True")
            .await?;
        ensure!(ready["status"]["installedVersion"] == "38.0", "{ready:#}");
        cluster.ensure_untroubled(Operator::Ironic).await
    })
    .await
}
