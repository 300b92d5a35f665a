//! Storing Bundles while other things happen to them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO, SECRET};
use e2e::proxy::{Fault, Proxy};
use e2e::{Object, Signal, consistently, eventually};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::admission::{Admission, Verdict};
use super::support::{CHART, COMMIT, commit_of, is_git_command, settles};
use crate::fixture::{A_WHILE, Fleet, SHARD, bundle};

#[tokio::test]
async fn a_shard_that_lost_a_gitrepo_halfway_through_a_commit_leaves_the_next_intact() -> Result<()>
{
    let fleet = Fleet::new().await?;
    let paths: Vec<_> = (0..20).map(|n| format!("d{n:02}/app.yaml")).collect();
    let files: Vec<_> = paths.iter().map(|path| (&**path, "a: 1")).collect();
    let first = fleet.repository.commit(&files).await?;
    let (proxy, west) = (
        Proxy::start(fleet.identity()).await?,
        format!("{}-west", fleet.namespace()),
    );
    // Without leader election, the frozen operator does not exit over a lost Lease.
    let old = fleet.native().arg("--leader-elect=false");
    let old = old.kubeconfig(proxy.kubeconfig()).start().await?;
    let new = fleet.native().arg(format!("--shard-id={west}"));
    new.start().await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    fleet.wait_built("app", &first).await?;

    proxy.inject(|call| {
        (call.is_work() && call.is_for("bundles"))
            .then_some(Fault::Delay(Duration::from_millis(500)))
    });
    fleet.push().await?;
    proxy.wait_faults(1).await?;
    old.signal(Signal::STOP)?;
    proxy.heal();
    let relabelled = json!({"metadata": {"labels": {SHARD: west}}});
    fleet.patch(GIT_REPO, "app", relabelled).await?;
    let added = [("d20/app.yaml", "a: 1")];
    let last = fleet.repository.commit(&added).await?;
    fleet.wait_built("app", &last).await?;
    old.signal(Signal::CONT)?;

    let names: Vec<_> = (0..=20).map(|n| format!("app-d{n:02}")).collect();
    let expected: Vec<_> = names.iter().map(|name| (&**name, &*last)).collect();
    settles("21 Bundles at the last commit", async || {
        fleet.ensure_bundles(&expected).await
    })
    .await?;
    fleet.wait_built("app", &last).await?;
    fleet.finish().await
}

#[tokio::test]
async fn what_is_deleted_or_put_at_another_commit_comes_back() -> Result<()> {
    let fleet = Fleet::new().await?;
    let commit = fleet.repository.commit(&CHART).await?;
    let operator = fleet.native().start().await?;
    // No lookup may be needed to notice.
    let spec = json!({"paths": ["chart"], "pollingInterval": "1h"});
    fleet.add("app", spec).await?;
    fleet.wait_built("app", &commit).await?;
    let spec = fleet.get(BUNDLE, "app-chart").await?["spec"].take();
    let values = fleet.secret_data("app-chart").await?;
    let is_whole = async || {
        let bundle = fleet.get(BUNDLE, "app-chart").await?;
        ensure!(
            commit_of(&bundle) == commit && bundle["spec"] == spec,
            "{bundle}"
        );
        let owner = &fleet.get(SECRET, "app-chart").await?["metadata"]["ownerReferences"][0];
        ensure!(owner["uid"] == bundle["metadata"]["uid"], "{owner}");
        ensure!(fleet.secret_data("app-chart").await? == values);
        Ok(())
    };

    fleet.delete(BUNDLE, "app-chart").await?;
    eventually("the Bundle to come back", is_whole).await?;
    let event = fleet.wait_event(GIT_REPO, "app", "BundleRestored").await?;
    assert_eq!(event["type"], "Normal");

    fleet.delete(SECRET, "app-chart").await?;
    eventually("the values to come back", is_whole).await?;

    let outdated =
        json!({"metadata": {"labels": {COMMIT: fleet.first}}, "spec": {"resources": []}});
    fleet.patch(BUNDLE, "app-chart", outdated).await?;
    eventually("the commit to come back", is_whole).await?;

    for kind in [BUNDLE, SECRET] {
        fleet.wait_built("app", &commit).await?;
        operator.stop().await?;
        fleet.delete(kind, "app-chart").await?;
        operator.restart().await?;
        eventually(&format!("a restart to restore the {}", kind.kind), is_whole).await?;
    }
    fleet.finish().await
}

