//! A push to each repository, timed until every Bundle and status is right.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::{Api, ApiRequest, Audit, Mark, Replica};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};

use super::Site;
use crate::bundles::Project;
use crate::measure::{amount, cpu_seconds};
use crate::stage::{DEADLINE, LULL, settle};
use crate::wire::{self, Connection, HungUp, WEBHOOK_TOKEN};

/// Upstream is never idle.
const LONGEST_BETWEEN_LISTS: Duration = Duration::from_secs(30);

/// A commit that the server has, and does not show yet.
pub struct Staged<'a> {
    project: &'a Project,
    pub commit: String,
}

impl<'a> Staged<'a> {
    pub async fn new(project: &'a Project, version: usize) -> Result<Self> {
        let repository = &project.repository;
        repository.git(&["checkout", "-B", "next"]).await?;
        let commit = project.commit(1, version).await?;
        Ok(Self { project, commit })
    }

    /// Moves the branch, which is all that is left of a push, and sends a signed delivery.
    pub fn publish(&self, listener: SocketAddr) -> Result<()> {
        const BRANCH: &str = "refs/heads/main";
        let (bare, url) = (
            self.project.repository.bare_dir(),
            self.project.repository.url(),
        );
        fs::write(bare.join("pending"), format!("{}\n", self.commit))?;
        fs::rename(bare.join("pending"), bare.join(BRANCH))?;

        let repository = json!({"html_url": url.trim_end_matches(".git"), "clone_url": url});
        let body =
            json!({"ref": BRANCH, "after": self.commit, "repository": repository}).to_string();
        let signature = wire::signature_header(WEBHOOK_TOKEN, &body);
        let request = wire::post("/", &["x-github-event: push", &signature], body.len()) + &body;
        match block_in_place(|| Connection::open(listener)?.exchange(&request, 200)) {
            // Upstream drops an answer that took it over 10 seconds.
            Err(error) if error.is::<HungUp>() => Ok(()),
            answer => answer.map(drop),
        }
    }
}

/// What one push cost.
#[derive(Debug)]
pub struct Cost {
    pub seconds: f64,
    /// This and the CPU time include all that follows, until the operator is at rest again.
    pub requests: f64,
    pub cpu: f64,
}

impl Site {
    /// Pushes to every repository. Returns when it began, once all is right.
    pub async fn push(
        &self,
        operator: &Replica,
        listener: SocketAddr,
        version: usize,
    ) -> Result<Timestamp> {
        let mut staged = Vec::new();
        for project in &self.projects {
            staged.push(Staged::new(project, version).await?);
        }
        let start = Timestamp::now();
        staged.iter().try_for_each(|push| push.publish(listener))?;
        let commits: Vec<_> = staged.into_iter().map(|push| push.commit).collect();
        until_right(&self.stage.in_namespace(""), operator, &commits, self.count).await?;

        Ok(start)
    }

    /// [`Self::push`] for our operator, which writes nothing once all is right.
    pub async fn cost_of_push(
        &self,
        operator: &Replica,
        listener: SocketAddr,
        version: usize,
    ) -> Result<Cost> {
        let (audit, cpu) = (self.stage.audit(), cpu_seconds(operator.pid())?);
        let start = self.push(operator, listener, version).await?;
        settle(LULL, operator).await?;
        let requests = work_since(&audit)?;
        let writes = requests.iter().filter(|request| request.is_write());
        let end = writes.map(|write| write.answered).max();
        Ok(Cost {
            seconds: end
                .context("nothing was written")?
                .duration_since(start)
                .as_secs_f64(),
            requests: amount(requests.len()),
            cpu: cpu_seconds(operator.pid())? - cpu,
        })
    }

    /// Waits until the operator has stored the latest commit of every repository, and is at rest.
    pub async fn until_built(&self, operator: &Replica) -> Result<()> {
        let mut commits = Vec::new();
        for project in &self.projects {
            commits.push(project.repository.git(&["rev-parse", "HEAD"]).await?);
        }
        until_right(&self.stage.in_namespace(""), operator, &commits, self.count).await?;
        settle(LULL, operator).await
    }
}

/// The requests, less those that go on whatever happens.
pub fn work_since(audit: &Audit) -> Result<Vec<ApiRequest>> {
    let mut requests = audit.since(Mark::START)?;
    requests.retain(|request| {
        request.verb != "watch"
            && !matches!(&*request.resource, "leases" | "selfsubjectaccessreviews")
    });
    Ok(requests)
}

/// Waits until `count` Bundles, and as many GitRepos, are at one of the commits.
pub async fn until_right(
    api: &Api,
    operator: &Replica,
    commits: &[String],
    count: usize,
) -> Result<()> {
    let selector = format!("fleet.cattle.io/commit in ({})", commits.join(","));
    let is_right = |repo: &&Value| {
        commits
            .iter()
            .any(|commit| repo["status"]["commit"] == **commit)
            && repo["status"]["gitJobStatus"] == "Current"
    };
    let end = Instant::now() + 4 * DEADLINE;
    loop {
        // A list of them all loads the API server, so it waits for a lull in the operator's work.
        timeout(
            LONGEST_BETWEEN_LISTS,
            settle(Duration::from_secs(1), operator),
        )
        .await
        .ok();
        operator.ensure_running()?;
        let right = api.list(GIT_REPO).await?.iter().filter(is_right).count();
        if right == count && api.list_labelled(BUNDLE, &selector).await?.len() == count {
            return Ok(());
        }
        ensure!(
            Instant::now() < end,
            "only {right} of {count} GitRepos are right"
        );
    }
}
