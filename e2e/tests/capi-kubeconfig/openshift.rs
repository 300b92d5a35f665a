//! A control plane that serves OpenShift's API. Its objects have fixed names, so tests run one at a time.

use std::ops::Deref;

use anyhow::Result;
use e2e::control_plane::ExtraFlags;
use e2e::{ControlPlane, Crds, Kind, Launch, Object, Operator, Scenario, ScenarioBuilder};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

pub const INFRASTRUCTURE: Kind = Kind::new("config.openshift.io/v1", "Infrastructure");
pub const CLUSTER_OPERATOR: Kind = Kind::new("config.openshift.io/v1", "ClusterOperator");
pub const COMPONENT: &str = "cluster-api";
pub const SYNCED: &str = "KubeconfigSynced";

/// It is never dropped; its processes end with this one.
static PLANE: Mutex<Option<ControlPlane>> = Mutex::const_new(None);

/// A scenario under the `openshift` overlay's RBAC, with no Infrastructure or ClusterOperator yet.
pub struct OpenShift {
    scenario: Scenario,
    _lock: MutexGuard<'static, Option<ControlPlane>>,
}

impl OpenShift {
    pub async fn new() -> Result<Self> {
        Self::with(|builder| builder).await
    }

    pub async fn with(options: fn(ScenarioBuilder) -> ScenarioBuilder) -> Result<Self> {
        let mut lock = PLANE.lock().await;
        let plane = match &*lock {
            Some(plane) => plane.clone(),
            None => lock.insert(start_plane().await?).clone(),
        };
        let admin = plane.admin()?;
        admin.delete(INFRASTRUCTURE, "cluster").await?;
        admin.delete(CLUSTER_OPERATOR, COMPONENT).await?;
        let events = "/apis/events.k8s.io/v1/namespaces/default/events";
        admin
            .call("DELETE", events, "application/json", &Value::Null)
            .await?;

        let builder = Scenario::builder(Operator::CapiKubeconfig).on(&plane);
        Ok(Self {
            scenario: options(builder.overlay("openshift")).build().await?,
            _lock: lock,
        })
    }

    /// Prepares an operator that works as cluster-capi-operator does.
    pub fn with_token_secret(&self) -> Launch<'_> {
        self.launch().arg("--token-source=secret")
    }

    pub async fn set_infrastructure(&self, status: Value) -> Result<()> {
        self.apply(object(INFRASTRUCTURE, "cluster")).await?;
        self.patch_status(INFRASTRUCTURE, "cluster", status).await?;
        Ok(())
    }

    /// The Infrastructure of an installed cluster named `demo`.
    pub async fn install(&self) -> Result<()> {
        let status = json!({
            "infrastructureName": "demo",
            "apiServerURL": "https://unused.invalid:6443",
            "platformStatus": {"type": "BareMetal"},
        });
        self.set_infrastructure(status).await
    }

    /// Waits for the reason of our own condition, and returns the ClusterOperator.
    pub async fn wait_state(&self, reason: &str) -> Result<Value> {
        self.wait_reason(CLUSTER_OPERATOR, COMPONENT, SYNCED, reason)
            .await
    }

    pub async fn finish(self) -> Result<()> {
        self.scenario.finish().await
    }
}

impl Deref for OpenShift {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

pub fn object(kind: Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "spec": {}})
}

/// `Available`, `Progressing`, `Degraded` and `Upgradeable`, with `-` for an absent one.
pub fn standard_conditions(operator: &Value) -> String {
    ["Available", "Progressing", "Degraded", "Upgradeable"]
        .map(|type_| operator.condition(type_)["status"].as_str().unwrap_or("-"))
        .join(" ")
}

async fn start_plane() -> Result<ControlPlane> {
    let crds = ["Metal3Machine", "AWSMachine"]
        .map(provider_crd)
        .into_iter()
        .fold(Crds::openshift()?, Crds::with);
    let flags = ExtraFlags {
        api_server: &["--service-account-max-token-expiration=1h"],
        ..ExtraFlags::default()
    };
    ControlPlane::start_with(&crds, flags).await
}

fn provider_crd(kind: &str) -> Value {
    let (group, plural) = ("infrastructure.cluster.x-k8s.io", kind.to_lowercase() + "s");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1beta1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }],
        },
    })
}
