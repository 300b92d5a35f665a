//! One test's share of a control plane: a namespace, an identity, and operator processes.

mod checks;
mod launch;
pub mod ledger;
mod rbac;
mod replica;

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result};
pub use launch::Launch;
use parking_lot::Mutex;
pub use replica::Replica;
use serde_json::{Value, json};

use crate::audit::Audit;
use crate::{
    Api, ApiRequest, ControlPlane, Crds, Kubeconfig, Mark, Object, Operator, Scratch, random_hex,
    workspace_root,
};

/// A namespace with one operator's shipped RBAC in it. End every test with [`Scenario::finish`].
///
/// It dereferences to an administrator's [`Api`] in that namespace.
pub struct Scenario {
    operator: Operator,
    api: Api,
    identity: Kubeconfig,
    manifests: Vec<Value>,
    in_place: bool,
    audit: Audit,
    replicas: Mutex<Vec<Replica>>,
    expected: Mutex<checks::Expected>,
    ledger: ledger::Entry,
    passed: bool,
    scratch: Scratch,
    plane: ControlPlane,
}

/// Options for a [`Scenario`].
#[must_use]
pub struct ScenarioBuilder {
    operator: Operator,
    plane: Option<ControlPlane>,
    overlay: String,
    manifests: Option<Vec<Value>>,
    in_place: bool,
}

impl ScenarioBuilder {
    /// Uses this control plane instead of the shared one.
    pub fn on(mut self, plane: &ControlPlane) -> Self {
        self.plane = Some(plane.clone());
        self
    }

    /// Renders this folder below `deploy/<operator>` instead of the base.
    pub fn overlay(mut self, overlay: &str) -> Self {
        overlay.clone_into(&mut self.overlay);
        self
    }

    /// Takes the RBAC from these objects, such as an edited [`Operator::render`]. A Deployment
    /// among them must name the ServiceAccount.
    pub fn manifests(mut self, manifests: Vec<Value>) -> Self {
        self.manifests = Some(manifests);
        self
    }

    /// Applies all but the Deployment as shipped, and runs the operator with that Deployment's
    /// arguments and environment. Nothing isolates it, so it needs a control plane of its own.
    pub fn in_place(mut self) -> Self {
        self.in_place = true;
        self
    }

    /// Creates the namespace and installs the RBAC.
    pub async fn build(self) -> Result<Scenario> {
        Box::pin(self.install()).await
    }

    async fn install(self) -> Result<Scenario> {
        let Self {
            operator, in_place, ..
        } = self;
        let plane = self.plane.map_or_else(ControlPlane::shared, Ok)?;
        let manifests = match self.manifests {
            Some(manifests) => manifests,
            None => operator.render(&self.overlay).await?,
        };
        let deployment = deployment(&manifests)?;
        let home = deployment.text("/metadata/namespace");
        let account = deployment.text("/spec/template/spec/serviceAccountName");

        let (namespace, objects) = if in_place {
            (home.to_owned(), all_but_deployment(&manifests))
        } else {
            let namespace = format!("test-{}", random_hex(10)?);
            let mut objects = vec![namespace_object(&namespace)];
            objects.extend(rbac::relocate(&manifests, home, &namespace));
            (namespace, objects)
        };
        let api = plane.admin()?.in_namespace(&namespace);
        for object in &objects {
            api.apply(object.clone()).await?;
        }
        if in_place && operator == Operator::Ironic {
            // The Ironics share the operator's restricted namespace, and need the host's network.
            let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
            let patch = json!({"metadata": {"labels": labels}});
            api.patch(crate::kinds::NAMESPACE, &namespace, patch)
                .await?;
        }
        let user = format!("system:serviceaccount:{namespace}:{account}");
        rbac::wait_effective(&api, &objects, account, &user).await?;

        Ok(Scenario {
            operator,
            identity: Kubeconfig {
                token: api.token_for(account).await?,
                ..api.kubeconfig().clone()
            },
            manifests,
            in_place,
            audit: Audit::starting_now(plane.audit_log(), user),
            replicas: Mutex::default(),
            expected: Mutex::default(),
            ledger: ledger::Entry::open(&namespace)?,
            passed: false,
            scratch: Scratch::new()?,
            api,
            plane,
        })
    }
}

impl Scenario {
    /// A scenario on the shared control plane.
    pub async fn new(operator: Operator) -> Result<Self> {
        Self::builder(operator).build().await
    }

