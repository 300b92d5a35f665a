//! Records `tracing`'s spans and events for [`Work`].
//!
//! `tracing-opentelemetry` fixes a span's trace when the span starts, which is before a delivery
//! has been verified or a lookup has found its commit. The fields `otel.name`, `otel.kind` and
//! `otel.status_code` mean what they mean there.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use tracing::field::{Field, Visit};
use tracing::span::{self, Attributes, Id};
use tracing::{Event, Span, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};
use tracing_subscriber::{Layer, Registry};

use super::export::Record;
use super::{Change, Exporter, Work};

const MAX_EVENTS: usize = 32;

/// A span that has not ended.
pub(super) struct Open {
    pub(super) work: Work,
    pub(super) record: Record,
}

pub(crate) struct Recorder(pub(crate) &'static Exporter);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let parent = span
            .parent()
            .and_then(|parent| edit(&parent, |open| (open.work.clone(), open.record.id)));
        let (work, parent) = parent.unzip();
        let mut record = Record {
            parent,
            ..Record::new(span.name().into())
        };
        record.attributes.reserve_exact(attributes.fields().len());
        attributes.record(&mut record);
        let work = work.unwrap_or_else(Work::new);
        span.extensions_mut().insert(Open { work, record });
    }

    fn on_record(&self, id: &Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id) {
            edit(&span, |open| values.record(&mut open.record));
        }
    }

    fn on_follows_from(&self, id: &Id, other: &Id, context: Context<'_, S>) {
        let place = |open: &mut Open| {
            open.work.edit(|work| Change {
                trace: work.trace,
                span: open.record.id,
            })
        };
        let other = context.span(other).and_then(|other| edit(&other, place)?);
        if let Some(span) = context.span(id) {
            edit(&span, |open| open.record.links.extend(other));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let Some(span) = context.event_span(event) else {
            return;
        };
        let level = KeyValue::new("level", event.metadata().level().as_str());
        let mut fields = Record::new("".into());
        fields.attributes.push(level);
        event.record(&mut fields);
        let event =
            opentelemetry::trace::Event::new(fields.name, fields.start, fields.attributes, 0);
        edit(&span, |open| {
            let events = &mut open.record.events;
            events.extend((events.len() < MAX_EVENTS).then_some(event));
        });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let open = context
            .span(&id)
            .and_then(|span| span.extensions_mut().remove());
        if let Some(Open { work, mut record }) = open {
            record.end = SystemTime::now();
            work.add(self.0, record);
        }
    }
}

/// A log line's fields are read in the same way, and its message is its name.
impl Visit for Record {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "otel.name" | "message" => self.name = value.to_owned().into(),
            "otel.kind" if value == "server" => self.kind = SpanKind::Server,
            "otel.kind" => self.kind = SpanKind::Client,
            "otel.status_code" => drop(self.error.get_or_insert_default()),
            // Shared, because an object's names are exported under two keys.
            name => self.set(name, Arc::<str>::from(value)),
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.record_i64(field, value.try_into().unwrap_or(i64::MAX));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        match field.name() {
            "otel.name" | "message" => self.name = text.into(),
            name => self.set(name, text),
        }
    }
}

fn edit<S: for<'a> LookupSpan<'a>, T>(
    span: &SpanRef<'_, S>,
    edit: impl FnOnce(&mut Open) -> T,
) -> Option<T> {
    span.extensions_mut().get_mut().map(edit)
}

pub(super) fn with_span<T>(span: &Span, change: impl FnOnce(&mut Open) -> T) -> Option<T> {
    Exporter::get()?;
    span.with_subscriber(|(id, dispatch)| {
        edit(&dispatch.downcast_ref::<Registry>()?.span(id)?, change)
    })?
}

pub(super) fn with_current<T>(change: impl FnOnce(&mut Open) -> T) -> Option<T> {
    Exporter::get()?;
    with_span(&Span::current(), change)
}

/// For a log line.
pub(crate) fn trace_id_of<S: for<'a> LookupSpan<'a>>(span: &SpanRef<'_, S>) -> Option<String> {
    edit(span, |open| {
        open.work.edit(|work| format!("{:032x}", work.trace))
    })?
}
