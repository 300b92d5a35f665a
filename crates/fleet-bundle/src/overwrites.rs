//! Objects that move from a pruned Bundle to a new one.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use serde_json::{Map, Value};

use crate::limits::Budget;
use crate::{Bundle, Error, inherit, json, yaml};

/// Finds each object that a built Bundle shares, in a file of the same name, with a Bundle that is
/// about to be pruned. Uninstalling that one deletes the object, and `spec.overwrites` tells Fleet's
/// agent to put it back. No file is parsed twice.
pub struct Handover<'a> {
    built: &'a [Bundle],
    /// For each name of a built file, the fingerprints of the pruned objects under that name.
    pruned: HashMap<&'a str, HashSet<String>>,
}

impl<'a> Handover<'a> {
    /// A handover to these Bundles.
    pub fn new(built: &'a [Bundle]) -> Self {
        let pruned = built
            .iter()
            .flat_map(|bundle| json::items(&bundle.spec, "resources"))
            .map(|file| (json::text(file, "name"), HashSet::new()))
            .collect();
        Self { built, pruned }
    }

    /// Notes a Bundle that is about to be pruned. None of its content is kept.
    pub fn note_pruned(&mut self, spec: &Value, deadline: Instant) -> Result<(), Error> {
        let budget = Budget::until(deadline);
        for file in json::items(spec, "resources") {
            if let Some(objects) = self.pruned.get_mut(json::text(file, "name")) {
                objects.extend(first_object(file, &budget).as_ref().map(fingerprint));
                budget.check_time()?;
            }
        }
        Ok(())
    }

    /// All the built Bundles with their `spec.overwrites`, or `None` if no object moves.
    pub fn successors(&self, deadline: Instant) -> Result<Option<Vec<Bundle>>, Error> {
        let budget = Budget::until(deadline);
        let mut successors = None;
        for (index, bundle) in self.built.iter().enumerate() {
            for file in json::items(&bundle.spec, "resources") {
                let pruned = self.pruned.get(json::text(file, "name"));
                let Some(pruned) = pruned.filter(|objects| !objects.is_empty()) else {
                    continue;
                };
                if let Some(object) = first_object(file, &budget)
                    && pruned.contains(&fingerprint(&object))
                {
                    let bundles = successors.get_or_insert_with(|| self.built.to_vec());
                    inherit::push(&mut bundles[index].spec, "overwrites", object);
                }
                budget.check_time()?;
            }
        }
        Ok(successors)
    }
}

/// Small, however long the object's name is.
fn fingerprint(object: &Value) -> String {
    json::sha256(&object.to_string())
}

/// The kind, name and namespace in a file's first document. As in Fleet, compressed files have none.
fn first_object(file: &Value, budget: &Budget) -> Option<Value> {
    let content = without_templates(json::text(file, "content"));
    let object = yaml::parse(content.as_bytes(), "", budget).ok()?;
    let metadata = |key| object.get("metadata")?.get(key);
    let fields = [
        ("kind", object.get("kind")),
        ("name", metadata("name")),
        ("namespace", metadata("namespace")),
    ];
    let fields: Map<_, _> = fields
        .into_iter()
        .filter_map(|(key, node)| {
            Some((
                key.to_owned(),
                node?.data.as_text().filter(|text| !text.is_empty())?.into(),
            ))
        })
        .collect();
    fields.contains_key("kind").then(|| fields.into())
}

/// Replaces each `{{ ... }}` with the word that Fleet's agent expects there.
fn without_templates(content: &str) -> String {
    let mut plain = String::new();
    let mut rest = content;
    while let Some((before, opened)) = rest.split_once("{{")
        && let Some((_, after)) = opened.split_once("}}")
    {
        plain.extend([before, "TEMPLATED"]);
        rest = after;
    }
    plain + rest
}
