//! Fleet's conditions, which have an update time where standard ones have a transition time.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// The spec is valid and allowed, and whatever it called for could be done.
pub const ACCEPTED: &str = "Accepted";
/// The latest lookup succeeded.
pub const GIT_POLLING: &str = "GitPolling";
/// A build is under way.
pub const RECONCILING: &str = "Reconciling";
/// The latest build or lookup failed.
pub const STALLED: &str = "Stalled";
/// Its message sums up the Bundles that the latest build left, so that a loss shows after a restart.
pub const BUNDLES_STORED: &str = "BundlesStored";
/// The Git host has taken the latest commit status, which the reason and the message repeat.
pub const COMMIT_STATUS: &str = "CommitStatus";
/// The wanted commit is built, and no deployment is in trouble.
pub const READY: &str = "Ready";

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause, in one word.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The cause, for a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// When the status or the message last changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_update_time: String,
    /// When the status last changed, for writers that record it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_transition_time: String,
}

impl Condition {
    /// A condition with no reason, message or time.
    pub fn new(type_: &str, holds: bool) -> Self {
        Self {
            type_: type_.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            ..Self::default()
        }
    }

    /// True without an error; otherwise false, with reason `Error`.
    pub fn unless(type_: &str, error: Option<&str>) -> Self {
        match error {
            None => Self::new(type_, true),
            Some(error) => Self::new(type_, false).because("Error", error),
        }
    }

    /// Adds a reason and a message.
    pub fn because(self, reason: &str, message: &str) -> Self {
        Self {
            reason: reason.to_owned(),
            message: message.to_owned(),
            ..self
        }
    }

    /// Whether the status is `False`, as opposed to `True` or `Unknown`.
    pub fn is_false(&self) -> bool {
        self.status == "False"
    }

    /// The condition of one type.
    pub fn find<'a>(conditions: &'a [Self], type_: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// The message of the condition of one type, or `""`.
    pub fn message_of<'a>(conditions: &'a [Self], type_: &str) -> &'a str {
        Self::find(conditions, type_).map_or("", |condition| &condition.message)
    }

    /// Takes the place of the condition of the same type. Its time moves with its status or message.
    pub fn set(mut self, conditions: &mut Vec<Self>, now: Timestamp) {
        self.last_update_time = format!("{now:.0}");
        match conditions.iter_mut().find(|old| old.type_ == self.type_) {
            Some(old) if old.status == self.status && old.message == self.message => {
                old.reason = self.reason;
            }
            Some(old) => *old = self,
            None => conditions.push(self),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_moves_only_with_the_status_or_the_message() {
        let at = |second| Timestamp::new(second, 500).unwrap();
        let foreign = Condition::new("ImageSynced", true);
        let mut conditions = vec![foreign.clone()];

        Condition::unless(ACCEPTED, Some("one")).set(&mut conditions, at(1));
        Condition::unless(ACCEPTED, Some("one")).set(&mut conditions, at(2));
        assert_eq!(conditions[1].last_update_time, "1970-01-01T00:00:01Z");

        Condition::unless(ACCEPTED, Some("two")).set(&mut conditions, at(3));
        assert_eq!(conditions[1].last_update_time, "1970-01-01T00:00:03Z");
        assert_eq!(conditions[1].reason, "Error");
        assert_eq!(conditions[0], foreign);
    }
}
