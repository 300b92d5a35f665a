//! Two shards, one GitRepo, and a Git host whose mirror and deliveries can lag.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO, SECRET};
use e2e::proxy::{Exchange, Proxy};
use e2e::{Kind, Object, Replica, eventually};
use serde_json::json;

use super::super::support::{CHART, settles};
use super::oracle::FreshBuild;
use super::steps::{Change, History, Lag, Step};
use crate::fixture::{Fleet, SHARD};

pub struct World {
    fleet: Fleet,
    proxy: Proxy,
    /// Each with its id. The first has the GitRepo.
    shards: [(String, Replica); 2],
    polls: bool,
    /// Makes each new folder and each edit differ from all before it.
    serial: usize,
    /// The branch's commits, each with its folders below `apps`.
    branch: Vec<(String, Vec<usize>)>,
    unshown: VecDeque<String>,
    undelivered: VecDeque<String>,
    /// Whether the latest delivery that was due was accepted.
    is_announced: bool,
}

impl World {
    pub async fn new(history: &History) -> Result<Self> {
        let fleet = Fleet::new().await?;
        let latency = history.latency;
        fleet.git.intercept(move |request, backend| async move {
            let answer = backend.answer(request).await;
            tokio::time::sleep(latency).await;
            answer
        });
        fleet.put_webhook_secret().await?;
        fleet.let_remote_lag().await?;
        let folders = vec![0, 1, 2];
        let files: Vec<_> = folders
            .iter()
            .flat_map(|&folder| files(folder, folder))
            .collect();
        let first = fleet
            .repository
            .commit(&[&CHART, &*borrowed(&files)].concat())
            .await?;
        fleet.show(&first).await?;

        let proxy = Proxy::start(fleet.identity()).await?;
        let start = async |id: String| {
            // With an election, each kill would cost the wait for its Lease to expire.
            let launch = fleet.native().arg("--leader-elect=false");
            let launch = launch.arg(format!("--shard-id={id}"));
            anyhow::Ok((id, launch.kubeconfig(proxy.kubeconfig()).start().await?))
        };
        let home = fleet.namespace();
        let shards = tokio::try_join!(start(home.to_owned()), start(format!("{home}-west")))?;
        let interval = if history.polls { "1s" } else { "1h" };
        let spec = json!({"paths": ["apps/*", "chart"], "pollingInterval": interval});
        fleet.add("app", spec).await?;
        fleet.wait_built("app", &first).await?;
        Ok(Self {
            shards: shards.into(),
            polls: history.polls,
            serial: folders.len(),
            branch: vec![(first, folders)],
            unshown: VecDeque::new(),
            undelivered: VecDeque::new(),
            is_announced: true,
            proxy,
            fleet,
        })
    }

    pub async fn take(&mut self, step: &Step) -> Result<()> {
        match *step {
            Step::Push(change, lag) => {
                self.commit(change).await?;
                self.pass_on(lag).await?;
            }
            Step::RollBack(pick) => {
                self.branch.truncate(pick % self.branch.len() + 1);
                self.fleet
                    .repository
                    .git(&["reset", "--hard", self.tip()])
                    .await?;
                // Drop the commits that the mirror has yet to show. If a withdrawn one appeared
                // after the last delivery, an operator that does not poll could never recover.
                self.unshown.clear();
                self.pass_on(Lag::Nothing).await?;
            }
            Step::CatchUp => self.catch_up().await?,
            Step::Deliver => self.deliver().await,
            Step::LoseDelivery => self.is_announced &= self.undelivered.pop_front().is_none(),
            Step::EditSpec(ref spec) => drop(self.fleet.edit("app", spec.clone()).await?),
            Step::MoveShard => {
                self.shards.reverse();
                let labels = json!({"metadata": {"labels": {SHARD: self.shards[0].0}}});
                self.fleet.patch(GIT_REPO, "app", labels).await?;
            }
            Step::DeleteBundle(pick) => self.delete(BUNDLE, pick).await?,
            Step::DeleteValues(pick) => self.delete(SECRET, pick).await?,
            Step::FailWrites(fault, count) => {
                self.proxy.inject_first(count, fault, Exchange::is_work);
            }
            Step::Kill => {
                self.shards[0].1.kill().await?;
                self.shards[0].1.restart().await?;
            }
        }
        Ok(())
    }

