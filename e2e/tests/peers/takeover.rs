//! Our operator takes the place of Fleet's `gitjob`, under workloads that are deployed.

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, CONFIG_MAP};
use e2e::{Object, Port, consistently};
use serde_json::{Value, json};

use crate::delivery::A_WHILE;
use crate::installation::{APP, Builder, Installation, config_map, fleetcontroller};

/// What Fleet's `gitjob` and its Jobs need beyond our operator's surroundings.
async fn prepare_for_gitjob(fleet: &Installation) -> Result<()> {
    let system = fleet.in_namespace("cattle-fleet-system");
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": system.namespace()}});
    system.apply(namespace).await?;
    system
        .apply(config_map("known-hosts", "known_hosts", "# none\n"))
        .await?;

    let labels = json!({"app": "fleet-controller"});
    let pod = json!({"containers": [{"name": "fleet-controller", "image": "fleet"}]});
    let rbac = "rbac.authorization.k8s.io";
    for object in [
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "fleet-controller"},
            "spec": {
                "replicas": 0, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }),
        // Its Jobs lack this right, and the tests' API server demands it for a values Secret.
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": {"name": "owner"},
            "rules": [{"apiGroups": ["fleet.cattle.io"], "resources": ["bundles/finalizers"], "verbs": ["update"]}],
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": {"name": "owner"},
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "owner"},
            "subjects": [{"kind": "ServiceAccount", "name": format!("git-{APP}")}],
        }),
    ] {
        fleet.create(object).await?;
    }
    Ok(())
}

/// What would change if anything were written or installed again.
async fn footprint(fleet: &Installation) -> Result<Value> {
    let (bundles, maps) = (
        fleet.list(BUNDLE).await?,
        fleet.target.list(CONFIG_MAP).await?,
    );
    let pick = |objects: &[Value], field: &str| -> Value {
        let entry = |object: &Value| (object.name().to_owned(), object["metadata"][field].clone());
        objects.iter().map(entry).collect()
    };
    Ok(json!({
        "generations": pick(&bundles, "generation"),
        "objects": pick(&maps, "resourceVersion"),
        "releases": fleet.release_records().await?,
    }))
}

async fn take_over_with(builder: Builder) -> Result<()> {
    let fleet = Installation::without_operator().await?;
    prepare_for_gitjob(&fleet).await?;
    let listener = Port::reserve()?;
    let gitjob = fleetcontroller(&fleet)?
        .args(["gitjob".to_owned(), format!("--listen={listener}")])
        .spawn()
        .await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({})).await?;
    fleet.wait_each_format(&commit, "1").await?;
    fleet.wait_ready().await?;
    gitjob.kill().await?;

    let before = footprint(&fleet).await?;
    let is_untouched = async || {
        let now = footprint(&fleet).await?;
        ensure!(now == before, "{before:#} became {now:#}");
        Ok(())
    };
    fleet.start_operator(builder).await?;
    consistently("the takeover changes nothing", A_WHILE, is_untouched).await?;
    let commit = fleet.repository.commit(&[]).await?;
    fleet.wait_each_format(&commit, "1").await?;
    is_untouched().await?;

    let commit = fleet.push_each_format("2").await?;
    fleet.wait_each_format(&commit, "2").await?;
    fleet.wait_ready().await?;
    fleet.finish().await
}

#[tokio::test]
async fn the_native_builder_reinstalls_nothing() -> Result<()> {
    take_over_with(Builder::Native).await
}

#[tokio::test]
async fn our_job_reinstalls_nothing() -> Result<()> {
    take_over_with(Builder::Job).await
}