#[tokio::test]
async fn a_hand_edit_of_a_spec_stays_until_the_next_build() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    let edit = json!({"spec": {"serviceAccount": "by-hand"}});
    let edited = fleet.patch(BUNDLE, "app", edit).await?;
    fleet.wait_lookups(2).await?;
    operator.restart().await?;
    fleet.wait_lookups(2).await?;
    assert_eq!(fleet.get(BUNDLE, "app").await?, edited);

    fleet.wait_built("app", &fleet.push().await?).await?;
    let bundle = fleet.get(BUNDLE, "app").await?;
    assert_eq!(bundle["spec"]["serviceAccount"], Value::Null);
    fleet.finish().await
}

#[tokio::test]
async fn commits_are_deployed_though_each_is_overtaken_during_its_fetch() -> Result<()> {
    let fleet = Fleet::new().await?;
    // A fetch is answered once its commit is in this list.
    let (answerable, gate) = watch::channel(vec![fleet.first.clone()]);
    fleet.git.intercept(move |request, backend| {
        let mut gate = gate.clone();
        async move {
            if is_git_command(&request, "fetch") {
                let wants = String::from_utf8_lossy(request.body()).into_owned();
                let is_open = |commits: &Vec<String>| {
                    commits
                        .iter()
                        .any(|commit| wants.contains(&format!("want {commit}")))
                };
                drop(gate.wait_for(is_open).await);
            }
            backend.answer(request).await
        }
    });
    fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &fleet.first).await?;

    let mut pushed = Vec::new();
    for _ in 0..4 {
        let commit = fleet.push().await?;
        fleet.wait_status("app", "pollingCommit", &commit).await?;
        pushed.push(commit);
    }
    let (last, overtaken) = (&pushed[3], &pushed[..3]);
    answerable.send_modify(|commits| commits.extend_from_slice(overtaken));
    let is_overtaken = |bundle: &Value| overtaken.iter().any(|commit| commit == commit_of(bundle));
    fleet.wait_for(BUNDLE, "app", is_overtaken).await?;
    let status = fleet.get(GIT_REPO, "app").await?["status"].take();
    assert_ne!(status["gitJobStatus"], "Current", "{status}");

    answerable.send_modify(|commits| commits.push(last.clone()));
    fleet.wait_built("app", last).await?;
    fleet.ensure_bundles(&[("app", last)]).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_status_write_that_meets_a_conflict_causes_no_second_build() -> Result<()> {
    let fleet = Fleet::new().await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    let mut is_refused = false;
    proxy.inject(move |call| {
        let is_status = call.is_work() && call.path.ends_with("/app/status");
        is_refused ^= is_status;
        (is_status && is_refused).then_some(Fault::Refuse(409))
    });
    let launch = fleet.native().kubeconfig(proxy.kubeconfig());
    let operator = launch.start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    for _ in 0..2 {
        fleet.wait_built("app", &fleet.push().await?).await?;
    }

    settles("one build for each of three commits", async || {
        let mut events = fleet.events(GIT_REPO, "app").await?;
        events.retain(|event| event["reason"] == "BundlesBuilt");
        ensure!(events.len() == 3, "{events:?}");
        let metrics = operator.metrics().await?;
        let builds = metrics.value("fleet_gitjobs_created_success_total", &[("name", "app")]);
        ensure!(builds == Some(3.0), "{builds:?} builds");
        Ok(())
    })
    .await?;
    fleet.finish().await
}

