//! Tells the GitRepos that a push concerns, by way of their status.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use git_webhook::{CommitId, DEFAULT_BRANCH, Delivery, Provider, Push, gitrepo_update};
use jiff::Timestamp;
use kube::Client;
use operator_core::error::ApiError;
use operator_core::trace::{self, Arrivals};
use operator_core::{Key, objects};
use serde_json::json;
use tracing::{Instrument, Span};

use super::refusal::Refusal;
use super::verify::Guard;
use crate::api::{GitRepo, keys};
use crate::watches::{CachedGitRepo, Watches};

const WRITES_AT_ONCE: usize = 16;

pub struct Announcer {
    /// Unlike the controller's client, this one may write on a standby too.
    pub client: Client,
    pub watches: Watches,
    pub arrivals: Arc<Arrivals>,
    pub shared_secret: Key,
    pub allows_unsigned: bool,
}

/// Which GitRepos a delivery is authentic for, and why not for others.
#[derive(Default)]
pub struct Verdict {
    accepted: Vec<Match>,
    /// Whether some Secret vouches for the delivery.
    is_verified: bool,
    refusals: Vec<Refusal>,
    /// For the sender. It names only GitRepos whose Secret has verified the delivery.
    pub answer: Vec<String>,
}

struct Match {
    repo: Arc<CachedGitRepo>,
    /// `None` if the ref was deleted.
    commit: Option<CommitId>,
}

impl Announcer {
    /// Verifies the delivery for each GitRepo with that GitRepo's own Secret. A refusal for one
    /// does not affect the others.
    pub async fn judge(&self, provider: Provider, delivery: &Delivery<'_>, push: &Push) -> Verdict {
        let (mut verdict, mut first_refused) = (Verdict::default(), None);
        for (guard, mut matches) in self.matches(push) {
            match guard
                .check(&self.client, &self.watches, provider, delivery)
                .await
            {
                Ok(is_verified) => {
                    verdict.is_verified |= is_verified;
                    let named = matches.iter().filter(|_| is_verified);
                    verdict.answer.extend(
                        named.map(|found| format!("woke GitRepo {}", Key::of(&*found.repo))),
                    );
                    verdict.accepted.extend(matches);
                }
                Err((refusal, cause)) => {
                    verdict.refusals.push(refusal);
                    first_refused.get_or_insert((matches.swap_remove(0).repo, refusal, cause));
                }
            }
        }
        // GitRepos with different Secrets refuse each other's deliveries, so the trace fails only
        // if none accepted this one.
        if let Some((repo, refusal, cause)) = first_refused.filter(|_| verdict.accepted.is_empty())
        {
            name_object(&repo);
            trace::fail(&format!("{refusal:?}"), &cause);
        }
        if verdict.accepted.is_empty() && verdict.refusals.is_empty() {
            verdict.answer = self.explain(provider, delivery, push).await;
        }
        verdict
    }

    /// Why a push woke nothing.
    async fn explain(
        &self,
        provider: Provider,
        delivery: &Delivery<'_>,
        push: &Push,
    ) -> Vec<String> {
        let mut by_guard = BTreeMap::<_, Vec<_>>::new();
        for (key, repo) in self.gitrepos(push) {
            let followed = [&*repo.revision, &*repo.branch]
                .into_iter()
                .find(|name| !name.is_empty());
            let line = format!(
                "woke nothing: GitRepo {key} follows {}",
                followed.unwrap_or(DEFAULT_BRANCH)
            );
            by_guard
                .entry(self.guard(&key, repo.webhook_secret.as_deref()))
                .or_default()
                .push(line);
        }
        let unknown = || {
            vec!["woke nothing: no GitRepo that this secret guards names this repository".into()]
        };
        by_guard
            .entry(self.guard(&self.shared_secret, None))
            .or_insert_with(unknown);
        let mut lines = Vec::new();
        for (guard, own) in by_guard {
            if guard.vouches(&self.watches, provider, delivery).await {
                lines.extend(own);
            }
        }
        lines
    }

