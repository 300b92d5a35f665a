//! The GitReceivers that this process serves, and what each replica keeps for them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use operator_core::Key;
use operator_core::contention::WriteLog;
use operator_core::controller::Queue;
use operator_core::process::Process;
use operator_core::references::References;
use operator_core::watch::{Cache, Change, Watch};

use crate::NAME;
use crate::api::GitReceiver;
use crate::args::Args;
use crate::limits::Limits;
use crate::metrics::{Metrics, Outcome};

const BY_PATH: &str = "path";
const BY_PREVIOUS_PATH: &str = "previous path";

pub struct Receivers {
    pub cache: Cache<GitReceiver>,
    /// Present with `--watch-secrets`.
    pub secrets: Option<References<Secret>>,
    pub limits: Arc<Limits>,
    /// The status writes of the controller and of the listener.
    pub writes: WriteLog,
    metrics: Metrics,
}

impl Receivers {
    pub fn watch(process: &mut Process, args: &Args, queue: &Queue) -> Self {
        let metrics = Metrics::register(process.metrics());
        let limits = Arc::new(Limits::new(args.max_body_size));
        let secrets = args.watch_secrets.then(|| {
            let queue = queue.clone();
            process.references(args.namespace(), move |receiver| queue.add(receiver))
        });

        let on_change = {
            let (secrets, limits) = (secrets.clone(), Arc::clone(&limits));
            let (metrics, queue) = (metrics.clone(), queue.clone());
            move |change: &Change<'_, GitReceiver>| {
                metrics.follow(change);
                if let Some(secrets) = &secrets {
                    secrets.track(change.key, change.new.map(GitReceiver::secret_key));
                }
                if change.new.is_none() {
                    limits.forget(change.key);
                }
                // A standby that finds a rotated token updates the path itself. The leader then
                // reconciles too, so that its retries and timers follow the new state.
                let [old_path, new_path] =
                    [change.old, change.new].map(|version| version?.published_path());
                // An annotation is how a person says that the Secret has changed.
                let is_annotated = change.touches(|receiver| &receiver.metadata.annotations);
                if change.is_of_intent()
                    || is_annotated
                    || (old_path.is_some() && old_path != new_path)
                {
                    queue.add(change.key.clone());
                }
            }
        };
        let paths =
            |receiver: &GitReceiver| Vec::from_iter(receiver.published_path().map(str::to_owned));
        let watch = Watch::within(args.namespace())
            .index(BY_PATH, paths)
            .index(BY_PREVIOUS_PATH, |receiver| {
                receiver
                    .previous_paths()
                    .into_iter()
                    .map(str::to_owned)
                    .collect()
            })
            .on_change(on_change);

        Self {
            cache: process.watch(watch),
            secrets,
            limits,
            writes: WriteLog::new(NAME),
            metrics,
        }
    }

    /// The receiver that publishes `path`, unless none or several do.
    pub fn at(&self, path: &str) -> Option<Arc<GitReceiver>> {
        let mut found = [BY_PATH, BY_PREVIOUS_PATH]
            .into_iter()
            .map(|index| self.cache.find(index, path));
        let [receiver] = found.find(|found| !found.is_empty())?.try_into().ok()?;
        Some(receiver)
    }

    /// Counts a delivery that has ended.
    pub fn count(&self, receiver: &GitReceiver, outcome: Outcome) {
        self.metrics.count(receiver, outcome);
        // If the receiver was deleted or changed type during the delivery, the watch has already
        // cleaned up, so remove what the delivery has recreated.
        let key = Key::of(receiver);
        let current = self.cache.get(&key).map(|current| current.spec.host);
        if current != Some(receiver.spec.host) {
            self.metrics.forget_deliveries(receiver);
        }
        if current.is_none() {
            self.limits.forget(&key);
        }
    }
}
