//! A native build works from caches, which saves requests and must never store an outdated spec.

use std::sync::Arc;

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::proxy::Proxy;
use e2e::{Mark, consistently, eventually};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::fixture::{A_WHILE, Fleet};

#[tokio::test]
async fn a_push_reads_its_bundle_once_and_lists_nothing() -> Result<()> {
    let fleet = Fleet::new().await?;
    let first = fleet.repository.commit(&[("a/app.yaml", "a: 1")]).await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["a"]})).await?;
    fleet.wait_built("app", &first).await?;
    fleet.wait_lookups(2).await?;

    let audit = fleet.audit();
    let second = fleet.repository.commit(&[("a/app.yaml", "a: 2")]).await?;
    fleet.wait_built("app", &second).await?;
    fleet.wait_lookups(2).await?;
    let mut requests = audit.since(Mark::START)?;
    // The GitRepo is read only while the watch lags behind a write, which a busy machine can cause.
    requests.retain(|request| matches!(&*request.resource, "bundles" | "secrets"));
    let verbs: Vec<_> = requests.iter().map(|request| &*request.verb).collect();
    assert_eq!(verbs, ["get", "update"], "{requests:#?}");
    fleet.finish().await
}

#[tokio::test]
async fn a_pause_before_a_push_holds_though_the_watch_has_not_shown_it() -> Result<()> {
    let fleet = Fleet::new().await?;
    let first = fleet.repository.commit(&[("a/app.yaml", "a: 1")]).await?;
    let proxy = Proxy::start(fleet.identity()).await?;
    fleet
        .native()
        .kubeconfig(proxy.kubeconfig())
        .start()
        .await?;
    fleet.add("app", json!({"paths": ["a"]})).await?;
    fleet.wait_built("app", &first).await?;
    fleet.wait_lookups(2).await?;

    proxy.freeze_watches();
    let audit = fleet.audit();
    fleet.edit("app", json!({"paused": true})).await?;
    let second = fleet.repository.commit(&[("a/app.yaml", "a: 2")]).await?;
    fleet.wait_built("app", &second).await?;

    let bundle = fleet.get(BUNDLE, "app-a").await?;
    assert_eq!(bundle["spec"]["paused"], true);
    assert_eq!(
        bundle["metadata"]["generation"], 2,
        "it was stored unpaused first"
    );
    let requests = audit.since(Mark::START)?;
    assert!(
        requests.iter().any(|request| request.code == 409),
        "the cache was not used"
    );
    fleet.finish().await
}

#[tokio::test]
async fn a_new_leader_whose_watch_froze_during_a_build_does_not_store_the_old_spec() -> Result<()> {
    let fleet = Fleet::new().await?;
    let first = fleet.repository.commit(&[("a/app.yaml", "a: 1")]).await?;
    let (leader, proxy) = (
        fleet.native().start().await?,
        Proxy::start(fleet.identity()).await?,
    );
    fleet.add("app", json!({"paths": ["a"]})).await?;
    fleet.wait_built("app", &first).await?;

    let gate = Arc::new(Semaphore::new(0));
    let held = Arc::clone(&gate);
    fleet.git.intercept(move |request, backend| {
        let held = Arc::clone(&held);
        async move {
            if String::from_utf8_lossy(request.body()).contains("command=fetch") {
                drop(held.acquire().await);
            }
            backend.answer(request).await
        }
    });
    let second = fleet.repository.commit(&[("a/app.yaml", "a: 2")]).await?;
    fleet
        .wait_for(GIT_REPO, "app", |repo| repo["status"]["commit"] == second)
        .await?;
    fleet
        .native()
        .kubeconfig(proxy.kubeconfig())
        .start()
        .await?;
    proxy.freeze_watches();
    fleet.edit("app", json!({"paused": true})).await?;
    gate.close();
    fleet.wait_built("app", &second).await?;

    leader.stop().await?;
    eventually("the new leader to try to store", async || {
        let mut exchanges = proxy.exchanges().into_iter();
        ensure!(
            exchanges.any(|each| each.is_for("bundles") && !each.is_list() && !each.is_watch())
        );
        Ok(())
    })
    .await?;
    consistently("the pause", A_WHILE, async || {
        ensure!(fleet.get(BUNDLE, "app-a").await?["spec"]["paused"] == true);
        Ok(())
    })
    .await?;
    fleet.finish().await
}
