//! `--bundle-builder native`: from a commit to Bundles without a Job.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO, SECRET};
use e2e::proxy::{Fault, Proxy};
use e2e::{Launch, Mark, Object, consistently, eventually};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::fixture::{A_WHILE, Fleet, bundle, wait_metric};

const COMMIT: &str = "fleet.cattle.io/commit";
const WITH_VALUES: &str = "helm:\n  chart: .\n  values:\n    password: a-helm-value\n";
const CHART: &str = "name: web\nversion: 1.0.0\n";

impl Fleet {
    pub fn native(&self) -> Launch<'_> {
        self.launch()
            .args(["--bundle-builder=native", "--job-retry-delay=1s"])
    }

    /// Waits until the GitRepo has built `commit`.
    pub async fn wait_built(&self, name: &str, commit: &str) -> Result<Value> {
        let is_built = |repo: &Value| {
            repo["status"]["commit"] == commit
                && repo["status"]["gitJobStatus"] == "Current"
                && repo["status"]["observedGeneration"] == repo["metadata"]["generation"]
        };
        self.wait_for(GIT_REPO, name, is_built).await
    }

    async fn names(&self, kind: e2e::Kind) -> Result<Vec<String>> {
        Ok(self
            .list(kind)
            .await?
            .iter()
            .map(|object| object.name().to_owned())
            .collect())
    }
}

#[tokio::test]
async fn each_commit_changes_only_what_it_must_and_a_restart_nothing() -> Result<()> {
    let fleet = Fleet::new().await?;
    let files = [
        ("a/app.yaml", "a: 1"),
        ("b/app.yaml", "b: 1"),
        ("c/fleet.yaml", WITH_VALUES),
        ("c/Chart.yaml", CHART),
        ("d/app.yaml", "d: 1"),
    ];
    let first = fleet.repository.commit(&files).await?;
    let operator = fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    let repo = fleet.wait_built("app", &first).await?;
    assert_eq!(
        ["Stalled", "Reconciling", "Accepted"].map(|type_| repo.condition(type_).text("/status")),
        ["False", "False", "True"]
    );
    assert_eq!(
        fleet.names(BUNDLE).await?,
        ["app-a", "app-b", "app-c", "app-d"]
    );
    let (values, owner) = (
        fleet.get(SECRET, "app-c").await?,
        fleet.get(BUNDLE, "app-c").await?,
    );
    assert_eq!(
        values["metadata"]["ownerReferences"][0]["uid"],
        owner["metadata"]["uid"]
    );
    assert_eq!(
        fleet.secret_data("app-c").await?["values.yaml"],
        r#"{"password":"a-helm-value"}"#
    );
    assert_eq!(owner.text("/spec/valuesHash").len(), 64);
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

    fleet.repository.git(&["rm", "-r", "d"]).await?;
    let second = fleet
        .repository
        .commit(&[
            ("a/app.yaml", "a: 2"),
            ("c/fleet.yaml", "helm:\n  chart: .\n"),
        ])
        .await?;
    fleet.wait_built("app", &second).await?;
    let bundles = fleet.list(BUNDLE).await?;
    let generations: Vec<_> = bundles
        .iter()
        .map(|bundle| json!([bundle.name(), bundle["metadata"]["generation"]]))
        .collect();
    assert_eq!(
        json!(generations),
        json!([["app-a", 2], ["app-b", 1], ["app-c", 2]])
    );
    assert!(
        bundles
            .iter()
            .all(|bundle| bundle["metadata"]["labels"][COMMIT] == *second)
    );
    assert_eq!(
        bundles[0]["spec"]["resources"],
        json!([{"name": "app.yaml", "content": "a: 2"}])
    );
    assert!(fleet.names(SECRET).await?.is_empty());

    fleet.wait_lookups(5).await?;
    let (mark, fetches) = (Mark::now(), fleet.git.fetches());
    operator.restart().await?;
    fleet.wait_lookups(3).await?;
    let writes = fleet.writes_since(mark)?;
    assert!(
        writes.is_empty() && fleet.git.fetches() == fetches,
        "{writes:#?}"
    );
    assert_eq!(fleet.jobs_created()?, 0);
    fleet.finish().await
}

#[tokio::test]
async fn a_failed_build_names_its_cause_and_changes_nothing() -> Result<()> {
    let fleet = Fleet::new().await?;
    let good = fleet
        .repository
        .commit(&[("a/app.yaml", "a: 1"), ("b/app.yaml", "b: 1")])
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["a", "b"]})).await?;
    fleet.wait_built("app", &good).await?;
    let before = fleet.list(BUNDLE).await?;

    fleet
        .repository
        .commit(&[
            ("a/app.yaml", "a: 2"),
            ("b/fleet.yaml", "namespace: ok\nhelm: [\n"),
        ])
        .await?;
    let repo = fleet
        .wait_message("app", "Stalled", "True", "b/fleet.yaml:")
        .await?;
    assert_eq!(repo["status"]["gitJobStatus"], "Failed");
    assert_eq!(fleet.list(BUNDLE).await?, before);

    let mended = fleet
        .repository
        .commit(&[("b/fleet.yaml", "namespace: ok\n")])
        .await?;
    assert_eq!(
        fleet.wait_built("app", &mended).await?.condition("Stalled")["status"],
        "False"
    );
    fleet.finish().await
}

