//! Hands finished spans to the SDK's batch processor.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{
    Event, Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState,
};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Sampler, SamplingDecision, ShouldSample, SpanData, SpanEvents, SpanLinks,
    SpanProcessor,
};
use parking_lot::Mutex;

use super::Change;
use crate::recent::{Recent, fingerprint};
use crate::text::{self, MAX_FIELD_BYTES};

/// Our names for the object that a span is about, and OpenTelemetry's.
const OBJECT_NAMES: [(&str, &str); 3] = [
    ("kind", "k8s.object.kind"),
    ("namespace", "k8s.namespace.name"),
    ("name", "k8s.object.name"),
];

static EXPORTER: OnceLock<Exporter> = OnceLock::new();

/// A span, less the id of its trace.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) id: u64,
    pub(super) parent: Option<u64>,
    pub(super) name: Cow<'static, str>,
    pub(super) kind: SpanKind,
    pub(super) start: SystemTime,
    pub(super) end: SystemTime,
    pub(super) attributes: Vec<KeyValue>,
    pub(super) events: Vec<Event>,
    pub(super) links: Vec<Change>,
    pub(super) error: Option<String>,
}

impl Record {
    pub(super) fn new(name: Cow<'static, str>) -> Self {
        let now = SystemTime::now();
        Self {
            id: fastrand::u64(1..),
            parent: None,
            name,
            kind: SpanKind::Internal,
            start: now,
            end: now,
            attributes: Vec::new(),
            events: Vec::new(),
            links: Vec::new(),
            error: None,
        }
    }

    pub(super) fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        match (self.attributes.iter_mut()).find(|own| own.key.as_str() == key) {
            Some(own) => own.value = value.into(),
            None => self.attributes.push(KeyValue::new(key, value)),
        }
    }

    pub(super) fn fail(&mut self, reason: &str, message: &str) {
        self.set("reason", reason.to_owned());
        self.set("error.type", reason.to_owned());
        self.set("message", message.to_owned());
        self.error = Some(message.to_owned());
    }

    fn get(&self, key: &str) -> Option<&Value> {
        let found = self.attributes.iter().find(|own| own.key.as_str() == key);
        found.map(|found| &found.value)
    }
}

pub(crate) struct Exporter {
    processor: BatchSpanProcessor,
    scope: InstrumentationScope,
    sampler: Sampler,
    /// A fingerprint of the latest error, for each root span name and object.
    faults: Mutex<Recent<u64>>,
    /// For each span that is still to be recorded, the time that its children take up.
    extents: Mutex<Recent<Option<(SystemTime, SystemTime)>>>,
}

impl Exporter {
    /// `ratio` is the share of traces to export. It goes by a trace's id, so all processes agree.
    pub(crate) fn install(
        processor: BatchSpanProcessor,
        scope: &'static str,
        ratio: f64,
    ) -> &'static Self {
        EXPORTER.get_or_init(|| Self {
            processor,
            scope: InstrumentationScope::builder(scope).build(),
            sampler: Sampler::TraceIdRatioBased(ratio),
            faults: Mutex::default(),
            extents: Mutex::default(),
        })
    }

    pub(crate) fn get() -> Option<&'static Self> {
        EXPORTER.get()
    }

    pub(crate) fn shut_down(&self, timeout: Duration) -> OTelSdkResult {
        self.processor.shutdown_with_timeout(timeout)
    }

    pub(super) fn samples(&self, trace: u128) -> bool {
        let verdict =
            self.sampler
                .should_sample(None, trace.into(), "", &SpanKind::Internal, &[], &[]);
        verdict.decision == SamplingDecision::RecordAndSample
    }

    /// Whether this root span failed with a different error from the last one of the same name and
    /// object.
    pub(super) fn is_new_fault(&self, root: &Record) -> bool {
        let mut faults = self.faults.lock();
        if root.error.is_none() && faults.is_empty() {
            return false;
        }
        let object = OBJECT_NAMES.map(|(key, _)| root.get(key).map(Value::as_str));
        let subject = (&root.name, object);
        let Some(message) = &root.error else {
            faults.take(subject);
            return false;
        };
        std::mem::replace(faults.entry(subject), fingerprint(message)) != fingerprint(message)
    }

    /// The work's root becomes a child of `parent`.
    pub(super) fn export_work(&self, trace: u128, parent: Option<u64>, spans: Vec<Record>) {
        if !self.samples(trace) {
            return;
        }
        for mut span in spans {
            if span.parent.is_none() {
                span.parent = parent;
                self.stretch_parent(trace, &span);
            }
            self.export(trace, span);
        }
    }

    pub(super) fn export_covering(&self, trace: u128, mut span: Record) {
        if !self.samples(trace) {
            return;
        }
        if let Some((start, end)) = self.extents.lock().take((trace, span.id)).flatten() {
            (span.start, span.end) = (span.start.min(start), span.end.max(end));
        }
        self.stretch_parent(trace, &span);
        self.export(trace, span);
    }

    fn stretch_parent(&self, trace: u128, child: &Record) {
        if let Some(parent) = child.parent {
            let mut extents = self.extents.lock();
            let (start, end) = extents
                .entry((trace, parent))
                .get_or_insert((child.start, child.end));
            (*start, *end) = (child.start.min(*start), child.end.max(*end));
        }
    }

    fn export(&self, trace: u128, mut span: Record) {
        if span.get("kind").is_some() {
            let standard =
                OBJECT_NAMES.map(|(own, name)| Some(KeyValue::new(name, span.get(own)?.clone())));
            span.attributes.extend(standard.into_iter().flatten());
        }
        tidy(&mut span.attributes);
        for event in &mut span.events {
            if !text::is_plain(&event.name, MAX_FIELD_BYTES) {
                event.name = text::lines(&event.name, MAX_FIELD_BYTES).into();
            }
            tidy(&mut event.attributes);
        }
        if !text::is_plain(&span.name, MAX_FIELD_BYTES) {
            span.name = text::one_line(&span.name, MAX_FIELD_BYTES).into();
        }
        let (mut events, mut links) = (SpanEvents::default(), SpanLinks::default());
        events.events = span.events;
        links.links = (span.links.into_iter().map(context).map(Link::with_context)).collect();
        self.processor.on_end(SpanData {
            span_context: context(Change {
                trace,
                span: span.id,
            }),
            parent_span_id: span.parent.map_or(SpanId::INVALID, SpanId::from),
            parent_span_is_remote: false,
            span_kind: span.kind,
            name: span.name,
            start_time: span.start,
            end_time: span.end,
            attributes: span.attributes,
            dropped_attributes_count: 0,
            events,
            links,
            status: span.error.map_or(Status::Unset, |message| {
                Status::error(text::lines(&message, MAX_FIELD_BYTES))
            }),
            instrumentation_scope: self.scope.clone(),
        });
    }
}

fn context(Change { trace, span }: Change) -> SpanContext {
    SpanContext::new(
        trace.into(),
        span.into(),
        TraceFlags::SAMPLED,
        false,
        TraceState::NONE,
    )
}

/// Escapes and truncates untrusted text, as for log lines.
fn tidy(attributes: &mut [KeyValue]) {
    for attribute in attributes {
        if let Value::String(value) = &mut attribute.value
            && !text::is_plain(value.as_str(), MAX_FIELD_BYTES)
        {
            *value = text::lines(value.as_str(), MAX_FIELD_BYTES).into();
        }
    }
}
