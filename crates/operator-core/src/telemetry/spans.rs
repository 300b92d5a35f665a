//! Holds the text in spans to the rules for log lines. The SDK limits only the number of values.

use std::time::Duration;

use opentelemetry::trace::Status;
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Span, SpanData, SpanProcessor};

use super::MAX_FIELD_BYTES;
use crate::text;

#[derive(Debug)]
pub(super) struct Tidying(pub(super) BatchSpanProcessor);

impl SpanProcessor for Tidying {
    fn on_start(&self, span: &mut Span, context: &Context) {
        self.0.on_start(span, context);
    }

    fn on_end(&self, mut span: SpanData) {
        tidy(&mut span.attributes);
        for event in &mut span.events.events {
            event.name = text::lines(&event.name, MAX_FIELD_BYTES).into();
            tidy(&mut event.attributes);
        }
        if let Status::Error { description } = &mut span.status {
            *description = text::lines(description, MAX_FIELD_BYTES).into();
        }
        self.0.on_end(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

fn tidy(attributes: &mut [KeyValue]) {
    for attribute in attributes {
        if let Value::String(value) = &mut attribute.value
            && !text::is_plain(value.as_str(), MAX_FIELD_BYTES)
        {
            *value = text::lines(value.as_str(), MAX_FIELD_BYTES).into();
        }
    }
}
