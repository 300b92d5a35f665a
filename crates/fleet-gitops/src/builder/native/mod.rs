//! Builds Bundles inside the operator. A build runs in the background, and writes nothing.
//!
//! Nothing here outlives the process: after a restart, a status that is not `Current` starts the
//! build again.

mod blocking;
mod checkouts;
mod task;

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use fleet_bundle::Build;
use git_remote::CommitId;
use jiff::Timestamp;
use operator_core::controller::Queue;
use operator_core::{Key, fingerprint};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use self::task::{Outcome, PERMIT_TIME, Task, Tools};
use super::options::options;
use super::run::{Attempt, Phase, Run, Wanted};
use crate::api::{GitRepo, Text};
use crate::args::JobSettings;
use crate::config::Config;
use crate::credentials::helm_access;
use crate::error::Error;
use crate::metrics::Metrics;

/// A fetch moves far more than the lookup that `gitClientTimeout` is meant for.
const LEAST_FETCH_TIME: Duration = Duration::from_mins(2);

pub struct Native {
    tools: Arc<Tools>,
    settings: JobSettings,
    config: Config,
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
    running: Option<Running>,
    product: Option<Arc<Product>>,
}

struct Running {
    outcome: oneshot::Receiver<(Outcome, Span)>,
    _task: AbortOnDropHandle<()>,
}

/// The result of a run that is [built](Phase::Built).
pub struct Product {
    pub build: Build,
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
}

impl Native {
    pub fn new(
        git: git_remote::Client,
        api_server: &str,
        settings: JobSettings,
        config: Config,
        metrics: Arc<Metrics>,
        queue: Queue,
    ) -> Result<Self, git_remote::Error> {
        let processors = usize::try_from(settings.bundle_concurrency).ok();
        let processors = processors.and_then(NonZeroUsize::new);
        let tools = Tools::new(git, api_server, processors.unwrap_or(NonZeroUsize::MIN))?;
        Ok(Self {
            tools: Arc::new(tools),
            settings,
            config,
            metrics,
            queue,
            builds: Mutex::default(),
        })
    }

    /// Starts a build in a trace of its own, which links to this reconcile as the next will to it.
    pub(super) fn start(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        attempt: Attempt,
        is_for_job: bool,
    ) -> Result<(), Error> {
        let key = Key::of(repo);
        let task = self.task(repo, wanted, is_for_job)?;
        let revision = (task.remote.id(), task.commit.clone());
        self.tools.checkouts.move_to(&key, Some(revision));

        let span = info_span!(
            parent: None,
            "build Bundles",
            otel.status_code = Empty,
            kind = "GitRepo",
            namespace = key.namespace,
            name = key.name,
            outcome = Empty,
            "vcs.ref.head.revision" = wanted.trigger.commit,
        );
        span.follows_from(Span::current());
        let (sender, outcome) = oneshot::channel();
        let (queue, woken) = (self.queue.clone(), key.clone());
        let work = async move {
            let mut permit = None;
            let outcome = Box::pin(task.run(&mut permit)).await;
            if sender.send((outcome, Span::current())).is_ok() {
                queue.add(woken);
            }
            // The permit keeps results from piling up while every worker is busy. The reconcile that
            // takes the result ends this task, and one that hangs must not hold up other builds.
            if permit.is_some() {
                tokio::time::sleep(PERMIT_TIME).await;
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
            running: Some(Running {
                outcome,
                _task: AbortOnDropHandle::new(tokio::spawn(work.instrument(span))),
            }),
            product: None,
        };
        self.builds.lock().insert(key, latest);
        Ok(())
    }

    fn task(&self, repo: &GitRepo, wanted: &Wanted, is_for_job: bool) -> Result<Task, Error> {
        let (spec, credentials) = (&repo.spec, &wanted.credentials);
        let commit = &wanted.trigger.commit;
        // A credential that would stop a Job stops this too.
        credentials.clone_login(repo)?;
        let mut options = options(repo, commit);
        options.oci_storage = self.settings.oci_storage
            && (spec.oci_registry_secret.non_empty().is_some()
                || credentials.has_default_oci_secret);
        let mut access = helm_access(spec, credentials.helm.as_deref(), &credentials.rancher_ca);
        access.tenant = wanted.rules.tenant(spec)?;
        Ok(Task {
            tools: Arc::clone(&self.tools),
            remote: credentials.remote(spec, self.settings.strict_host_keys)?,
            commit: CommitId::parse(commit).ok_or_else(|| Error::NoHash(commit.clone()))?,
            fetch_time: self.config.git_timeout().max(LEAST_FETCH_TIME),
            options,
            access,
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
                Outcome::Built(build) => {
                    latest.product = Some(Arc::new(Product {
                        build,
                        finished: Timestamp::now(),
                        span,
                        pending: Mutex::default(),
                    }));
                    Phase::Built
                }
                Outcome::NeedsJob(why) => Phase::NeedsJob(why),
                Outcome::Failed(fault) => {
                    self.metrics.job_creation(&key, false);
                    Phase::Failed(fault)
                }
            };
        }
        Some(latest.run.clone())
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

    pub(super) fn cancel(&self, key: &Key) {
        self.builds.lock().remove(key);
    }

    pub(super) fn forget(&self, key: &Key) {
        self.cancel(key);
        self.tools.checkouts.move_to(key, None);
    }
}

fn inputs(wanted: &Wanted) -> u64 {
    fingerprint((wanted.credentials.fingerprint(), &wanted.rules))
}
