//! Wakes objects by patching them.

use std::sync::Arc;

use futures::future::join_all;
use git_webhook::CommitId;
use jiff::Timestamp;
use kube::Client;
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tracing::info_span;

use super::latest::LatestCommits;
use super::{Application, ApplicationSet, GitRepo, GitRepository, Signal, Wake};
use crate::coalesce::Coalescer;

#[derive(Clone, Debug, thiserror::Error)]
pub enum WakeError {
    #[error(transparent)]
    Api(Arc<ApiError>),
    #[error("the operator stopped before the wake was stored")]
    Aborted,
}

pub struct Waker {
    client: Client,
    commits: Mutex<LatestCommits>,
    writes: Coalescer<(&'static str, bool, Key), Result<(), WakeError>>,
}

impl Waker {
    pub fn new(client: Client, tasks: TaskTracker) -> Self {
        Self {
            client,
            commits: Mutex::default(),
            writes: Coalescer::new(tasks),
        }
    }

    /// Succeeds once each wake is stored, or covered by a later one. `permits` bounds the patches
    /// in flight.
    ///
    /// All are scheduled before the first is awaited, so a failure does not stop the rest.
    pub async fn wake(
        &self,
        wakes: Vec<Wake>,
        arrived: (Instant, Timestamp),
        permits: &Arc<Semaphore>,
    ) -> Result<(), WakeError> {
        let scheduled = wakes
            .into_iter()
            .map(|wake| self.schedule(wake, arrived, Arc::clone(permits)));
        let results = join_all(scheduled).await;
        results
            .into_iter()
            .try_for_each(|result| result.unwrap_or(Err(WakeError::Aborted)))
    }

    fn schedule(
        &self,
        wake: Wake,
        (arrived, received): (Instant, Timestamp),
        permits: Arc<Semaphore>,
    ) -> impl Future<Output = Option<Result<(), WakeError>>> + use<> {
        let Wake {
            target,
            signal,
            commit,
        } = wake;
        // Hold the lock until the write is queued, so that commits are written in the order in
        // which they were chosen.
        let mut commits = self.commits.lock();
        let signal = match signal {
            Signal::Fleet(commit) => Signal::Fleet(commits.choose(&target, commit, arrived)),
            other => other,
        };
        // `hydrates` is part of the coalescing key, so that a plain refresh never replaces one that
        // also hydrates.
        let (kind, hydrates) = (
            signal.kind(),
            matches!(signal, Signal::Application { hydrate: true }),
        );
        let span = info_span!(
            "wake",
            otel.name = format!("wake {kind}"),
            kind,
            namespace = target.namespace,
            name = target.name,
            vcs.ref.head.revision = commit.as_ref().map(CommitId::as_str),
        );
        let client = self.client.clone();
        self.writes
            .submit((kind, hydrates, target.clone()), span, async move {
                let _permit = permits.acquire().await;
                match store(&client, &target, signal, received).await {
                    // A target that has just gone has nothing left to fetch.
                    Err(error) if !error.is_not_found() => Err(WakeError::Api(error.into())),
                    _ => Ok(()),
                }
            })
    }
}

/// Each kind's API offers these fields to other writers, so the patches need no ownership check.
async fn store(
    client: &Client,
    target: &Key,
    signal: Signal,
    received: Timestamp,
) -> Result<(), ApiError> {
    let now = Timestamp::now();
    match signal {
        Signal::Flux => {
            let annotations = json!({"reconcile.fluxcd.io/requestedAt": format!("{now:.9}")});
            let patch = json!({"metadata": {"annotations": annotations}});
            objects::merge::<GitRepository>(client, target, &patch).await?;
        }
        Signal::Application { hydrate } => {
            let mut annotations = json!({"argocd.argoproj.io/refresh": "normal"});
            if hydrate {
                annotations["argocd.argoproj.io/hydrate"] = "normal".into();
            }
            objects::merge::<Application>(
                client,
                target,
                &json!({"metadata": {"annotations": annotations}}),
            )
            .await?;
        }
        Signal::ApplicationSet => {
            let annotations = json!({"argocd.argoproj.io/application-set-refresh": "true"});
            objects::merge::<ApplicationSet>(
                client,
                target,
                &json!({"metadata": {"annotations": annotations}}),
            )
            .await?;
        }
        Signal::Fleet(commit) => {
            let patch = json!({"status": {
                "webhookCommit": commit.as_str(),
                // fleet-gitops starts the commit's trace at this time.
                "lastWebhookTime": format!("{received:.6}"),
            }});
            objects::merge_status::<GitRepo>(client, target, &patch).await?;
        }
    }
    Ok(())
}
