//! Log lines: flat, with the fields of the spans around them and the trace id.

use std::fmt;

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::{LookupSpan, Scope};

use crate::flags::LogFormat;
use crate::text::MAX_FIELD_BYTES;
use crate::{text, trace};

/// Fields as a run of JSON objects, of which later ones win. `JsonFields` would parse and rewrite
/// all of a span's fields to add one, though few spans are ever logged.
pub(super) struct Fields;

impl<'writer> FormatFields<'writer> for Fields {
    fn format_fields<R: RecordFields>(&self, out: Writer<'writer>, fields: R) -> fmt::Result {
        JsonFields::new().format_fields(out, fields)
    }
}

pub(super) struct Lines(pub(super) LogFormat);

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, Fields> for Lines {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, Fields>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut fields = fields_of(context, event)?;
        if let Some(id) = context
            .parent_span()
            .and_then(|span| trace::trace_id_of(&span))
        {
            fields.insert("trace_id".into(), id.into());
        }
        let time = format!("{:.3}", Timestamp::now());
        let level = event.metadata().level();
        match self.0 {
            LogFormat::Json => {
                fields.insert("time".into(), time.into());
                fields.insert("level".into(), level.as_str().to_lowercase().into());
                fields.insert("target".into(), event.metadata().target().into());
                writeln!(out, "{}", Value::Object(fields))
            }
            LogFormat::Text => {
                let message = fields.remove("message").unwrap_or_default();
                let message = text::one_line(message.as_str().unwrap_or_default(), MAX_FIELD_BYTES);
                write!(out, "{time} {level:>5} {message}")?;
                for (name, value) in &fields {
                    match value.as_str().filter(|text| is_word(text)) {
                        Some(word) => write!(out, " {name}={word}")?,
                        None => write!(out, " {name}={value}")?,
                    }
                }
                writeln!(out)
            }
        }
    }
}

fn fields_of<S>(
    context: &FmtContext<'_, S, Fields>,
    event: &Event<'_>,
) -> Result<Map<String, Value>, fmt::Error>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let mut fields = Map::new();
    let mut add = |json: &str| {
        let objects = serde_json::Deserializer::from_str(json).into_iter::<Map<_, _>>();
        fields.extend(objects.map_while(Result::ok).flatten());
    };
    for span in context.event_scope().into_iter().flat_map(Scope::from_root) {
        if let Some(span_fields) = span.extensions().get::<FormattedFields<Fields>>() {
            add(span_fields);
        }
    }
    let mut own = String::new();
    context.format_fields(Writer::new(&mut own), event)?;
    add(&own);

    fields.retain(|name, _| !name.starts_with("otel."));
    for value in fields.values_mut() {
        if let Value::String(quoted) = value {
            *quoted = text::lines(quoted, MAX_FIELD_BYTES);
        }
    }
    Ok(fields)
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'"')
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[derive(Clone, Default)]
    struct Output(Arc<Mutex<Vec<u8>>>);

    impl std::io::Write for Output {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    /// A line logged two spans deep.
    fn logged(format: LogFormat) -> String {
        let output = Output::default();
        let writer = output.clone();
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(move || writer.clone())
            .fmt_fields(Fields)
            .event_format(Lines(format));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(lines), || {
            let reconcile =
                tracing::info_span!("reconcile", otel.name = "hidden", name = "old").entered();
            reconcile.record("name", "web");
            tracing::info_span!("read")
                .in_scope(|| tracing::warn!(cause = "two words", "first\nsecond"));
        });
        String::from_utf8(output.0.lock().clone()).unwrap()
    }

    #[test]
    fn a_json_line_is_flat() {
        let line: Value = serde_json::from_str(&logged(LogFormat::Json)).unwrap();
        let fields = ["level", "message", "name"].map(|field| &line[field]);
        assert_eq!(fields, ["warn", "first\nsecond", "web"]);
    }

    #[test]
    fn a_text_line_stays_one_line() {
        let line = logged(LogFormat::Text);
        assert!(
            line.ends_with(" WARN first\\nsecond cause=\"two words\" name=web\n"),
            "{line}"
        );
    }
}