    fn gitrepos(&self, push: &Push) -> BTreeMap<Key, Arc<CachedGitRepo>> {
        let repos = push
            .repositories
            .iter()
            .flat_map(|url| self.watches.gitrepos_at(url));
        repos.map(|repo| (Key::of(&*repo), repo)).collect()
    }

    fn guard(&self, gitrepo: &Key, webhook_secret: Option<&str>) -> Guard {
        match webhook_secret {
            Some(name) => Guard::Own(gitrepo.sibling(name)),
            None => Guard::Shared {
                key: self.shared_secret.clone(),
                allows_unsigned: self.allows_unsigned,
            },
        }
    }

    pub async fn announce(
        &self,
        Verdict {
            accepted,
            is_verified,
            mut refusals,
            ..
        }: Verdict,
        received: Timestamp,
    ) -> Result<(), Refusal> {
        if let Some(found) = accepted.iter().min_by_key(|found| found.commit.is_none()) {
            name_object(&found.repo);
            if let Some(commit) = found.commit.as_ref().map(CommitId::as_str) {
                Span::current().record("vcs.ref.head.revision", commit);
                if is_verified && trace::is_on() {
                    trace::join(self.arrivals.change(commit, received));
                }
            }
        }
        let writes: Vec<_> = accepted
            .into_iter()
            .map(|found| self.tell(found, received))
            .collect();
        let is_taken = !writes.is_empty();
        let stored = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE);
        let stored: Vec<_> = stored.collect().await;
        refusals.extend(stored.into_iter().filter_map(Result::err));

        match refusals.into_iter().max() {
            Some(refusal) if !is_taken || refusal == Refusal::NotStored => Err(refusal),
            _ => Ok(()),
        }
    }

    fn matches(&self, push: &Push) -> BTreeMap<Guard, Vec<Match>> {
        let mut matches = BTreeMap::<_, Vec<_>>::new();
        for (key, repo) in self.gitrepos(push) {
            let Some(update) = gitrepo_update(&push.updates, &repo.branch, &repo.revision) else {
                continue;
            };
            let guard = self.guard(&key, repo.webhook_secret.as_deref());
            let commit = update.commit.clone();
            matches
                .entry(guard)
                .or_default()
                .push(Match { repo, commit });
        }
        matches
    }

    async fn tell(
        &self,
        Match { repo, commit }: Match,
        received: Timestamp,
    ) -> Result<(), Refusal> {
        let key = Key::of(&*repo);
        let span = tracing::info_span!(
            "announce",
            kind = "GitRepo",
            namespace = key.namespace,
            name = key.name
        );
        let written = self
            .write(&key, commit.as_ref(), received)
            .instrument(span)
            .await;
        match written {
            Err(error) if !error.is_not_found() => {
                tracing::warn!("{error}");
                trace::fail("NotStored", &error.to_string());
                Err(Refusal::NotStored)
            }
            _ => Ok(()),
        }
    }

    /// Each delivery must change the GitRepo, or the leader would not hear of it.
    async fn write(
        &self,
        key: &Key,
        commit: Option<&CommitId>,
        received: Timestamp,
    ) -> Result<(), ApiError> {
        // Microseconds tell two deliveries in the same second apart.
        let now = format!("{received:.6}");
        let status = json!({"webhookCommit": commit.map(CommitId::as_str), "lastWebhookTime": now});
        let stored: CachedGitRepo =
            objects::merge_status(&self.client, key, &json!({"status": status})).await?;
        // This queues the reconcile sooner than the watch would.
        self.watches.gitrepos.remember(&stored);

        // Fleet's CRD before 0.15.3 drops `lastWebhookTime`, so change an annotation in its place.
        if !stored.has_webhook_time && stored.awaited.is_none() {
            let patch = json!({"metadata": {"annotations": {keys::ANNOUNCED_AT: now}}});
            objects::merge::<GitRepo>(&self.client, key, &patch).await?;
        }
        Ok(())
    }
}

/// A delivery may concern many GitRepos. Its span names the first.
fn name_object(repo: &CachedGitRepo) {
    let (span, meta) = (Span::current(), &repo.metadata);
    span.record("kind", "GitRepo")
        .record("namespace", &meta.namespace)
        .record("name", &meta.name);
}
