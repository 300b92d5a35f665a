//! A GitRepo between its creation and its remote's first answer.

use std::sync::Arc;

use anyhow::{Context, Result};
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::proxy::Proxy;
use e2e::{Mark, Object, eventually};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::fixture::{Fleet, arguments, bundle};

async fn wait_for_lookup(fleet: &Fleet) -> Result<()> {
    let asked = async || fleet.git.requests().pop().context("none yet");
    eventually("the lookup", asked).await.map(drop)
}

#[tokio::test]
async fn a_new_gitrepo_is_not_written_to_before_its_remote_answers() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .git
        .intercept(async |_, _| std::future::pending().await);
    fleet.start().await?;
    let mark = Mark::now();
    fleet.add("app", json!({})).await?;
    wait_for_lookup(&fleet).await?;

    fleet.delete(GIT_REPO, "app").await?;
    fleet.wait_gone(GIT_REPO, "app").await?;
    assert_eq!(fleet.writes_since(mark)?.len(), 0);
    fleet.finish().await
}

/// Leaves the operator with a copy of the new GitRepo "app" that no watch will update. Its lookup
/// is answered once the gate is closed.
async fn frozen_before_lookup(fleet: &Fleet) -> Result<(Proxy, Arc<Semaphore>)> {
    let gate = Arc::new(Semaphore::new(0));
    let held = Arc::clone(&gate);
    fleet.git.intercept(move |request, backend| {
        let held = Arc::clone(&held);
        async move {
            drop(held.acquire().await);
            backend.answer(request).await
        }
    });
    let proxy = Proxy::start(fleet.identity()).await?;
    let launch = fleet.launch().kubeconfig(proxy.kubeconfig());
    launch.start().await?;
    fleet.add("app", json!({})).await?;
    wait_for_lookup(fleet).await?;
    proxy.freeze_watches();
    Ok((proxy, gate))
}

#[tokio::test]
async fn a_job_is_for_the_latest_spec_though_the_cache_has_an_older_one() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (_proxy, gate) = frozen_before_lookup(&fleet).await?;
    fleet.edit("app", json!({"paths": ["other"]})).await?;
    gate.close();
    let job = fleet.wait_job("app", &fleet.first).await?;
    assert!(arguments(&job, "containers").ends_with(" other"), "{job}");
    fleet.stays_at_jobs(1).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_deleted_gitrepo_that_is_still_cached_gets_no_job_and_no_event() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (_proxy, gate) = frozen_before_lookup(&fleet).await?;
    fleet.delete(GIT_REPO, "app").await?;
    gate.close();
    fleet.stays_at_jobs(0).await?;
    assert_eq!(fleet.events(GIT_REPO, "app").await?, [] as [Value; 0]);
    fleet.finish().await
}

#[tokio::test]
async fn a_restored_gitrepo_takes_its_bundles_along_even_before_its_remote_answers() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .git
        .intercept(async |_, _| std::future::pending().await);
    fleet
        .put_config_map("fleet-controller", "config", "gitClientTimeout: 1h")
        .await?;
    fleet.create(bundle("app-web", "app")).await?;
    fleet.add("app", json!({})).await?;
    fleet.start().await?;
    let is_held = |repo: &Value| !repo.items("/metadata/finalizers").is_empty();
    fleet.wait_for(GIT_REPO, "app", is_held).await?;

    fleet.delete(GIT_REPO, "app").await?;
    fleet.wait_gone(BUNDLE, "app-web").await?;
    fleet.finish().await
}
