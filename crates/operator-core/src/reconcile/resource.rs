//! The skeleton for an operator whose keys name custom resources with a status.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::ObjectMeta;
use kube::core::object::HasStatus;
use kube::core::{PartialObjectMeta, PartialObjectMetaExt};
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reconciler;
use crate::conditions::Finding;
use crate::contention::{Contested, History, WriteLog};
use crate::controller::Next;
use crate::error::{ApiError, Failure, Retry};
use crate::events::{Event, Events};
use crate::metrics::{ConditionSeries, Metrics};
use crate::objects::{Kind, Target};
use crate::recent::{Recent, fingerprint};
use crate::watch::Undecodable;
use crate::{Key, finalizers, managed_fields, status, trace};

/// The action of Events that report a failure when the status cannot be written.
const REPORTING: &str = "Reporting";
/// The action of Events about a contested status. It differs from `REPORTING`, which each
/// successful write resets, so that repeated backoffs publish only one Event.
const BACKING_OFF: &str = "BackingOff";

/// An object, no object, or one that does not fit its type, as from
/// [`Cache::try_get`](crate::watch::Cache::try_get).
pub type Lookup<K> = Result<Option<Arc<K>>, Arc<Undecodable>>;

/// An operator's own steps for one kind. Wrap it in [`ForResource`] to run it.
pub trait ResourceReconciler: Send + Sync + 'static {
    /// The kind that keys name.
    type Object: Kind + HasStatus<Status = Self::Status>;
    /// That kind's status.
    type Status: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync;
    /// What the steps found and did. It reaches the report even if a later step failed.
    type Findings: Default + Send + Sync;
    /// Why a step failed, and when to try again.
    type Error: Failure + Sync + From<ApiError> + From<Arc<Undecodable>>;

    /// The finalizer that [`finalize`](Self::finalize) serves. The operator adds it before it makes
    /// anything that needs cleaning up, and the skeleton removes it.
    const FINALIZER: Option<&'static str> = None;

    /// Finds the object, usually in a cache.
    fn get(
        &self,
        key: &Key,
    ) -> impl Future<Output = Result<Lookup<Self::Object>, Self::Error>> + Send;

    /// Compares what should be with what is, and closes the gap. A step that writes to the object
    /// leaves the answer in `object`, so that the status write does not conflict with it.
    fn converge(
        &self,
        object: &mut Arc<Self::Object>,
        findings: &mut Self::Findings,
    ) -> impl Future<Output = Result<Next, Self::Error>> + Send;

    /// Cleans up after an object that is being deleted. `object` is `None` if it is undecodable,
    /// which must not block the deletion. Returning [`Next::Wait`] means done, and removes the
    /// finalizer.
    fn finalize(
        &self,
        _meta: &ObjectMeta,
        _object: Option<&Self::Object>,
    ) -> impl Future<Output = Result<Next, Self::Error>> + Send {
        async { Ok(Next::Wait) }
    }

    /// Edits `status` to show the outcome, and returns the Events that are due if that changes it.
    /// `object` is `None` if it is undecodable.
    fn report(
        &self,
        meta: &ObjectMeta,
        object: Option<&Self::Object>,
        findings: &Self::Findings,
        failure: Option<&Self::Error>,
        status: &mut Self::Status,
    ) -> Vec<Event>;

    /// The conditions in a status, for [`ForResource::with_metrics`]. Their messages are not used.
    fn conditions(_status: &Self::Status) -> Vec<Finding<'_>> {
        Vec::new()
    }

    /// Gets the object as it is after the report, to [remember](crate::watch::Cache::remember) it
    /// and to set its metrics.
    fn reported(&self, _object: &Self::Object, _findings: &Self::Findings) {}

    /// Drops what is held for an object that is gone, undecodable or being deleted.
    fn forget(&self, _key: &Key) {}
}

/// Runs a [`ResourceReconciler`]. RBAC: `get` and `patch` on the kind, and `patch` on its status.
pub struct ForResource<R> {
    steps: Arc<R>,
    client: Client,
    events: Events,
    writes: Option<WriteLog>,
    series: Option<ConditionSeries>,
    /// The trace context that was last linked for each object.
    linked: Mutex<Recent<u64>>,
}

/// Why a reconcile by [`ForResource`] failed.
#[derive(Debug, thiserror::Error)]
pub enum ResourceError<E> {
    /// One of the operator's steps, or a request, failed.
    #[error(transparent)]
    Step(E),
    /// Another controller keeps undoing the status.
    #[error(transparent)]
    Contested(Contested),
}