/// `web` and `db` are deployed. Then a commit edits `web`, and `change` leaves `path` without files.
async fn keeps_the_bundle_of_an_empty_path(
    path: &str,
    change: impl AsyncFnOnce(&Fleet) -> Result<()>,
) -> Result<()> {
    let fleet = Fleet::new().await?;
    let files = [("web/app.yaml", "a: 1"), ("db/app.yaml", "a: 1")];
    let first = fleet.repository.commit(&files).await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["web", "db"]})).await?;
    fleet.wait_built("app", &first).await?;

    change(&fleet).await?;
    let second = fleet.repository.commit(&[("web/app.yaml", "a: 2")]).await?;
    let expected = [("app-db", &*first), ("app-web", &*second)];
    settles("web to be updated and db to stay", async || {
        fleet.ensure_bundles(&expected).await
    })
    .await?;
    let repo = fleet.wait_message("app", "Ready", "False", path).await?;
    let stalled = repo.condition("Stalled");
    assert_eq!(
        [&stalled["status"], &stalled["reason"]],
        ["True", "PathNotFound"]
    );
    assert!(stalled.text("/message").contains(path), "{stalled}");
    assert_ne!(repo["status"]["gitJobStatus"], "Current");

    // Only taking the path out of the spec says that its Bundle is no longer wanted.
    fleet.edit("app", json!({"paths": ["web"]})).await?;
    fleet.wait_built("app", &second).await?;
    fleet.ensure_bundles(&[("app-web", &second)]).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_removed_path_keeps_its_bundle_and_holds_up_no_other() -> Result<()> {
    keeps_the_bundle_of_an_empty_path("db", async |fleet| {
        fleet.repository.git(&["rm", "-r", "db"]).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_path_that_became_a_symbolic_link_keeps_its_bundle() -> Result<()> {
    keeps_the_bundle_of_an_empty_path("db", async |fleet| {
        fleet.repository.git(&["mv", "db", "elsewhere"]).await?;
        let top = ["rev-parse", "--show-toplevel"];
        let link = Path::new(&fleet.repository.git(&top).await?).join("db");
        Ok(std::os::unix::fs::symlink("elsewhere", link)?)
    })
    .await
}

#[tokio::test]
async fn a_path_that_became_a_hidden_directory_keeps_its_bundle() -> Result<()> {
    keeps_the_bundle_of_an_empty_path(".db", async |fleet| {
        fleet.repository.git(&["mv", "db", ".db"]).await?;
        let spec = json!({"paths": ["web", ".db"]});
        fleet.edit("app", spec).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_default_that_the_server_adds_is_no_difference() -> Result<()> {
    let fleet = Fleet::new().await?;
    // As the CRD of Fleet 0.16 does.
    let _defaults = Admission::install(&fleet, &["bundles"], |_| {
        let path = "/spec/targetCustomizationMode";
        Verdict::Change(json!([{"op": "add", "path": path, "value": "FirstMatch"}]))
    })
    .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    let stored = fleet.get(BUNDLE, "app").await?;

    fleet.edit("app", json!({"pollingInterval": "2s"})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    consistently("the same build changes no Bundle", A_WHILE, async || {
        let now = fleet.get(BUNDLE, "app").await?;
        ensure!(now == stored, "{stored} became {now}");
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_job_brings_back_a_bundle_that_was_deleted() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.launch().arg("--bundle-builder=job").start().await?;
    fleet.add("app", json!({"pollingInterval": "1h"})).await?;
    let mut stored = bundle("app-web", "app");
    stored["metadata"]["labels"][COMMIT] = fleet.first.clone().into();
    fleet.wait_job("app", &fleet.first).await?;
    fleet.create(stored.clone()).await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet.delete(BUNDLE, "app-web").await?;
    fleet.wait_event(GIT_REPO, "app", "BundleRestored").await?;
    fleet.wait_job("app", &fleet.first).await?;
    fleet.create(stored).await?;
    fleet.deploy("app", &fleet.first).await?;
    fleet.stays_at_jobs(2).await?;
    fleet.finish().await
}

#[tokio::test]
async fn bundles_follow_their_gitrepo_to_another_shard_without_a_push() -> Result<()> {
    let fleet = Fleet::new().await?;
    let commit = fleet.repository.commit(&CHART).await?;
    let west = format!("{}-west", fleet.namespace());
    fleet.native().start().await?;
    fleet
        .native()
        .arg(format!("--shard-id={west}"))
        .start()
        .await?;
    fleet.add("app", json!({"paths": ["chart"]})).await?;
    fleet.wait_built("app", &commit).await?;

    let relabelled = json!({"metadata": {"labels": {SHARD: west}}});
    fleet.patch(GIT_REPO, "app", relabelled).await?;
    for kind in [BUNDLE, SECRET] {
        let has_moved = |object: &Value| object["metadata"]["labels"][SHARD] == *west;
        fleet.wait_for(kind, "app-chart", has_moved).await?;
    }
    fleet.wait_built("app", &commit).await?;
    assert_eq!(
        fleet.get(BUNDLE, "app-chart").await?["metadata"]["generation"],
        1
    );
    fleet.finish().await
}

#[tokio::test]
async fn a_bundle_that_was_lost_before_a_takeover_comes_back() -> Result<()> {
    let fleet = Fleet::new().await?;
    let files = [("a/app.yaml", "a: 1"), ("b/app.yaml", "b: 1")];
    let commit = fleet.repository.commit(&files).await?;
    let operator = fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    let mut status = fleet.wait_built("app", &commit).await?["status"].take();
    operator.stop().await?;

    // Fleet's own controller keeps no record of what it stored.
    let conditions = status["conditions"].as_array_mut().expect("conditions");
    conditions.retain(|condition| condition["type"] != "BundlesStored");
    fleet.patch_status(GIT_REPO, "app", status).await?;
    fleet.delete(BUNDLE, "app-a").await?;
    let kept = fleet.get(BUNDLE, "app-b").await?;

    fleet.native().start().await?;
    fleet.wait_event(GIT_REPO, "app", "BundleRestored").await?;
    fleet
        .ensure_bundles(&[("app-a", &*commit), ("app-b", &*commit)])
        .await?;
    assert_eq!(fleet.get(BUNDLE, "app-b").await?, kept);
    fleet.finish().await
}
