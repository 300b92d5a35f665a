//! Finds the objects that pass from one Bundle to another, and what that means for the order of
//! writes.
//!
//! Helm refuses to install an object that another release owns, and deletes an object that a
//! release drops. So the Bundle that loses an object (the giver) must be stored before the one that
//! gains it (the taker), and neither may be stored without the other.

use std::collections::BTreeSet;

use fleet_bundle::Footprint;

/// What storing a build does to one Bundle's objects.
pub struct Change {
    pub name: String,
    pub lost: Footprint,
    pub gained: Footprint,
    /// Fleet put this Bundle's files in a registry, so its objects are unknown. Any object that
    /// another Bundle gains may come from it.
    pub loses_unseen: bool,
    /// The Bundle is not pruned.
    pub stays: bool,
    /// The Bundle is pruned, but `keepResources` leaves its objects on the clusters.
    pub keeps_objects: bool,
}

impl Change {
    pub fn none(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            lost: Footprint::default(),
            gained: Footprint::default(),
            loses_unseen: false,
            stays: true,
            keeps_objects: false,
        }
    }

    pub fn may_give(&self) -> bool {
        self.loses_unseen || self.lost.size() > 0
    }
}

#[derive(Debug, PartialEq)]
pub struct Handover {
    pub giver: String,
    pub taker: String,
    /// The kind of an object whose data the move would delete.
    pub data: Option<&'static str>,
    /// Both Bundles stay, and nothing shows whether anything moves.
    pub is_guess: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Handovers(Vec<Handover>);

impl Handovers {
    pub fn find(changes: &[Change]) -> Self {
        let givers = changes.iter().filter(|change| change.may_give());
        let pairs = givers.flat_map(|giver| {
            changes.iter().filter_map(|Change { name, gained, .. }| {
                let is_guess = giver.loses_unseen && giver.stays;
                let data = if is_guess {
                    // Usually nothing moves, so assume a move only if one would delete data.
                    gained.data().filter(|_| *name != giver.name).map(Some)
                } else if giver.loses_unseen {
                    (gained.size() > 0).then(|| gained.data())
                } else {
                    (gained.overlaps(&giver.lost)).then(|| giver.lost.data_shared_with(gained))
                };
                data.map(|data| Handover {
                    giver: giver.name.clone(),
                    taker: name.clone(),
                    data: data.filter(|_| !giver.keeps_objects),
                    is_guess,
                })
            })
        });
        Self(pairs.collect())
    }

    /// The Bundles that `taker` takes objects from.
    pub fn givers_to<'a>(&'a self, taker: &'a str) -> impl Iterator<Item = &'a str> {
        let pairs = self.0.iter().filter(move |pair| pair.taker == taker);
        pairs.map(|pair| pair.giver.as_str())
    }

    pub fn is_giver(&self, name: &str) -> bool {
        self.0.iter().any(|pair| pair.giver == name)
    }

    /// The handovers that would delete data.
    pub fn lossy(&self) -> impl Iterator<Item = &Handover> {
        self.0.iter().filter(|pair| pair.data.is_some())
    }

    /// The givers and takers that `cannot_move`, and every Bundle that a chain of handovers links
    /// to them.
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
    use std::time::{Duration, Instant};

    use serde_json::json;

    use super::*;

    /// Each Bundle has a name, and one letter for each ConfigMap before and after.
    fn find(bundles: &[(&str, &str, &str)]) -> Handovers {
        let footprint = |objects: &str| {
            let file = |name| json!({"content": format!("kind: ConfigMap\nmetadata: {{name: map-{name}}}")});
            let spec = json!({"resources": objects.chars().map(file).collect::<Vec<_>>()});
            let (bytes, deadline) = (1 << 20, Instant::now() + Duration::from_hours(1));
            Footprint::of(
                &serde_json::from_value(spec).unwrap(),
                fleet_bundle::Bounds { bytes, deadline },
            )
            .unwrap()
        };
        let changes = bundles.iter().map(|(name, before, after)| Change {
            lost: footprint(before).without(&footprint(after)),
            gained: footprint(after).without(&footprint(before)),
            ..Change::none(name)
        });
        Handovers::find(&changes.collect::<Vec<_>>())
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
                data: None,
                is_guess: false,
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
