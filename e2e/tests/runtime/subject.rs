//! Any one of the operators behind a fault proxy, with a way to give it work and see that done.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use e2e::git::Repository;
use e2e::kinds::{GIT_RECEIVER, GIT_REPO, IRONIC, JOB, SECRET, SERVICE};
use e2e::proxy::Proxy;
use e2e::web::Server;
use e2e::{GitServer, Launch, Object, Operator, Replica, Scenario, eventually};
use serde_json::{Value, json};

pub const ENTITLEMENT: &str = "flux-operator-entitlement";
pub const KUBECONFIG: &str = "test-kubeconfig";

pub struct Subject {
    pub scenario: Scenario,
    pub proxy: Proxy,
    pub repository: Repository,
    pub commit: String,
    _git: GitServer,
    rounds: AtomicUsize,
}

/// The name of an object that needs a write from the operator.
pub struct Work(pub String);

impl Subject {
    pub async fn new(operator: Operator) -> Result<Self> {
        Self::within(Scenario::new(operator).await?).await
    }

    pub async fn within(scenario: Scenario) -> Result<Self> {
        let git = GitServer::start().await?;
        let repository = git.create("team/app").await?;
        let commit = repository
            .commit(&[("app.yaml", &config_map("first"))])
            .await?;
        let proxy = Proxy::start(scenario.identity()).await?;
        Ok(Self {
            scenario,
            proxy,
            repository,
            commit,
            _git: git,
            rounds: AtomicUsize::new(0),
        })
    }

    /// A replica that talks through the subject's proxy.
    pub fn launch(&self) -> Launch<'_> {
        self.launch_behind(&self.proxy)
    }

    pub fn launch_behind(&self, proxy: &Proxy) -> Launch<'_> {
        let launch = self.scenario.launch().kubeconfig(proxy.kubeconfig());
        match self.operator() {
            Operator::CapiKubeconfig => launch.args([
                "--token-source=request",
                "--service-account=capi-kubeconfig",
                "--cluster-name=test",
                "--cluster-operator=",
                "--server=https://127.0.0.1:6443",
            ]),
            Operator::GitReceiver => launch.with_webhook(),
            _ => launch,
        }
    }

    /// An entitlement operator for which `aws` is all of AWS.
    pub fn launch_with_aws(&self, aws: &Server) -> Result<Launch<'_>> {
        let key = KeyPair::generate(KeySize::Rsa2048)?.public_key().as_der()?;
        let key = pem::encode(&pem::Pem::new("PUBLIC KEY", key.as_ref()));
        let key_file = self.scratch().write("key.pem", key)?;
        Ok(self
            .launch()
            .arg("--aws-product-code=product")
            .arg(format!("--aws-public-key-file={}", key_file.display()))
            .env("MARKETPLACE_TYPE", "AWS")
            .env("AWS_ENDPOINT_URL", aws.url())
            .env("AWS_REGION", "eu-west-1")
            .env("AWS_EC2_METADATA_DISABLED", "true"))
    }

    /// Starts a replica, and sees it do one piece of work.
    pub async fn start_working(&self, launch: Launch<'_>) -> Result<Replica> {
        let work = self.give_work().await?;
        let replica = launch.start().await?;
        self.wait_done(&work).await?;
        Ok(replica)
    }

    /// Deletes the Secret that the operator keeps, or creates another object of its kind.
    pub async fn give_work(&self) -> Result<Work> {
        let name = match self.operator() {
            Operator::Entitlement => ENTITLEMENT.to_owned(),
            Operator::CapiKubeconfig => KUBECONFIG.to_owned(),
            _ => format!("work{}", self.rounds.fetch_add(1, Ordering::Relaxed)),
        };
        if self.operator() == Operator::GitReceiver {
            self.put_secret(&name, &[("token", &e2e::random_hex(20)?)])
                .await?;
        }
        match self.object(&name) {
            Some(object) => self.apply(object).await.map(drop)?,
            None => self.delete(SECRET, &name).await?,
        }
        Ok(Work(name))
    }

    /// A valid object of the operator's own kind.
    pub fn object(&self, name: &str) -> Option<Value> {
        let kind = self.operator().own_kind()?;
        let spec = match self.operator() {
            Operator::GitReceiver => json!({"type": "github", "secretRef": {"name": name}}),
            Operator::FleetGitops => json!({"repo": self.repository.url(), "branch": "main"}),
            _ => json!({}),
        };
        let metadata =
            json!({"name": name, "labels": {"fleet.cattle.io/shard-ref": self.namespace()}});
        Some(
            json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec}),
        )
    }

    pub async fn check_done(&self, Work(name): &Work) -> Result<()> {
        match self.operator() {
            Operator::Entitlement => drop(
                self.secret_data(name)
                    .await?
                    .get("token")
                    .context("no token")?,
            ),
            Operator::CapiKubeconfig => drop(
                self.secret_data(name)
                    .await?
                    .get("value")
                    .context("no kubeconfig")?,
            ),
            Operator::GitReceiver => {
                let receiver = self.get(GIT_RECEIVER, name).await?;
                ensure!(
                    receiver.condition("Ready")["status"] == "True",
                    "{receiver}"
                );
            }
            Operator::Ironic => {
                self.get(SERVICE, name).await?;
                let ironic = self.get(IRONIC, name).await?;
                ensure!(
                    ironic.condition("Ready")["reason"] == "DeploymentInProgress",
                    "{ironic}"
                );
            }
            Operator::FleetGitops => {
                let repo = self.get(GIT_REPO, name).await?;
                ensure!(repo.text("/status/commit") == self.commit, "{repo}");
                ensure!(!self.jobs_of(name).await?.is_empty(), "no Job");
            }
        }
        Ok(())
    }

    pub async fn wait_done(&self, work: &Work) -> Result<()> {
        eventually(&format!("the work on {}", work.0), async || {
            self.check_done(work).await
        })
        .await
    }

    /// Gives work and waits for it.
    pub async fn see_work_done(&self) -> Result<Work> {
        let work = self.give_work().await?;
        self.wait_done(&work).await?;
        Ok(work)
    }

    pub async fn jobs_of(&self, owner: &str) -> Result<Vec<Value>> {
        let mut jobs = self.list(JOB).await?;
        jobs.retain(|job| job.text("/metadata/ownerReferences/0/name") == owner);
        Ok(jobs)
    }

    /// The proxy must outlive the operator, which releases its Lease through it.
    pub async fn finish(self) -> Result<()> {
        self.proxy.heal();
        self.scenario.finish().await
    }
}

impl Deref for Subject {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

pub fn config_map(content: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\ndata:\n  content: {content}\n"
    )
}

/// The status code of a probe, such as `readyz`.
pub async fn probe(replica: &Replica, name: &str) -> Result<u16> {
    Ok(e2e::web::get(&format!("{}/{name}", replica.probe_url()))
        .await?
        .status)
}
