//! Kubernetes Events. RBAC: `create` on `events.k8s.io` events.
//!
//! kube's recorder merges repeats without looking at their text, which loses a changed message.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use tracing::{Instrument, Span, info_span};

use crate::error::{Failure, describe};
use crate::recent::{Recent, fingerprint};
use crate::{identity, objects, text, trace};

const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;

/// Something that happened to an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    type_: &'static str,
    reason: &'static str,
    action: &'static str,
    note: String,
}

impl Event {
    /// An Event of type `Normal`, which needs no attention.
    pub fn normal(reason: &'static str, note: impl AsRef<str>) -> Self {
        let note = text::one_line(note.as_ref(), MAX_NOTE_BYTES);
        Self {
            type_: "Normal",
            reason,
            action: "Reconciling",
            note,
        }
    }

    /// An Event of type `Warning`, which needs attention.
    pub fn warning(reason: &'static str, note: impl AsRef<str>) -> Self {
        Self {
            type_: "Warning",
            ..Self::normal(reason, note)
        }
    }

    /// A warning with the failure's reason and message.
    pub fn failure(failure: &impl Failure) -> Self {
        Self::warning(failure.reason(), describe(failure))
    }

    /// Names what the operator was doing; `Reconciling` unless set.
    #[must_use]
    pub fn action(self, action: &'static str) -> Self {
        Self { action, ..self }
    }
}

/// Publishes Events. One that cannot be stored is logged, and never fails a reconcile.
#[derive(Clone)]
pub struct Events {
    client: Client,
    reporter: String,
    instance: String,
    /// A fingerprint of the latest Event for each object and action.
    latest: Arc<Mutex<Recent<u64>>>,
}

impl Events {
    /// `reporter` is shown as the Events' source.
    pub fn new(client: Client, reporter: impl Into<String>) -> Self {
        let instance = text::truncate(&identity::host_name(), MAX_INSTANCE_BYTES);
        Self {
            client,
            reporter: reporter.into(),
            instance,
            latest: Arc::default(),
        }
    }

    /// Publishes `event` about an object: see [`kube::Resource::object_ref`].
    pub async fn publish(&self, regarding: &ObjectReference, event: Event) {
        tracing::info!(reason = event.reason, "{}", event.note);
        // The span around it names the object already, but a failure must be found by that name.
        let is_warning = event.type_ == "Warning";
        let named = (is_warning || Span::current().is_none()).then_some(regarding);
        let span = info_span!(
            "event",
            otel.name = format!("Event {}", event.reason),
            kind = named.and_then(|object| object.kind.as_deref()),
            namespace = named.and_then(|object| object.namespace.as_deref()),
            name = named.and_then(|object| object.name.as_deref()),
        );
        let create = async {
            trace::keep();
            if is_warning {
                trace::fail(event.reason, &event.note);
            }
            objects::create(&self.client, &self.render(regarding, &event)).await
        };
        match create.instrument(span).await {
            Ok(_) => {
                *self.latest.lock().entry(topic(regarding, event.action)) = fingerprint(&event);
            }
            Err(error) => tracing::warn!(%error, reason = event.reason, "an Event was lost"),
        }
    }

    /// Publishes `event` unless it repeats the latest one with the same object and action.
    ///
    /// For a state that every reconcile finds again, such as a lasting failure.
    pub async fn publish_once(&self, regarding: &ObjectReference, event: Event) {
        let latest = *self.latest.lock().entry(topic(regarding, event.action));
        if latest != fingerprint(&event) {
            self.publish(regarding, event).await;
        }
    }

    /// Forgets the latest Event, so that [`publish_once`](Self::publish_once) reports the same
    /// state again if it comes back.
    pub fn reset(&self, regarding: &ObjectReference, action: &'static str) {
        *self.latest.lock().entry(topic(regarding, action)) = 0;
    }

    fn render(&self, regarding: &ObjectReference, event: &Event) -> api::Event {
        let now = Timestamp::now();
        let subject = regarding.name.as_deref().unwrap_or_default();
        let subject = subject[..subject.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        // The trace ID goes in the note, because `kubectl describe` shows no annotations of an
        // Event.
        let trace = trace::id()
            .map(|id| format!(" (trace {id})"))
            .unwrap_or_default();
        let note = text::truncate(&event.note, MAX_NOTE_BYTES - trace.len()) + &trace;
        api::Event {
            metadata: ObjectMeta {
                name: Some(format!("{subject}.{:x}", now.as_nanosecond())),
                // The API server wants Events about cluster-scoped objects in `default`.
                namespace: Some(
                    regarding
                        .namespace
                        .clone()
                        .unwrap_or_else(|| "default".into()),
                ),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(now)),
            type_: Some(event.type_.into()),
            reason: Some(event.reason.into()),
            action: Some(event.action.into()),
            note: Some(note),
            regarding: Some(regarding.clone()),
            reporting_controller: Some(self.reporter.clone()),
            reporting_instance: Some(self.instance.clone()),
            ..api::Event::default()
        }
    }
}

fn topic(regarding: &ObjectReference, action: &str) -> u64 {
    let ObjectReference {
        kind,
        namespace,
        name,
        uid,
        ..
    } = regarding;
    fingerprint((kind, namespace, name, uid, action))
}
