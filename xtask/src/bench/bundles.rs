//! From a delivery to stored Bundles, against the two commands of upstream's Job.
//!
//! Those run as plain processes, which spares them a pod's start and the controller before it.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::git::Repository;
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::{
    ControlPlane, Crds, GitServer, Mark, Object, Operator, Replica, Scenario, eventually, patience,
    process, progress, web,
};
use futures::future::try_join_all;
use serde_json::json;

use super::Options;
use super::figure::{Figure, Target};
use super::measure::median;

const ROUNDS: usize = 7;
const MONOREPO_GITREPOS: usize = 50;
const FILES: usize = 10;
const MANY_FILES: usize = 500;

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let operator = Operator::FleetGitops;
    let program = options.build(operator).await?.join(operator.binary_name());
    let plane = progress::step(
        "Starting the control plane",
        ControlPlane::start(&Crds::plain(&[operator])?),
    )
    .await?;
    let scenario = Scenario::builder(operator).on(&plane).build().await?;
    let launch = scenario
        .launch()
        .program(program)
        .args(["--bundle-builder=native", "--workers=16"]);
    let bench = Bench {
        replica: launch.start().await?,
        git: GitServer::start().await?,
        scenario,
    };

    let mut figures = Vec::new();
    if let Some(peer) = &options.peer {
        for (name, gitrepos, bound) in [
            ("One GitRepo", 1, 1.0 / 3.0),
            ("One commit for 50 GitRepos", MONOREPO_GITREPOS, 0.1),
        ] {
            let (measured, baseline) =
                progress::step(name, bench.against_peer(peer, gitrepos)).await?;
            let name = format!("{name}, delivery to stored Bundles");
            figures.push(Figure {
                name,
                unit: "ms",
                measured,
                baseline_name: "upstream's clone and apply",
                baseline,
                target: Target::AtMost(bound),
            });
        }
    } else {
        eprintln!("Without --peer, nothing is compared with upstream.");
    }
    let (measured, baseline) = progress::step("Ten times the files", bench.by_file_count()).await?;
    let name = format!("One Bundle of {} files", 10 * MANY_FILES);
    figures.push(Figure {
        name,
        unit: "ms",
        measured,
        baseline_name: "a tenth of the files",
        baseline,
        target: Target::AtMost(10.0),
    });
    bench.scenario.finish().await?;
    Ok(figures)
}

struct Bench {
    scenario: Scenario,
    replica: Replica,
    git: GitServer,
}

/// A repository with one directory for each of its GitRepos, which is named like it.
struct Project {
    repository: Repository,
    gitrepos: Vec<String>,
}

impl Project {
    /// Changes a file in every directory.
    async fn push(&self, round: usize) -> Result<String> {
        self.commit(1, round + 1).await
    }

    async fn commit(&self, files: usize, version: usize) -> Result<String> {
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
    async fn against_peer(&self, peer: &Path, gitrepos: usize) -> Result<(f64, f64)> {
        let project = self.project(gitrepos, FILES).await?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        // So that upstream, too, updates Bundles that exist.
        self.time_peer(peer, &project, "first").await?;
        for round in 0..ROUNDS {
            let commit = project.push(round).await?;
            ours.push(self.time_delivery(&project, &commit).await?);
            theirs.push(self.time_peer(peer, &project, &commit).await?);
        }
        Ok((median(ours)?, median(theirs)?))
    }

    async fn by_file_count(&self) -> Result<(f64, f64)> {
        let projects = [
            self.project(1, 10 * MANY_FILES).await?,
            self.project(1, MANY_FILES).await?,
        ];
        let mut samples = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            for (project, samples) in projects.iter().zip(&mut samples) {
                samples.push(
                    self.time_delivery(project, &project.push(round).await?)
                        .await?,
                );
            }
        }
        let [many, few] = samples;
        Ok((median(many)?, median(few)?))
    }

