//! A namespace, a Git server with one repository, and a stand-in for the kubelet.

use std::ops::Deref;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::git::Repository;
use e2e::kinds::{BUNDLE_DEPLOYMENT, GIT_REPO, JOB, NAMESPACE, POD};
use e2e::{
    Api, GitServer, Kind, Launch, Mark, Object, Operator, Replica, Scenario, consistently,
    eventually,
};
use serde_json::{Value, json};

pub const API_VERSION: &str = "fleet.cattle.io/v1alpha1";
pub const SHARD: &str = "fleet.cattle.io/shard-ref";
/// Long enough for a pass that should not happen to show.
pub const A_WHILE: Duration = Duration::from_secs(2);

pub const CONSENT: &str = "fleet-gitops.quintet.dev/deletable-by";

pub struct Fleet {
    scenario: Scenario,
    pub git: GitServer,
    pub repository: Repository,
    /// The repository's first commit, on `main`.
    pub first: String,
}

impl Deref for Fleet {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

impl Fleet {
    pub async fn new() -> Result<Self> {
        Self::with(
            Scenario::new(Operator::FleetGitops).await?,
            GitServer::start().await?,
        )
        .await
    }

    pub async fn with(scenario: Scenario, git: GitServer) -> Result<Self> {
        // Webhooks match on any port and in any shard, so only its path keeps a repository apart.
        let repository = git.create(&format!("{}/app", scenario.namespace())).await?;
        let first = repository
            .commit(&[("app.yaml", "kind: ConfigMap")])
            .await?;
        Ok(Self {
            scenario,
            git,
            repository,
            first,
        })
    }

    pub async fn finish(self) -> Result<()> {
        self.scenario.finish().await
    }

    pub async fn push(&self) -> Result<String> {
        self.repository.commit(&[]).await
    }

    /// An operator that retries no Job by itself while a test lasts.
    pub fn without_retries(&self) -> Launch<'_> {
        self.launch().arg("--job-retry-delay=1h")
    }

    /// A GitRepo of this test's shard that polls `main` every second, unless `spec` says otherwise.
    pub fn gitrepo(&self, name: &str, spec: &Value) -> Value {
        let mut whole =
            json!({"repo": self.repository.url(), "branch": "main", "pollingInterval": "1s"});
        for (field, value) in spec.as_object().into_iter().flatten() {
            whole[field] = value.clone();
        }
        if let Some(fields) = whole.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        json!({
            "apiVersion": API_VERSION,
            "kind": "GitRepo",
            "metadata": {"name": name, "labels": {SHARD: self.namespace()}},
            "spec": whole,
        })
    }

    pub async fn add(&self, name: &str, spec: Value) -> Result<Value> {
        self.create(self.gitrepo(name, &spec)).await
    }

    pub async fn edit(&self, name: &str, spec: Value) -> Result<Value> {
        self.patch(GIT_REPO, name, json!({"spec": spec})).await
    }

