//! What Fleet's real CLI needs of a Job. The peers tier runs it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use e2e::kinds::{GIT_REPO, JOB, POD};
use e2e::{Api, Kubeconfig, Launch, Object, eventually};
use serde_json::{Value, json};

use crate::fixture::{API_VERSION, Fleet, arguments, bundle};

fn job_mode(fleet: &Fleet) -> Launch<'_> {
    fleet.launch().arg("--bundle-builder=job")
}

async fn first_job(fleet: &Fleet, spec: Value) -> Result<Value> {
    job_mode(fleet).start().await?;
    fleet.add("app", spec).await?;
    fleet.wait_job("app", &fleet.first).await
}

/// The volume that holds a container's `path`, and where in the volume that is.
fn locate<'a>(container: &'a Value, path: &str) -> Option<(&'a str, PathBuf)> {
    container.items("/volumeMounts").iter().find_map(|mount| {
        let inside = Path::new(path)
            .strip_prefix(mount.text("/mountPath"))
            .ok()?;
        Some((mount.text("/name"), inside.to_owned()))
    })
}

/// When a server gives out no commit by its hash, the cloner removes its directory and starts over.
#[tokio::test]
async fn the_clone_goes_below_a_mount_point_and_is_where_bundles_are_built() -> Result<()> {
    let fleet = Fleet::new().await?;
    let job = first_job(&fleet, json!({})).await?;
    let pod = &job["spec"]["template"]["spec"];
    let (cloner, bundler) = (&pod["initContainers"][0], &pod["containers"][0]);
    assert_eq!(cloner["args"][1], fleet.repository.url());
    let clone = locate(cloner, cloner.text("/args/2")).context("it is in no volume")?;
    assert_ne!(clone.1, Path::new(""), "a mount point cannot be removed");
    assert_eq!(locate(bundler, bundler.text("/workingDir")), Some(clone));
    fleet.finish().await
}

/// Without it, the CLI sends no credential to any repository.
#[tokio::test]
async fn credentials_by_path_come_with_the_pattern_of_their_repositories() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .put_secret("logins", &[("secrets-path.yaml", "{}")])
        .await?;
    let spec = json!({"helmSecretNameForPaths": "logins", "helmRepoURLRegex": "https://charts"});
    let arguments = arguments(&first_job(&fleet, spec).await?, "containers");
    let flag = arguments.split_once("--helm-repo-url-regex ");
    let pattern = flag.and_then(|(_, rest)| rest.split(' ').next());
    assert!(
        pattern.is_some_and(|pattern| pattern.contains("https://charts")),
        "{arguments}"
    );
    fleet.finish().await
}

#[tokio::test]
async fn its_account_may_make_a_bundle_the_owner_of_a_values_secret() -> Result<()> {
    let fleet = Fleet::new().await?;
    let job = first_job(&fleet, json!({})).await?;
    let account = job.text("/spec/template/spec/serviceAccountName");
    let as_job = Api::new(Kubeconfig {
        token: fleet.token_for(account).await?,
        ..fleet.kubeconfig().clone()
    })?;
    let stored = fleet.create(bundle("app-web", "app")).await?;
    let owner = json!({
        "apiVersion": API_VERSION, "kind": "Bundle", "name": "app-web", "uid": stored["metadata"]["uid"],
        "controller": true, "blockOwnerDeletion": true,
    });
    let metadata = json!({"name": "app-web", "ownerReferences": [owner]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    eventually("the Job's right", async || {
        as_job.create(secret.clone()).await
    })
    .await?;
    fleet.finish().await
}

#[tokio::test]
async fn with_no_image_given_it_takes_that_of_fleets_controller_or_says_what_to_set() -> Result<()>
{
    let fleet = Fleet::new().await?;
    job_mode(&fleet).without("--gitjob-image").start().await?;
    fleet.add("app", json!({})).await?;
    fleet
        .wait_message("app", "Ready", "False", "--gitjob-image")
        .await?;
    assert!(fleet.list(JOB).await?.is_empty());

    let (image, labels) = ("registry.test/fleet:v1", json!({"app": "fleet-controller"}));
    let pod = json!({"containers": [{"name": "fleet-controller", "image": image}]});
    fleet
        .create(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "fleet-controller"},
            "spec": {
                "replicas": 0, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }))
        .await?;
    let job = fleet.wait_job("app", &fleet.first).await?;
    let pod = &job["spec"]["template"]["spec"];
    assert_eq!(pod["initContainers"][0]["image"], image);
    assert_eq!(pod["containers"][0]["image"], image);
    fleet.finish().await
}

#[tokio::test]
async fn an_image_that_cannot_be_pulled_shows_in_the_status() -> Result<()> {
    let fleet = Fleet::new().await?;
    let pod = fleet.wait_pod(&first_job(&fleet, json!({})).await?).await?;
    let waiting = json!({"reason": "ImagePullBackOff", "message": "Back-off pulling image"});
    let cloner = json!({
        "name": pod["spec"]["initContainers"][0]["name"], "image": "", "imageID": "",
        "ready": false, "restartCount": 0, "state": {"waiting": waiting},
    });
    let status = json!({"initContainerStatuses": [cloner]});
    fleet.patch_status(POD, pod.name(), status).await?;
    fleet
        .wait_message("app", "Ready", "False", "ImagePullBackOff")
        .await?;
    let repo = fleet.get(GIT_REPO, "app").await?;
    assert_ne!(repo["status"]["gitJobStatus"], "Current");
    fleet.finish().await
}
