//! The format of the files in `cases/`, and how a case gets into a cluster.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use e2e::kinds::{BUNDLE, BUNDLE_DEPLOYMENT, GIT_REPO};
use e2e::{Api, Object, manifests, workspace_root};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::remotes::Remotes;

/// Cases by name, which is also the name of each one's namespace.
pub type Cases = BTreeMap<String, Case>;

/// One GitRepo and what happens to it. Text may use the `$VARIABLES` of [`Remotes`].
#[derive(Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    labels: Map<String, Value>,
    /// Changes to a spec that follows `main` of a public repository.
    spec: Map<String, Value>,
    /// Secrets, restrictions and policies.
    objects: Vec<Value>,
    /// The status of a Bundle.
    bundle: Option<Value>,
    deployments: Vec<Deployment>,
    pub job: Outcome,
    /// What happens once the first Job has ended.
    pub then: Option<Change>,
}

impl Default for Case {
    fn default() -> Self {
        Self {
            name: "app".into(),
            labels: Map::new(),
            spec: Map::new(),
            objects: Vec::new(),
            bundle: None,
            deployments: Vec::new(),
            job: Outcome::Succeeds,
            then: None,
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Deployment {
    cluster: String,
    /// The staged id, if it is not the current one, `v1`.
    staged: Option<String>,
    status: Value,
}

/// What becomes of a case's Jobs.
#[derive(Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// There must be none.
    None,
    Runs,
    Succeeds,
    /// The main container ends with this output.
    Fails(String),
}

#[derive(Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// The branch `moving` gets a commit.
    Push,
    Edit(Value),
    /// This Secret gets another password.
    Rotate(String),
    Delete,
}

pub fn read(file: &str, remotes: &Remotes) -> Result<Cases> {
    let path = workspace_root()
        .join("e2e/compare/src/fleet_gitops/cases")
        .join(file);
    let document = manifests::read_file(&path)?
        .pop()
        .context("there are no cases")?;
    let mut cases: Cases = serde_json::from_value(remotes.fill_in(&document)?)?;
    for case in cases.values_mut() {
        case.spec
            .entry("repo")
            .or_insert(remotes.public_url().into());
        case.spec.entry("branch").or_insert("main".into());
        case.spec.retain(|_, value| !value.is_null());
    }
    Ok(cases)
}

impl Case {
    /// Creates the case's namespace, which is `api`'s, and all that is in it.
    pub async fn install(&self, api: &Api, shard: Option<&str>) -> Result<()> {
        api.create(super::namespace(api.namespace())).await?;
        for object in &self.objects {
            let mut object = object.clone();
            let is_core = object["kind"] == "Secret";
            object["apiVersion"] = if is_core { "v1" } else { GIT_REPO.api_version }.into();
            api.create(object).await?;
        }
        if let Some(status) = &self.bundle {
            let metadata =
                json!({"name": "app", "labels": {"fleet.cattle.io/repo-name": self.name}});
            api.create(fleet_object(BUNDLE.kind, &metadata, &json!({})))
                .await?;
            api.patch_status(BUNDLE, "app", status.clone()).await?;
        }
        for (index, deployment) in self.deployments.iter().enumerate() {
            self.install_deployment(api, index, deployment).await?;
        }

        let mut labels = self.labels.clone();
        labels.extend(shard.map(|shard| ("fleet.cattle.io/shard-ref".into(), shard.into())));
        let metadata = json!({"name": self.name, "labels": labels});
        api.create(fleet_object(GIT_REPO.kind, &metadata, &json!(self.spec)))
            .await
            .map(drop)
    }

    /// Status lists deployments in the order of their UIDs, which are random. So each is created
    /// again until its UID falls in its own part of the range, which gives both clusters one order.
    async fn install_deployment(
        &self,
        api: &Api,
        index: usize,
        deployment: &Deployment,
    ) -> Result<()> {
        let name = format!("bundle-{index}");
        let labels = json!({
            "fleet.cattle.io/repo-name": self.name,
            "fleet.cattle.io/bundle-namespace": api.namespace(),
            "fleet.cattle.io/cluster-namespace": "fleet-default",
            "fleet.cattle.io/cluster": deployment.cluster,
        });
        let staged = deployment.staged.as_deref().unwrap_or("v1");
        let object = fleet_object(
            BUNDLE_DEPLOYMENT.kind,
            &json!({"name": name, "labels": labels}),
            &json!({"deploymentID": "v1", "stagedDeploymentID": staged}),
        );
        loop {
            let created = api.create(object.clone()).await?;
            let first_byte = created.text("/metadata/uid").get(..2).unwrap_or_default();
            if usize::from_str_radix(first_byte, 16)? * self.deployments.len() / 256 == index {
                break;
            }
            api.delete(BUNDLE_DEPLOYMENT, &name).await?;
        }
        api.patch_status(BUNDLE_DEPLOYMENT, &name, deployment.status.clone())
            .await
            .map(drop)
    }
}

fn fleet_object(kind: &str, metadata: &Value, spec: &Value) -> Value {
    json!({"apiVersion": GIT_REPO.api_version, "kind": kind, "metadata": metadata, "spec": spec})
}
