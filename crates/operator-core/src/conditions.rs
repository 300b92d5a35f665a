//! Standard conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::text;

/// The condition that every object with a status has.
pub const READY: &str = "Ready";
/// True while the operator is working towards the spec.
pub const RECONCILING: &str = "Reconciling";
/// True when the operator cannot go on without a person.
pub const STALLED: &str = "Stalled";

/// Far below the API's limit, because people have to read the message.
pub const MAX_MESSAGE_BYTES: usize = 8192;

/// What a reconcile found out about one condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding<'a> {
    /// The condition's type, such as [`READY`].
    pub type_: &'a str,
    /// Whether the condition holds.
    pub status: bool,
    /// A fixed `CamelCase` word.
    pub reason: &'a str,
    /// For people. Volatile text, such as a time, would make every reconcile a write.
    pub message: &'a str,
}

/// Records `finding` for the object's `generation`, leaving other conditions as they are.
///
/// The transition time moves only when the status does. Returns whether the status or the reason
/// changed, which is when an Event is due.
pub fn set(
    conditions: &mut Vec<Condition>,
    finding: Finding<'_>,
    generation: Option<i64>,
    now: Timestamp,
) -> bool {
    let mut new = Condition {
        type_: finding.type_.to_owned(),
        status: if finding.status { "True" } else { "False" }.to_owned(),
        reason: finding.reason.to_owned(),
        message: text::lines(finding.message, MAX_MESSAGE_BYTES),
        observed_generation: generation,
        // The API stores whole seconds, so a finer time would never equal the stored one.
        last_transition_time: Time(Timestamp::from_second(now.as_second()).unwrap_or(now)),
    };
    let Some(old) = conditions.iter_mut().find(|old| old.type_ == new.type_) else {
        conditions.push(new);
        return true;
    };
    if old.status == new.status {
        new.last_transition_time = old.last_transition_time.clone();
    }
    let changed = old.status != new.status || old.reason != new.reason;
    *old = new;
    changed
}

/// The condition of this type.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether the condition of this type is present and True.
pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// Converts stored conditions to findings.
pub fn findings(conditions: &[Condition]) -> Vec<Finding<'_>> {
    let finding = conditions.iter().map(|condition| Finding {
        type_: &condition.type_,
        status: condition.status == "True",
        reason: &condition.reason,
        message: &condition.message,
    });
    finding.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::new(second, 500).unwrap()
    }

    fn ready<'a>(status: bool, reason: &'a str, message: &'a str) -> Finding<'a> {
        Finding {
            type_: READY,
            status,
            reason,
            message,
        }
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut list = Vec::new();
        assert!(set(
            &mut list,
            ready(false, "Waiting", "a"),
            Some(1),
            at(10)
        ));
        assert!(!set(
            &mut list,
            ready(false, "Waiting", "b"),
            Some(2),
            at(20)
        ));
        assert!(set(&mut list, ready(false, "Failed", "b"), Some(2), at(30)));
        assert_eq!(
            list[0].last_transition_time.0,
            Timestamp::from_second(10).unwrap()
        );
        assert_eq!(
            (list[0].observed_generation, list[0].message.as_str()),
            (Some(2), "b")
        );

        assert!(set(&mut list, ready(true, "Done", ""), Some(2), at(40)));
        assert_eq!(list[0].last_transition_time.0.as_second(), 40);
        assert!(is_true(&list, READY));
    }

    #[test]
    fn foreign_conditions_keep_their_content_and_place() {
        let mut list = Vec::new();
        set(
            &mut list,
            Finding {
                type_: "Audited",
                ..ready(true, "Yes", "")
            },
            None,
            at(1),
        );
        let foreign = list[0].clone();
        set(&mut list, ready(true, "Done", ""), Some(3), at(2));
        assert_eq!((list.len(), &list[0]), (2, &foreign));
    }

    #[test]
    fn a_long_message_is_cut() {
        let mut list = Vec::new();
        set(
            &mut list,
            ready(false, "Failed", &"x".repeat(100_000)),
            None,
            at(1),
        );
        assert_eq!(list[0].message.len(), MAX_MESSAGE_BYTES);
    }
}
