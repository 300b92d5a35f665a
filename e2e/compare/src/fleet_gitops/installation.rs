//! The settings and surroundings with which both operators run.

use std::path::Path;

use anyhow::Result;
use e2e::{Launch, Port, Replica, Scenario};
use serde_json::{Value, json};

use super::namespace;
use super::remotes::Remotes;

/// Upstream reads `known-hosts` from here, whatever its own namespace.
const UPSTREAM_NAMESPACE: &str = "cattle-fleet-system";
const SHARD: &str = "edge";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Installation {
    /// Default settings.
    Plain,
    /// A shard below Rancher, with every optional setting on.
    Rancher,
}

impl Installation {
    /// The file in `cases/` that is played on it.
    pub fn cases_file(self) -> &'static str {
        match self {
            Self::Plain => "plain.yaml",
            Self::Rancher => "rancher.yaml",
        }
    }

    pub fn shard(self) -> Option<&'static str> {
        (self == Self::Rancher).then_some(SHARD)
    }

    /// Creates what Fleet's chart, and Rancher, would have.
    pub async fn install(self, scenario: &Scenario, remotes: &Remotes) -> Result<()> {
        scenario.apply(namespace(UPSTREAM_NAMESPACE)).await?;
        for home in [scenario.namespace(), UPSTREAM_NAMESPACE] {
            let known_hosts = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "known-hosts"},
                "data": {"known_hosts": remotes.sshd.known_hosts()},
            });
            scenario.in_namespace(home).apply(known_hosts).await?;
        }
        if self == Self::Plain {
            return scenario.apply(controller(json!({}))).await.map(drop);
        }

        scenario
            .apply(controller(json!({
                "nodeSelector": {"pool": "system", "zone": "a"},
                "tolerations": [{"key": "dedicated", "operator": "Exists", "effect": "NoExecute"}],
                "imagePullSecrets": [{"name": "registry"}],
            })))
            .await?;
        scenario
            .apply(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": "registry"},
                "type": "kubernetes.io/dockerconfigjson",
                "stringData": {".dockerconfigjson": r#"{"auths":{}}"#},
            }))
            .await?;
        let (rancher, ca) = (
            scenario.in_namespace("cattle-system"),
            remotes.authority.certificate(),
        );
        rancher.apply(namespace(rancher.namespace())).await?;
        rancher
            .put_secret("tls-ca", &[("cacerts.pem", &ca)])
            .await?;
        rancher
            .put_secret("tls-ca-additional", &[("ca-additional.pem", &ca)])
            .await
            .map(drop)
    }

    /// Starts our operator. It leaves a failed Job in place, as upstream does.
    pub async fn start_ours(self, scenario: &Scenario) -> Result<Replica> {
        let launch = self.configure(scenario.launch().without("--shard-id"));
        launch.arg("--job-retry-delay=1h").start().await
    }

    /// Starts upstream, whose one listener is then at `webhook`.
    pub async fn start_theirs(
        self,
        scenario: &Scenario,
        program: &Path,
        webhook: &Port,
    ) -> Result<Replica> {
        self.configure(scenario.peer(program))
            .arg(format!("--namespace={}", scenario.namespace()))
            .arg(format!("--listen={webhook}"))
            .arg("--disable-metrics")
            .spawn()
            .await
    }

    fn configure(self, launch: Launch<'_>) -> Launch<'_> {
        let launch = launch
            .args(["gitjob", "--leader-elect"])
            .env("CATTLE_ELECTION_LEASE_DURATION", "20s")
            .env("CATTLE_ELECTION_RENEW_DEADLINE", "15s")
            .env("CATTLE_ELECTION_RETRY_PERIOD", "2s")
            .env("GITREPO_RECONCILER_WORKERS", "8");
        if self == Self::Plain {
            return launch;
        }
        launch
            .arg(format!("--shard-id={SHARD}"))
            .arg(r#"--shard-node-selector={"zone": "b", "disk": "fast"}"#)
            .args([
                "--gitjob-image=registry.test/fleet:v1",
                "--insecure-skip-host-key-checks",
                "--debug",
            ])
            .env("IMAGESCAN_ENABLED", "true")
            .env("OCI_STORAGE", "false")
            .env("FLEET_APPLY_CONFLICT_RETRIES", "3")
            .env("FLEET_BUNDLE_CREATION_MAX_CONCURRENCY", "7")
            // Every server is on loopback, which is reached directly, so these only go into Jobs.
            .env("HTTP_PROXY", "http://127.0.0.1:1")
            .env("HTTPS_PROXY", "http://127.0.0.1:2")
            .env("NO_PROXY", "127.0.0.0/8,.svc")
    }
}

/// The Deployment from which Jobs take their placement.
fn controller(mut pod: Value) -> Value {
    let labels = json!({"app": "fleet-controller"});
    pod["containers"] = json!([{"name": "fleet-controller", "image": "fleet"}]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "fleet-controller"},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}
