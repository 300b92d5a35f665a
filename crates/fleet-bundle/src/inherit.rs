//! Lays the GitRepo's settings over those of fleet.yaml.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Options;

const REPO_LABEL: &str = "fleet.cattle.io/repo-name";
const COMMIT_LABEL: &str = "fleet.cattle.io/commit";

/// fleet.yaml's labels win, but for the one that says whose Bundle this is.
pub(crate) fn labels(options: &Options, own: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut labels = options.labels.clone();
    if !options.commit.is_empty() {
        labels.insert(COMMIT_LABEL.into(), options.commit.clone());
    }
    labels.extend(own);
    labels.insert(REPO_LABEL.into(), options.name.clone());
    labels
}

pub(crate) fn spec(
    options: &Options,
    mut spec: Value,
    override_targets: Option<Vec<Value>>,
) -> Value {
    let targets = override_targets.unwrap_or_else(|| match options.targets.as_slice() {
        [] => vec![default_target()],
        targets => targets.to_vec(),
    });
    for target in targets {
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
    if options.force_sync_generation != 0 {
        spec["forceSyncGeneration"] = json!(options.force_sync_generation);
    }
    switch_on(&mut spec, "paused", options.paused);
    switch_on(&mut spec, "keepResources", options.keep_resources);
    switch_on(&mut spec, "deleteNamespace", options.delete_namespace);
    if let Some(drift) = options.correct_drift {
        spec["correctDrift"] = json!({ "enabled": true });
        switch_on(&mut spec["correctDrift"], "force", drift.force);
        switch_on(
            &mut spec["correctDrift"],
            "keepFailHistory",
            drift.keep_fail_history,
        );
    }
    spec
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
