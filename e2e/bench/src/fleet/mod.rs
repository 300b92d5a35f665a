//! The scenarios of fleet-gitops with many GitRepos, and what they share.

pub mod gitrepos;
mod jobs;
mod push;
pub mod rollout;
pub mod scale;
pub mod tracing;

use std::path::Path;

use anyhow::Result;
use e2e::kinds::{DEPLOYMENT, GIT_REPO};
use e2e::{GitServer, Launch, Operator, Port};
use serde_json::{Value, json};

use super::Options;
use super::bundles::Project;
use super::stage::{Created, Stage};
use super::wire::WEBHOOK_TOKEN;

/// As in Fleet's chart.
const PEER_WORKERS: usize = 50;
const URLS: usize = 50;
const GITREPOS_A_NAMESPACE: usize = 1000;
/// Upstream starts no Job without one, even for an HTTP remote.
const KNOWN_HOST: &str =
    "git.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

/// A cluster as Fleet's chart leaves it, and a Git server.
struct Site {
    stage: Stage,
    git: GitServer,
    /// The GitRepos are dealt out to these in turn, and each has a directory of its own.
    projects: Vec<Project>,
    count: usize,
}

/// Upstream's `gitjob` with its chart's settings.
pub async fn peer<'a>(
    stage: &'a Stage,
    program: &Path,
    [webhook, metrics]: &[Port; 2],
) -> Result<Launch<'a>> {
    let launch = stage.launch_peer(program).await?.arg("gitjob");
    Ok(launch
        .arg(format!("--namespace={}", stage.namespace()))
        .arg(format!("--listen={webhook}"))
        .arg(format!("--metrics-bind-address={metrics}"))
        .env("CATTLE_ELECTION_LEASE_DURATION", "30s")
        .env("CATTLE_ELECTION_RENEW_DEADLINE", "25s")
        .env("CATTLE_ELECTION_RETRY_PERIOD", "10s")
        .env("GITREPO_RECONCILER_WORKERS", PEER_WORKERS.to_string()))
}

impl Site {
    /// The repositories are ready for `count` GitRepos, which are yet to be created.
    async fn new(options: &Options, count: usize) -> Result<Self> {
        let stage = Stage::new(options, Operator::FleetGitops).await?;
        stage
            .put_secret("gitjob-webhook", &[("github", WEBHOOK_TOKEN)])
            .await?;
        let labels = json!({"app": "fleet-controller"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "fleet"}]}});
        stage
            .create(json!({
                "apiVersion": DEPLOYMENT.api_version,
                "kind": DEPLOYMENT.kind,
                "metadata": {"name": "fleet-controller"},
                "spec": {"selector": {"matchLabels": labels}, "template": pod},
            }))
            .await?;
        // Upstream reads this from here, whatever its own namespace.
        let home = stage.create_namespace("cattle-fleet-system").await?;
        for api in [&home, &**stage] {
            let known_hosts = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "known-hosts"}, "data": {"known_hosts": KNOWN_HOST}});
            api.apply(known_hosts).await?;
        }

        let git = GitServer::start().await?;
        let mut projects = Vec::new();
        for first in 0..URLS.min(count) {
            let names = (first..count).step_by(URLS).map(name).collect();
            let project = Project::new(&git, &format!("team/app-{first}"), names).await?;
            project.commit(1, 0).await?;
            projects.push(project);
        }
        Ok(Self {
            stage,
            git,
            projects,
            count,
        })
    }

    fn project(&self, gitrepo: usize) -> &Project {
        &self.projects[gitrepo % URLS]
    }

    async fn populate(&self) -> Result<Vec<Created>> {
        for first in (0..self.count).step_by(GITREPOS_A_NAMESPACE) {
            self.stage.create_namespace(&namespace(first)).await?;
        }
        let each = |number| gitrepo(&namespace(number), &name(number), self.project(number));
        self.stage.create_all(GIT_REPO, self.count, each).await
    }
}

/// Its interval is the default, spelled out so that a webhook does not make upstream lengthen it.
fn gitrepo(namespace: &str, name: &str, project: &Project) -> Value {
    json!({
        "apiVersion": GIT_REPO.api_version,
        "kind": GIT_REPO.kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"repo": project.repository.url(), "branch": "main", "paths": [name], "pollingInterval": "15s"},
    })
}

fn name(gitrepo: usize) -> String {
    format!("app-{gitrepo}")
}

fn namespace(gitrepo: usize) -> String {
    format!("team-{}", gitrepo / GITREPOS_A_NAMESPACE)
}
