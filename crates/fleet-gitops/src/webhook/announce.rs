//! Tells the GitRepos that a push concerns, by way of their status.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use git_webhook::{CommitId, Delivery, Provider, Push, Ref, RefUpdate};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use serde_json::json;
use tracing::{Instrument, Span};

use super::verify::{Guard, Trust};
use super::{Listener, Refusal};
use crate::api::GitRepo;
use crate::poll::Hint;
use crate::turns::Turn;
use crate::validate::DEFAULT_BRANCH;
use crate::watches::Listing;

const SHARED_SECRET: &str = "gitjob-webhook";
/// Once webhooks are known to arrive, polling is only a safety net.
const RELAXED_INTERVAL: &str = "1h0m0s";
const WRITES_AT_ONCE: usize = 16;
/// More would hold up the passes of unrelated GitRepos.
const MOST_TURNS: usize = 64;

struct Match {
    repo: Arc<Listing>,
    commit: CommitId,
}

impl Listener {
    /// Each GitRepo is judged by its own Secret, and one's refusal never keeps another untold.
    pub(super) async fn announce(
        &self,
        provider: Provider,
        delivery: &Delivery<'_>,
        push: &Push,
    ) -> Result<(), Refusal> {
        let commit = push
            .updates
            .iter()
            .find_map(|update| update.commit.as_ref());
        Span::current().record("vcs.ref.head.revision", commit.map(CommitId::as_str));

        let (mut taken, mut refusals) = (Vec::new(), Vec::new());
        for (guard, matches) in self.matches(push) {
            match guard.check(&self.client, provider, delivery).await {
                Ok(trust) => taken.extend(matches.into_iter().map(|found| (found, trust))),
                Err(refusal) => refusals.push(refusal),
            }
        }
        let (is_taken, mut writes) = (!taken.is_empty(), Vec::new());
        for (place, (found, trust)) in taken.into_iter().enumerate() {
            // They are taken early: the first lookup brings a pass for each, which would conflict.
            let take = || self.context.turns.try_take(&Key::of(&*found.repo));
            let turn = (place < MOST_TURNS).then(take).flatten();
            writes.push(self.store(found, trust, turn));
        }
        let stored: Vec<_> = stream::iter(writes)
            .buffer_unordered(WRITES_AT_ONCE)
            .collect()
            .await;
        refusals.extend(stored.into_iter().filter_map(Result::err));

        match refusals.into_iter().max() {
            Some(refusal) if !is_taken || refusal == Refusal::NotStored => Err(refusal),
            _ => Ok(()),
        }
    }

    fn matches(&self, push: &Push) -> BTreeMap<Guard, Vec<Match>> {
        let repos = push
            .repositories
            .iter()
            .flat_map(|url| self.context.watches.gitrepos_at(url));
        let repos: BTreeMap<_, _> = repos.map(|repo| (Key::of(&*repo), repo)).collect();

        let mut matches = BTreeMap::<_, Vec<_>>::new();
        for (key, repo) in repos {
            let Some(commit) = news(&repo, &push.updates) else {
                continue;
            };
            let guard = match &repo.webhook_secret {
                Some(name) => Guard::Own(key.sibling(name)),
                None => Guard::Shared(Key::new(&self.context.settings.namespace, SHARED_SECRET)),
            };
            matches
                .entry(guard)
                .or_default()
                .push(Match { repo, commit });
        }
        matches
    }

    async fn store(
        &self,
        Match { repo, commit }: Match,
        trust: Trust,
        turn: Option<Turn<'_>>,
    ) -> Result<(), Refusal> {
        if repo.webhook_commit == commit.as_str() {
            return Ok(());
        }
        let key = Key::of(&*repo);
        let span = tracing::info_span!("announce", namespace = key.namespace, name = key.name);
        let written = self
            .write(&repo, &commit, trust)
            .instrument(span.clone())
            .await;
        let is_ours = self.context.settings.shard.is(repo.shard.as_ref());
        if is_ours {
            // The watch would bring a pass too, but this one links to the delivery's trace.
            span.in_scope(|| self.context.queues.lifecycle.add(key));
        }
        match (written, turn) {
            (Ok(stored), Some(turn)) if is_ours => turn.leave(stored),
            (Err(error), _) if !error.is_not_found() => {
                tracing::warn!("{error}");
                return Err(Refusal::NotStored);
            }
            _ => {}
        }
        Ok(())
    }

