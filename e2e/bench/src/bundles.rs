//! From a delivery to stored Bundles, against the two commands of upstream's Job.
//!
//! Those run as plain processes, which spares them a pod's start and the controller before it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::git::Repository;
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::{
    Api, Audit, GitServer, Mark, Object, Operator, Replica, eventually, process, progress, web,
};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Options;
use crate::figure::{Figure, Target};
use crate::peers::Peers;
use crate::stage::{Stage, settle};
use crate::wire::{self, WEBHOOK_TOKEN};

const MONOREPO_GITREPOS: usize = 50;
const PAUSE: Duration = Duration::from_millis(600);
const FILES: usize = 10;
const MANY_FILES: usize = 500;

/// Milliseconds, for each round.
type Times = Vec<f64>;

pub async fn run(options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
    let bench = Bench::start(options).await?;

    let mut figures = Vec::new();
    let peer = peers.fleet_command.as_ref().map(|peer| &*peer.program);
    for (name, gitrepos, share) in [
        ("one GitRepo", 1, 0.15),
        ("50 GitRepos", MONOREPO_GITREPOS, 0.04),
    ] {
        let name = format!("Delivery to stored Bundles, {name}");
        let (ours, theirs) = progress::step(&name, bench.against_peer(peer, gitrepos)).await?;
        figures.push(Figure::new(name, "ms", ours).against_peer(theirs, share));
    }
    let [many, few] = progress::step("Ten times the files", bench.by_file_count()).await?;
    let figure = Figure::new(
        format!("One Bundle of {} files", 10 * MANY_FILES),
        "ms",
        many,
    );
    figures.push(figure.against("a tenth of the files", few, Target::AtMost(10.0)));
    Ok(figures)
}

pub struct Bench {
    pub stage: Stage,
    pub replica: Replica,
    pub git: GitServer,
    rounds: usize,
}

/// A repository with one directory for each of its GitRepos, which is named like it.
pub struct Project {
    pub repository: Repository,
    pub gitrepos: Vec<String>,
}

impl Project {
    pub async fn new(git: &GitServer, name: &str, gitrepos: Vec<String>) -> Result<Self> {
        Ok(Self {
            repository: git.create(name).await?,
            gitrepos,
        })
    }

    /// Changes a file in every directory.
    pub async fn push(&self, round: usize) -> Result<String> {
        self.commit(1, round + 1).await
    }

    pub async fn commit(&self, files: usize, version: usize) -> Result<String> {
        let manifest = |n| {
            format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c{n}\ndata:\n  version: v{version}\n"
            )
        };
        let files: Vec<_> = self
            .gitrepos
            .iter()
            .flat_map(|dir| (0..files).map(move |n| (format!("{dir}/{n}.yaml"), manifest(n))))
            .collect();
        let files: Vec<_> = files
            .iter()
            .map(|(path, content)| (path.as_str(), content.as_str()))
            .collect();
        self.repository.commit(&files).await
    }
}

impl Bench {
    pub async fn start(options: &Options) -> Result<Self> {
        let stage = Stage::new(options, Operator::FleetGitops).await?;
        stage
            .put_secret("gitjob-webhook", &[("github", WEBHOOK_TOKEN)])
            .await?;
        Ok(Self {
            replica: stage.launch().start().await?,
            git: GitServer::start().await?,
            stage,
            // They are short, so there are more of them.
            rounds: 2 * usize::from(options.runs) + 1,
        })
    }

    /// Creates a GitRepo that only a delivery makes look again, unless `spec` says otherwise.
    pub async fn follow(api: &Api, name: &str, url: &str, spec: &Value) -> Result<()> {
        let mut whole = json!({"repo": url, "branch": "main", "pollingInterval": "1h"});
        json_patch::merge(&mut whole, spec);
        let metadata = json!({"name": name});
        let gitrepo = json!({"apiVersion": GIT_REPO.api_version, "kind": GIT_REPO.kind, "metadata": metadata, "spec": whole});
        api.create(gitrepo).await.map(drop)
    }

    async fn against_peer(&self, peer: Option<&Path>, gitrepos: usize) -> Result<(Times, Times)> {
        let project = self.project(gitrepos, FILES).await?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        if let Some(peer) = peer {
            // So that upstream, too, updates Bundles that exist.
            self.time_peer(peer, &project, "first").await?;
        }
        for round in 0..self.rounds {
            let commit = project.push(round).await?;
            ours.push(self.time_delivery(&project, &commit).await?);
            if let Some(peer) = peer {
                theirs.push(self.time_peer(peer, &project, &commit).await?);
            }
        }
        Ok((ours, theirs))
    }

    async fn by_file_count(&self) -> Result<[Times; 2]> {
        let projects = [
            self.project(1, 10 * MANY_FILES).await?,
            self.project(1, MANY_FILES).await?,
        ];
        let mut samples = [Vec::new(), Vec::new()];
        for round in 0..self.rounds {
            for (project, samples) in projects.iter().zip(&mut samples) {
                samples.push(
                    self.time_delivery(project, &project.push(round).await?)
                        .await?,
                );
            }
        }
        Ok(samples)
    }

