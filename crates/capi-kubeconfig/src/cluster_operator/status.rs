//! The status that a ClusterOperator should have.
//!
//! Every controller of the component writes the four standard conditions. Restoring them on each
//! reconcile would hide the others' failures and start a fight, so we write them to report a
//! problem of ours, to take that report back, or because they are absent.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use operator_core::conditions::MAX_MESSAGE_BYTES;
use operator_core::text;

use crate::api::{ClusterOperatorStatus, OperandVersion, OperatorCondition};

/// The condition that only this operator writes.
pub const SYNCED: &str = "KubeconfigSynced";
const AS_EXPECTED: &str = "AsExpected";

/// How a reconcile ended.
#[derive(Clone, Debug)]
pub enum Health {
    Healthy {
        reason: &'static str,
        message: String,
    },
    Progressing {
        reason: &'static str,
        message: String,
    },
    /// A failure that may yet pass. It shows only in our own condition, and so blocks no upgrade.
    Failing {
        reason: &'static str,
        message: String,
    },
    Degraded {
        reason: &'static str,
        message: String,
    },
}

impl Health {
    pub const WAITING_FOR_TOKEN: &str = "WaitingForToken";
    /// A wait for a token that is shorter than this, as in a routine rotation, does not show in the
    /// shared conditions.
    pub const BRIEF_WAIT: Duration = Duration::from_secs(5);
}

pub fn desired(
    current: &ClusterOperatorStatus,
    health: &Health,
    release: Option<&str>,
    now: Timestamp,
) -> ClusterOperatorStatus {
    let condition = |type_: &str, status: &str, reason: &str, message: &str| OperatorCondition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.into(),
        message: text::lines(message, MAX_MESSAGE_BYTES),
        last_transition_time: Time(now),
    };
    let usual = |type_, status| condition(type_, status, AS_EXPECTED, "");
    let (own, shared) = match health {
        Health::Healthy { reason, message } => {
            let at_release = format!("at release {}", release.unwrap_or("unknown"));
            let available = format!("The kubeconfig controller is available {at_release}");
            (
                condition(SYNCED, "True", reason, &format!("{message} ({at_release})")),
                vec![
                    condition("Available", "True", AS_EXPECTED, &available),
                    usual("Progressing", "False"),
                    usual("Degraded", "False"),
                    usual("Upgradeable", "True"),
                ],
            )
        }
        Health::Progressing { reason, message } => (
            condition(SYNCED, "Unknown", reason, message),
            vec![
                condition("Progressing", "True", reason, message),
                usual("Degraded", "False"),
                usual("Upgradeable", "True"),
            ],
        ),
        Health::Failing { reason, message } => {
            (condition(SYNCED, "Unknown", reason, message), Vec::new())
        }
        Health::Degraded { reason, message } => (
            condition(SYNCED, "False", reason, message),
            vec![
                condition("Degraded", "True", "SyncingFailed", message),
                usual("Upgradeable", "False"),
            ],
        ),
    };

    let mut status = current.clone();
    set(&mut status.conditions, own);
    let changed = status.conditions != current.conditions;
    let recovering = current
        .condition(SYNCED)
        .is_none_or(|c| c.status == "False");
    let waited_long = status.condition(SYNCED).is_some_and(|own| {
        now.duration_since(own.last_transition_time.0)
            .unsigned_abs()
            >= Health::BRIEF_WAIT
    });
    for new in shared {
        let is_ours_to_write = |old: &OperatorCondition| match (health, old.type_.as_str()) {
            (Health::Degraded { .. }, _) => changed,
            (Health::Progressing { .. }, "Progressing") => waited_long,
            (_, "Progressing") => recovering || old.reason == Health::WAITING_FOR_TOKEN,
            (_, "Available") => recovering || (changed && old.status == "True"),
            _ => recovering,
        };
        if current.condition(&new.type_).is_none_or(is_ours_to_write) {
            set(&mut status.conditions, new);
        }
    }
    if let (Health::Healthy { .. }, Some(release)) = (health, release) {
        match status.versions.iter_mut().find(|v| v.name == "operator") {
            Some(operator) if changed => operator.version = release.into(),
            Some(_) => {}
            None => status.versions.push(OperandVersion {
                name: "operator".into(),
                version: release.into(),
            }),
        }
    }
    status
}

