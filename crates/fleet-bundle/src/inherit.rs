//! Lays the GitRepo's settings over those of fleet.yaml.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{CorrectDrift, Options};

const REPO_LABEL: &str = "fleet.cattle.io/repo-name";
const COMMIT_LABEL: &str = "fleet.cattle.io/commit";

/// The labels that fleet.yaml cannot override, since they say which GitRepo owns the Bundle and
/// whether it is up to date.
pub(crate) const OWN_LABELS: [&str; 2] = [REPO_LABEL, COMMIT_LABEL];

/// A commit hash as a label value. A label holds 63 characters, so a SHA-256 hash loses its last
/// digit.
pub fn commit_label(commit: &str) -> &str {
    commit.get(..63).unwrap_or(commit)
}

/// Merges the GitRepo's labels with fleet.yaml's, which win except for [`OWN_LABELS`].
pub(crate) fn labels(options: &Options, own: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut labels = options.labels.clone();
    labels.extend(own);
    if !options.commit.is_empty() {
        labels.insert(COMMIT_LABEL.into(), commit_label(&options.commit).into());
    }
    labels.insert(REPO_LABEL.into(), options.name.clone());
    labels
}

/// The targets that say where a Bundle goes, as opposed to its customizations.
pub(crate) fn destinations(options: &Options, override_targets: Option<Vec<Value>>) -> Vec<Value> {
    override_targets.unwrap_or_else(|| match options.targets.as_slice() {
        [] => vec![default_target()],
        targets => targets.to_vec(),
    })
}

pub(crate) fn spec(options: &Options, mut spec: Value, destinations: Vec<Value>) -> Value {
    for target in destinations {
        push(&mut spec, "targetRestrictions", target.clone());
        push(&mut spec, "targets", target);
    }
    if spec.get("targets").is_none() {
        push(&mut spec, "targets", default_target());
    }

    if !options.target_namespace.is_empty() {
        let namespace = json!(options.target_namespace);
        let targets = spec["targets"].as_array_mut().into_iter().flatten();
        for target in targets.filter_map(Value::as_object_mut) {
            target.insert("namespace".into(), namespace.clone());
        }
        spec["namespace"] = namespace;
    }
    if !options.service_account.is_empty() {
        spec["serviceAccount"] = json!(options.service_account);
    }
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("forceSyncGeneration");
    }
    if options.force_sync_generation != 0 {
        spec["forceSyncGeneration"] = json!(options.force_sync_generation);
    }
    switch_on(&mut spec, "paused", options.paused);
    switch_on(&mut spec, "keepResources", options.keep_resources);
    switch_on(&mut spec, "deleteNamespace", options.delete_namespace);
    if let Some(drift) = options.correct_drift {
        spec["correctDrift"] = correct_drift(drift);
    }
    spec
}

pub(crate) fn correct_drift(drift: CorrectDrift) -> Value {
    let mut field = json!({ "enabled": true });
    switch_on(&mut field, "force", drift.force);
    switch_on(&mut field, "keepFailHistory", drift.keep_fail_history);
    field
}

fn default_target() -> Value {
    json!({ "name": "default", "clusterGroup": "default" })
}

pub(crate) fn push(object: &mut Value, list: &str, item: Value) {
    match &mut object[list] {
        Value::Array(items) => items.push(item),
        absent => *absent = Value::Array(vec![item]),
    }
}

fn switch_on(object: &mut Value, flag: &str, on: bool) {
    if on {
        object[flag] = Value::Bool(true);
    }
}
