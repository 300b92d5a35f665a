//! Reports to OpenShift through a ClusterOperator.

mod related;
mod status;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, Resource};
use operator_core::controller::Queue;
use operator_core::error::ApiError;
use operator_core::ownership::Claim;
use operator_core::process::{Process, Rights};
use operator_core::watch::{Cache, Watch};
use operator_core::{Key, objects};

pub use self::status::Health;
use crate::NAME;
use crate::api::{ClusterOperator, ClusterOperatorSpec, OperatorCondition};
use crate::args::Args;
use crate::error::Error;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The delay before we restore our condition, so that a writer that keeps removing it cannot cause
/// a tight loop.
const REPAIR_DELAY: Duration = Duration::from_secs(2);

pub struct StatusReporter {
    client: Client,
    key: Key,
    cache: Cache<ClusterOperator>,
    namespace: String,
    release: Option<String>,
    degraded_after: Duration,
    queue: Queue,
    job: Key,
}

impl StatusReporter {
    pub fn watch(process: &mut Process, name: &str, args: &Args, queue: &Queue, job: &Key) -> Self {
        let key = Key::cluster(name);
        process.require(
            Rights::on(&key).to(&["patch"], "clusteroperators.config.openshift.io/status"),
        );
        let (waker, woken) = (queue.clone(), job.clone());
        let watch = Watch::one(&key).optional().on_change(move |change| {
            let [old, new] = [change.old, change.new].map(|o| o.map(own_condition));
            if old != new {
                waker.add_after(woken.clone(), REPAIR_DELAY);
            }
        });
        Self {
            client: process.client(),
            key,
            cache: process.watch(watch),
            degraded_after: args.degraded_after,
            queue: queue.clone(),
            job: job.clone(),
            namespace: args.namespace.clone(),
            release: args.release_version.clone().filter(|v| !v.is_empty()),
        }
    }

    /// When the wait for the token Secret began, according to the stored condition.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        let operator = self.cache.get(&self.key)?;
        let condition = own_condition(&operator)?;
        match condition.reason.as_str() {
            Health::WAITING_FOR_TOKEN => Some(condition.last_transition_time.0),
            Error::TOKEN_UNAVAILABLE => Some(Timestamp::UNIX_EPOCH),
            _ => None,
        }
    }

    /// Turns `Degraded` into `Failing` until the failure has lasted for `--degraded-after`,
    /// measured from the stored condition.
    pub fn temper(&self, health: Health) -> Health {
        let Health::Degraded { reason, message } = health else {
            return health;
        };
        let operator = self.cache.get(&self.key);
        let lasted = match operator.as_deref().and_then(own_condition) {
            // This failure is raised only after `--token-wait`, so it needs no further delay.
            _ if reason == Error::TOKEN_UNAVAILABLE => Duration::MAX,
            Some(own) if own.status == "False" => Duration::MAX,
            Some(own) if own.status == "Unknown" && own.reason != Health::WAITING_FOR_TOKEN => {
                Timestamp::now()
                    .duration_since(own.last_transition_time.0)
                    .unsigned_abs()
            }
            _ => Duration::ZERO,
        };
        match self.degraded_after.saturating_sub(lasted) {
            Duration::ZERO => Health::Degraded { reason, message },
            left => {
                self.queue.add_after(self.job.clone(), left);
                Health::Failing { reason, message }
            }
        }
    }

    /// Writes the status if it differs, and returns the object for Events to refer to.
    pub async fn report(
        &self,
        health: &Health,
        platform: &str,
    ) -> Result<ObjectReference, ApiError> {
        let operator = match self.cache.get(&self.key) {
            Some(operator) => operator,
            None => self.create().await?,
        };
        let current = operator.status.clone().unwrap_or_default();
        let release = self.release.as_deref();
        let mut desired = status::desired(&current, health, release, Timestamp::now());

        let created_by_us = Claim::Labelled(MANAGED_BY, NAME).permits(&operator.metadata);
        let is_healthy = matches!(health, Health::Healthy { .. });
        if created_by_us && (is_healthy || current.related_objects.is_empty()) {
            match related::list(&self.client, &self.key.name, &self.namespace, platform).await {
                Ok(objects) => desired.related_objects = objects,
                // The conditions matter more, and the next reconcile tries again.
                Err(cause) => tracing::warn!("{}", ApiError::new("list related kinds", cause)),
            }
        }

        let meta = &operator.metadata;
        let written = operator_core::status::write(&self.client, meta, &current, &desired).await?;
        written.inspect(|stored| self.cache.remember(stored));
        Ok(operator.object_ref(&()))
    }

    async fn create(&self) -> Result<Arc<ClusterOperator>, ApiError> {
        let mut operator = ClusterOperator::new(&self.key.name, ClusterOperatorSpec {});
        operator.metadata.labels = Some([(MANAGED_BY.into(), NAME.into())].into());
        let created = objects::create(&self.client, &operator).await?;
        self.cache.remember(&created);
        Ok(Arc::new(created))
    }
}

fn own_condition(operator: &ClusterOperator) -> Option<&OperatorCondition> {
    operator.status.as_ref()?.condition(status::SYNCED)
}
