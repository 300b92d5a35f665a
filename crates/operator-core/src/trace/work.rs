//! The spans of one piece of work, held until it is known whether to export them and in which
//! trace.

use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;

use super::export::Record;
use super::{Change, Exporter, layer};

/// Long work that is to be exported sends its spans in batches of this many. Other work drops the
/// spans beyond this number.
const MAX_HELD_SPANS: usize = 256;

/// A span without a parent, and all below it. Spans that were not exported live as long as this
/// handle.
#[derive(Clone, Debug, Default)]
pub struct Work(Option<Arc<Mutex<State>>>);

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) trace: u128,
    pub(super) parent: Option<u64>,
    pub(super) is_kept: bool,
    pub(super) is_routine: bool,
    pub(super) attached: Vec<Work>,
    /// Spans to export when the work ends, each with its trace ID.
    pub(super) intervals: Vec<(u128, Record)>,
    spans: Vec<Record>,
    /// The traces that some of its spans have gone to.
    sent_to: Vec<u128>,
}

impl Work {
    /// The work that the current span belongs to.
    pub fn current() -> Self {
        layer::with_current(|open| open.work.clone()).unwrap_or_default()
    }

    /// Exports finished work that was not exported when it ended, as a child of this change's span.
    /// It does so at most once for each trace.
    pub fn export_into(&self, change: Change) {
        self.edit(|work| {
            if let Some(exporter) =
                Exporter::get().filter(|_| !work.sent_to.contains(&change.trace))
            {
                work.sent_to.push(change.trace);
                exporter.export_work(change.trace, Some(change.span), work.spans.clone());
            }
        });
    }

    pub(super) fn new() -> Self {
        let state = State {
            trace: fastrand::u128(1..),
            ..State::default()
        };
        Self(Some(Arc::new(Mutex::new(state))))
    }

    /// Takes a span that has ended. A root ends last.
    pub(super) fn add(&self, exporter: &Exporter, span: Record) {
        let Some(mut work) = self.0.as_ref().map(|state| state.lock()) else {
            return;
        };
        let root = span.parent.is_none().then_some(span.id);
        work.is_kept |= root.is_some() && exporter.is_new_fault(&span);
        if work.spans.len() < MAX_HELD_SPANS || work.is_kept || root.is_some() {
            work.spans.push(span);
        }
        let (trace, parent) = (work.trace, work.parent);
        let is_due = work.is_kept && (root.is_some() || work.spans.len() >= MAX_HELD_SPANS);
        let batch = is_due.then(|| {
            work.sent_to = vec![trace];
            take(&mut work.spans)
        });
        let rest = root.map(|span| (span, take(&mut work.attached), take(&mut work.intervals)));
        // Unlock before exporting. A full export queue logs a warning, and logging locks this work
        // to get its trace ID.
        drop(work);

        if let Some(batch) = batch {
            exporter.export_work(trace, parent, batch);
        }
        let Some((span, attached, intervals)) = rest else {
            return;
        };
        for earlier in attached.iter().filter(|_| is_due) {
            earlier.export_into(Change { trace, span });
        }
        for (trace, interval) in intervals {
            exporter.export_covering(trace, interval);
        }
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.0.as_ref().map(|state| edit(&mut state.lock()))
    }
}

impl State {
    pub(super) fn join(&mut self, parent: Option<u64>, trace: u128) {
        if self.sent_to.is_empty() {
            (self.parent, self.trace) = (parent, trace);
        }
    }
}