fn set(conditions: &mut Vec<OperatorCondition>, mut new: OperatorCondition) {
    match conditions.iter_mut().find(|old| old.type_ == new.type_) {
        Some(old) => {
            let is_waiting =
                |condition: &OperatorCondition| condition.reason == Health::WAITING_FOR_TOKEN;
            if old.status == new.status && is_waiting(old) == is_waiting(&new) {
                new.last_transition_time = old.last_transition_time.clone();
            }
            *old = new;
        }
        None => conditions.push(new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn healthy() -> Health {
        Health::Healthy {
            reason: "Published",
            message: "fine".into(),
        }
    }

    fn degraded(message: &str) -> Health {
        Health::Degraded {
            reason: "Broken",
            message: message.into(),
        }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn settled() -> ClusterOperatorStatus {
        let empty = ClusterOperatorStatus::default();
        desired(&empty, &healthy(), Some("4.21"), at(1))
    }

    fn summary(status: &ClusterOperatorStatus) -> Vec<String> {
        let line = |c: &OperatorCondition| format!("{}={} {}", c.type_, c.status, c.reason);
        status.conditions.iter().map(line).collect()
    }

    #[test]
    fn healthy_sets_all_conditions_and_the_version() {
        let status = settled();
        let expected = [
            "KubeconfigSynced=True Published",
            "Available=True AsExpected",
            "Progressing=False AsExpected",
            "Degraded=False AsExpected",
            "Upgradeable=True AsExpected",
        ];
        assert_eq!(summary(&status), expected);
        assert!(status.conditions[1].message.ends_with("release 4.21"));
        assert_eq!(status.versions[0].version, "4.21");
    }

    #[test]
    fn degraded_leaves_availability_and_the_version() {
        let status = desired(&settled(), &degraded("why"), Some("4.22"), at(2));
        let expected = [
            "KubeconfigSynced=False Broken",
            "Available=True AsExpected",
            "Progressing=False AsExpected",
            "Degraded=True SyncingFailed",
            "Upgradeable=False AsExpected",
        ];
        assert_eq!(summary(&status), expected);
        assert_eq!(status.condition("Degraded").unwrap().message, "why");
        assert_eq!(status.versions[0].version, "4.21");
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let first = desired(&settled(), &degraded("one"), None, at(2));
        let second = desired(&first, &degraded("two"), None, at(3));
        let condition = second.condition("Degraded").unwrap();
        assert_eq!(condition.message, "two");
        assert_eq!(condition.last_transition_time, Time(at(2)));
    }

    #[test]
    fn a_repeated_result_changes_nothing_not_even_another_controllers_failure() {
        let mut status = settled();
        status.conditions[3].status = "True".into();
        assert_eq!(desired(&status, &healthy(), Some("4.21"), at(9)), status);
    }

    fn waiting() -> Health {
        Health::Progressing {
            reason: Health::WAITING_FOR_TOKEN,
            message: "empty".into(),
        }
    }

    #[test]
    fn a_routine_rotation_leaves_the_shared_conditions_alone() {
        let mut before = settled();
        before.conditions[3].status = "True".into();
        before.conditions[4].status = "False".into();
        let during = desired(&before, &waiting(), Some("4.21"), at(100));
        let after = desired(&during, &healthy(), Some("4.21"), at(101));
        assert_eq!(during.conditions[1..], before.conditions[1..]);
        assert_eq!(after.conditions[1..], before.conditions[1..]);
    }

    #[test]
    fn a_longer_wait_is_progressing_until_it_ends() {
        let begun = desired(&settled(), &waiting(), None, at(100));
        let lasting = desired(&begun, &waiting(), None, at(105));
        assert_eq!(summary(&lasting)[2], "Progressing=True WaitingForToken");
        let ended = desired(&lasting, &healthy(), None, at(106));
        assert_eq!(summary(&ended), summary(&settled()));
    }

    #[test]
    fn an_upgrade_moves_only_the_operators_version() {
        let mut status = settled();
        let operand = OperandVersion {
            name: "operand".into(),
            version: "1".into(),
        };
        status.versions.push(operand.clone());
        let upgraded = desired(&status, &healthy(), Some("4.22"), at(2));
        assert_eq!(upgraded.versions[0].version, "4.22");
        assert_eq!(upgraded.versions[1], operand);
    }

    #[test]
    fn no_release_means_no_version() {
        let status = desired(&ClusterOperatorStatus::default(), &healthy(), None, at(1));
        assert!(status.versions.is_empty());
        assert!(status.conditions[1].message.ends_with("release unknown"));
    }
}
