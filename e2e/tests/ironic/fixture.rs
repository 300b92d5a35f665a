//! One Ironic, named `ironic`, on a control plane where the tests write the status of workloads.

use std::ops::Deref;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::ironic::{self, workloads};
use e2e::kinds::{DEPLOYMENT, IRONIC};
use e2e::{ControlPlane, Mark, Object, Operator, Replica, Scenario, consistently, eventually};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub const NAME: &str = "ironic";
pub const WORKLOAD: &str = "ironic-service";
pub const NETWORKING: &str = "ironic-networking";

/// Long enough for a pass that was going to happen.
pub const A_WHILE: Duration = Duration::from_secs(1);

/// A namespace with the objects of `testdata/linked.yaml` in it.
pub struct Site(pub Scenario);

impl Deref for Site {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.0
    }
}

impl Site {
    pub async fn new() -> Result<Self> {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        let start = async || ironic::start_plane(&ironic::crds()?).await;
        Self::on(PLANE.get_or_try_init(start).await?).await
    }

    pub async fn on(plane: &ControlPlane) -> Result<Self> {
        let scenario = Scenario::builder(Operator::Ironic)
            .on(plane)
            .build()
            .await?;
        ironic::create_linked_objects(&scenario).await?;
        Ok(Self(scenario))
    }

    /// A site with a running operator, and an Ironic that is ready.
    pub async fn installed(spec: &Value) -> Result<(Self, Replica)> {
        let site = Self::new().await?;
        let operator = site.start().await?;
        site.install(spec).await?;
        Ok((site, operator))
    }

    pub async fn start(&self) -> Result<Replica> {
        ironic::launch(self).start().await
    }

    pub async fn finish(self) -> Result<()> {
        self.0.finish().await
    }

    /// Sets the spec, as a user's `kubectl apply` would.
    pub async fn put(&self, spec: &Value) -> Result<Value> {
        self.apply(ironic::manifest(NAME, spec)).await
    }

    /// Sets the spec, and lets everything succeed.
    pub async fn install(&self, spec: &Value) -> Result<()> {
        self.put(spec).await?;
        workloads::settle(self).await
    }

    pub async fn ironic(&self) -> Result<Value> {
        self.get(IRONIC, NAME).await
    }

    pub async fn credentials_name(&self) -> Result<String> {
        Ok(self
            .ironic()
            .await?
            .text("/spec/apiCredentialsName")
            .to_owned())
    }

    pub async fn template(&self, deployment: &str) -> Result<Value> {
        Ok(self.get(DEPLOYMENT, deployment).await?["spec"]["template"].take())
    }

    pub async fn wait_failed(&self, cause: &str) -> Result<Value> {
        self.wait_not_ready("DeploymentFailed", cause).await
    }

    pub async fn wait_pending(&self, cause: &str) -> Result<Value> {
        self.wait_not_ready("DeploymentInProgress", cause).await
    }

    async fn wait_not_ready(&self, reason: &str, cause: &str) -> Result<Value> {
        eventually(&format!("{reason} because of {cause:?}"), async || {
            let ironic = self.ironic().await?;
            let ready = ironic.condition("Ready");
            let current = ready["observedGeneration"] == ironic["metadata"]["generation"];
            let matches = ready["status"] == "False" && ready["reason"] == reason;
            ensure!(
                current && matches && ready.text("/message").contains(cause),
                "{ready}"
            );
            Ok(ironic)
        })
        .await
    }

    pub async fn wait_event(&self, reason: &str) -> Result<Value> {
        self.0.wait_event(IRONIC, NAME, reason).await
    }

    /// Shows that the operator has made no write since `mark`, and makes none.
    pub async fn stays_quiet(&self, mark: Mark) -> Result<()> {
        consistently("the operator writes nothing", A_WHILE, async || {
            let writes = self.writes_since(mark)?;
            ensure!(writes.is_empty(), "{writes:#?}");
            Ok(())
        })
        .await
    }

    /// Sets one key of a Secret, as its owner would.
    pub async fn set_secret(&self, name: &str, key: &str, value: &str) -> Result<Value> {
        self.patch(
            e2e::kinds::SECRET,
            name,
            json!({"stringData": {key: value}}),
        )
        .await
    }
}

/// A spec of `testdata/valid.yaml`.
pub fn spec(name: &str) -> Result<Value> {
    ironic::valid_specs()?.remove(name).context("no such spec")
}

/// `spec`, with the top-level fields of `changes`.
pub fn with(spec: &Value, changes: &Value) -> Value {
    let fields = [spec, changes].into_iter().filter_map(Value::as_object);
    fields
        .flatten()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub fn container<'a>(template: &'a Value, name: &str) -> &'a Value {
    let mut containers = template.items("/spec/containers").iter();
    containers
        .find(|container| container["name"] == name)
        .unwrap_or(&Value::Null)
}

pub fn digest<'a>(template: &'a Value, role: &str) -> &'a str {
    template.text(&format!(
        "/metadata/annotations/ironic.metal3.io~1{role}-version"
    ))
}
