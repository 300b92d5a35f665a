//! Webhooks are hints, however they race with the remote. No poll comes to the rescue here.

use anyhow::{Result, ensure};
use e2e::kinds::GIT_REPO;
use e2e::{Object, Replica, consistently, eventually};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::admission::{Admission, Verdict};
use super::support::{is_git_command, settles};
use crate::fixture::{A_WHILE, Fleet};

/// Starts the operator, and waits until the GitRepo `app` has built the first commit.
async fn deployed(fleet: &Fleet, mut spec: Value) -> Result<Replica> {
    fleet.put_webhook_secret().await?;
    let operator = fleet.native().start().await?;
    spec["pollingInterval"] = "1h".into();
    fleet.add("app", spec).await?;
    fleet.wait_built("app", &fleet.first).await?;
    Ok(operator)
}

async fn ensure_no_warning(fleet: &Fleet) -> Result<()> {
    let mut events = fleet.events(GIT_REPO, "app").await?;
    events.retain(|event| event["type"] == "Warning");
    ensure!(events.is_empty(), "{events:?}");
    Ok(())
}

#[tokio::test]
async fn a_commit_that_is_withdrawn_during_its_lookup_does_not_stay() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = deployed(&fleet, json!({})).await?;
    // The answers of lookups are made at once, and sent when the gate opens.
    let (open, gate) = watch::channel(false);
    let (count, answers) = watch::channel(0);
    fleet.git.intercept(move |request, backend| {
        let (mut gate, count) = (gate.clone(), count.clone());
        async move {
            let is_lookup = is_git_command(&request, "ls-refs");
            let answer = backend.answer(request).await;
            if is_lookup {
                count.send_modify(|count| *count += 1);
                drop(gate.wait_for(|is_open| *is_open).await);
            }
            answer
        }
    });
    let has_answered = async |lookups| {
        ensure!(*answers.borrow() >= lookups, "fewer");
        Ok(())
    };

    let withdrawn = fleet.push().await?;
    fleet.deliver(&operator, "main", &withdrawn).await?;
    eventually("a lookup", async || has_answered(1).await).await?;
    fleet.show(&fleet.first).await?;
    fleet.deliver(&operator, "main", &fleet.first).await?;
    open.send_replace(true);

    eventually("a later lookup", async || has_answered(2).await).await?;
    settles("the first commit", async || {
        fleet.ensure_bundles(&[("app", &fleet.first)]).await
    })
    .await?;
    fleet.wait_built("app", &fleet.first).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_lagging_remote_is_asked_until_it_shows_the_latest_announced_commit() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = deployed(&fleet, json!({})).await?;
    fleet.let_remote_lag().await?;
    let commits = [fleet.push().await?, fleet.push().await?];
    for commit in &commits {
        fleet.deliver(&operator, "main", commit).await?;
    }
    for commit in &commits {
        fleet.show(commit).await?;
        fleet.wait_built("app", commit).await?;
    }
    fleet.finish().await
}

#[tokio::test]
async fn a_commit_is_awaited_though_the_status_cannot_hold_the_time_of_its_delivery() -> Result<()>
{
    let fleet = Fleet::new().await?;
    // As the CRD of Fleet before 0.15.3 does.
    let _old_schema = Admission::install(&fleet, &["gitrepos/status"], |repo| {
        let path = "/status/lastWebhookTime";
        repo.pointer(path).map_or(Verdict::Allow, |_| {
            Verdict::Change(json!([{"op": "remove", "path": path}]))
        })
    })
    .await?;
    let operator = deployed(&fleet, json!({})).await?;
    fleet.let_remote_lag().await?;
    let commit = fleet.push().await?;
    fleet.deliver(&operator, "main", &commit).await?;
    fleet.wait_lookups(2).await?;
    fleet.show(&commit).await?;
    fleet.wait_built("app", &commit).await?;
    ensure_no_warning(&fleet).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_gitrepo_without_a_branch_hears_only_of_master() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.repository.git(&["checkout", "-b", "master"]).await?;
    fleet.repository.push().await?;
    let operator = deployed(&fleet, json!({"branch": null})).await?;

    fleet.repository.git(&["checkout", "-b", "feature"]).await?;
    let (commit, lookups) = (fleet.push().await?, fleet.git.lookups());
    fleet.deliver(&operator, "feature", &commit).await?;
    consistently("the push is ignored", A_WHILE, async || {
        let repo = fleet.get(GIT_REPO, "app").await?;
        ensure!(repo["status"]["webhookCommit"] != *commit, "it was taken");
        ensure!(fleet.git.lookups() == lookups, "the remote was asked");
        Ok(())
    })
    .await?;

    let merge = ["push", "origin", "feature:master"];
    fleet.repository.git(&merge).await?;
    fleet.deliver(&operator, "master", &commit).await?;
    fleet.wait_built("app", &commit).await?;
    ensure_no_warning(&fleet).await?;
    fleet.finish().await
}

#[tokio::test]
async fn the_deletion_of_the_followed_branch_shows_and_prunes_nothing() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .repository
        .git(&["push", "origin", "main:live"])
        .await?;
    let operator = deployed(&fleet, json!({"branch": "live"})).await?;

    fleet.repository.git(&["push", "origin", ":live"]).await?;
    fleet.deliver(&operator, "live", &"0".repeat(40)).await?;
    let repo = fleet.wait_message("app", "Ready", "False", "live").await?;
    assert_eq!(repo.condition("GitPolling")["status"], "False");
    fleet.ensure_bundles(&[("app", &fleet.first)]).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_delivery_changes_no_spec() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.native().start().await?;
    let spec = json!({"disablePolling": true, "pollingInterval": null});
    let created = fleet.add("app", spec).await?;
    fleet.wait_built("app", &fleet.first).await?;

    let commit = fleet.push().await?;
    fleet.put_webhook_secret().await?;
    fleet.deliver(&operator, "main", &commit).await?;
    let repo = fleet.wait_built("app", &commit).await?;
    assert_eq!(repo["spec"], created["spec"]);
    fleet.finish().await
}
