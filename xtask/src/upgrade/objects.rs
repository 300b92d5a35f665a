//! The objects that exist before an upgrade: each operator's standard test workload, and more of
//! some kinds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use e2e::git::Repository;
use e2e::kinds::{CRD, GIT_RECEIVER, GIT_REPO};
use e2e::{Api, GitServer, Launch, Object, Operator, Scenario, ironic, manifests, random_hex};
use serde_json::{Value, json};

/// The stage of the objects that the upgrade must leave alone.
const BEFORE: &str = "before";
const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\n";
const CHART: &str = "apiVersion: v2\nname: app\nversion: 1.0.0\n";

/// Each top folder is a GitRepo's path. The last three are ones that 0.1.0 built and that we now
/// build differently or refuse.
const FILES: &[(&str, &str)] = &[
    ("raw/one/app.yaml", CONFIG_MAP),
    ("raw/one/fleet.yaml", "defaultNamespace: one\n"),
    ("raw/two/app.yaml", CONFIG_MAP),
    ("raw/two/fleet.yaml", "dependsOn: [{name: raw-raw-one}]\n"),
    ("kustomize/app.yaml", CONFIG_MAP),
    ("kustomize/kustomization.yaml", "resources: [app.yaml]\n"),
    ("helm/Chart.yaml", CHART),
    ("helm/templates/app.yaml", CONFIG_MAP),
    (
        "helm/fleet.yaml",
        "helm: {chart: ., values: {replicas: 2}}\ntargetCustomizations:\n- {name: prod, clusterName: prod, helm: {values: {replicas: 3}}}\n",
    ),
    ("short-name/Chart.yaml", CHART),
    ("short-name/fleet.yml", "helm: {values: {replicas: 2}}\n"),
    ("values-file/Chart.yaml", CHART),
    ("values-file/values.yaml", "replicas: 1\n"),
    ("values-file/prod/values.yaml", "replicas: 3\n"),
    (
        "values-file/fleet.yaml",
        "helm: {chart: ., valuesFiles: [prod/values.yaml]}\n",
    ),
    ("misspelt/app.yaml", CONFIG_MAP),
    (
        "misspelt/fleet.yaml",
        "targetCustomizations: [{name: dev, clusterSelector: {matchLabel: {env: dev}}}]\n",
    ),
];

/// Makes the objects, and serves the repositories that they name.
pub struct Objects {
    admin: Api,
    /// The earlier commit's files.
    root: PathBuf,
    simple: Repository,
    commit: String,
    git: GitServer,
}

/// The operator as shipped, with what its objects here need.
pub fn launch(scenario: &Scenario) -> Launch<'_> {
    match scenario.operator() {
        Operator::Ironic => ironic::launch(scenario),
        _ => scenario.launch().without_test_flags(),
    }
}

impl Objects {
    pub async fn new(admin: &Api, root: &Path) -> Result<Self> {
        let git = GitServer::start().await?;
        let simple = git.create("team/simple").await?;
        Ok(Self {
            admin: admin.clone(),
            root: root.to_owned(),
            commit: simple.commit(&[("app.yaml", CONFIG_MAP)]).await?,
            simple,
            git,
        })
    }

    /// Gives a running operator its objects, waits for their results, and returns their namespace.
    pub async fn create(&self, scenario: &Scenario) -> Result<String> {
        let operator = scenario.operator();
        self.see_work_done(scenario, BEFORE).await?;
        let api = self.namespace(operator, BEFORE).await?;
        match operator {
            Operator::GitReceiver => receivers(&api).await?,
            Operator::Ironic => ironics(&api, &self.root).await?,
            Operator::FleetGitops => gitrepos(&api, &self.git).await?,
            _ => {}
        }
        Ok(api.namespace().to_owned())
    }

    /// How many objects [`Self::create`] left for the operator to reconcile.
    pub async fn count(&self, operator: Operator) -> Result<u32> {
        let Some(kind) = operator.own_kind() else {
            return Ok(1);
        };
        let api = self.namespace(operator, BEFORE).await?;
        Ok(api.list(kind).await?.len().try_into()?)
    }

    /// Gives the operator its standard test workload, in a namespace named after `stage`, and waits
    /// for the result.
    pub async fn see_work_done(&self, scenario: &Scenario, stage: &str) -> Result<()> {
        let work = scenario.operator().work();
        let api = match work.objects() {
            Some(_) => self.namespace(scenario.operator(), stage).await?,
            None => Api::clone(scenario),
        };
        let url = self.simple.url();
        let name = work.give(&api, "described", json!({}), url).await?;
        work.wait_done(&api, &name, &self.commit).await.map(drop)
    }

    async fn namespace(&self, operator: Operator, stage: &str) -> Result<Api> {
        let name = format!("{stage}-{operator}");
        self.admin.ensure_namespace(&name).await
    }
}

/// One of each type that the earlier CRD has.
async fn receivers(api: &Api) -> Result<()> {
    let crd = api.get(CRD, "gitreceivers.configbutler.ai").await?;
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    let types = crd.items(&format!("{spec}/properties/type/enum"));
    ensure!(!types.is_empty(), "the CRD lists no type of receiver");
    for type_ in types {
        let name = type_.text("");
        api.put_secret(name, &[("token", &random_hex(20)?)]).await?;
        api.create(json!({
            "apiVersion": GIT_RECEIVER.api_version,
            "kind": GIT_RECEIVER.kind,
            "metadata": {"name": name},
            "spec": {"type": type_, "secretRef": {"name": name}},
        }))
        .await?;
        api.wait_condition(GIT_RECEIVER, name, "Ready", "True")
            .await?;
    }
    Ok(())
}

/// Every spec that the earlier commit tested as valid, and one whose pod we build differently from
/// 0.1.0.
async fn ironics(api: &Api, root: &Path) -> Result<()> {
    let read = |file| {
        let path = root.join("crates/ironic/testdata").join(file);
        let document = manifests::read_file(&path)?.pop();
        document.with_context(|| format!("{} is empty", path.display()))
    };
    ironic::create_linked_objects(api).await?;
    let mut specs: BTreeMap<String, Value> = serde_json::from_value(read("valid.yaml")?)?;
    let odd = json!([{"group": "pxe", "name": "boot-retry-timeout", "value": "pa$$word $(HOME)"}]);
    specs.insert("odd-text".into(), json!({"extraConfig": odd}));
    for (name, spec) in specs {
        api.create(ironic::manifest(&name, &spec)).await?;
    }
    ironic::workloads::settle(api).await
}

async fn gitrepos(api: &Api, git: &GitServer) -> Result<()> {
    let repository = git.create("team/varied").await?;
    let commit = repository.commit(FILES).await?;
    let mut paths: Vec<_> = FILES
        .iter()
        .filter_map(|(file, _)| file.split('/').next())
        .collect();
    paths.dedup();
    for path in paths {
        api.create(json!({
            "apiVersion": GIT_REPO.api_version,
            "kind": GIT_REPO.kind,
            "metadata": {"name": path},
            "spec": {"repo": repository.url(), "branch": "main", "paths": [path], "pollingInterval": "2s"},
        }))
        .await?;
        let has_ended = |repo: &Value| match repo.text("/status/gitJobStatus") {
            "Current" => repo.text("/status/commit") == commit,
            outcome => outcome == "Failed" && path == "misspelt",
        };
        api.wait_for(GIT_REPO, path, has_ended).await?;
    }
    Ok(())
}