    pub async fn put_basic_auth(&self, name: &str, user: &str, password: &str) -> Result<Value> {
        self.apply(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name},
            "type": "kubernetes.io/basic-auth",
            "stringData": {"username": user, "password": password},
        }))
        .await
    }

    pub async fn put_config_map(&self, name: &str, key: &str, value: &str) -> Result<Value> {
        self.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: value}})).await
    }

    /// Lets the GitRepo `name` delete `namespace`.
    pub async fn allow_deletion(&self, namespace: &str, name: &str) -> Result<Value> {
        let consent = format!("{}/{name}", self.namespace());
        self.patch(
            NAMESPACE,
            namespace,
            json!({"metadata": {"annotations": {CONSENT: consent}}}),
        )
        .await
    }

    /// Waits until a field of a GitRepo's status has this value.
    pub async fn wait_status(&self, name: &str, field: &str, value: &str) -> Result<Value> {
        self.wait_for(GIT_REPO, name, |repo| repo["status"][field] == value)
            .await
    }

    /// Waits until a condition has this status and a message that contains `text`.
    pub async fn wait_message(
        &self,
        name: &str,
        type_: &str,
        status: &str,
        text: &str,
    ) -> Result<Value> {
        let matches = |condition: &Value| {
            condition["status"] == status && condition.text("/message").contains(text)
        };
        self.wait_for(GIT_REPO, name, |repo| matches(repo.condition(type_)))
            .await
    }

    /// The objects of one kind that have the GitRepo, or the Job, of this name as an owner.
    pub async fn owned(&self, kind: Kind, owner: &str) -> Result<Vec<Value>> {
        let mut objects = self.list(kind).await?;
        objects.retain(|object| {
            object
                .items("/metadata/ownerReferences")
                .iter()
                .any(|reference| reference["name"] == owner)
        });
        Ok(objects)
    }

    /// Waits until the GitRepo has just one Job, which is unfinished and for `commit`.
    pub async fn wait_job(&self, name: &str, commit: &str) -> Result<Value> {
        self.wait_job_where(name, |job| {
            job.text("/metadata/annotations/commit") == commit
        })
        .await
    }

    pub async fn wait_job_where(
        &self,
        name: &str,
        accept: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(&format!("the Job of {name}"), async || {
            let jobs = self.owned(JOB, name).await?;
            let is_live = |job: &Value| {
                job.items("/status/conditions").is_empty()
                    && job["metadata"]["deletionTimestamp"].is_null()
            };
            ensure!(
                matches!(&jobs[..], [job] if is_live(job) && accept(job)),
                "{jobs:?}"
            );
            Ok(jobs[0].clone())
        })
        .await
    }

    pub async fn wait_pod(&self, job: &Value) -> Result<Value> {
        let selector = format!(
            "batch.kubernetes.io/controller-uid={}",
            job.text("/metadata/uid")
        );
        eventually("the Job's pod", async || {
            self.list_labelled(POD, &selector)
                .await?
                .pop()
                .context("none yet")
        })
        .await
    }

    pub async fn succeed(&self, job: &Value) -> Result<()> {
        let pod = self.wait_pod(job).await?;
        self.patch_status(POD, pod.name(), json!({"phase": "Succeeded"}))
            .await
            .map(drop)
    }

    /// Ends the Job's main container, whose output was `log`.
    pub async fn fail(&self, job: &Value, log: &str) -> Result<()> {
        let pod = self.wait_pod(job).await?;
        self.patch_status(POD, pod.name(), failed_pod(log))
            .await
            .map(drop)
    }

    /// Sees the GitRepo's Job for `commit` through to success, and returns that Job.
    pub async fn deploy(&self, name: &str, commit: &str) -> Result<Value> {
        let job = self.wait_job(name, commit).await?;
        self.succeed(&job).await?;
        self.wait_gone(JOB, job.name()).await?;
        let repo = self.get(GIT_REPO, name).await?;
        ensure!(
            repo["status"]["commit"] == commit && repo["status"]["gitJobStatus"] == "Current",
            "{repo}"
        );
        Ok(job)
    }

    pub fn jobs_created(&self) -> Result<usize> {
        let writes = self.writes_since(Mark::START)?;
        Ok(writes
            .iter()
            .filter(|write| write.resource == "jobs" && write.code == 201)
            .count())
    }

    /// Shows that this many Jobs have been created in all, and that no more follow.
    pub async fn stays_at_jobs(&self, count: usize) -> Result<()> {
        let check = async || {
            let created = self.jobs_created()?;
            ensure!(created == count, "{created} Jobs were created");
            Ok(())
        };
        eventually(&format!("{count} Jobs"), check).await?;
        consistently("no further Job", A_WHILE, check).await
    }

    /// Waits until the operator has made this many more lookups.
    pub async fn wait_lookups(&self, more: usize) -> Result<()> {
        let wanted = self.git.lookups() + more;
        eventually("more lookups", async || {
            ensure!(
                self.git.lookups() >= wanted,
                "{} of {wanted}",
                self.git.lookups()
            );
            Ok(())
        })
        .await
    }
}

pub fn failed_pod(log: &str) -> Value {
    json!({
        "phase": "Failed",
        "containerStatuses": [{
            "name": "fleet", "image": "", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"terminated": {"exitCode": 1, "message": log}},
        }],
    })
}

/// A line as Fleet's commands write it when they fail.
pub fn error_line(message: &str) -> String {
    json!({"level": "fatal", "fleetErrorMessage": message}).to_string()
}

/// The arguments of a Job's `initContainers` or `containers`, joined by spaces.
pub fn arguments(job: &Value, containers: &str) -> String {
    let args = job.items(&format!("/spec/template/spec/{containers}/0/args"));
    args.iter()
        .map(|arg| arg.text(""))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Waits until a series of the GitRepo `name` has this value, or with `None` is gone.
pub async fn wait_metric(
    operator: &Replica,
    series: &str,
    name: &str,
    value: Option<f64>,
) -> Result<()> {
    eventually(series, async || {
        let seen = operator.metrics().await?.value(series, &[("name", name)]);
        ensure!(seen == value, "{seen:?}");
        Ok(())
    })
    .await
}

pub fn bundle(name: &str, gitrepo: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"fleet.cattle.io/repo-name": gitrepo}});
    json!({"apiVersion": API_VERSION, "kind": "Bundle", "metadata": metadata, "spec": {}})
}

/// Creates a BundleDeployment of the GitRepo `app` in `home`, as if its agent had reported `status`.
pub async fn report_deployment(
    api: &Api,
    home: &str,
    cluster: &str,
    mut status: Value,
) -> Result<()> {
    let labels = json!({
        "fleet.cattle.io/repo-name": "app",
        "fleet.cattle.io/bundle-namespace": home,
        "fleet.cattle.io/cluster-namespace": "fleet-default",
        "fleet.cattle.io/cluster": cluster,
    });
    api.create(json!({
        "apiVersion": API_VERSION,
        "kind": "BundleDeployment",
        "metadata": {"name": cluster, "labels": labels},
        "spec": {"deploymentID": "v1", "stagedDeploymentID": "v1"},
    }))
    .await?;
    status["appliedDeploymentID"] = json!("v1");
    api.patch_status(BUNDLE_DEPLOYMENT, cluster, status)
        .await
        .map(drop)
}
