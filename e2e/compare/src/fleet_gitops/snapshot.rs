//! What an operator has written for each case, less what differs from run to run.

use std::collections::BTreeMap;

use anyhow::Result;
use e2e::kinds::{BUNDLE, CONFIG_MAP, GIT_REPO, JOB, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT};
use e2e::{Api, Kind, Object};
use serde_json::{Map, Value};

use super::cases::Cases;

const KINDS: [Kind; 8] = [
    GIT_REPO,
    BUNDLE,
    JOB,
    SERVICE_ACCOUNT,
    ROLE,
    ROLE_BINDING,
    CONFIG_MAP,
    SECRET,
];

/// Only their presence is compared.
const VOLATILE: [&str; 7] = [
    "uid",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "resourceVersion",
    "creationTimestamp",
    "lastUpdateTime",
    "lastPollingTriggered",
];

/// Each case's objects, under keys such as `Job app-1a2b3`.
pub type Snapshot = BTreeMap<String, Map<String, Value>>;

pub async fn take(api: &Api, cases: &Cases) -> Result<Snapshot> {
    let mut snapshot: Snapshot = cases
        .keys()
        .map(|name| (name.clone(), Map::new()))
        .collect();
    for kind in KINDS {
        for object in api.in_namespace("").list(kind).await? {
            if let Some(objects) = snapshot.get_mut(object.text("/metadata/namespace")) {
                objects.insert(
                    format!("{} {}", kind.kind, object.name()),
                    normalize(kind, object),
                );
            }
        }
    }
    for objects in snapshot.values_mut() {
        // Kubernetes puts these in every namespace.
        objects.remove("ConfigMap kube-root-ca.crt");
        objects.remove("ServiceAccount default");
    }
    Ok(snapshot)
}

pub fn of_kind(objects: &Map<String, Value>, kind: Kind) -> impl Iterator<Item = &Value> {
    let is_of_kind = move |key: &str| key.split(' ').next() == Some(kind.kind);
    objects
        .iter()
        .filter(move |(key, _)| is_of_kind(key))
        .map(|(_, object)| object)
}

fn normalize(kind: Kind, mut object: Value) -> Value {
    remove(&mut object, "/metadata", "managedFields");
    if kind == JOB {
        // The comparison itself writes a Job's status.
        remove(&mut object, "", "status");
    }
    if let Some(time) = object.pointer_mut("/metadata/annotations/revision") {
        *time = "set".into();
    }
    // Mounts find a volume by name, so the order means nothing.
    if let Some(Value::Array(volumes)) = object.pointer_mut("/spec/template/spec/volumes") {
        volumes.sort_by(|a, b| a.text("/name").cmp(b.text("/name")));
    }
    // Key the conditions by type, since their order means nothing.
    if let Some(conditions) = object.pointer_mut("/status/conditions") {
        let by_type = conditions
            .items("")
            .iter()
            .map(|each| (each.text("/type"), each.clone()));
        *conditions = by_type.collect();
    }
    mask_volatile(&mut object);
    object
}

fn remove(object: &mut Value, parent: &str, field: &str) {
    if let Some(parent) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
        parent.remove(field);
    }
}

fn mask_volatile(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                if VOLATILE.contains(&name.as_str()) && !field.is_null() {
                    *field = "set".into();
                } else {
                    mask_volatile(field);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_volatile),
        _ => {}
    }
}
