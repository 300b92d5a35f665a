//! The spans of one piece of work, held until it is known whether they are news and whose trace they are in.

use std::sync::Arc;

use parking_lot::Mutex;

use super::export::Record;
use super::{Change, Exporter, layer};

/// Long work sends its spans in batches of this many, or loses the rest while it is not kept.
const MAX_HELD_SPANS: usize = 256;

/// A span without a parent, and all below it. Spans that were not exported live as long as this handle.
#[derive(Clone, Debug, Default)]
pub struct Work(Option<Arc<Mutex<State>>>);

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) trace: u128,
    pub(super) parent: Option<u64>,
    pub(super) is_kept: bool,
    pub(super) is_routine: bool,
    pub(super) attached: Vec<Work>,
    /// Each with its trace.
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

    /// Exports work that has ended unexported as a child of this change's span, once for each trace.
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

    /// Takes a span that has ended. A root ends last.
    pub(super) fn add(&mut self, exporter: &Exporter, span: Record) {
        let root = span.parent.is_none().then_some(span.id);
        if root.is_some() {
            self.is_kept |= exporter.is_new_fault(&span);
        }
        if self.spans.len() < MAX_HELD_SPANS || self.is_kept || root.is_some() {
            self.spans.push(span);
        }
        if self.is_kept && (root.is_some() || self.spans.len() >= MAX_HELD_SPANS) {
            self.sent_to = vec![self.trace];
            exporter.export_work(self.trace, self.parent, std::mem::take(&mut self.spans));
        }
        let Some(span) = root else { return };
        for earlier in self.attached.drain(..).filter(|_| self.is_kept) {
            earlier.export_into(Change {
                trace: self.trace,
                span,
            });
        }
        for (trace, interval) in self.intervals.drain(..) {
            exporter.export_covering(trace, interval);
        }
    }
}
