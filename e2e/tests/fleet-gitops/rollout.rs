//! The status that sums up Bundles and BundleDeployments.

use anyhow::Result;
use e2e::Object;
use e2e::kinds::{BUNDLE, BUNDLE_DEPLOYMENT, GIT_REPO};
use serde_json::{Value, json};

use crate::fixture::{Fleet, bundle, report_deployment, wait_metric};
use crate::restrictions::{RESTRICTION, rule};

fn shows(ready: &str) -> impl Fn(&Value) -> bool {
    move |repo| repo["status"]["display"]["readyBundleDeployments"] == ready
}

#[tokio::test]
async fn status_and_gauges_follow_the_clusters_even_once_the_gitrepo_is_refused() -> Result<()> {
    let fleet = Fleet::new().await?;
    let clusters = fleet.extra_namespace("clusters").await?;
    let operator = fleet.start().await?;
    fleet.add("app", json!({"paths": ["a", "b"]})).await?;

    let web =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"});
    let healthy = json!({"ready": true, "nonModified": true, "resources": [web], "resourceCounts": {"desiredReady": 1, "ready": 1}});
    let mut missing = web.clone();
    missing["missing"] = json!(true);
    let drifted = json!({"ready": true, "resources": [web], "modifiedStatus": [missing], "resourceCounts": {"desiredReady": 1, "missing": 1}});
    report_deployment(&clusters, fleet.namespace(), "east", healthy.clone()).await?;
    report_deployment(&clusters, fleet.namespace(), "west", drifted).await?;
    report_deployment(&clusters, "another-namespace", "unrelated", healthy).await?;
    fleet.deploy("app", &fleet.first).await?;

    let repo = fleet
        .wait_for(GIT_REPO, "app", |repo| {
            shows("1/2")(repo) && repo["status"]["display"]["state"] == "Modified"
        })
        .await?;
    assert_eq!(
        repo.condition("Ready")["message"],
        "Modified(1) [Bundle west]; deployment.apps shop/web missing"
    );
    assert_eq!(
        repo["status"]["resources"][0]["perClusterState"],
        json!({"ready": ["fleet-default/east"], "missing": ["fleet-default/west"]})
    );
    assert_eq!(
        repo["status"]["perClusterResourceCounts"]["fleet-default/west"]["missing"],
        1
    );
    wait_metric(
        &operator,
        "fleet_gitrepo_resources_missing",
        "app",
        Some(1.0),
    )
    .await?;
    let labels = [("name", "app")];
    let metrics = operator.metrics().await?;
    assert_eq!(
        metrics.value("fleet_gitrepo_desired_ready_clusters", &labels),
        Some(2.0)
    );
    let controller = [("controller", "gitrepo")];
    assert!(
        !metrics
            .samples("controller_runtime_reconcile_total", &controller)
            .is_empty()
    );

    fleet
        .apply(rule(
            RESTRICTION,
            json!({"allowedRepoPatterns": ["/elsewhere/"]}),
        ))
        .await?;
    fleet
        .wait_condition(GIT_REPO, "app", "Accepted", "False")
        .await?;
    clusters.delete(BUNDLE_DEPLOYMENT, "west").await?;
    let repo = fleet.wait_for(GIT_REPO, "app", shows("1/1")).await?;
    assert_eq!(repo.condition("Ready")["status"], "False");
    assert!(repo["status"]["perClusterResourceCounts"]["fleet-default/west"].is_null());
    assert_eq!(
        repo["status"]["summary"],
        json!({"desiredReady": 1, "ready": 1})
    );
    wait_metric(
        &operator,
        "fleet_gitrepo_resources_missing",
        "app",
        Some(0.0),
    )
    .await?;

    // A refusal is shown before anything else.
    fleet
        .apply(rule(RESTRICTION, json!({"allowedRepoPatterns": []})))
        .await?;
    fleet.create(bundle("app-web", "app")).await?;
    let conditions = json!([{"type": "Ready", "status": "False", "message": "targeting error"}]);
    fleet
        .patch_status(BUNDLE, "app-web", json!({"conditions": conditions}))
        .await?;
    fleet
        .wait_message("app", "Ready", "False", "targeting error")
        .await?;
    fleet.finish().await
}