impl<E: Failure> Failure for ResourceError<E> {
    fn reason(&self) -> &'static str {
        match self {
            Self::Step(error) => error.reason(),
            Self::Contested(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::Step(error) => error.retry(),
            Self::Contested(error) => error.retry(),
        }
    }
}

impl<E: From<ApiError>> From<ApiError> for ResourceError<E> {
    fn from(error: ApiError) -> Self {
        Self::Step(error.into())
    }
}

/// The steps' findings, with the object that they are about.
pub struct Subject<R: ResourceReconciler> {
    object: Lookup<R::Object>,
    findings: R::Findings,
}

impl<R: ResourceReconciler> Default for Subject<R> {
    fn default() -> Self {
        Self {
            object: Ok(None),
            findings: R::Findings::default(),
        }
    }
}

/// An object whose spec need not be readable.
#[derive(Deserialize)]
struct StatusOnly<S> {
    metadata: ObjectMeta,
    status: Option<S>,
}

impl<R: ResourceReconciler> ForResource<R> {
    /// Statuses are written with `client`, and Events published with `events`.
    pub fn new(steps: Arc<R>, client: Client, events: Events) -> Self {
        Self {
            steps,
            client,
            events,
            writes: None,
            series: None,
            linked: Mutex::default(),
        }
    }

    /// Backs off from another controller that keeps undoing the status, and names it in an Event.
    /// An operator that holds that controller's Lease has no need of this.
    #[must_use]
    pub fn detect_contention(self, writes: WriteLog) -> Self {
        Self {
            writes: Some(writes),
            ..self
        }
    }

    /// Keeps `quintet_resource_condition` in step with each object's
    /// [conditions](ResourceReconciler::conditions).
    #[must_use]
    pub fn with_metrics(self, metrics: &Metrics) -> Self {
        let series = Some(metrics.collect(ConditionSeries::default()));
        Self { series, ..self }
    }

    fn show(&self, key: Key, status: Option<&R::Status>) {
        if let Some(series) = &self.series {
            series.set(
                &R::Object::kind(&()),
                key,
                &status.map(R::conditions).unwrap_or_default(),
            );
        }
    }

    /// Links this reconcile to the trace of the client that changed the object. The annotation
    /// stays after that change, so only the first reconcile to see each value adds the link.
    fn link_author(&self, meta: &ObjectMeta) {
        let context = meta
            .annotations
            .as_ref()
            .and_then(|all| all.get(trace::ANNOTATION));
        if let Some(context) = context.filter(|_| trace::is_on())
            && std::mem::replace(self.linked.lock().entry(&meta.uid), fingerprint(context))
                != fingerprint(context)
        {
            trace::link(context);
        }
    }

    async fn run_steps(&self, key: &Key, subject: &mut Subject<R>) -> Result<Next, R::Error> {
        subject.object = self.steps.get(key).await?;
        match &mut subject.object {
            Ok(Some(object)) if object.meta().deletion_timestamp.is_some() => {
                self.finalize(object.meta(), Some(object)).await
            }
            Ok(Some(object)) => {
                self.link_author(object.meta());
                self.steps.converge(object, &mut subject.findings).await
            }
            Ok(None) => {
                self.show(key.clone(), None);
                self.steps.forget(key);
                Ok(Next::Wait)
            }
            Err(broken) if broken.metadata.deletion_timestamp.is_some() => {
                self.finalize(&broken.metadata, None).await
            }
            Err(broken) => {
                self.steps.forget(key);
                Err(Arc::clone(broken).into())
            }
        }
    }

    async fn finalize(
        &self,
        meta: &ObjectMeta,
        object: Option<&R::Object>,
    ) -> Result<Next, R::Error> {
        self.steps.forget(&meta.into());
        let Some(finalizer) = R::FINALIZER.filter(|name| finalizers::has(meta, name)) else {
            return Ok(Next::Wait);
        };
        let next = self.steps.finalize(meta, object).await?;
        if next == Next::Wait {
            finalizers::remove::<R::Object>(&self.client, meta, finalizer).await?;
        }
        Ok(next)
    }

    async fn report_on_object(
        &self,
        object: &R::Object,
        findings: &R::Findings,
        failure: Option<&R::Error>,
    ) -> Result<(), ResourceError<R::Error>> {
        let (meta, old) = (object.meta(), object.status().cloned().unwrap_or_default());
        let mut new = old.clone();
        let mut events = self
            .steps
            .report(meta, Some(object), findings, failure, &mut new);

        let target = Target::of::<R::Object>(&self.client, &meta.into());
        let mut history = None;
        if let Some(writes) = self.writes.as_ref().filter(|_| old != new) {
            let content = (&meta.uid, without_times(target.encode(&new)?));
            let earlier = writes.history(format!("the status of {target}"), content);
            if Self::was_undone(&target, &earlier, writes.manager()).await? {
                // We are only restoring a status whose Events were published before.
                events.clear();
            }
            history = Some(earlier);
        }

        let stored = status::write::<R::Object>(&self.client, meta, &old, &new).await?;
        self.show(meta.into(), Some(&new));
        self.steps
            .reported(stored.as_ref().unwrap_or(object), findings);
        if stored.is_some() {
            history.inspect(|history| history.record(None, true));
            self.publish(meta, events).await;
        }
        Ok(())
    }

