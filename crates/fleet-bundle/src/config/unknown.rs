//! Unknown keys in fleet.yaml. Fleet drops them silently. Most get a warning here, but one is an
//! error if dropping it could deploy the Bundle to more clusters than intended.

use super::schema::{self, Fields};
use crate::warning::{Warnings, quoted};
use crate::yaml::{Data, Node};
use crate::{Error, Place};

/// A key within this edit distance of a field's name counts as a typo of that field.
const MAX_EDITS: usize = 2;
/// Keys are cut to this length, which no field reaches, so that comparing them stays cheap.
const MAX_KEY_CHARS: usize = 64;

/// A key that is not a field of the record it is written in.
pub(super) struct UnknownKey<'a> {
    pub(super) key: &'a str,
    pub(super) node: &'a Node,
    /// The record's path, which is empty at the top level.
    pub(super) path: &'a str,
    pub(super) groups: &'a [Fields],
}

impl UnknownKey<'_> {
    /// Fails if dropping the key could select more clusters, and otherwise adds a warning.
    pub(super) fn report(&self, file: &str, warnings: &Warnings) -> Result<(), Error> {
        let at = Place::line(file, self.node.line);
        let key = simplified(self.key);
        let subject = || match self.path {
            "" => format!("{} is not a field", quoted(self.key)),
            path => format!("{} is not a field of {path}", quoted(self.key)),
        };
        if let Some(remedy) = self.widening(&key) {
            let harm = "and without it more could be selected than was meant";
            return Err(at.invalid(format!("{}, {harm}; {remedy}", subject())));
        }
        if warnings.is_cut_short() {
            return Ok(());
        }
        let in_helm = names(&[schema::HELM_FIELDS]).find(|name| simplified(name) == key);
        let advice = match in_helm.filter(|_| self.has("helm")) {
            Some(name) => format!("the nearest is helm.{name}"),
            None => format!("the nearest is {}", self.nearest(&key)),
        };
        warnings.add(at, format!("{}, and is ignored; {advice}", subject()));
        Ok(())
    }

    /// If dropping the key could make a target select more clusters, returns advice on what to
    /// write instead.
    fn widening(&self, key: &str) -> Option<String> {
        let like = |names: &[&str]| names.iter().any(|name| is_typo(key, name));
        let write_nearest = || Some(format!("write {}", self.nearest(key)));
        let is_criterion = like(&schema::CRITERIA);
        let is_exclusion = like(&["doNotDeploy"]) && !is_off(self.node);
        let move_exclusion =
            || Some("write doNotDeploy in an entry of targetCustomizations".into());

        if self.path.ends_with("Selector") && !is_typo(key, self.nearest(key)) {
            Some("write labels under matchLabels, and nothing else but matchExpressions".into())
        } else if self.path.contains("Selector") {
            write_nearest()
        } else if self.has("clusterSelector") {
            if like(&["matchLabels", "matchExpressions"]) {
                Some("write matchLabels or matchExpressions, indented under clusterSelector".into())
            } else if like(&["selector"]) {
                Some("write clusterSelector".into())
            } else if is_criterion || key.starts_with("cluster") {
                write_nearest()
            } else {
                is_exclusion.then(move_exclusion)?
            }
        } else if !self.path.is_empty() {
            None
        } else if is_criterion {
            Some("to choose clusters, write it in an entry of overrideTargets".into())
        } else if like(&["overrideTargets"])
            || (like(&["targets", "targetCustomizations"]) && has_exclusion(self.node))
        {
            write_nearest()
        } else {
            is_exclusion.then(move_exclusion)?
        }
    }

    fn has(&self, field: &str) -> bool {
        names(self.groups).any(|name| name == field)
    }

    fn nearest(&self, key: &str) -> &'static str {
        let likeness = |name: &str| strsim::jaro_winkler(key, &simplified(name));
        let scored = names(self.groups).map(|name| (is_typo(key, name), likeness(name), name));
        let best = scored.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        best.map_or("", |(.., name)| name)
    }
}

fn names(groups: &[Fields]) -> impl Iterator<Item = &'static str> {
    groups.iter().copied().flatten().map(|(name, _)| *name)
}

/// Normalises a key, so that `clusterName`, `cluster_name` and `cluster-name` compare equal.
fn simplified(key: &str) -> String {
    let kept = key
        .chars()
        .take(MAX_KEY_CHARS)
        .filter(|c| !"_- ".contains(*c));
    kept.map(|c| c.to_ascii_lowercase()).collect()
}

fn is_typo(key: &str, field: &str) -> bool {
    key.len().abs_diff(field.len()) <= MAX_EDITS
        && strsim::osa_distance(key, &simplified(field)) <= MAX_EDITS
}

fn is_off(node: &Node) -> bool {
    matches!(*node.data, Data::Null | Data::Bool(false))
}

fn has_exclusion(targets: &Node) -> bool {
    let excludes = |target: &Node| target.get("doNotDeploy").is_some_and(|flag| !is_off(flag));
    targets.items().iter().any(excludes)
}
