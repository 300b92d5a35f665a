//! Builds Bundles inside the operator. A build runs in the background, and writes nothing to
//! the cluster.
//!
//! Nothing here outlives the process: after a restart, a status that is not `Current` starts the
//! build again.

mod task;
mod workshop;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use build_pool::{Ticket, Turn, Wait};
use bundle_builder::{Built, OciStorage, Packed};
use jiff::Timestamp;
use operator_core::controller::Queue;
use operator_core::{Key, fingerprint, trace};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use self::task::Outcome;
pub use self::workshop::{Storage, Workshop};
use super::run::{Attempt, Phase, Run, Wanted};
use crate::api::GitRepo;
use crate::error::Error;
use crate::metrics::Metrics;

const LARGE_BUNDLE_BYTES: u64 = 256 * 1024;
const LARGE_WRITES: usize = 2;

pub struct Native {
    workshop: Workshop,
    large_writes: build_pool::Queue,
    metrics: Arc<Metrics>,
    queue: Queue,
    builds: Mutex<HashMap<Key, Latest>>,
}

/// One GitRepo's latest build. Dropping it cancels the build.
struct Latest {
    uid: Option<String>,
    /// A fingerprint of the credentials, rules and signers that the build started with.
    inputs: u64,
    run: Run,
    ticket: Ticket,
    storage: Option<Storage>,
    /// See [`Native::note_replaced`].
    replaced: Option<String>,
    running: Option<Running>,
    product: Option<Arc<Product>>,
}

struct Running {
    outcome: oneshot::Receiver<(Outcome, Span)>,
    _task: AbortOnDropHandle<()>,
}

/// The result of a run that is [built](Phase::Built).
pub struct Product {
    pub built: Built,
    pub ticket: Ticket,
    pub storage: Option<Storage>,
    pub finished: Timestamp,
    /// Still open, so that the write is in the same trace as the fetch.
    pub span: Span,
    pub pending: Mutex<Pending>,
}

impl Product {
    /// How long it has been waiting to be stored.
    pub fn age(&self) -> Duration {
        Timestamp::now()
            .duration_since(self.finished)
            .unsigned_abs()
    }
}

/// What one reconcile that stores a product leaves for the next, if it has to wait.
#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// The names of Bundles that must be gone first.
    pub awaited: BTreeSet<String>,
    /// The names of Bundles that take over deployed objects.
    pub takers: BTreeSet<String>,
    /// A pruned Bundle shared its OCI artifact with a new one. Fleet deletes the artifact with the
    /// pruned Bundle, so the build must run again.
    pub loses_artifact: bool,
}

impl Native {
    pub fn new(workshop: Workshop, metrics: Arc<Metrics>, queue: Queue) -> Self {
        Self {
            workshop,
            large_writes: build_pool::Queue::new(LARGE_WRITES),
            metrics,
            queue,
            builds: Mutex::default(),
        }
    }

    /// Starts a build. It outlasts this reconcile, so it gets a span of its own in the commit's
    /// trace.
    pub(super) fn start(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        attempt: Attempt,
        is_for_job: bool,
    ) -> Result<(), Error> {
        let key = Key::of(repo);
        let storage = self
            .workshop
            .storage(repo, wanted)
            .filter(|_| !is_for_job)
            .transpose()?;
        let task = self
            .workshop
            .task(repo, wanted, storage.as_ref(), is_for_job)?;
        let ticket = task.ticket.clone();

        let span = info_span!(
            parent: None,
            "build Bundles",
            kind = "GitRepo",
            namespace = key.namespace,
            name = key.name,
            outcome = Empty,
            "vcs.ref.head.revision" = wanted.trigger.commit,
        );
        let change = trace::change();
        span.in_scope(|| {
            change.inspect(|change| trace::join(*change));
            // Always export a first attempt's trace. A retry's is exported only if it gets further
            // or fails in another way.
            if attempt.retries == 0 && !attempt.is_restoring {
                trace::keep();
            }
        });
        let (sender, outcome) = oneshot::channel();
        let (queue, woken) = (self.queue.clone(), key.clone());
        let work = async move {
            let outcome = task.run().await;
            if sender.send((outcome, Span::current())).is_ok() {
                queue.add(woken);
            }
        };
        let latest = Latest {
            uid: repo.metadata.uid.clone(),
            inputs: inputs(wanted),
            run: Run {
                job: None,
                trigger: wanted.trigger.clone(),
                attempt,
                started: Timestamp::now(),
                phase: Phase::Running,
                inventory: None,
            },
            ticket,
            storage,
            replaced: None,
            running: Some(Running {
                outcome,
                _task: AbortOnDropHandle::new(tokio::spawn(work.instrument(span))),
            }),
            product: None,
        };
        self.builds.lock().insert(key, latest);
        Ok(())
    }

