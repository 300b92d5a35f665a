//! Which changes start a Job, and for which commit.

use anyhow::{Result, ensure};
use e2e::kinds::{CONFIG_MAP, GIT_REPO, JOB, ROLE, ROLE_BINDING, SERVICE_ACCOUNT};
use e2e::{Mark, Object, consistently};
use serde_json::{Value, json};

use crate::fixture::{A_WHILE, Fleet, arguments, wait_metric};

#[tokio::test]
async fn a_commit_gets_one_job_which_is_followed_to_its_end() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.start().await?;
    let mut gitrepo = fleet.gitrepo("app", &json!({}));
    gitrepo["metadata"]["labels"]["fleet.cattle.io/created-by-display-name"] = json!("somebody");
    gitrepo["metadata"]["labels"]["fleet.cattle.io/created-by-user-id"] = json!("u-123");
    fleet.create(gitrepo).await?;

    let job = fleet.wait_job("app", &fleet.first).await?;
    assert!(arguments(&job, "initContainers").ends_with(&format!("--revision {}", fleet.first)));
    assert!(!arguments(&job, "containers").contains("somebody"));
    for kind in [SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CONFIG_MAP] {
        assert_eq!(fleet.owned(kind, "app").await?.len(), 1, "{kind:?}");
    }
    assert!(operator.wait_log("started a Job").await?.contains("u-123"));

    // A Job that has started is still not `Current`.
    fleet
        .wait_for(JOB, job.name(), |job| {
            job["status"]["startTime"].is_string()
        })
        .await?;
    fleet.wait_lookups(1).await?;
    let running = fleet
        .wait_for(GIT_REPO, "app", |repo| {
            repo.text("/status/display/state") == "GitUpdating"
        })
        .await?;
    assert_eq!(running["status"]["gitJobStatus"], "InProgress");
    assert_eq!(running["status"]["commit"], fleet.first);
    assert_eq!(running.condition("Reconciling")["status"], "True");
    assert_eq!(
        running["metadata"]["finalizers"],
        json!(["fleet.cattle.io/gitrepo-finalizer"])
    );

    fleet.deploy("app", &fleet.first).await?;
    let done = fleet
        .wait_for(GIT_REPO, "app", |repo| {
            repo.text("/status/display/state").is_empty()
        })
        .await?;
    for (type_, status) in [
        ("Accepted", "True"),
        ("GitPolling", "True"),
        ("Ready", "True"),
        ("Reconciling", "False"),
        ("Stalled", "False"),
    ] {
        assert_eq!(done.condition(type_)["status"], status, "{type_}");
    }
    for (reason, action) in [
        ("GotNewCommit", "GetNewCommit"),
        ("Created", "CreateGitJob"),
        ("JobDeleted", "DeleteJob"),
    ] {
        let event = fleet.wait_event(GIT_REPO, "app", reason).await?;
        assert_eq!(event["action"], action);
        assert_eq!(
            event["reportingController"],
            format!("fleet-gitops-{}", fleet.namespace())
        );
    }
    wait_metric(
        &operator,
        "fleet_gitjobs_created_success_total",
        "app",
        Some(1.0),
    )
    .await?;
    wait_metric(
        &operator,
        "fleet_gitjob_duration_seconds_count",
        "app",
        Some(1.0),
    )
    .await?;
    fleet.stays_at_jobs(1).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_push_a_rollback_an_edit_and_a_forced_sync_each_get_one_job() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.start().await?;
    fleet.add("app", json!({"paused": true})).await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet.deploy("app", &fleet.push().await?).await?;

    fleet
        .repository
        .git(&["reset", "--hard", &fleet.first])
        .await?;
    fleet.repository.push().await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet
        .edit("app", json!({"targets": [{"clusterName": "local"}]}))
        .await?;
    let job = fleet.deploy("app", &fleet.first).await?;
    let targets = fleet.owned(CONFIG_MAP, "app").await?;
    let names: Vec<_> = targets.iter().map(Object::name).collect();
    assert_eq!(
        names,
        [job.text("/spec/template/spec/volumes/0/configMap/name")]
    );

    fleet.edit("app", json!({"forceSyncGeneration": 4})).await?;
    fleet.deploy("app", &fleet.first).await?;
    let repo = fleet
        .patch(
            GIT_REPO,
            "app",
            json!({"metadata": {"labels": {"team": "shop"}}}),
        )
        .await?;
    assert_eq!(repo["status"]["updateGeneration"], 4);
    assert_eq!(repo["status"]["observedGeneration"], 3);

    fleet.stays_at_jobs(5).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_revision_wins_over_a_branch_and_the_job_clones_what_was_resolved() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.repository.tag("annotated").await?;
    let tagged = fleet.push().await?;
    fleet
        .repository
        .git(&["push", "origin", "HEAD:refs/tags/light"])
        .await?;
    let on_master = fleet.push().await?;
    fleet
        .repository
        .git(&["push", "origin", "HEAD:refs/heads/master"])
        .await?;
    fleet.push().await?;
    fleet.start().await?;

    let pinned = "a".repeat(40);
    fleet.add("pinned", json!({"revision": pinned})).await?;
    fleet.wait_job("pinned", &pinned).await?;
    assert_eq!(fleet.git.lookups(), 0);

    for (name, spec, commit) in [
        ("annotated", json!({"revision": "annotated"}), &fleet.first),
        ("light", json!({"revision": "light"}), &tagged),
        ("default", json!({"branch": null}), &on_master),
    ] {
        fleet.add(name, spec).await?;
        let job = fleet.wait_job(name, commit).await?;
        assert!(
            arguments(&job, "initContainers")
                .ends_with(&format!("/workspace/checkout --revision {commit}"))
        );
    }
    fleet.finish().await
}

