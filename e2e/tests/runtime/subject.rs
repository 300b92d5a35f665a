//! Any one of the operators behind a fault proxy, with a way to give it work and see that done.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use e2e::git::Repository;
use e2e::kinds::JOB;
use e2e::proxy::Proxy;
use e2e::web::Server;
use e2e::{GitServer, Launch, Object, Operator, Replica, Scenario, eventually};
use serde_json::{Value, json};

pub const ENTITLEMENT: &str = "flux-operator-entitlement";
pub const KUBECONFIG: &str = "management-kubeconfig";

/// The flag with which fleet-gitops builds in a Job.
pub const JOB_BUILDER: &str = "--bundle-builder=job";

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
        let launch = self.scenario.launch().for_work();
        launch.kubeconfig(proxy.kubeconfig())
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
        let name = format!("work{}", self.rounds.fetch_add(1, Ordering::Relaxed));
        let (work, url) = (self.operator().work(), self.repository.url());
        work.give(self, &name, self.labels(), url).await.map(Work)
    }

    /// A valid object of the operator's own kind.
    pub fn object(&self, name: &str) -> Option<Value> {
        let objects = self.operator().work().objects()?;
        let mut object = objects.manifest(name, self.repository.url());
        object["metadata"]["labels"] = self.labels();
        Some(object)
    }

    /// A sharded operator takes only the objects that name its shard.
    fn labels(&self) -> Value {
        json!({"fleet.cattle.io/shard-ref": self.namespace()})
    }

    pub async fn check_done(&self, Work(name): &Work) -> Result<()> {
        let work = self.operator().work();
        work.check_done(self, name, &self.commit).await.map(drop)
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
