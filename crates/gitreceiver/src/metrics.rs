//! Each receiver's metrics, which are removed when the receiver is deleted.

use kube::ResourceExt;
use operator_core::conditions::{self, READY, RECONCILING, STALLED};
use operator_core::watch::Change;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::api::GitReceiver;

type Labels<const N: usize> = [(&'static str, String); N];

/// How a delivery to a published path ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Notified,
    Ignored,
    UnknownRepository,
    UnknownBranch,
    Invalid,
    Rejected,
    Busy,
    StalePath,
    Incomplete,
    Unavailable,
}

impl Outcome {
    /// The outcomes of deliveries that were examined, and then accepted or refused.
    const JUDGED: [Self; 6] = [
        Self::Notified,
        Self::Ignored,
        Self::UnknownRepository,
        Self::UnknownBranch,
        Self::Invalid,
        Self::Rejected,
    ];
    /// The delivery may have been a good push, and was not acted on.
    const DROPPED: [Self; 4] = [
        Self::Busy,
        Self::StalePath,
        Self::Incomplete,
        Self::Unavailable,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Notified => "notified",
            Self::Ignored => "ignored",
            Self::UnknownRepository => "unknown_repository",
            Self::UnknownBranch => "unknown_branch",
            Self::Invalid => "invalid",
            Self::Rejected => "rejected",
            Self::Busy => "busy",
            Self::StalePath => "stale_path",
            Self::Incomplete => "incomplete",
            Self::Unavailable => "unavailable",
        }
    }
}

#[derive(Clone)]
pub struct Metrics {
    judged: Family<Labels<4>, Counter>,
    dropped: Family<Labels<4>, Counter>,
    conditions: Family<Labels<6>, Gauge>,
}

impl Metrics {
    pub fn register(registry: &operator_core::metrics::Metrics) -> Self {
        Self {
            judged: registry.register(
                "gitopsreverser_receiver_deliveries",
                "Deliveries that were accepted or found wanting",
                Family::default(),
            ),
            dropped: registry.register(
                "gitreceiver_dropped_deliveries",
                "Deliveries that could not be handled, each possibly a missed push",
                Family::default(),
            ),
            conditions: registry.register(
                "gitopsreverser_resource_condition",
                "1 for the status that a condition has, 0 for the others",
                Family::default(),
            ),
        }
    }

    pub fn count(&self, receiver: &GitReceiver, outcome: Outcome) {
        let labels = delivery_labels(receiver, outcome);
        self.family(outcome).get_or_create(&labels).inc();
    }

    pub fn forget_deliveries(&self, receiver: &GitReceiver) {
        for outcome in Outcome::JUDGED.into_iter().chain(Outcome::DROPPED) {
            self.family(outcome)
                .remove(&delivery_labels(receiver, outcome));
        }
    }

    /// Keeps the series in step with the stored receiver.
    pub fn follow(&self, change: &Change<'_, GitReceiver>) {
        let current = change.new.map(condition_series).unwrap_or_default();
        for (labels, holds) in &current {
            self.conditions.get_or_create(labels).set(i64::from(*holds));
        }
        // Start these counters at 0, because Prometheus sees no increase in a series that starts at
        // 1.
        if let Some(new) = change.new {
            for outcome in Outcome::DROPPED {
                self.family(outcome)
                    .get_or_create(&delivery_labels(new, outcome))
                    .inc_by(0);
            }
        }
        let Some(old) = change.old else {
            return;
        };
        for (labels, _) in condition_series(old) {
            if current.iter().all(|(kept, _)| *kept != labels) {
                self.conditions.remove(&labels);
            }
        }
        if change.touches(|receiver| &receiver.spec.host) {
            self.forget_deliveries(old);
        }
    }

    fn family(&self, outcome: Outcome) -> &Family<Labels<4>, Counter> {
        if Outcome::DROPPED.contains(&outcome) {
            &self.dropped
        } else {
            &self.judged
        }
    }
}

fn delivery_labels(receiver: &GitReceiver, outcome: Outcome) -> Labels<4> {
    [
        (
            "receiver_namespace",
            receiver.namespace().unwrap_or_default(),
        ),
        ("receiver_name", receiver.name_any()),
        ("type", receiver.spec.host.name().to_owned()),
        ("outcome", outcome.name().to_owned()),
    ]
}

fn condition_series(receiver: &GitReceiver) -> Vec<(Labels<6>, bool)> {
    let ours = [READY, RECONCILING, STALLED]
        .into_iter()
        .filter_map(|type_| conditions::find(&receiver.status.as_ref()?.conditions, type_));
    ours.flat_map(|condition| {
        ["True", "False", "Unknown"].map(|status| {
            let labels = [
                ("kind", "GitReceiver".to_owned()),
                (
                    "resource_namespace",
                    receiver.namespace().unwrap_or_default(),
                ),
                ("resource_name", receiver.name_any()),
                ("type", condition.type_.clone()),
                ("status", status.to_owned()),
                ("reason", condition.reason.clone()),
            ];
            (labels, condition.status == status)
        })
    })
    .collect()
}
