//! The scenarios of fleet-gitops with Fleet's Jobs, and what they share.

pub mod gitrepos;
pub mod rollout;
pub mod scale;
pub mod tracing;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::git::Repository;
use e2e::kinds::{DEPLOYMENT, GIT_REPO, JOB};
use e2e::{GitServer, Launch, Object, Operator, Port, Replica};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Options;
use super::stage::{Created, DEADLINE, Stage};

/// As in Fleet's chart.
const WORKERS: usize = 50;
const URLS: usize = 50;
/// Each has its own branch, so that a push concerns one GitRepo.
const BRANCHES: usize = 20;
/// The API server reads all of a namespace's role bindings for each new one.
const GITREPOS_A_NAMESPACE: usize = 1000;
/// Upstream starts no Job without one, even for an HTTP remote.
const KNOWN_HOST: &str =
    "git.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const WEBHOOK_TOKEN: &str = "benchmark-token";

/// A cluster as Fleet's chart leaves it, and a Git server.
struct Site {
    stage: Stage,
    git: GitServer,
    repositories: Vec<Repository>,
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
        .env("GITREPO_RECONCILER_WORKERS", WORKERS.to_string()))
}

impl Site {
    async fn new(options: &Options) -> Result<Self> {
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
        let mut repositories = Vec::new();
        for number in 0..URLS {
            repositories.push(git.create(&format!("team/app-{number}")).await?);
        }
        let source = &repositories[0];
        source.commit(&[("app.yaml", "kind: ConfigMap")]).await?;
        for repository in &repositories {
            let mut push = vec![
                "push".to_owned(),
                repository.bare_dir().display().to_string(),
            ];
            push.extend((0..BRANCHES).map(|branch| format!("HEAD:refs/heads/env-{branch}")));
            source
                .git(&push.iter().map(String::as_str).collect::<Vec<_>>())
                .await?;
        }
        Ok(Self {
            stage,
            git,
            repositories,
        })
    }

    /// Ours in upstream's way: with Jobs, and as many workers.
    fn launch(&self) -> Launch<'_> {
        let launch = self.stage.launch().arg("--bundle-builder=job");
        launch.env("GITREPO_RECONCILER_WORKERS", WORKERS.to_string())
    }

    /// The repository and branch of the GitRepo with this number.
    fn source(&self, number: usize) -> (&Repository, String) {
        (
            &self.repositories[number % URLS],
            format!("env-{}", number / URLS % BRANCHES),
        )
    }

    /// Its interval is the default, spelled out so that a webhook does not make upstream lengthen it.
    fn gitrepo(&self, number: usize) -> Value {
        let (repository, branch) = self.source(number);
        json!({
            "apiVersion": GIT_REPO.api_version,
            "kind": GIT_REPO.kind,
            "metadata": {"namespace": namespace(number), "name": format!("app-{number}")},
            "spec": {"repo": repository.url(), "branch": branch, "pollingInterval": "15s"},
        })
    }

    /// Creates GitRepos, dealt out to `shards` if there are any.
    async fn populate(&self, count: usize, shards: &[&str]) -> Result<Vec<Created>> {
        for first in (0..count).step_by(GITREPOS_A_NAMESPACE) {
            self.stage.create_namespace(&namespace(first)).await?;
        }
        let gitrepo = |number: usize| {
            let mut gitrepo = self.gitrepo(number);
            if let Some(shard) = (number / URLS).checked_rem(shards.len()) {
                gitrepo["metadata"]["labels"]["fleet.cattle.io/shard-ref"] = shards[shard].into();
            }
            gitrepo
        };
        self.stage.create_all(GIT_REPO, count, gitrepo).await
    }

    /// Starts the processes, and returns them once there are `count` Jobs.
    async fn until_jobs(&self, launches: Vec<Launch<'_>>, count: usize) -> Result<Vec<Replica>> {
        let processes =
            futures::future::try_join_all(launches.into_iter().map(Launch::spawn)).await?;
        self.stage
            .wait_count(JOB, count, &processes.iter().collect::<Vec<_>>())
            .await?;
        Ok(processes)
    }

    /// Waits until each of `count` GitRepos has text at `pointer`. Fails if one of `workers` ends.
    async fn until_each_has(&self, pointer: &str, count: usize, workers: &[Replica]) -> Result<()> {
        let is_lacking = |repo: &Value| repo.text(pointer).is_empty();
        // The first namespace may be the last to be served.
        let end = Instant::now() + DEADLINE * u32::try_from(count.div_ceil(GITREPOS_A_NAMESPACE))?;
        for first in (0..count).step_by(GITREPOS_A_NAMESPACE) {
            let api = self.stage.in_namespace(&namespace(first));
            while api.list(GIT_REPO).await?.iter().any(is_lacking) {
                workers.iter().try_for_each(Replica::ensure_running)?;
                ensure!(Instant::now() < end, "a GitRepo still lacks {pointer}");
                // A list of them all loads the API server.
                sleep(Duration::from_secs(2)).await;
            }
        }
        Ok(())
    }
}

fn namespace(gitrepo: usize) -> String {
    format!("team-{}", gitrepo / GITREPOS_A_NAMESPACE)
}
