//! What the tests put into Git, and how they see it arrive in the cluster.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, BUNDLE_DEPLOYMENT, CONFIG_MAP, GIT_REPO, SECRET};
use e2e::{Object, eventually};
use serde_json::{Value, json};

use crate::installation::{APP, Installation, config_map};

/// A ConfigMap's manifest, with `version` as its data.
pub fn manifest(name: &str, version: &str) -> String {
    config_map(name, "version", version).to_string()
}

impl Installation {
    /// Pushes the folders `raw`, `kustomized` and `chart`. Each gives one ConfigMap of its own name.
    pub async fn push_each_format(&self, version: &str) -> Result<String> {
        let kustomization = json!({
            "resources": ["map.yaml"],
            "patches": [{"patch": manifest("kustomized", version)}],
        });
        let settings = json!({"helm": {"values": {"version": version}}});
        self.repository
            .commit(&[
                ("raw/map.yaml", &manifest("raw", version)),
                ("kustomized/map.yaml", &manifest("kustomized", "unpatched")),
                ("kustomized/kustomization.yaml", &kustomization.to_string()),
                (
                    "chart/Chart.yaml",
                    "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
                ),
                (
                    "chart/templates/map.yaml",
                    &manifest("chart", "{{ .Values.version }}"),
                ),
                ("chart/fleet.yaml", &settings.to_string()),
            ])
            .await
    }

    /// Waits until all that [`Self::push_each_format`] pushed is in the cluster.
    pub async fn wait_each_format(&self, commit: &str, version: &str) -> Result<()> {
        let expected = ["chart", "kustomized", "raw"].map(|name| (name, name, version));
        self.wait_deployed(commit, &expected).await
    }

    /// Waits until the agent has dealt with `commit`, and the target namespace has just these
    /// ConfigMaps: each as its name, the folder whose release owns it, and its version.
    pub async fn wait_deployed(&self, commit: &str, expected: &[(&str, &str, &str)]) -> Result<()> {
        let expected: BTreeSet<_> = expected
            .iter()
            .map(|(name, folder, version)| format!("{name} of {APP}-{folder} at {version}"))
            .collect();
        eventually("the commit to be deployed", async || {
            // Until then, an uninstall or an upgrade that is under way could still delete an object.
            let troubles = self.ensure_applied(commit).await?;
            let found = self.config_maps().await?;
            let missing: Vec<_> = expected.difference(&found).collect();
            let extra: Vec<_> = found.difference(&expected).collect();
            ensure!(
                found == expected,
                "missing {missing:?}, unexpected {extra:?}; the agent says {troubles:#?}"
            );
            Ok(())
        })
        .await
    }

    pub async fn config_maps(&self) -> Result<BTreeSet<String>> {
        let describe = |map: &Value| {
            let release = map.text("/metadata/annotations/meta.helm.sh~1release-name");
            let is_installed =
                !release.is_empty() && map["metadata"]["deletionTimestamp"].is_null();
            is_installed.then(|| {
                format!(
                    "{} of {release} at {}",
                    map.name(),
                    map.text("/data/version")
                )
            })
        };
        let maps = self.target.list(CONFIG_MAP).await?;
        Ok(maps.iter().filter_map(describe).collect())
    }

    /// The names of Helm's records of releases, which include their revisions.
    pub async fn release_records(&self) -> Result<Vec<String>> {
        let records = self.target.list_labelled(SECRET, "owner=helm").await?;
        Ok(records.iter().map(|record| record.name().into()).collect())
    }

    /// Fails while the agent has work left. Returns the messages of its conditions that are False.
    async fn ensure_applied(&self, commit: &str) -> Result<Vec<String>> {
        let status = &self.get(GIT_REPO, APP).await?["status"];
        ensure!(
            status["commit"] == commit && status["gitJobStatus"] == "Current",
            "the commit is not built: {status}"
        );
        let deployments = self.cluster.list(BUNDLE_DEPLOYMENT).await?;
        let bundles = self.list(BUNDLE).await?;
        let names: Vec<_> = bundles.iter().map(Object::name).collect();
        ensure!(
            deployments
                .iter()
                .map(Object::name)
                .eq(names.iter().copied()),
            "not each of the Bundles {names:?} has a BundleDeployment"
        );
        for deployment in &deployments {
            let applied = &deployment["status"]["appliedDeploymentID"];
            ensure!(
                deployment["metadata"]["labels"]["fleet.cattle.io/commit"] == commit
                    && *applied == deployment["spec"]["stagedDeploymentID"],
                "{} is not applied: {}",
                deployment.name(),
                deployment["status"]
            );
        }
        for record in self.target.list_labelled(SECRET, "owner=helm").await? {
            let release = record.text("/metadata/labels/name");
            ensure!(names.contains(&release), "{release} is still installed");
        }
        Ok(deployments
            .iter()
            .flat_map(|deployment| deployment.items("/status/conditions"))
            .filter(|condition| condition["status"] == "False")
            .map(|condition| condition.text("/message").to_owned())
            .collect())
    }

    /// Waits until the GitRepo sums up its cluster as ready.
    pub async fn wait_ready(&self) -> Result<()> {
        let is_ready = |repo: &Value| {
            repo.condition("Ready")["status"] == "True" && repo["status"]["readyClusters"] == 1
        };
        self.wait_for(GIT_REPO, APP, is_ready).await.map(drop)
    }
}
