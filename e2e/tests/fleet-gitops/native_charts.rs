//! Charts that the operator downloads for a GitRepo.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use e2e::charts::ChartServer;
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::{Object, web};
use serde_json::json;

use crate::fixture::Fleet;

/// A server with one chart, and a commit that uses it.
async fn with_chart(fleet: &Fleet) -> Result<(ChartServer, String)> {
    let charts = ChartServer::start().await?;
    charts
        .publish(&[charts.package("web", "1.2.0").await?])
        .await?;
    let settings = format!(
        "helm:\n  repo: {}\n  chart: web\n  version: ^1\n",
        charts.url()
    );
    let commit = fleet
        .repository
        .commit(&[("fleet.yaml", &settings)])
        .await?;
    Ok((charts, commit))
}

#[tokio::test]
async fn a_chart_server_that_fails_twice_is_retried_unaided() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (charts, commit) = with_chart(&fleet).await?;
    let requests = AtomicUsize::new(0);
    charts.intercept(move |_| {
        (requests.fetch_add(1, Ordering::Relaxed) < 2).then(|| web::response(503, ""))
    });
    fleet.native().start().await?;
    fleet.add("app", json!({})).await?;

    let repo = fleet.wait_built("app", &commit).await?;
    assert_eq!(repo.condition("Stalled")["status"], "False");
    assert!(
        fleet
            .wait_event(GIT_REPO, "app", "JobFailed")
            .await?
            .text("/note")
            .contains("503")
    );
    let bundle = fleet.get(BUNDLE, "app").await?;
    assert!(
        bundle
            .items("/spec/resources")
            .iter()
            .any(|file| file.text("/name").ends_with("/web/Chart.yaml"))
    );
    fleet.finish().await
}

#[tokio::test]
async fn a_cached_chart_serves_its_credential_alone() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (charts, commit) = with_chart(&fleet).await?;
    charts.allow_login("reader", "the chart password");
    fleet
        .put_secret(
            "helm",
            &[("username", "reader"), ("password", "the chart password")],
        )
        .await?;
    fleet.native().start().await?;
    for name in ["first", "second"] {
        fleet
            .add(
                name,
                json!({"helmSecretName": "helm", "helmRepoURLRegex": "http://127.0.0.1:[0-9]+"}),
            )
            .await?;
        fleet.wait_built(name, &commit).await?;
    }
    assert_eq!(charts.downloads(), 1);

    fleet.add("anonymous", json!({})).await?;
    fleet
        .wait_status("anonymous", "gitJobStatus", "Failed")
        .await?;
    assert!(fleet.find(BUNDLE, "anonymous").await?.is_none());

    // A changed Secret is a trigger, and its new content is what counts.
    fleet
        .put_secret(
            "helm",
            &[("username", "reader"), ("password", "a stale password")],
        )
        .await?;
    fleet.wait_status("first", "gitJobStatus", "Failed").await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_silent_chart_host_holds_up_only_its_own_gitrepos() -> Result<()> {
    let fleet = Fleet::new().await?;
    let silent = web::Server::start(|_| std::future::pending()).await?;
    let settings = format!("helm:\n  repo: {}\n  chart: web\n", silent.url());
    let files = [
        ("stuck/fleet.yaml", settings.as_str()),
        ("plain/app.yaml", "a: 1"),
    ];
    let commit = fleet.repository.commit(&files).await?;
    fleet.native().start().await?;
    // More than may build at once.
    for name in (0..20).map(|n| format!("stuck{n}")) {
        fleet.add(&name, json!({"paths": ["stuck"]})).await?;
        fleet
            .wait_status(&name, "gitJobStatus", "InProgress")
            .await?;
    }
    fleet.add("plain", json!({"paths": ["plain"]})).await?;
    fleet.wait_built("plain", &commit).await?;
    assert!(!silent.requests().is_empty());
    fleet.finish().await
}
