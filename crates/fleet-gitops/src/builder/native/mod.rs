//! Builds Bundles inside the operator. A build runs in the background, and writes nothing to
//! the cluster.
//!
//! Nothing here outlives the process: after a restart, a status that is not `Current` starts the
//! build again.

mod task;

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use build_pool::{Disk, Pool, Ticket, Turn, Wait};
use bundle_builder::{Built, Bundler, OciStorage, Packed};
use git_remote::{Checkout, CommitId, ProxySettings};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use operator_core::controller::Queue;
use operator_core::{Key, fingerprint, trace};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use self::task::{Outcome, Task};
use super::options::options;
use super::run::{Attempt, Phase, Run, Wanted};
use crate::api::{GitRepo, Text};
use crate::args::{JobSettings, Settings};
use crate::credentials::{BadSecret, helm_access, oci};
use crate::error::Error;
use crate::metrics::Metrics;

/// The part of the cache that charts and indexes may stay in.
const CHART_CACHE_SHARE: u64 = 8;
const LARGE_BUNDLE_BYTES: u64 = 256 * 1024;
const LARGE_WRITES: usize = 2;

pub struct Native {
    git: git_remote::Client,
    pool: Pool,
    large_writes: build_pool::Queue,
    bundler: Arc<Bundler>,
    settings: JobSettings,
    metrics: Arc<Metrics>,
    queue: Queue,
    builds: Mutex<HashMap<Key, Latest>>,
}

/// One GitRepo's latest build. Dropping it cancels the build.
struct Latest {
    uid: Option<String>,
    /// Stands for the credentials and the rules that it was started with.
    inputs: u64,
    run: Run,
    ticket: Ticket,
    storage: Option<Storage>,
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

/// The registry that a build's files go to, and the Secret that says so.
#[derive(Clone)]
pub struct Storage {
    pub registry: OciStorage,
    pub secret: Arc<Secret>,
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
    /// Fleet deletes an artifact with a Bundle that names it, though another may need it.
    pub loses_artifact: bool,
}

impl Native {
    pub fn new(
        git: git_remote::Client,
        api_server: &str,
        settings: &Settings,
        metrics: Arc<Metrics>,
        queue: Queue,
    ) -> Result<Self, git_remote::Error> {
        let disk = Disk::open(&settings.cache_dir, settings.cache_size).map_err(|cause| {
            let directory = settings.cache_dir.display();
            git_remote::Error::cache(format!(
                "{directory}: {cause}; mount a volume there, or set --cache-dir"
            ))
        })?;
        let concurrency = usize::try_from(settings.job.bundle_concurrency).ok();
        let concurrency = concurrency.and_then(NonZeroUsize::new);
        let charts = settings.cache_size / CHART_CACHE_SHARE;
        let bundler = Bundler::new(&ProxySettings::from_env(), api_server.parse().ok(), charts)?;
        Ok(Self {
            git,
            pool: Pool::new(disk, concurrency.unwrap_or(NonZeroUsize::MIN)),
            large_writes: build_pool::Queue::new(LARGE_WRITES),
            bundler: Arc::new(bundler),
            settings: settings.job.clone(),
            metrics,
            queue,
            builds: Mutex::default(),
        })
    }

    /// Starts a build. It outlasts this reconcile, so it is a piece of work of its own in the same change.
    pub(super) fn start(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        attempt: Attempt,
        is_for_job: bool,
    ) -> Result<(), Error> {
        let key = Key::of(repo);
        let storage = self
            .storage(repo, wanted)
            .filter(|_| !is_for_job)
            .transpose()?;
        let task = self.task(repo, wanted, storage.as_ref(), is_for_job)?;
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
            // A retry is exported if it gets further, or fails in another way.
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
            running: Some(Running {
                outcome,
                _task: AbortOnDropHandle::new(tokio::spawn(work.instrument(span))),
            }),
            product: None,
        };
        self.builds.lock().insert(key, latest);
        Ok(())
    }

    fn storage(&self, repo: &GitRepo, wanted: &Wanted) -> Option<Result<Storage, BadSecret>> {
        let Some(secret) = wanted.credentials.oci.clone() else {
            let name = repo.spec.oci_registry_secret.non_empty();
            let name = name.filter(|_| self.settings.oci_storage)?;
            return Some(Err(BadSecret::NoOciSecret(name.to_owned())));
        };
        Some(oci::storage(&secret).map(|registry| Storage { registry, secret }))
    }

    fn task(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        storage: Option<&Storage>,
        is_for_job: bool,
    ) -> Result<Task, Error> {
        let (spec, credentials) = (&repo.spec, &wanted.credentials);
        let (commit, is_strict) = (&wanted.trigger.commit, self.settings.strict_host_keys);
        // A credential that would stop a Job stops this too.
        credentials.clone_login(repo)?;
        let mut access = helm_access(spec, credentials, is_strict)?;
        let tenant = wanted.rules.tenant(spec)?;
        let mut storage = storage.map(|storage| storage.registry.clone());
        let others = access.by_path.values_mut();
        for other in others.chain(storage.as_mut().map(|storage| &mut storage.access)) {
            other.tenant.clone_from(&tenant);
        }
        access.tenant = tenant;

        let mut options = options(repo, commit);
        options.oci_storage = storage.is_some();
        options.image_scans = self.settings.image_scan;
        options.credential_paths = access.by_path.keys().cloned().collect();
        let commit = CommitId::parse(commit).ok_or_else(|| Error::NoHash(commit.clone()))?;
        let (ticket, remote) = (
            self.pool.ticket(&options.namespace),
            credentials.remote(spec, is_strict)?,
        );
        let checkout = Checkout::new(self.git.clone(), ticket.clone(), remote, commit.as_str());
        Ok(Task {
            bundler: Arc::clone(&self.bundler),
            checkout: checkout.with_searched(options.searched()),
            ticket,
            options: Arc::new(options),
            access,
            storage,
            rules: wanted.rules.clone(),
            is_for_job,
        })
    }

    /// The GitRepo's build. One that has not succeeded is void if a credential or a rule has changed.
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
        let (bundler, ticket) = (Arc::clone(&self.bundler), ticket.clone());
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

    pub fn cancel(&self, key: &Key) {
        self.builds.lock().remove(key);
    }
}

fn inputs(wanted: &Wanted) -> u64 {
    fingerprint((wanted.credentials.fingerprint(), &wanted.rules))
}
