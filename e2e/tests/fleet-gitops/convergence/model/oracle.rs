//! What should be stored, from `fleet-gitops-operator bundle`, which has no memory and no cluster.

use std::process::Command;

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO, SECRET};
use e2e::{Object, Operator, process};
use serde_json::{Value, json};

use super::super::support::COMMIT;
use crate::fixture::Fleet;

pub struct FreshBuild {
    commit: String,
    objects: Value,
}

impl FreshBuild {
    /// Builds the work tree, which is at `commit`, for the GitRepo as it is now.
    pub async fn of(fleet: &Fleet, commit: &str) -> Result<Self> {
        let mut repo = fleet.get(GIT_REPO, "app").await?;
        json_patch::merge(&mut repo, &json!({"status": null}));
        let manifest = fleet.scratch().write("gitrepo.json", repo.to_string())?;
        let top = ["rev-parse", "--show-toplevel"];
        let mut command = Command::new(Operator::FleetGitops.binary()?);
        command
            .args(["bundle", &fleet.repository.git(&top).await?])
            .args(["--output=json", "--gitrepo"])
            .arg(manifest);
        let built: Value = serde_json::from_str(&process::run(command).await?)?;

        let mut objects = built.items("/items").to_vec();
        for object in &mut objects {
            object["metadata"]["labels"][COMMIT] = commit.into();
            if object["kind"] == BUNDLE.kind {
                object["spec"] = spec_as_stored(fleet, object).await?;
            }
        }
        Ok(Self {
            commit: commit.to_owned(),
            objects: essentials(&objects),
        })
    }

    /// Fails unless the cluster has just these objects, and the status says so.
    pub async fn ensure_stored(&self, fleet: &Fleet) -> Result<()> {
        let repo = fleet.get(GIT_REPO, "app").await?;
        let status = &repo["status"];
        let mut stored = fleet.list(BUNDLE).await?;
        stored.extend(
            fleet
                .list_labelled(SECRET, "fleet.cattle.io/repo-name")
                .await?,
        );
        let missing = json_patch::diff(&essentials(&stored), &self.objects);
        ensure!(
            missing.is_empty(),
            "they lack {missing}, and the status is {status}"
        );
        ensure!(
            status["commit"] == *self.commit
                && status["gitJobStatus"] == "Current"
                && status["observedGeneration"] == repo["metadata"]["generation"]
                && repo.condition("Ready")["status"] == "True",
            "they are at {}, but the status is {status}",
            self.commit
        );
        Ok(())
    }
}

/// The CRD may add defaults, and an older one drops fields.
async fn spec_as_stored(fleet: &Fleet, bundle: &Value) -> Result<Value> {
    let mut trial = bundle.clone();
    trial["metadata"] = json!({"name": "trial"});
    let path = format!("{}?dryRun=All", fleet.path(BUNDLE).await?);
    Ok(fleet
        .call("POST", &path, "application/json", &trial)
        .await?["spec"]
        .take())
}

fn essentials(objects: &[Value]) -> Value {
    let entry = |object: &Value| {
        let content = json!({"labels": object["metadata"]["labels"], "spec": object["spec"], "data": object["data"]});
        (
            format!("{} {}", object.text("/kind"), object.name()),
            content,
        )
    };
    objects.iter().map(entry).collect()
}
