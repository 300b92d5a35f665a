//! Which clusters a target selects, as far as that can be told without knowing any.

use serde_json::{Value, json};

use crate::config::CRITERIA;

/// To Fleet, a target without criteria matches no cluster.
pub(crate) fn selects_nothing(target: &Value) -> bool {
    CRITERIA.iter().all(|field| target.get(field).is_none())
}

pub(crate) fn selects_all(target: &Value) -> bool {
    let mut criteria = CRITERIA.iter().filter_map(|field| target.get(field));
    !selects_nothing(target) && criteria.all(|criterion| *criterion == json!({}))
}

pub(crate) fn select_alike(one: &Value, other: &Value) -> bool {
    CRITERIA
        .iter()
        .all(|field| one.get(field) == other.get(field))
}

/// Whether a cluster gets only the first customization that matches it.
pub(crate) fn is_first_match(spec: &Value) -> bool {
    spec["targetCustomizationMode"] != "AllMatches"
}