    async fn write(
        &self,
        repo: &Listing,
        commit: &CommitId,
        trust: Trust,
    ) -> Result<GitRepo, ApiError> {
        let (key, now) = (Key::of(repo), Timestamp::now());
        // The spec goes first. Changed afterwards, it would overtake the new commit's Job.
        if trust == Trust::Verified && !repo.has_polling_interval {
            let patch = json!({"spec": {"pollingInterval": RELAXED_INTERVAL}});
            objects::merge::<GitRepo>(&self.client, &key, &patch).await?;
        } else if let Some(hint) = Hint::announced(commit.as_str(), now, &repo.known_commit) {
            self.context.poller.hurry(&key, hint);
        }
        let patch =
            json!({"status": {"webhookCommit": commit.as_str(), "lastWebhookTime": Time(now)}});
        objects::merge_status(&self.client, &key, &patch).await
    }
}

/// The commit to announce to a GitRepo, if any of these updates concerns it.
///
/// One that names no ref follows the default branch. As in Fleet it takes any other ref too, but not
/// in place of an announcement that is still awaited.
fn news(repo: &Listing, updates: &[RefUpdate]) -> Option<CommitId> {
    let (revision, branch) = (repo.revision.as_deref(), repo.branch.as_deref());
    let is_followed = |update: &&RefUpdate| match (&update.reference, revision) {
        (Ref::Tag(pushed), Some(tag)) => pushed == tag,
        (Ref::Branch(pushed), None) => pushed == branch.unwrap_or(DEFAULT_BRANCH),
        _ => false,
    };
    let takes_any = revision.or(branch).is_none() && !repo.has_hint;
    let others = updates.iter().filter(|_| takes_any);
    updates
        .iter()
        .filter(is_followed)
        .chain(others)
        .find_map(|update| update.commit.clone())
}

#[cfg(test)]
mod tests {
    use git_webhook::Event;
    use http::{HeaderMap, HeaderValue};
    use serde_json::Value;

    use super::*;

    fn is_news(reference: &str, spec: &Value, status: &Value) -> bool {
        let mut repo = json!({"metadata": {}, "spec": spec, "status": status});
        repo["spec"]["repo"] = json!("https://git.invalid/app");
        let body = json!({"ref": reference, "after": "c".repeat(40), "repository": {"clone_url": repo["spec"]["repo"]}}).to_string();
        let mut headers = HeaderMap::new();
        headers.insert("x-github-event", HeaderValue::from_static("push"));
        let Ok(Event::Push(push)) =
            Delivery::new(Provider::GitHub, &headers, body.as_bytes()).parse()
        else {
            panic!("not a push");
        };
        news(&serde_json::from_value(repo).unwrap(), &push.updates).is_some()
    }

    #[test]
    fn a_push_concerns_those_who_follow_its_ref() {
        let concerns = |branch: &str, revision: &str| {
            let spec = json!({"branch": branch, "revision": revision});
            ["refs/heads/main", "refs/tags/main", "refs/tags/v1"]
                .map(|reference| is_news(reference, &spec, &json!({})))
        };
        assert_eq!(concerns("main", ""), [true, false, false]);
        assert_eq!(concerns("main", "v1"), [false, false, true]);
        assert_eq!(concerns("main", &"a".repeat(40)), [false, false, false]);
        assert_eq!(concerns("", ""), [true, true, true]);
    }

    #[test]
    fn another_ref_does_not_displace_an_awaited_commit() {
        let awaiting = json!({"pollingCommit": "a".repeat(40), "webhookCommit": "b".repeat(40)});
        assert!(!is_news("refs/heads/feature", &json!({}), &awaiting));
        assert!(is_news("refs/heads/master", &json!({}), &awaiting));
    }
}
