//! What a stranger who reaches the operator's listeners can do and see.

use anyhow::{Result, ensure};
use e2e::kinds::GIT_REPO;
use e2e::{consistently, web};
use serde_json::json;

use crate::fixture::{A_WHILE, Fleet, wait_metric};
use crate::webhook::{github, push_body};

#[tokio::test]
async fn an_unsigned_delivery_deploys_nothing_unless_that_is_allowed() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.native().start().await?;
    let spec = json!({"disablePolling": true, "pollingInterval": null});
    fleet.add("app", spec).await?;
    fleet.wait_built("app", &fleet.first).await?;

    let (held_back, lookups) = (fleet.push().await?, fleet.git.lookups());
    let body = push_body(&fleet, "refs/heads/main", &held_back);
    for token in [None, Some("a guess")] {
        assert_eq!(github(&operator, &body, token).await?, 401);
    }
    consistently("the commit is held back", A_WHILE, async || {
        let repo = fleet.get(GIT_REPO, "app").await?;
        ensure!(!repo.to_string().contains(&held_back), "{repo}");
        ensure!(fleet.git.lookups() == lookups, "the remote was asked");
        fleet.ensure_bundles(&[("app", &fleet.first)]).await
    })
    .await?;

    operator.stop().await?;
    let launch = fleet.native().arg("--allow-unsigned-webhooks");
    let operator = launch.start().await?;
    // A start causes a lookup, which must not be what finds the next commit.
    fleet.wait_built("app", &held_back).await?;
    let commit = fleet.push().await?;
    let body = push_body(&fleet, "refs/heads/main", &commit);
    assert_eq!(github(&operator, &body, None).await?, 200);
    fleet.wait_built("app", &commit).await?;
    fleet.finish().await
}

#[tokio::test]
async fn the_metrics_name_no_repository_branch_or_path() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (branch, path) = ("unannounced-product", "customer-list");
    fleet.repository.git(&["checkout", "-b", branch]).await?;
    let file = (&*format!("{path}/app.yaml"), "a: 1");
    let commit = fleet.repository.commit(&[file]).await?;
    let operator = fleet.native().start().await?;
    let spec = json!({"branch": branch, "paths": [path]});
    fleet.add("app", spec).await?;
    fleet.wait_built("app", &commit).await?;
    wait_metric(&operator, "fleet_gitrepo_ready_clusters", "app", Some(0.0)).await?;

    let url = format!("{}/metrics", operator.metrics_url());
    let page = web::get(&url).await?.success()?.text();
    for private in ["app.git", branch, path, "repo=", "branch=", "paths="] {
        let line = page.lines().find(|line| line.contains(private));
        assert_eq!(line, None);
    }
    fleet.finish().await
}
