//! The cluster, as one test has it to itself.

use std::fmt::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use e2e::kinds::{DEPLOYMENT, GIT_RECEIVER, GIT_REPO, IRONIC, NAMESPACE, POD};
use e2e::node::KUBECONFIG_VARIABLE;
use e2e::programs::{self, Program};
use e2e::{Api, Kubeconfig, Metrics, Object, Operator, process, random_hex};
use serde_json::{Value, json};

/// An administrator, in a namespace that stands for a user's.
pub struct Cluster {
    api: Api,
    kubeconfig: PathBuf,
}

/// Runs a test. Whatever its outcome, no operator is installed afterwards.
pub async fn run(test: impl AsyncFnOnce(&Cluster) -> Result<()>) -> Result<()> {
    let kubeconfig = env::var_os(KUBECONFIG_VARIABLE).map(PathBuf::from);
    let kubeconfig = kubeconfig.context("this test needs a node: run `cargo xtask test --node`")?;
    let admin = Api::new(Kubeconfig::parse(&fs::read_to_string(&kubeconfig)?)?)?;
    let api = admin.in_namespace(&format!("user-{}", random_hex(6)?));
    let cluster = Cluster { api, kubeconfig };
    cluster.create_namespace(cluster.namespace()).await?;

    let outcome = Box::pin(test(&cluster)).await;
    if outcome.is_err() {
        eprintln!("{}", cluster.describe().await?);
    }
    outcome.and(cluster.clean().await)
}

/// A number that no other call returns, for names and host ports.
pub fn serial() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The namespace that an operator's own manifests create.
pub fn home(operator: Operator) -> String {
    format!("quintet-{operator}")
}

impl Cluster {
    /// kubectl or helm, at the top of the checkout.
    pub async fn command(&self, program: Program, args: &[&str]) -> Result<Command> {
        program.command_on(&self.kubeconfig, args).await
    }

    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        process::run(self.command(programs::KUBECTL, args).await?).await
    }

    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        process::run(self.command(programs::HELM, args).await?).await
    }

    pub async fn install(&self, kustomization: impl AsRef<Path>) -> Result<()> {
        let dir = kustomization.as_ref().to_string_lossy();
        let args = ["apply", "--server-side", "-k", &dir];
        self.kubectl(&args).await.map(drop)
    }

    /// As the manual says, which leaves the Namespace.
    pub async fn remove(&self, kustomization: impl AsRef<Path>) -> Result<()> {
        let dir = kustomization.as_ref().to_string_lossy();
        let args = ["delete", "-k", &dir, "--selector=quintet.dev/keep!=true"];
        self.kubectl(&args).await.map(drop)
    }

    pub async fn create_namespace(&self, name: &str) -> Result<Value> {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await
    }

    /// Waits until every pod of a Deployment is of its latest template and available.
    pub async fn rolled_out(&self, namespace: &str, name: &str) -> Result<()> {
        let done = |deployment: &Value| {
            let status = &deployment["status"];
            status["observedGeneration"] == deployment["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "availableReplicas"]
                    .iter()
                    .all(|count| status[count] == deployment["spec"]["replicas"])
        };
        let api = self.in_namespace(namespace);
        api.wait_for(DEPLOYMENT, name, done).await.map(drop)
    }

    pub async fn ready(&self, operator: Operator) -> Result<()> {
        self.rolled_out(&home(operator), &operator.binary_name())
            .await
    }

    /// An operator's pods, in any namespace, but those on their way out.
    pub async fn pods(&self, operator: Operator) -> Result<Vec<Value>> {
        let selector = format!("app.kubernetes.io/name={}", operator.binary_name());
        let mut pods = self.in_namespace("").list_labelled(POD, &selector).await?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(pods)
    }

    /// Fails if a pod of the operator has restarted, or the API server has forbidden it anything.
    pub async fn ensure_untroubled(&self, operator: Operator) -> Result<()> {
        let pods = self.pods(operator).await?;
        ensure!(!pods.is_empty(), "{operator} has no pod");
        for pod in pods {
            let container = &pod["status"]["containerStatuses"][0];
            ensure!(container["restartCount"] == 0, "{container:#}");
            let mut ports = pod.items("/spec/containers/0/ports").iter();
            let port = ports.find(|port| port["name"] == "metrics");
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}:{}/proxy/metrics",
                pod.text("/metadata/namespace"),
                pod.name(),
                port.context("no port is named metrics")?["containerPort"],
            );
            let reply = self.send("GET", &path, "", &Value::Null).await?;
            let metrics = Metrics::parse(&reply.success()?.text())?;
            let answered = |code| metrics.samples("rest_client_requests_total", &[("code", code)]);
            ensure!(!answered("200").is_empty(), "{operator} counts no requests");
            ensure!(answered("403").is_empty(), "{operator} got a 403");
        }
        Ok(())
    }

    /// Reads JSON from a Service's port, through the API server.
    pub async fn query(&self, namespace: &str, port: &str, path: &str) -> Result<Value> {
        let proxy = format!("/api/v1/namespaces/{namespace}/services/{port}/proxy");
        self.read(&format!("{proxy}/{path}")).await
    }

    async fn describe(&self) -> Result<String> {
        let mut report = self.kubectl(&["get", "pods", "-A", "-o=wide"]).await?;
        report += &self.kubectl(&["events", "-A", "--types=Warning"]).await?;
        for pod in self.in_namespace("").list(POD).await? {
            let (namespace, name) = (pod.text("/metadata/namespace"), pod.name());
            if namespace != "kube-system" {
                let args = [
                    "logs",
                    "--all-containers",
                    "--tail=30",
                    "-n",
                    namespace,
                    name,
                ];
                let logs = self.kubectl(&args).await;
                let logs = logs.unwrap_or_else(|error| error.to_string());
                write!(report, "\n--- {namespace}/{name} ---\n{logs}")?;
            }
        }
        Ok(report)
    }

    async fn clean(&self) -> Result<()> {
        let with_namespaces = ["delete", "--ignore-not-found", "-k", "deploy/all"];
        self.kubectl(&with_namespaces).await?;
        // No operator is left to lift its finalizer.
        for kind in [GIT_RECEIVER, GIT_REPO, IRONIC] {
            for object in self.list(kind).await? {
                let unguarded = json!({"metadata": {"finalizers": null}});
                self.patch(kind, object.name(), unguarded).await?;
                self.delete(kind, object.name()).await?;
            }
        }
        self.delete(NAMESPACE, self.namespace()).await
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// A Service and its one pod, both called `name`. `spec` is the pod's.
pub fn served_pod(name: &str, port: u16, mut spec: Value) -> [Value; 2] {
    let labels = json!({"app": name});
    spec["terminationGracePeriodSeconds"] = 0.into();
    spec["containers"][0]["readinessProbe"] =
        json!({"tcpSocket": {"port": port}, "periodSeconds": 1});
    let metadata = json!({"name": name, "labels": labels});
    [
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"selector": labels, "ports": [{"name": "http", "port": port}]},
        }),
    ]
}
