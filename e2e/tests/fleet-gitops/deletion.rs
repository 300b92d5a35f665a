//! What goes with a GitRepo, and what never holds it up.

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO, JOB, NAMESPACE, ROLE};
use e2e::{Kind, Mark, Object, consistently, eventually};
use serde_json::{Value, json};

use crate::fixture::{A_WHILE, API_VERSION, Fleet, bundle, wait_metric};
use crate::restrictions::{RESTRICTION, rule};

pub const IMAGE_SCAN: Kind = Kind::new(API_VERSION, "ImageScan");

pub fn image_scan(name: &str, gitrepo: &str) -> Value {
    let spec = json!({"gitrepoName": gitrepo, "image": "app", "interval": "1m"});
    json!({"apiVersion": API_VERSION, "kind": "ImageScan", "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn a_gitrepo_goes_after_its_job_bundles_and_image_scans_and_takes_its_series() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet
        .launch()
        .env("IMAGESCAN_ENABLED", "true")
        .start()
        .await?;
    fleet.add("app", json!({})).await?;
    let job = fleet.wait_job("app", &fleet.first).await?;
    assert_eq!(
        fleet.get(ROLE, "git-app").await?["rules"][0]["resources"],
        json!(["bundles", "imagescans"])
    );
    wait_metric(&operator, "fleet_gitrepo_ready_clusters", "app", Some(0.0)).await?;

    let mut held = bundle("app-web", "app");
    held["metadata"]["finalizers"] = json!(["example.com/uninstalling"]);
    for object in [
        held,
        bundle("other-web", "other"),
        image_scan("ours", "app"),
        image_scan("theirs", "other"),
    ] {
        fleet.create(object).await?;
    }

    fleet.delete(GIT_REPO, "app").await?;
    fleet
        .wait_for(BUNDLE, "app-web", |bundle| {
            bundle["metadata"]["deletionTimestamp"].is_string()
        })
        .await?;
    assert_eq!(fleet.find(JOB, job.name()).await?, None);
    let waits = async || fleet.get(GIT_REPO, "app").await.map(drop);
    consistently("the GitRepo waits", A_WHILE, waits).await?;
    // By now the cache shows what it waits for.
    let audit = fleet.audit().rest();
    consistently("the GitRepo still waits", 3 * A_WHILE / 2, waits).await?;
    let mut lists = audit.since(Mark::START)?;
    lists.retain(|request| request.verb == "list" && request.resource == "bundles");
    assert!(lists.is_empty(), "{lists:?}");

    fleet
        .patch(BUNDLE, "app-web", json!({"metadata": {"finalizers": null}}))
        .await?;
    fleet.wait_gone(GIT_REPO, "app").await?;
    fleet.wait_gone(ROLE, "git-app").await?;
    for (kind, left) in [(BUNDLE, "other-web"), (IMAGE_SCAN, "theirs")] {
        assert_eq!(
            fleet
                .list(kind)
                .await?
                .iter()
                .map(Object::name)
                .collect::<Vec<_>>(),
            [left]
        );
    }
    eventually("no series", async || {
        let page = e2e::web::get(&operator.metrics_url()).await?.text();
        ensure!(!page.contains(r#"name="app""#), "{page}");
        Ok(())
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn neither_an_absent_namespace_nor_a_long_name_nor_a_restriction_holds_up_a_deletion()
-> Result<()> {
    let fleet = Fleet::new().await?;
    let (doomed, spared) = (
        fleet.extra_namespace("doomed").await?,
        fleet.extra_namespace("spared").await?,
    );
    fleet.allow_deletion(doomed.namespace(), "present").await?;
    fleet.allow_deletion(spared.namespace(), "refused").await?;
    fleet.start().await?;
    let long = "long".repeat(20);
    for (name, namespace) in [
        ("present", doomed.namespace()),
        ("absent", "on-another-cluster"),
        ("refused", spared.namespace()),
        (&long, "default"),
    ] {
        fleet
            .add(
                name,
                json!({"targetNamespace": namespace, "deleteNamespace": true}),
            )
            .await?;
        fleet.wait_status(name, "commit", &fleet.first).await?;
    }
    fleet.create(image_scan("switched-off", "absent")).await?;
    fleet.create(bundle("refused-web", "refused")).await?;

    let allowed = [doomed.namespace(), "on-another-cluster", "default"];
    fleet
        .apply(rule(
            RESTRICTION,
            json!({"allowedTargetNamespaces": allowed}),
        ))
        .await?;
    fleet
        .wait_message("refused", "Accepted", "False", "disallowed targetNamespace")
        .await?;

    let names = ["present", "absent", "refused", &long];
    for name in names {
        fleet.delete(GIT_REPO, name).await?;
    }
    for name in names {
        fleet.wait_gone(GIT_REPO, name).await?;
    }
    let is_active = async |name| {
        Ok::<_, anyhow::Error>(
            fleet
                .find(NAMESPACE, name)
                .await?
                .is_some_and(|found| found["status"]["phase"] == "Active"),
        )
    };
    assert!(!is_active(doomed.namespace()).await?);
    assert!(is_active(spared.namespace()).await?);
    assert_eq!(fleet.find(BUNDLE, "refused-web").await?, None);
    fleet.get(IMAGE_SCAN, "switched-off").await?;
    fleet.finish().await
}
