//! Which Bundles of a build must stay as they are for now.

use std::collections::{BTreeMap, BTreeSet};

use bundle_builder::Built;
use kube::api::ObjectMeta;

use super::handover::{Handover, Handovers};
use crate::builder::Fault;

/// The Bundles that must be neither written nor pruned, and why.
pub fn hold_back(
    built: &Built,
    obsolete: &BTreeMap<String, ObjectMeta>,
    handovers: &Handovers,
) -> (BTreeSet<String>, Option<Fault>) {
    let standing = obsolete
        .iter()
        .filter(|(_, meta)| meta.deletion_timestamp.is_none());
    let standing: BTreeSet<_> = standing.map(|(name, _)| name.as_str()).collect();
    let missing = built
        .build
        .empty_paths
        .iter()
        .filter(|path| path.is_error(&standing));
    let missing: Vec<_> = missing.map(ToString::to_string).collect();

    // While a path yields no Bundle, prune nothing: any obsolete Bundle may have come from it.
    let mut held = if missing.is_empty() {
        BTreeSet::new()
    } else {
        standing
    };
    held.extend(handovers.lossy().map(|pair| pair.giver.as_str()));
    // A paused Bundle neither installs what it takes, nor lets go of what it gives.
    let paused = built.bundles.iter().filter(|bundle| bundle.is_paused);
    let paused: BTreeSet<_> = paused.map(|bundle| bundle.name.as_str()).collect();
    let tied = handovers.held(|name| held.contains(name) || paused.contains(name));
    held.extend(tied);

    let names = held.iter().copied().collect::<Vec<_>>().join(" ");
    let until_then = format!("until then, the Bundles [{names}] stay as they are");
    let why = if !missing.is_empty() {
        let lines = missing
            .into_iter()
            .chain((!held.is_empty()).then_some(until_then));
        Some(("PathNotFound", lines.collect::<Vec<_>>().join("\n")))
    } else if let Some(pair) = handovers.lossy().next() {
        Some(("DataAtRisk", format!("{}\n{until_then}", loss(pair))))
    } else if held.is_empty() {
        None
    } else {
        let message = format!(
            "objects move between the Bundles [{names}], which stay as they are until the pause ends"
        );
        Some(("Paused", message))
    };
    let fault = why.map(|(reason, message)| Fault {
        reason,
        ..Fault::new(message, false)
    });
    (held.into_iter().map(str::to_owned).collect(), fault)
}

fn loss(pair: &Handover) -> String {
    let (giver, taker, kind) = (&pair.giver, &pair.taker, pair.data.unwrap_or_default());
    if pair.is_guess {
        return format!(
            "a {kind} of the Bundle {taker} may come from {giver}, whose files Fleet put in a \
             registry, and would then be deleted with its data. Change the two in separate pushes"
        );
    }
    format!(
        "a {kind} moves from the Bundle {giver} to {taker}, which would delete it with its data. For \
         a renamed directory, write `name: {giver}` in its fleet.yaml. To start afresh, remove it in \
         one push and add it in a later one"
    )
}
