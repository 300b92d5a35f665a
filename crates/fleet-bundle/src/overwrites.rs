//! Objects that move from a pruned Bundle to a new one.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::{Map, Value};

use crate::limits::Budget;
use crate::{Bundle, Error, inherit, json, yaml};

impl Bundle {
    /// Lists under `spec.overwrites` each object that this Bundle shares, in a file of the same
    /// name, with a Bundle that is about to be pruned. Uninstalling that one deletes the object,
    /// and the list tells Fleet's agent to put it back.
    pub fn take_over_from(&mut self, pruned_spec: &Value, deadline: Instant) -> Result<(), Error> {
        let budget = Budget::until(deadline);
        let pruned = json::items(pruned_spec, "resources").iter();
        let pruned: HashMap<_, _> = pruned
            .map(|file| (json::text(file, "name"), file))
            .collect();
        let mut shared = Vec::new();
        for file in json::items(&self.spec, "resources") {
            let Some(old) = pruned.get(json::text(file, "name")) else {
                continue;
            };
            let object = first_object(file, &budget);
            shared.extend(
                object.filter(|object| first_object(old, &budget).as_ref() == Some(object)),
            );
            budget.check_time()?;
        }
        for object in shared {
            inherit::push(&mut self.spec, "overwrites", object);
        }
        Ok(())
    }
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