#[tokio::test]
async fn without_polling_only_an_edit_brings_a_lookup() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.start().await?;
    fleet.add("app", json!({"disablePolling": true})).await?;
    fleet.deploy("app", &fleet.first).await?;

    let second = fleet.push().await?;
    fleet.stays_at_jobs(1).await?;
    assert_eq!(fleet.git.lookups(), 1);

    fleet.edit("app", json!({"forceSyncGeneration": 1})).await?;
    fleet.deploy("app", &second).await?;

    let third = fleet.push().await?;
    fleet
        .patch(
            GIT_REPO,
            "app",
            json!({"metadata": {"annotations": {"look": "now"}}}),
        )
        .await?;
    fleet.wait_job("app", &third).await?;
    fleet.stays_at_jobs(3).await?;
    assert!(fleet.get(GIT_REPO, "app").await?["status"]["lastPollingTriggered"].is_null());
    fleet.finish().await
}

#[tokio::test]
async fn an_edit_to_a_missing_branch_never_deploys_the_old_branchs_commit() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.start().await?;
    fleet.add("app", json!({})).await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet
        .edit("app", json!({"branch": "next", "paths": ["moved"]}))
        .await?;
    fleet
        .wait_message(
            "app",
            "Stalled",
            "True",
            "commit not found for branch: next",
        )
        .await?;
    fleet.edit("app", json!({"branch": "a..b"})).await?;
    fleet
        .wait_message("app", "GitPolling", "False", "invalid branch name")
        .await?;
    assert_eq!(fleet.jobs_created()?, 1);

    fleet.edit("app", json!({"branch": "main"})).await?;
    fleet.wait_job("app", &fleet.first).await?;
    fleet.finish().await
}

#[tokio::test]
async fn polls_resyncs_and_a_restart_write_nothing() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet
        .without_retries()
        .env("GITREPO_SYNC_PERIOD", "1s")
        .start()
        .await?;
    fleet.add("good", json!({})).await?;
    fleet.add("lost", json!({"branch": "nowhere"})).await?;
    fleet
        .add("blocked", json!({"clientSecretName": "absent"}))
        .await?;
    fleet.deploy("good", &fleet.first).await?;
    fleet.wait_event(GIT_REPO, "good", "JobDeleted").await?;
    fleet
        .wait_event(GIT_REPO, "lost", "FailedToCheckCommit")
        .await?;
    fleet
        .wait_event(GIT_REPO, "blocked", "FailedValidatingSecret")
        .await?;
    for name in ["good", "lost", "blocked"] {
        let is_summed_up =
            |repo: &Value| repo["status"]["display"] == json!({"readyBundleDeployments": "0/0"});
        fleet.wait_for(GIT_REPO, name, is_summed_up).await?;
    }

    let mark = Mark::now();
    fleet.wait_lookups(2).await?;
    let reads = fleet.requests_since(mark)?;
    assert!(
        reads
            .iter()
            .any(|read| read.verb == "get" && read.name == "good"),
        "no resync: {reads:?}"
    );
    operator.restart().await?;
    fleet.wait_lookups(2).await?;
    consistently("no write", A_WHILE, async || {
        let writes = fleet.writes_since(mark)?;
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn taking_over_from_fleet_builds_nothing_again_and_keeps_foreign_fields() -> Result<()> {
    let fleet = Fleet::new().await?;
    let foreign =
        json!({"type": "ImageSynced", "status": "True", "lastUpdateTime": "2024-01-01T00:00:00Z"});
    let status = json!({
        "commit": fleet.first, "pollingCommit": fleet.first, "observedGeneration": 1, "gitJobStatus": "Current",
        "lastSyncedImageScanTime": "2024-01-01T00:00:00Z", "conditions": [foreign],
    });
    fleet
        .add("deployed", json!({"imageScanInterval": "1m"}))
        .await?;
    fleet
        .patch_status(GIT_REPO, "deployed", status.clone())
        .await?;

    // Fleet calls a running Job `Current`.
    let building = fleet.add("building", json!({})).await?;
    fleet.patch_status(GIT_REPO, "building", status).await?;
    fleet
        .create(json!({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {
                "name": "building-12345",
                "labels": {"fleet.cattle.io/gitrepo-generation": "1", "fleet.cattle.io/force-sync-generation": "0"},
                "annotations": {"commit": fleet.first, "generation": "1"},
                "ownerReferences": [{
                    "apiVersion": building["apiVersion"], "kind": "GitRepo", "name": "building",
                    "uid": building["metadata"]["uid"], "controller": true,
                }],
            },
            "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "fleet", "image": "fleet"}]}}},
        }))
        .await?;

    fleet.start().await?;
    fleet
        .wait_status("building", "gitJobStatus", "InProgress")
        .await?;
    fleet.deploy("building", &fleet.first).await?;
    let deployed = fleet
        .wait_condition(GIT_REPO, "deployed", "Ready", "True")
        .await?;
    assert_eq!(deployed.condition("ImageSynced"), &foreign);
    assert_eq!(
        deployed["status"]["lastSyncedImageScanTime"],
        "2024-01-01T00:00:00Z"
    );
    assert_eq!(deployed["spec"]["imageScanInterval"], "1m");
    fleet.stays_at_jobs(0).await?;
    fleet.finish().await
}