    /// The GitRepo's build. Unless it has succeeded, it is dropped when a credential or a rule
    /// changes.
    pub(super) fn observe(&self, repo: &GitRepo, wanted: Option<&Wanted>) -> Option<Run> {
        let (key, mut builds) = (Key::of(repo), self.builds.lock());
        let latest = builds.get_mut(&key)?;
        let has_other_inputs = wanted.is_some_and(|wanted| inputs(wanted) != latest.inputs);
        if latest.uid != repo.metadata.uid || (has_other_inputs && !latest.run.has_succeeded()) {
            builds.remove(&key);
            return None;
        }
        let running = latest.running.as_mut();
        if let Some((outcome, span)) = running.and_then(|running| running.outcome.try_recv().ok()) {
            latest.running = None;
            latest.run.phase = match outcome {
                Outcome::Built(built) => {
                    latest.product = Some(Arc::new(Product {
                        built,
                        ticket: latest.ticket.clone(),
                        storage: latest.storage.take(),
                        finished: Timestamp::now(),
                        span,
                        pending: Mutex::default(),
                    }));
                    Phase::Built
                }
                Outcome::Checked => Phase::Checked,
                Outcome::Failed(fault) => {
                    self.metrics.job_creation(&key, false);
                    Phase::Failed(fault)
                }
            };
        }
        Some(latest.run.clone())
    }

    /// What the GitRepo's build is waiting for.
    pub fn wait(&self, key: &Key) -> Option<Wait> {
        self.builds.lock().get(key)?.ticket.wait()
    }

    /// A Bundle is in memory several times while it is written, so large ones take turns.
    pub async fn turn_to_store(&self, ticket: &Ticket, bundle: &Packed) -> Option<Turn> {
        if bundle.size() < LARGE_BUNDLE_BYTES {
            return None;
        }
        Some(
            ticket
                .take(&self.large_writes, "its turn to store a large Bundle")
                .await,
        )
    }

    /// Deletes an artifact in the background, since no reconcile should wait for a registry.
    pub fn discard(&self, ticket: &Ticket, storage: OciStorage, id: String) {
        let (bundler, ticket) = (Arc::clone(&self.workshop.bundler), ticket.clone());
        let delete = async move {
            if let Err(error) = bundler.delete(&ticket, &storage, &id).await {
                tracing::warn!(reason = error.reason(), "the artifact {id} stays: {error}");
            }
        };
        tokio::spawn(delete.in_current_span());
    }

    /// The result of a run that is [built](Phase::Built).
    pub fn product(&self, key: &Key) -> Option<Arc<Product>> {
        self.builds.lock().get(key)?.product.clone()
    }

    /// Records how storing the product ended, and frees it.
    pub fn finish(&self, key: &Key, run: Run) {
        self.metrics.job_creation(key, run.has_succeeded());
        if let Phase::Succeeded { took: Some(took) } = run.phase {
            self.metrics.job_succeeded(key, took);
        }
        if let Some(latest) = self.builds.lock().get_mut(key) {
            (latest.run, latest.product) = (run, None);
        }
    }

    /// Notes that the status write which announced the GitRepo's build has succeeded, and replaced
    /// this summary of Bundles. That write is conditional, so it proves that both the summary and
    /// the spec were the latest, although they may have come from a cache.
    pub fn note_replaced(&self, key: &Key, summary: &str) {
        if let Some(latest) = self.builds.lock().get_mut(key) {
            latest.replaced = Some(summary.to_owned());
        }
    }

    /// What [`Self::note_replaced`] noted. It holds only until storing begins, so it is given once.
    pub fn take_replaced(&self, key: &Key) -> Option<String> {
        self.builds.lock().get_mut(key)?.replaced.take()
    }

    pub fn cancel(&self, key: &Key) {
        self.builds.lock().remove(key);
    }
}

fn inputs(wanted: &Wanted) -> u64 {
    let Wanted {
        credentials, rules, ..
    } = wanted;
    let signers = credentials
        .signers
        .iter()
        .map(|(_, keys)| keys.as_ref().map(|keys| &keys.metadata.resource_version));
    fingerprint((
        credentials.fingerprint(),
        rules,
        signers.collect::<Vec<_>>(),
    ))
}