#[tokio::test]
async fn what_belongs_to_others_is_neither_overwritten_nor_deleted() -> Result<()> {
    let fleet = Fleet::new().await?;
    let theirs = fleet.create(bundle("taken", "another")).await?;
    let credential = fleet
        .put_secret("app-a", &[("password", "somebody's password")])
        .await?;
    fleet
        .repository
        .commit(&[
            ("a/app.yaml", "a: 1"),
            ("b/fleet.yaml", "name: taken\n"),
            ("b/app.yaml", "b: 1"),
        ])
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["a", "b"]})).await?;
    fleet
        .wait_message(
            "app",
            "Stalled",
            "True",
            "/taken already exists and belongs to someone else",
        )
        .await?;
    assert_eq!(fleet.list(BUNDLE).await?, [theirs]);

    // The build is retried, so freeing the name is enough. A Bundle without values ignores a Secret
    // of the same name.
    fleet.delete(BUNDLE, "taken").await?;
    fleet.wait_status("app", "gitJobStatus", "Current").await?;
    assert_eq!(fleet.names(BUNDLE).await?, ["app-a", "taken"]);

    fleet
        .repository
        .commit(&[("a/fleet.yaml", WITH_VALUES), ("a/Chart.yaml", CHART)])
        .await?;
    fleet
        .wait_message(
            "app",
            "Stalled",
            "True",
            "/app-a already exists and belongs to someone else",
        )
        .await?;
    assert_eq!(fleet.get(SECRET, "app-a").await?, credential);
    assert_eq!(
        fleet.get(BUNDLE, "app-a").await?["metadata"]["generation"],
        1
    );
    fleet.finish().await
}

#[tokio::test]
async fn one_fetch_serves_all_with_the_same_credential_and_no_other() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.git.require_basic_auth("deploy", "the right password");
    fleet
        .put_basic_auth("right", "deploy", "the right password")
        .await?;
    fleet
        .put_basic_auth("wrong", "deploy", "a wrong password")
        .await?;
    fleet.native().start().await?;
    let names: Vec<_> = (0..10).map(|n| format!("app{n}")).collect();
    for name in &names {
        fleet
            .add(name, json!({"clientSecretName": "right"}))
            .await?;
    }
    for name in &names {
        fleet.wait_built(name, &fleet.first).await?;
    }
    assert_eq!(fleet.git.fetches(), 1);

    // A pinned commit needs no lookup, so only the fetch stands between it and the cached tree.
    fleet
        .add(
            "intruder",
            json!({"clientSecretName": "wrong", "revision": fleet.first}),
        )
        .await?;
    fleet
        .wait_message("intruder", "Stalled", "True", "authentication failed")
        .await?;
    assert_eq!(fleet.names(BUNDLE).await?, names);
    fleet.finish().await
}

#[tokio::test]
async fn a_slow_build_never_overwrites_a_later_commit() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (gate, slow) = (Arc::new(Semaphore::new(0)), fleet.first.clone());
    let held = Arc::clone(&gate);
    fleet.git.intercept(move |request, backend| {
        let (is_slow, held) = (
            String::from_utf8_lossy(request.body()).contains(&slow),
            Arc::clone(&held),
        );
        async move {
            if is_slow {
                drop(held.acquire().await);
            }
            backend.answer(request).await
        }
    });
    fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    eventually("the first fetch", async || {
        (fleet.git.fetches() == 1).then_some(()).context("none")
    })
    .await?;
    let repo = fleet
        .wait_status("app", "gitJobStatus", "InProgress")
        .await?;
    assert_eq!(repo.condition("Reconciling")["status"], "True");

    let later = fleet
        .repository
        .commit(&[("app.yaml", "later: true")])
        .await?;
    fleet.wait_built("app", &later).await?;
    gate.add_permits(1);
    consistently("the later commit", A_WHILE, async || {
        ensure!(fleet.get(BUNDLE, "app").await?["metadata"]["labels"][COMMIT] == *later);
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_bundle_that_the_cache_has_not_seen_is_pruned() -> Result<()> {
    let fleet = Fleet::new().await?;
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n";
    let first = fleet
        .repository
        .commit(&[("old/app.yaml", manifest), ("new/other.yaml", "a: 1")])
        .await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    proxy.inject(|exchange| {
        (exchange.is_watch() && exchange.is_for("bundles"))
            .then_some(Fault::Delay(Duration::from_hours(1)))
    });
    fleet
        .native()
        .kubeconfig(proxy.kubeconfig())
        .start()
        .await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    fleet.wait_built("app", &first).await?;

    fleet.repository.git(&["mv", "old/app.yaml", "new"]).await?;
    fleet
        .wait_built("app", &fleet.repository.commit(&[]).await?)
        .await?;
    assert_eq!(fleet.names(BUNDLE).await?, ["app-new"]);
    fleet.finish().await
}

#[tokio::test]
async fn a_bundle_that_changes_between_the_check_and_the_write_is_read_again() -> Result<()> {
    let fleet = Fleet::new().await?;
    let first = fleet
        .repository
        .commit(&[("a/app.yaml", "a: 1"), ("b/app.yaml", "b: 1")])
        .await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    fleet
        .native()
        .kubeconfig(proxy.kubeconfig())
        .start()
        .await?;
    fleet.add("app", json!({"paths": ["*"]})).await?;
    fleet.wait_built("app", &first).await?;

    let mark = Mark::now();
    proxy.inject_first(1, Fault::Refuse(409), |exchange| {
        exchange.is_work() && exchange.is_for("app-b")
    });
    fleet
        .wait_built("app", &fleet.repository.commit(&[]).await?)
        .await?;
    proxy.wait_faults(1).await?;
    let writes = fleet
        .requests_since(mark)?
        .into_iter()
        .filter(|request| request.verb == "update" && request.name == "app-a");
    assert_eq!(writes.count(), 1, "the other Bundle was written again");
    fleet.finish().await
}
