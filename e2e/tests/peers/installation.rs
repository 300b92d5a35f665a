//! One test's own Fleet: a controller for its shard, and one cluster with an agent.

use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result};
use e2e::git::Repository;
use e2e::kinds::GIT_REPO;
use e2e::{Api, Crds, GitServer, Kind, Launch, Operator, Replica, Scenario};
use serde_json::{Value, json};

use e2e::kubelet::Kubelet;

const API_VERSION: &str = "fleet.cattle.io/v1alpha1";
const CLUSTER: Kind = Kind::new(API_VERSION, "Cluster");
const SHARD: &str = "fleet.cattle.io/shard-ref";
/// What Fleet's chart gives each controller. Its programs default to 1, which hides races.
const WORKERS: &str = "50";
/// Turns off a listener, which would otherwise take every interface.
const OFF: &str = "0";
/// The name of the one GitRepo, which starts each Bundle's.
pub const APP: &str = "app";

#[derive(Clone, Copy)]
pub enum Builder {
    Native,
    Job,
}

pub struct Installation {
    scenario: Scenario,
    pub repository: Repository,
    /// The namespace that Bundles are installed into.
    pub target: Api,
    /// The cluster's namespace, which holds its BundleDeployments.
    pub cluster: Api,
    pub agent: Replica,
    pub git: GitServer,
    _kubelet: Kubelet,
}

impl Deref for Installation {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

impl Installation {
    /// With our operator running.
    pub async fn start(builder: Builder) -> Result<Self> {
        let fleet = Self::without_operator().await?;
        fleet.start_operator(builder).await?;
        Ok(fleet)
    }

    pub async fn without_operator() -> Result<Self> {
        let scenario = Scenario::new(Operator::FleetGitops).await?;
        let git = GitServer::start().await?;
        let cluster = register_cluster(&scenario).await?;
        start_controller(&scenario).await?;
        let agent = start_agent(&scenario, &cluster).await?;
        Ok(Self {
            repository: git.create(APP).await?,
            target: scenario.extra_namespace("target").await?,
            _kubelet: Kubelet::start(&scenario, program("fleet")?)?,
            cluster,
            agent,
            git,
            scenario,
        })
    }

    pub async fn start_operator(&self, builder: Builder) -> Result<Replica> {
        let builder = match builder {
            Builder::Native => "--bundle-builder=native",
            Builder::Job => "--bundle-builder=job",
        };
        let launch = self.launch().args([builder, "--gitjob-image=fleet"]);
        launch.start().await
    }

    /// Creates the GitRepo. It has a Bundle for each top folder, unless `spec` says otherwise.
    pub async fn follow(&self, spec: Value) -> Result<()> {
        let mut whole = json!({
            "repo": self.repository.url(),
            "branch": "main",
            "pollingInterval": "1s",
            "paths": ["*"],
            "targetNamespace": self.target.namespace(),
        });
        json_patch::merge(&mut whole, &spec);
        self.create(in_shard(self, "GitRepo", APP, &whole))
            .await
            .map(drop)
    }

    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        self.patch(GIT_REPO, APP, json!({"spec": {"paused": paused}}))
            .await
            .map(drop)
    }

    /// Runs `git mv`, and pushes that with any other `files`.
    pub async fn rename(&self, from: &str, to: &str, files: &[(&str, &str)]) -> Result<String> {
        self.repository.git(&["mv", from, to]).await?;
        self.repository.commit(files).await
    }

    pub async fn finish(self) -> Result<()> {
        self.scenario.finish().await
    }
}

/// The CRDs in a folder of the peers.
pub fn crds_in(folder: &str, beside: Crds) -> Result<Crds> {
    Ok(e2e::manifests::read_dir(&program(folder)?)?
        .into_iter()
        .fold(beside, Crds::with))
}

pub fn program(name: &str) -> Result<PathBuf> {
    let dir = std::env::var_os("QUINTET_PEERS");
    let dir =
        dir.context("this test needs Fleet's programs: run `cargo xtask test --peers DIR`")?;
    Ok(PathBuf::from(dir).join(name))
}

fn in_shard(scenario: &Scenario, kind: &str, name: &str, spec: &Value) -> Value {
    let labels = json!({"name": name, SHARD: scenario.namespace()});
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec})
}

pub fn config_map(name: &str, key: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: value}})
}

/// Does what registering an agent would, and returns a client in the cluster's namespace.
async fn register_cluster(scenario: &Scenario) -> Result<Api> {
    let home = scenario.namespace();
    let namespace = format!("{home}-cluster");
    let annotations =
        json!({"fleet.cattle.io/cluster": "local", "fleet.cattle.io/cluster-namespace": home});
    let members = json!({"selector": {"matchLabels": {"name": "local"}}});
    for object in [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "annotations": annotations}}),
        in_shard(scenario, "Cluster", "local", &json!({"clientID": home})),
        in_shard(scenario, "ClusterGroup", "default", &members),
    ] {
        scenario.create(object).await?;
    }
    scenario
        .patch_status(CLUSTER, "local", json!({"namespace": namespace}))
        .await?;
    Ok(scenario.in_namespace(&namespace))
}

fn peer<'a>(scenario: &'a Scenario, name: &str, namespace: &str) -> Result<Launch<'a>> {
    Ok(scenario
        .peer(program(name)?)
        .arg("--leader-elect=false")
        .env("NAMESPACE", namespace)
        .env("CATTLE_ELECTION_LEASE_DURATION", "30s")
        .env("CATTLE_ELECTION_RENEW_DEADLINE", "25s")
        .env("CATTLE_ELECTION_RETRY_PERIOD", "10s")
        .env("BUNDLE_RECONCILER_WORKERS", WORKERS)
        .env("BUNDLEDEPLOYMENT_RECONCILER_WORKERS", WORKERS)
        .env("DRIFT_RECONCILER_WORKERS", WORKERS))
}

/// `fleetcontroller` for the test's shard, with no metrics. It still serves pprof on `localhost:6060`, if that is free.
pub fn fleetcontroller(scenario: &Scenario) -> Result<Launch<'_>> {
    let namespace = scenario.namespace();
    Ok(peer(scenario, "fleetcontroller", namespace)?
        .arg("--disable-metrics")
        .arg(format!("--shard-id={namespace}")))
}

async fn start_controller(scenario: &Scenario) -> Result<Replica> {
    scenario
        .create(config_map("fleet-controller", "config", "{}"))
        .await?;
    fleetcontroller(scenario)?
        .env("FLEET_HEALTHPROBE_BIND_ADDRESS", OFF)
        .spawn()
        .await
}

pub async fn start_agent(scenario: &Scenario, cluster: &Api) -> Result<Replica> {
    let home = scenario.extra_namespace("agent").await?;
    home.apply(config_map("fleet-agent", "config", "{}"))
        .await?;
    let registration = [
        ("kubeconfig", &*cluster.kubeconfig().to_file_content()),
        ("clusterName", "local"),
        ("clusterNamespace", scenario.namespace()),
        ("deploymentNamespace", cluster.namespace()),
    ];
    // The scenario's own client would take these names for secrets that must not be logged.
    let admin = scenario.plane().admin()?.in_namespace(home.namespace());
    admin.put_secret("fleet-agent", &registration).await?;
    peer(scenario, "fleetagent", home.namespace())?
        .env("FLEET_AGENT_PPROF_DISABLED", "true")
        .env("FLEET_AGENT_METRICS_BIND_ADDRESS", OFF)
        .env("FLEET_AGENT_PROBE_BIND_ADDRESS", OFF)
        .spawn()
        .await
}