    /// A scenario on a control plane of its own, which has exactly `crds`.
    pub async fn dedicated(operator: Operator, crds: &Crds) -> Result<Self> {
        Self::builder(operator)
            .on(&ControlPlane::start(crds).await?)
            .build()
            .await
    }

    /// A scenario with options.
    pub fn builder(operator: Operator) -> ScenarioBuilder {
        ScenarioBuilder {
            operator,
            plane: None,
            overlay: String::new(),
            manifests: None,
            in_place: false,
        }
    }

    /// Starts the operator with default settings, and waits until it is ready.
    pub async fn start(&self) -> Result<Replica> {
        self.launch().start().await
    }

    /// Prepares an operator process. Call it again for a second replica.
    pub fn launch(&self) -> Launch<'_> {
        Launch::operator(self)
    }

    /// Prepares some other program, with an administrator's `KUBECONFIG` and no flags.
    /// Bind its listeners to a [`Port`](crate::Port). [`Self::finish`] does not judge it.
    pub fn peer(&self, program: impl Into<PathBuf>) -> Launch<'_> {
        Launch::peer(self, program.into())
    }

    /// The operator under test.
    pub fn operator(&self) -> Operator {
        self.operator
    }

    /// The control plane.
    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    /// The rendered kustomization, as shipped.
    pub fn manifests(&self) -> &[Value] {
        &self.manifests
    }

    /// A folder for the test's own files.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// The operator's access to the API server.
    pub fn identity(&self) -> &Kubeconfig {
        &self.identity
    }

    /// The operator's user name.
    pub fn user(&self) -> &str {
        self.audit.user()
    }

    /// Creates a namespace named `<this one>-<suffix>`, and returns a client in it.
    pub async fn extra_namespace(&self, suffix: &str) -> Result<Api> {
        let name = format!("{}-{suffix}", self.namespace());
        self.apply(namespace_object(&name)).await?;
        Ok(self.in_namespace(&name))
    }

    /// The operator's API requests from now on.
    pub fn audit(&self) -> Audit {
        self.audit.rest()
    }

    /// The operator's API requests since `mark`. Each is logged just after it is answered.
    pub fn requests_since(&self, mark: Mark) -> Result<Vec<ApiRequest>> {
        self.audit.since(mark)
    }

    /// The operator's writes since `mark`, refused ones too, but none to a Lease.
    pub fn writes_since(&self, mark: Mark) -> Result<Vec<ApiRequest>> {
        let mut requests = self.requests_since(mark)?;
        requests.retain(|request| request.is_write() && request.resource != "leases");
        Ok(requests)
    }

    /// The namespaces in which the operator wrote, and its own.
    fn namespaces_touched(&self) -> Result<BTreeSet<String>> {
        let written = self
            .writes_since(Mark::START)?
            .into_iter()
            .map(|write| write.namespace);
        let all = written.chain([self.namespace().to_owned()]);
        Ok(all.filter(|namespace| !namespace.is_empty()).collect())
    }

    /// Shows the end of each log, and keeps the whole where it outlives the test.
    fn report_logs(&self) {
        let dir = workspace_root().join("target/e2e-logs");
        for (index, replica) in self.replicas.lock().iter().enumerate() {
            eprintln!("{}", replica.process().log_tail());
            let file = dir.join(format!("{}-{index}.log", self.namespace()));
            if fs::create_dir_all(&dir)
                .and_then(|()| fs::write(&file, replica.logs()))
                .is_ok()
            {
                eprintln!("--- all of it: {} ---", file.display());
            }
        }
    }

    /// A scenario that shows no logs when it is dropped unfinished. Not for tests: under
    /// `cargo xtask test` it counts as a forgotten [`Self::finish`].
    #[must_use]
    pub fn without_report(mut self) -> Self {
        self.passed = true;
        self
    }
}

impl Deref for Scenario {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if !self.passed {
            self.report_logs();
        }
    }
}

fn deployment(manifests: &[Value]) -> Result<&Value> {
    let found = manifests
        .iter()
        .find(|object| object["kind"] == "Deployment");
    found.context("the manifests hold no Deployment")
}

/// The manifests except the Deployment, preceded by a Namespace for each namespace that they use.
fn all_but_deployment(manifests: &[Value]) -> Vec<Value> {
    let used: BTreeSet<_> = manifests
        .iter()
        .filter_map(|object| object["metadata"]["namespace"].as_str())
        .collect();
    let others = manifests
        .iter()
        .filter(|object| object["kind"] != "Deployment")
        .cloned();
    used.into_iter()
        .map(namespace_object)
        .chain(others)
        .collect()
}

fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}
