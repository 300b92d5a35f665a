//! Finds the objects that pass from one Bundle to another, and what that means for the order of writes.
//!
//! Helm refuses to install an object that another release has, and deletes what a release gives up.
//! So the Bundle that gives must go first, and neither side may move without the other.

use std::collections::BTreeSet;
use std::time::Instant;

use fleet_bundle::{Error, Footprint};
use serde_json::Value;

/// One Bundle's spec as it is stored, and as it is built.
pub struct Change<'a> {
    pub name: &'a str,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
}

#[derive(Debug, PartialEq)]
pub struct Handover {
    pub giver: String,
    pub taker: String,
    /// The kind of an object whose data the move would delete.
    pub data: Option<&'static str>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Handovers(Vec<Handover>);

impl Handovers {
    pub fn find(mut changes: Vec<Change<'_>>, deadline: Instant) -> Result<Self, Error> {
        changes.retain(|change| match change.before.zip(change.after) {
            Some((before, after)) => ["resources", "helm"]
                .iter()
                .any(|field| before[field] != after[field]),
            None => true,
        });
        if changes.len() < 2 || changes.iter().all(|change| change.before.is_none()) {
            return Ok(Self::default());
        }
        let footprint =
            |spec: Option<&Value>| spec.map(|spec| Footprint::of(spec, deadline)).transpose();
        let (mut losses, mut gains) = (Vec::new(), Vec::new());
        for change in changes {
            let before = footprint(change.before)?.unwrap_or_default();
            let after = footprint(change.after)?.unwrap_or_default();
            losses.push((change.name, before.without(&after)));
            gains.push((change.name, after.without(&before)));
        }
        let pairs = losses.iter().flat_map(|(giver, lost)| {
            let takers = gains.iter().filter(|(_, gained)| gained.overlaps(lost));
            takers.map(|(taker, gained)| Handover {
                giver: (*giver).to_owned(),
                taker: (*taker).to_owned(),
                data: lost.data_shared_with(gained),
            })
        });
        Ok(Self(pairs.collect()))
    }

    /// The Bundles that `taker` takes objects from.
    pub fn givers_to<'a>(&'a self, taker: &'a str) -> impl Iterator<Item = &'a str> {
        let pairs = self.0.iter().filter(move |pair| pair.taker == taker);
        pairs.map(|pair| pair.giver.as_str())
    }

    pub fn is_giver(&self, name: &str) -> bool {
        self.0.iter().any(|pair| pair.giver == name)
    }

    /// Those that would delete data.
    pub fn lossy(&self) -> impl Iterator<Item = &Handover> {
        self.0.iter().filter(|pair| pair.data.is_some())
    }

    /// The Bundles that give or take and `cannot_move`, with all that are tied to them.
    pub fn held(&self, cannot_move: impl Fn(&str) -> bool) -> BTreeSet<&str> {
        let pairs = || {
            self.0
                .iter()
                .map(|pair| [pair.giver.as_str(), pair.taker.as_str()])
        };
        let mut held: BTreeSet<_> = pairs().flatten().filter(|name| cannot_move(name)).collect();
        loop {
            let count = held.len();
            for pair in pairs() {
                if pair.iter().any(|name| held.contains(name)) {
                    held.extend(pair);
                }
            }
            if held.len() == count {
                return held;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    /// Each Bundle has a name, and one letter for each ConfigMap before and after.
    fn find(bundles: &[(&str, &str, &str)]) -> Handovers {
        let spec = |objects: &str| {
            let file = |name| json!({"content": format!("kind: ConfigMap\nmetadata: {{name: map-{name}}}")});
            (!objects.is_empty())
                .then(|| json!({"resources": objects.chars().map(file).collect::<Vec<_>>()}))
        };
        let specs: Vec<_> = bundles
            .iter()
            .map(|(name, before, after)| (name, spec(before), spec(after)))
            .collect();
        let changes = specs.iter().map(|(name, before, after)| Change {
            name,
            before: before.as_ref(),
            after: after.as_ref(),
        });
        Handovers::find(changes.collect(), Instant::now() + Duration::from_hours(1)).unwrap()
    }

    #[test]
    fn an_object_moves_only_if_one_bundle_loses_it_and_another_gains_it() {
        let found = find(&[
            ("old", "a", ""),
            ("new", "", "a"),
            ("same", "ab", "ab"),
            ("grown", "c", "cb"),
        ]);
        let (giver, taker) = ("old".into(), "new".into());
        assert_eq!(
            found.0,
            [Handover {
                giver,
                taker,
                data: None
            }]
        );
    }

    #[test]
    fn a_hold_spreads_along_a_chain_and_no_further() {
        let found = find(&[
            ("first", "a", ""),
            ("middle", "b", "a"),
            ("last", "", "b"),
            ("old", "c", ""),
            ("new", "", "c"),
            ("apart", "d", "e"),
        ]);
        let held = found.held(|name| ["last", "apart"].contains(&name));
        assert_eq!(held, ["first", "last", "middle"].into());
    }
}
