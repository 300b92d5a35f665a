//! One trace for each change, and none for work that found nothing to do.
//!
//! Spans are written with [`tracing`]. A span without a parent and all below it are one piece of
//! [`Work`], such as a reconcile or a delivery. Its spans are held until it ends, and exported only
//! if it wrote to the API server, met a new fault, or asked to be [kept](keep).
//!
//! A [`Change`], such as a commit or an edit, takes many pieces of work in several processes. Each
//! derives the same ids from what it knows, and [joins](join) that trace. Nothing has to be stored.
//!
//! Without an exporter, every function here returns at once.

mod change;
mod export;
mod layer;
mod work;

pub use self::change::{Arrivals, Change, Interval};
pub(crate) use self::export::Exporter;
pub(crate) use self::layer::{Recorder, trace_id_of};
pub use self::work::Work;

use self::layer::with_current;

/// The annotation in which a client leaves its trace context on an object.
pub const ANNOTATION: &str = "tracing.k8s.io/traceparent";

/// Whether traces are exported.
pub fn is_on() -> bool {
    Exporter::get().is_some()
}

/// Makes the current work, with all that it has done so far, a child of this change's span.
pub fn join(change: Change) {
    Work::current().edit(|work| work.join(Some(change.span), change.trace));
}

/// Makes the current work a root span of this change's trace. Use it when no other process will
/// record the root.
pub fn start(change: Change) {
    Work::current().edit(|work| work.join(None, change.trace));
}

/// The change that the current work has [joined](join).
pub fn change() -> Option<Change> {
    Work::current().edit(|work| {
        work.parent.map(|span| Change {
            trace: work.trace,
            span,
        })
    })?
}

/// Exports the current work even if it writes nothing.
pub fn keep() {
    Work::current().edit(|work| work.is_kept = true);
}

/// Marks the current work as routine: its later writes do not cause it to be exported.
pub fn routine() {
    Work::current().edit(|work| work.is_routine = true);
}

/// Shows `earlier`, which has ended, below the current work if that is exported.
pub fn attach(earlier: &Work) {
    Work::current().edit(|work| work.attached.push(earlier.clone()));
}

/// Marks the current span as failed.
///
/// A failed root span is exported, unless the last one of the same name and object failed with the
/// same message.
pub fn fail(reason: &str, message: &str) {
    with_current(|open| open.record.fail(reason, message));
}

/// Links the current span to a W3C `traceparent`. A malformed one is passed over, as that standard
/// asks.
pub fn link(traceparent: &str) {
    with_current(|open| open.record.links.extend(Change::parse(traceparent)));
}

/// [`link`]s to a request's `traceparent` header. It is not made the parent, so that an
/// unauthenticated sender cannot choose our trace.
pub fn link_sender(headers: &http::HeaderMap) {
    if let Some(Ok(traceparent)) = headers.get("traceparent").map(http::HeaderValue::to_str) {
        link(traceparent);
    }
}

/// The id of the current work's trace, if it is sampled.
pub fn id() -> Option<String> {
    let trace = Work::current().edit(|work| work.trace)?;
    (Exporter::get()?.samples(trace)).then(|| format!("{trace:032x}"))
}

/// The `traceparent` header of a request that `span` stands for.
pub(crate) fn traceparent(span: &tracing::Span, is_write: bool) -> Option<String> {
    let (work, id) = layer::with_span(span, |open| (open.work.clone(), open.record.id))?;
    // Set the sampled flag only for work that we expect to export. Otherwise the API server would
    // export spans whose parents we drop.
    let (trace, is_news) =
        work.edit(|work| (work.trace, work.is_kept || (is_write && !work.is_routine)))?;
    let flags = u8::from(is_news && Exporter::get()?.samples(trace));
    Some(format!("00-{trace:032x}-{id:016x}-{flags:02x}"))
}

/// Notes that the request of `span` has changed something.
pub(crate) fn wrote(span: &tracing::Span) {
    layer::with_span(span, |open| {
        open.work.edit(|work| work.is_kept |= !work.is_routine)
    });
}
