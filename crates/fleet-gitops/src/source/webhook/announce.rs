//! Tells the GitRepos that a push concerns, by way of their status.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use git_webhook::{CommitId, Delivery, Provider, Push, gitrepo_update};
use jiff::Timestamp;
use kube::Client;
use operator_core::controller::Queue;
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use serde_json::json;
use tracing::{Instrument, Span};

use super::refusal::Refusal;
use super::verify::Guard;
use crate::api::{GitRepo, Shard, keys};
use crate::watches::{CachedGitRepo, Watches};

const WRITES_AT_ONCE: usize = 16;

pub struct Announcer {
    /// Unlike the controller's, it writes on a standby too.
    pub client: Client,
    pub watches: Watches,
    pub queue: Queue,
    pub shard: Shard,
    pub shared_secret: Key,
    pub allows_unsigned: bool,
}

/// Which GitRepos a delivery is authentic for, and why not for others.
#[derive(Default)]
pub struct Verdict {
    accepted: Vec<Match>,
    refusals: Vec<Refusal>,
}

struct Match {
    repo: Arc<CachedGitRepo>,
    /// `None` if the ref was deleted.
    commit: Option<CommitId>,
}

impl Announcer {
    /// Each GitRepo is judged by its own Secret, and one's refusal never keeps another untold.
    pub async fn judge(&self, provider: Provider, delivery: &Delivery<'_>, push: &Push) -> Verdict {
        let commit = push
            .updates
            .iter()
            .find_map(|update| update.commit.as_ref());
        Span::current().record("vcs.ref.head.revision", commit.map(CommitId::as_str));

        let mut verdict = Verdict::default();
        for (guard, matches) in self.matches(push) {
            match guard
                .check(&self.client, &self.watches, provider, delivery)
                .await
            {
                Ok(()) => verdict.accepted.extend(matches),
                Err(refusal) => verdict.refusals.push(refusal),
            }
        }
        verdict
    }

    pub async fn announce(
        &self,
        Verdict {
            accepted,
            mut refusals,
        }: Verdict,
    ) -> Result<(), Refusal> {
        let writes: Vec<_> = accepted.into_iter().map(|found| self.tell(found)).collect();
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
        let repos = push.repositories.iter();
        let repos = repos.flat_map(|url| self.watches.gitrepos_at(url));
        let repos: BTreeMap<_, _> = repos.map(|repo| (Key::of(&*repo), repo)).collect();

        let mut matches = BTreeMap::<_, Vec<_>>::new();
        for (key, repo) in repos {
            let Some(update) = gitrepo_update(&push.updates, &repo.branch, &repo.revision) else {
                continue;
            };
            let guard = match &repo.webhook_secret {
                Some(name) => Guard::Own(key.sibling(name)),
                None => Guard::Shared {
                    key: self.shared_secret.clone(),
                    allows_unsigned: self.allows_unsigned,
                },
            };
            let commit = update.commit.clone();
            matches
                .entry(guard)
                .or_default()
                .push(Match { repo, commit });
        }
        matches
    }

    async fn tell(&self, Match { repo, commit }: Match) -> Result<(), Refusal> {
        let key = Key::of(&*repo);
        let span = tracing::info_span!("announce", namespace = key.namespace, name = key.name);
        let written = self
            .write(&key, commit.as_ref())
            .instrument(span.clone())
            .await;
        if self.shard.is(repo.shard.as_ref()) {
            // The watch brings a reconcile too, but this one links to the delivery's trace.
            span.in_scope(|| self.queue.add(key));
        }
        match written {
            Err(error) if !error.is_not_found() => {
                tracing::warn!("{error}");
                Err(Refusal::NotStored)
            }
            _ => Ok(()),
        }
    }

    /// Each delivery must change the GitRepo, or the leader would not hear of it.
    async fn write(&self, key: &Key, commit: Option<&CommitId>) -> Result<(), ApiError> {
        // With its fraction, which tells two deliveries in one second apart.
        let now = format!("{:.6}", Timestamp::now());
        let status = json!({"webhookCommit": commit.map(CommitId::as_str), "lastWebhookTime": now});
        let stored: GitRepo =
            objects::merge_status(&self.client, key, &json!({"status": status})).await?;

        // Fleet's CRD before 0.15.3 drops the time.
        let status = stored.status.unwrap_or_default();
        if status.last_webhook_time.is_none() && status.awaited_commit().is_none() {
            let patch = json!({"metadata": {"annotations": {keys::ANNOUNCED_AT: now}}});
            objects::merge::<GitRepo>(&self.client, key, &patch).await?;
        }
        Ok(())
    }
}