    pub async fn project(&self, gitrepos: usize, files: usize) -> Result<Project> {
        let name = format!("p{gitrepos}x{files}");
        let gitrepos = (0..gitrepos).map(|n| format!("{name}-{n}")).collect();
        let project = Project::new(&self.git, &name, gitrepos).await?;
        let commit = project.commit(files, 0).await?;
        for name in &project.gitrepos {
            let (url, spec) = (project.repository.url(), json!({"paths": [name]}));
            Self::follow(&self.stage, name, url, &spec).await?;
        }
        self.wait_at_rest(&project, &commit).await?;
        Ok(project)
    }

    /// Milliseconds from sending the delivery until the last Bundle is stored.
    pub async fn time_delivery(&self, project: &Project, commit: &str) -> Result<f64> {
        let (audit, start) = (self.stage.audit(), Timestamp::now());
        self.deliver(project.repository.url(), commit, 0).await?;
        // Looking sooner would take a processor from what is being timed.
        settle(PAUSE, &self.replica).await?;
        self.wait_at_rest(project, commit).await?;
        until_stored(&audit, start, project).await
    }

    /// The same for a push of 100 KiB to an operator that other work keeps from coming to rest.
    pub async fn time_under_load(&self, project: &Project, commit: &str) -> Result<f64> {
        let (audit, start) = (self.stage.audit(), Timestamp::now());
        self.deliver(project.repository.url(), commit, 100 * 1024)
            .await?;
        self.wait_built(&project.gitrepos[0], commit).await?;
        until_stored(&audit, start, project).await
    }

    pub async fn deliver(&self, url: &str, commit: &str, padding: usize) -> Result<()> {
        let body =
            json!({"ref": "refs/heads/main", "after": commit, "repository": {"clone_url": url}});
        let body = body.to_string() + &" ".repeat(padding);
        let url = self.replica.webhook_url();
        let signature = wire::signature(WEBHOOK_TOKEN, &body);
        let headers = [
            ("X-GitHub-Event", "push"),
            ("X-Hub-Signature-256", &signature),
        ];
        web::post(&url, &headers, body).await?.success().map(drop)
    }

    pub async fn wait_built(&self, gitrepo: &str, commit: &str) -> Result<()> {
        let is_current = |repo: &Value| {
            repo.text("/status/commit") == commit && repo.text("/status/gitJobStatus") == "Current"
        };
        self.stage
            .wait_for(GIT_REPO, gitrepo, is_current)
            .await
            .map(drop)
    }

    /// Also shows that what was timed really stored this commit.
    pub async fn wait_at_rest(&self, project: &Project, commit: &str) -> Result<()> {
        for name in &project.gitrepos {
            self.wait_built(name, commit).await?;
        }
        self.ensure_bundles(project, commit, self.stage.namespace())
            .await?;
        settle(PAUSE, &self.replica).await
    }

    async fn ensure_bundles(&self, project: &Project, commit: &str, namespace: &str) -> Result<()> {
        let selector = format!(
            "fleet.cattle.io/commit={commit},fleet.cattle.io/repo-name in ({})",
            project.gitrepos.join(",")
        );
        let bundles = self
            .stage
            .in_namespace(namespace)
            .list_labelled(BUNDLE, &selector)
            .await?;
        ensure!(
            bundles.len() == project.gitrepos.len(),
            "{} Bundles are at {commit}",
            bundles.len()
        );
        Ok(())
    }

    /// Milliseconds for every GitRepo's clone and apply, all at once as their pods would be.
    pub async fn time_peer(&self, peer: &Path, project: &Project, commit: &str) -> Result<f64> {
        let namespace = self
            .stage
            .extra_namespace("peer")
            .await?
            .namespace()
            .to_owned();
        let kubeconfig = self.stage.peer_kubeconfig().await?.to_file_content();
        let kubeconfig = self.stage.scratch().write("peer.kubeconfig", kubeconfig)?;
        let job = async |name: &String| {
            let checkout = self.stage.scratch().unique("clone");
            let command = || {
                let mut command = Command::new(peer);
                command.env_clear().env("HOME", self.stage.scratch().path());
                command.env("KUBECONFIG", &kubeconfig).env("COMMIT", commit);
                command
            };
            let mut clone = command();
            clone
                .args(["gitcloner", project.repository.url()])
                .arg(&checkout)
                .args(["--branch", "main"]);
            process::run(clone).await?;
            let mut apply = command();
            apply
                .current_dir(&checkout)
                .args(["apply", "--namespace", &namespace]);
            apply
                .arg(format!("--label=fleet.cattle.io/repo-name={name}"))
                .args(["--", name, name]);
            process::run(apply).await
        };
        let (audit, start) = (self.stage.audit(), Timestamp::now());
        try_join_all(project.gitrepos.iter().map(job)).await?;
        self.ensure_bundles(project, commit, &namespace).await?;
        until_stored(&audit, start, project).await
    }
}

/// Milliseconds from `start` until the API server had answered the last write of a Bundle.
pub async fn until_stored(audit: &Audit, start: Timestamp, project: &Project) -> Result<f64> {
    eventually("the audit log to have every Bundle", async || {
        let mut writes = audit.since(Mark::START)?;
        let is_own = |write: &e2e::ApiRequest| {
            project
                .gitrepos
                .iter()
                .any(|name| write.name.starts_with(name))
        };
        writes.retain(|write| {
            write.is_write() && write.resource == "bundles" && write.code < 300 && is_own(write)
        });
        ensure!(writes.len() >= project.gitrepos.len(), "{writes:?}");
        let last = writes.iter().map(|write| write.answered).max();
        Ok(last
            .context("no write")?
            .duration_since(start)
            .as_millis_f64())
    })
    .await
}