    /// Whether another controller undid this status. It fails if that has happened too often.
    async fn was_undone(
        target: &Target<'_>,
        history: &History<'_>,
        manager: &str,
    ) -> Result<bool, ResourceError<R::Error>> {
        if !history.is_repeat() {
            return Ok(false);
        }
        // Caches drop the managed fields of a status.
        let live = target.get::<StatusOnly<IgnoredAny>>().await?;
        let writer = live
            .as_ref()
            .and_then(|live| managed_fields::last_other_writer(&live.metadata, "status", manager));
        history.check(writer).map_err(ResourceError::Contested)?;
        Ok(writer.is_some())
    }

    async fn report_on_undecodable(
        &self,
        cached: &ObjectMeta,
        findings: &R::Findings,
        failure: Option<&R::Error>,
    ) -> Result<(), ResourceError<R::Error>> {
        let key = Key::from(cached);
        let live = Target::of::<R::Object>(&self.client, &key)
            .get::<StatusOnly<R::Status>>()
            .await?;
        let Some(live) = live.filter(|live| live.metadata.uid == cached.uid) else {
            return Ok(());
        };
        let old = live.status.unwrap_or_default();
        let mut new = old.clone();
        let events = self.steps.report(cached, None, findings, failure, &mut new);
        let written =
            status::write::<PartialObjectMeta<R::Object>>(&self.client, &live.metadata, &old, &new);
        if written.await?.is_some() {
            self.publish(cached, events).await;
        }
        self.show(key, Some(&new));
        Ok(())
    }

    /// Call it after the status write, so that neither a restart nor a write that lost a race
    /// repeats an Event.
    async fn publish(&self, meta: &ObjectMeta, events: Vec<Event>) {
        for event in events {
            self.events.publish(&Self::reference(meta), event).await;
        }
    }

    fn reference(meta: &ObjectMeta) -> ObjectReference {
        let object: PartialObjectMeta<R::Object> = meta.clone().into_request_partial();
        object.object_ref(&())
    }
}

impl<R: ResourceReconciler> Reconciler for ForResource<R> {
    type Findings = Subject<R>;
    type Error = ResourceError<R::Error>;

    async fn converge(&self, key: &Key, subject: &mut Subject<R>) -> Result<Next, Self::Error> {
        let outcome = self.run_steps(key, subject).await;
        outcome.map_err(ResourceError::Step)
    }

    async fn report(
        &self,
        subject: Subject<R>,
        failure: Option<&Self::Error>,
    ) -> Result<(), Self::Error> {
        let failure = match failure {
            Some(ResourceError::Step(failure)) => Some(failure),
            Some(ResourceError::Contested(_)) | None => None,
        };
        let Subject { object, findings } = subject;
        let meta = match &object {
            Ok(Some(object)) => object.meta(),
            Err(broken) => &broken.metadata,
            Ok(None) => return Ok(()),
        };
        if meta.deletion_timestamp.is_some() && failure.is_none() {
            return Ok(());
        }
        let written = match &object {
            Ok(Some(object)) => self.report_on_object(object, &findings, failure).await,
            _ => self.report_on_undecodable(meta, &findings, failure).await,
        };
        let regarding = Self::reference(meta);
        match &written {
            Ok(()) => self.events.reset(&regarding, REPORTING),
            Err(refusal) if refusal.retry() == Retry::Conflict => {}
            Err(ResourceError::Contested(contested)) => {
                let event = Event::failure(contested).action(BACKING_OFF);
                self.events.publish_once(&regarding, event).await;
            }
            // The status could not be written, so an Event is all that a user can see.
            Err(refusal) => {
                let event = failure.map_or_else(|| Event::failure(refusal), Event::failure);
                let event = event.action(REPORTING);
                self.events.publish_once(&regarding, event).await;
            }
        }
        written
    }
}

/// Drops the transition times, so that a restored condition compares equal to the original.
fn without_times(mut status: Value) -> Value {
    let conditions = status.get_mut("conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten() {
        if let Some(fields) = condition.as_object_mut() {
            fields.remove("lastTransitionTime");
        }
    }
    status
}
