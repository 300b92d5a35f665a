//! The cases that need a clone, Secrets or a registry. The operator and the two commands of Fleet's
//! Job each store Bundles on a control plane, and those are compared.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use e2e::kinds::{BUNDLE, GIT_REPO, IMAGE_SCAN, SECRET};
use e2e::oci_registry::OciRegistry;
use e2e::sources::Sources;
use e2e::{Api, Crds, GitServer, Object, Operator, Scenario, process};
use serde_json::{Map, Value, json};

use super::normalize;
use crate::allowed::Verdict;
use crate::diff;

pub async fn compare(peer: &Path, verdict: &mut Verdict) -> Result<()> {
    let crds = Crds::plain(&[Operator::FleetGitops])?;
    let scenario = Scenario::dedicated(Operator::FleetGitops, &crds).await?;
    let (git, registry) = (GitServer::start().await?, OciRegistry::start().await?);
    let repository = git.create("app").await?;
    let sources = Sources::push(&git, &repository, true).await?;
    let launch = scenario
        .launch()
        .without("--shard-id")
        .arg("--bundle-builder=native");
    launch.env("IMAGESCAN_ENABLED", "true").start().await?;

    for storage in ["plain", "registry"] {
        let ours = scenario.extra_namespace(&format!("ours-{storage}")).await?;
        let theirs = scenario
            .extra_namespace(&format!("theirs-{storage}"))
            .await?;
        let mut spec = Sources::spec();
        if storage == "registry" {
            for side in [&ours, &theirs] {
                side.apply(registry.secret("ocistorage")).await?;
            }
            // Leave out `local`: Fleet puts the current time in its lock file and archive, so its
            // hash differs on every run.
            let same = Sources::DIRECTORIES
                .into_iter()
                .filter(|name| *name != "local");
            spec["paths"] = same.collect();
        }
        json_patch::merge(
            &mut spec,
            &json!({"repo": repository.url(), "branch": "main"}),
        );
        ours.put_secret(
            "paths",
            &[("secrets-path.yaml", &Sources::logins_by_path())],
        )
        .await?;
        let metadata = json!({"name": "app"});
        ours.create(json!({"apiVersion": GIT_REPO.api_version, "kind": GIT_REPO.kind, "metadata": metadata, "spec": spec})).await?;
        let is_built = |repo: &Value| repo["status"]["gitJobStatus"] == "Current";
        ours.wait_for(GIT_REPO, "app", is_built).await?;
        run_job(peer, &scenario, theirs.namespace(), &spec, &sources.commit).await?;

        let (ours, theirs) = (stored(&ours).await?, stored(&theirs).await?);
        println!(
            "stored, {storage}: {} objects",
            ours.as_object().map_or(0, Map::len)
        );
        verdict.add(storage, &json!({}), diff::between(&ours, &theirs));
    }
    scenario.finish().await
}

async fn run_job(
    peer: &Path,
    scenario: &Scenario,
    namespace: &str,
    spec: &Value,
    commit: &str,
) -> Result<()> {
    let scratch = scenario.scratch();
    let kubeconfig = scratch.write("peer.kubeconfig", scenario.kubeconfig().to_file_content())?;
    let command = || {
        let mut command = Command::new(peer);
        command.env_clear().env("HOME", scratch.path());
        command.env("KUBECONFIG", &kubeconfig).env("COMMIT", commit);
        command
    };
    let (checkout, mut clone, mut apply) = (scratch.unique("clone"), command(), command());
    clone
        .args(["gitcloner", spec.text("/repo"), "--branch=main"])
        .arg(&checkout);
    process::run(clone).await?;

    let targets = json!([{"name": "default", "clusterGroup": "default"}]);
    let targets = json!({"targets": targets, "targetRestrictions": targets});
    apply
        .current_dir(checkout)
        .args([
            "apply",
            "--imagescan-enabled",
            "--label=fleet.cattle.io/repo-name=app",
        ])
        .args([
            "--namespace",
            namespace,
            "--helm-repo-url-regex",
            spec.text("/helmRepoURLRegex"),
        ])
        .arg("--targets-file")
        .arg(scratch.write("targets.yaml", targets.to_string())?)
        .arg("--helm-credentials-by-path-file")
        .arg(scratch.write("paths.yaml", Sources::logins_by_path())?)
        .args(["--", "app"])
        .args(spec.items("/paths").iter().map(|path| path.text("")));
    process::run(apply).await.map(drop)
}

/// Every Bundle, ImageScan and artifact's Secret, by name.
async fn stored(api: &Api) -> Result<Value> {
    let mut objects = Map::new();
    let secrets = api.list_labelled(SECRET, "fleet.cattle.io/bundle-internal-secret");
    for object in [
        api.list(BUNDLE).await?,
        api.list(IMAGE_SCAN).await?,
        secrets.await?,
    ]
    .concat()
    {
        let shown = json!({"labels": object["metadata"]["labels"], "metadata": {}, "type": object["type"], "data": object["data"], "spec": object["spec"]});
        objects.insert(object.name().to_owned(), shown);
    }
    normalize::finish(objects)
}