    /// Lets all that lags arrive, and checks where that ends.
    pub async fn finish(mut self) -> Result<()> {
        while !self.undelivered.is_empty() {
            self.deliver().await;
        }
        if !self.polls && !self.is_announced {
            // Nothing could make up for the loss of the last delivery, so the host sends it again.
            let again = async || {
                self.fleet
                    .deliver(&self.shards[0].1, "main", self.tip())
                    .await
            };
            eventually("the last delivery", again).await?;
        }
        while !self.unshown.is_empty() {
            self.catch_up().await?;
        }

        let fleet = &self.fleet;
        let expected = FreshBuild::of(fleet, self.tip()).await?;
        settles("a fresh build of the tip", async || {
            expected.ensure_stored(fleet).await
        })
        .await?;

        // Later histories' operators would have to list it.
        fleet.delete(GIT_REPO, "app").await?;
        fleet.wait_gone(GIT_REPO, "app").await?;
        ensure!(fleet.list(BUNDLE).await?.is_empty(), "a Bundle is left");
        self.fleet.finish().await
    }

    fn tip(&self) -> &str {
        &self.branch[self.branch.len() - 1].0
    }

    async fn commit(&mut self, change: Change) -> Result<()> {
        self.serial += 1;
        let (repository, new) = (&self.fleet.repository, self.serial);
        let mut folders = self.branch[self.branch.len() - 1].1.clone();
        let (count, mut written) = (folders.len(), Vec::new());
        match change {
            Change::Edit(pick) => written = files(folders[pick % count], new),
            Change::Remove(pick) if count > 1 => {
                let removed = path(folders.remove(pick % count));
                repository.git(&["rm", "-r", &removed]).await?;
            }
            Change::Add | Change::Remove(_) => {
                folders.push(new);
                written = files(new, new);
            }
            Change::Rename(pick) => {
                let old = std::mem::replace(&mut folders[pick % count], new);
                repository.git(&["mv", &path(old), &path(new)]).await?;
            }
        }
        let commit = repository.commit(&borrowed(&written)).await?;
        self.branch.push((commit, folders));
        Ok(())
    }

    /// Hands the tip to the mirror and to the webhook. Each keeps the order of the pushes.
    async fn pass_on(&mut self, lag: Lag) -> Result<()> {
        self.unshown.push_back(self.tip().to_owned());
        self.undelivered.push_back(self.tip().to_owned());
        while lag != Lag::Remote && !self.unshown.is_empty() {
            self.catch_up().await?;
        }
        while lag != Lag::Delivery && !self.undelivered.is_empty() {
            self.deliver().await;
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<()> {
        match self.unshown.pop_front() {
            Some(commit) => self.fleet.show(&commit).await,
            None => Ok(()),
        }
    }

    /// Either shard may get it. One that is refused, as when its write fails, is lost.
    async fn deliver(&mut self) {
        if let Some(commit) = self.undelivered.pop_front() {
            let (_, listener) = &self.shards[self.serial % 2];
            self.is_announced = self.fleet.deliver(listener, "main", &commit).await.is_ok();
        }
    }

    async fn delete(&self, kind: Kind, pick: usize) -> Result<()> {
        let stored = self
            .fleet
            .list_labelled(kind, "fleet.cattle.io/repo-name")
            .await?;
        match pick.checked_rem(stored.len()) {
            Some(index) => self.fleet.delete(kind, stored[index].name()).await,
            None => Ok(()),
        }
    }
}

fn path(folder: usize) -> String {
    format!("apps/d{folder}")
}

/// A folder's files. Every other version has Helm values, so that its Secret comes and goes.
fn files(folder: usize, version: usize) -> Vec<(String, String)> {
    let metadata =
        json!({"name": format!("map{folder}"), "labels": {"version": version.to_string()}});
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let settings = if version.is_multiple_of(2) {
        json!({"helm": {"values": {"version": version}}})
    } else {
        json!({})
    };
    [("map.yaml", manifest), ("fleet.yaml", settings)]
        .map(|(name, content)| (format!("{}/{name}", path(folder)), content.to_string()))
        .into()
}

fn borrowed(files: &[(String, String)]) -> Vec<(&str, &str)> {
    files
        .iter()
        .map(|(path, text)| (&**path, &**text))
        .collect()
}