    async fn project(&self, gitrepos: usize, files: usize) -> Result<Project> {
        let name = format!("p{gitrepos}x{files}");
        let gitrepos = (0..gitrepos).map(|n| format!("{name}-{n}")).collect();
        let project = Project {
            repository: self.git.create(&name).await?,
            gitrepos,
        };
        let commit = project.commit(files, 0).await?;
        for name in &project.gitrepos {
            let metadata = json!({"name": name, "labels": {"fleet.cattle.io/shard-ref": self.scenario.namespace()}});
            let spec = json!({"repo": project.repository.url(), "branch": "main", "paths": [name], "pollingInterval": "1h"});
            self.scenario.create(json!({"apiVersion": GIT_REPO.api_version, "kind": GIT_REPO.kind, "metadata": metadata, "spec": spec})).await?;
        }
        self.wait_at_rest(&project, &commit).await?;
        Ok(project)
    }

    /// Milliseconds from sending the delivery until the audit log has every Bundle's write.
    async fn time_delivery(&self, project: &Project, commit: &str) -> Result<f64> {
        let body = json!({"ref": "refs/heads/main", "after": commit, "repository": {"clone_url": project.repository.url()}});
        let (mark, start) = (Mark::now(), Instant::now());
        web::post(
            &self.replica.webhook_url(),
            &[("X-GitHub-Event", "push")],
            body.to_string(),
        )
        .await?
        .success()?;
        loop {
            let writes = self.scenario.writes_since(mark)?;
            if writes
                .iter()
                .filter(|write| write.resource == "bundles" && write.code < 300)
                .count()
                >= project.gitrepos.len()
            {
                break;
            }
            ensure!(start.elapsed() < patience(), "the Bundles were not stored");
            tokio::time::sleep(Duration::from_millis(
                2 + 20 * u64::from(project.gitrepos.len() > 1),
            ))
            .await;
        }
        let took = start.elapsed();
        self.wait_at_rest(project, commit).await?;
        Ok(took.as_secs_f64() * 1000.0)
    }

    /// Also shows that what was timed really stored this commit.
    async fn wait_at_rest(&self, project: &Project, commit: &str) -> Result<()> {
        for name in &project.gitrepos {
            let is_current = |repo: &serde_json::Value| {
                repo.text("/status/commit") == commit
                    && repo.text("/status/gitJobStatus") == "Current"
            };
            self.scenario.wait_for(GIT_REPO, name, is_current).await?;
        }
        self.ensure_bundles(project, commit, self.scenario.namespace())
            .await?;
        eventually("the operator's writes to end", async || {
            let mark = Mark::now();
            tokio::time::sleep(Duration::from_millis(500)).await;
            ensure!(self.scenario.writes_since(mark)?.is_empty());
            Ok(())
        })
        .await
    }

    async fn ensure_bundles(&self, project: &Project, commit: &str, namespace: &str) -> Result<()> {
        let selector = format!(
            "fleet.cattle.io/commit={commit},fleet.cattle.io/repo-name in ({})",
            project.gitrepos.join(",")
        );
        let bundles = self
            .scenario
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
    async fn time_peer(&self, peer: &Path, project: &Project, commit: &str) -> Result<f64> {
        let namespace = self
            .scenario
            .extra_namespace("peer")
            .await?
            .namespace()
            .to_owned();
        let job = async |name: &String| {
            let checkout = self.scenario.scratch().unique("clone");
            let command = || {
                let mut command = Command::new(peer);
                command
                    .env_clear()
                    .env("HOME", self.scenario.scratch().path());
                command
                    .env("KUBECONFIG", self.scenario.plane().kubeconfig_file())
                    .env("COMMIT", commit);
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
        let start = Instant::now();
        try_join_all(project.gitrepos.iter().map(job)).await?;
        let took = start.elapsed();
        self.ensure_bundles(project, commit, &namespace).await?;
        Ok(took.as_secs_f64() * 1000.0)
    }
}
