//! The ids of a change's trace, and the spans that outlast any one piece of work.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use opentelemetry::KeyValue;
use parking_lot::Mutex;

use super::export::Record;
use super::{Exporter, Work};
use crate::recent::Recent;

/// Two webhooks for the same push arrive within this time of each other.
const SAME_PUSH: Duration = Duration::from_secs(10);

/// One span of a trace, by ids that any process can derive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    pub(super) trace: u128,
    pub(super) span: u64,
}

impl Change {
    /// The root span of a commit's trace. The trace ID is the first 32 digits of the commit's hash.
    pub fn of_commit(commit: &str) -> Self {
        let derived = Self::derive(&[commit]);
        let own = commit
            .get(..32)
            .and_then(|start| u128::from_str_radix(start, 16).ok());
        Self {
            trace: own.unwrap_or(derived.trace),
            ..derived
        }
    }

    /// The root span of a trace whose IDs are a hash of `words`, such as a UID and a generation.
    pub fn derive(words: &[&str]) -> Self {
        let hash = digest(&SHA256, words.join("\0").as_bytes());
        let (trace, span) = hash.as_ref().split_at(16);
        Self {
            trace: trace.iter().fold(0, |id, byte| id << 8 | u128::from(*byte)),
            span: span.iter().fold(0, |id, byte| id << 8 | u64::from(*byte)),
        }
    }

    /// The trace's id, as a tracing backend shows it.
    pub fn trace_id(self) -> String {
        format!("{:032x}", self.trace)
    }

    /// Another span of the same trace.
    #[must_use]
    pub fn part(self, name: &str) -> Self {
        Self {
            trace: self.trace,
            ..Self::derive(&[&self.span.to_string(), name])
        }
    }

    /// The span that a W3C `traceparent` names.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut parts = traceparent.trim().split('-');
        let [version, trace, span, flags] = [(); 4].map(|()| parts.next().unwrap_or_default());
        let is_hex = |part: &str, digits| {
            part.len() == digits && part.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let is_whole =
            is_hex(version, 2) && is_hex(trace, 32) && is_hex(span, 16) && is_hex(flags, 2);
        let parsed = Self {
            trace: u128::from_str_radix(trace, 16).ok()?,
            span: u64::from_str_radix(span, 16).ok()?,
        };
        (is_whole && parsed.trace != 0 && parsed.span != 0).then_some(parsed)
    }

    /// Exports this span, stretched to cover the children that this process has exported.
    ///
    /// Inside a piece of work, the export waits until the work ends, since the work may be one of
    /// those children.
    pub fn record(self, parent: Option<Self>, interval: Interval) {
        let Some(exporter) = Exporter::get() else {
            return;
        };
        let record = Record {
            id: self.span,
            parent: parent.map(|parent| parent.span),
            ..interval.0
        };
        let mut record = Some((self.trace, record));
        Work::current().edit(|work| work.intervals.extend(record.take()));
        if let Some((trace, record)) = record {
            exporter.export_covering(trace, record);
        }
    }
}

/// A stretch of time that is known only afterwards, such as a rollout.
#[derive(Debug)]
#[must_use]
pub struct Interval(Record);

impl Interval {
    /// A span with this name.
    pub fn new(name: impl Into<String>, start: Timestamp, end: Timestamp) -> Self {
        let mut record = Record::new(name.into().into());
        (record.start, record.end) = (start.into(), end.max(start).into());
        Self(record)
    }

    /// Adds an attribute.
    pub fn tag(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.0.attributes.push(KeyValue::new(key, value.into()));
        self
    }

    /// Names the object that it is about.
    pub fn about(self, kind: &str, object: &crate::Key) -> Self {
        (self.tag("kind", kind).tag("namespace", &object.namespace)).tag("name", &object.name)
    }

    /// Marks it as failed, if there is a reason and a message.
    pub fn failure(mut self, failure: Option<(&str, &str)>) -> Self {
        if let Some((reason, message)) = failure {
            self.0.fail(reason, message);
        }
        self
    }

    /// Links it to another trace.
    pub fn link(mut self, other: Option<Change>) -> Self {
        self.0.links.extend(other);
        self
    }
}

/// Tells a commit's first arrival from a later one, such as a rollback or its promotion to another
/// branch, which would stretch the first one's timeline over days.
#[derive(Default)]
pub struct Arrivals(Mutex<Recent<Option<Timestamp>>>);

impl Arrivals {
    /// The trace of `commit`, which came `at` this time. A later arrival has one of its own.
    pub fn change(&self, commit: &str, at: Timestamp) -> Change {
        let mut arrivals = self.0.lock();
        let first = *arrivals.entry(commit).get_or_insert(at);
        if at.duration_since(first).unsigned_abs() <= SAME_PUSH {
            Change::of_commit(commit)
        } else {
            Change::derive(&[commit, &at.as_microsecond().to_string()])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

    #[test]
    fn a_commit_names_the_trace_of_its_first_arrival_only() {
        let (arrivals, at) = (Arrivals::default(), |second| {
            Timestamp::from_second(second).unwrap()
        });
        let first = arrivals.change(COMMIT, at(100));
        assert_eq!(format!("{:032x}", first.trace), COMMIT[..32]);
        assert_eq!(arrivals.change(COMMIT, at(105)), first);
        assert_ne!(arrivals.change(COMMIT, at(500)).trace, first.trace);
    }

    #[test]
    fn only_a_whole_traceparent_is_linked() {
        let (trace, span) = ("ab".repeat(16), "cd".repeat(8));
        assert!(Change::parse(&format!("00-{trace}-{span}-01")).is_some());
        let zeros = format!("00-{}-{span}-01", "0".repeat(32));
        for text in ["", "00-ab-cd-01", &format!("00-{trace}-{span}"), &zeros] {
            assert_eq!(Change::parse(text), None, "{text}");
        }
    }
}
