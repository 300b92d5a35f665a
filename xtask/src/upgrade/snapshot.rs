//! What an upgrade must not change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;
use e2e::kinds::{BUNDLE, DAEMON_SET, DEPLOYMENT, GIT_RECEIVER, JOB, SECRET};
use e2e::{Api, Kind, Object, Operator};
use serde_json::Value;

/// Each kind, the operator that brings its CRD, and the part of it that counts besides its UID.
const WATCHED: [(Kind, Option<Operator>, &str); 6] = [
    (DEPLOYMENT, None, "/spec/template"),
    (DAEMON_SET, None, "/spec/template"),
    (JOB, None, "/spec/template"),
    (SECRET, None, "/data"),
    (
        GIT_RECEIVER,
        Some(Operator::GitReceiver),
        "/status/webhookPath",
    ),
    (BUNDLE, Some(Operator::FleetGitops), "/metadata/generation"),
];

/// Values by JSON pointer.
type Fields = BTreeMap<String, Value>;

/// The watched fields of each object, by its kind and then its namespace and name.
#[derive(Default)]
pub struct Snapshot(BTreeMap<(&'static str, String), Fields>);

impl Snapshot {
    pub async fn take(admin: &Api, namespaces: &[String], operators: &[Operator]) -> Result<Self> {
        let mut snapshot = Self::default();
        for (kind, operator, part) in WATCHED {
            if operator.is_some_and(|operator| !operators.contains(&operator)) {
                continue;
            }
            for namespace in namespaces {
                for object in admin.in_namespace(namespace).list(kind).await? {
                    snapshot.add(kind, &object, part);
                }
            }
        }
        Ok(snapshot)
    }

    fn add(&mut self, kind: Kind, object: &Value, part: &str) {
        let mut fields = Fields::new();
        for pointer in ["/metadata/uid", part] {
            let value = object.pointer(pointer).unwrap_or(&Value::Null);
            flatten(pointer, value, &mut fields);
        }
        let name = format!("{}/{}", object.text("/metadata/namespace"), object.name());
        self.0.insert((kind.kind, name), fields);
    }

    /// One line for each object that differs in `later`. It names fields, and never their values.
    ///
    /// A Job that is gone does not count, since finished ones are collected. Nor does a new Secret
    /// or key, which is harmless.
    pub fn changes(&self, later: &Self) -> Vec<String> {
        let keys: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let describe = |key @ (kind, name): &(&'static str, String)| {
            let may_grow = *kind == SECRET.kind;
            let change = match (self.0.get(key), later.0.get(key)) {
                (Some(before), Some(after)) => differences(before, after, may_grow)?,
                (Some(_), None) if *kind != JOB.kind => "gone".to_owned(),
                (None, _) if !may_grow => "new".to_owned(),
                _ => return None,
            };
            Some(format!("{kind} {name}: {change}"))
        };
        keys.into_iter().filter_map(describe).collect()
    }
}

/// Such as `Bundle (3), Secret (2)`.
impl fmt::Display for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = BTreeMap::<_, usize>::new();
        for (kind, _) in self.0.keys() {
            *counts.entry(kind).or_default() += 1;
        }
        let counts: Vec<_> = counts
            .iter()
            .map(|(kind, count)| format!("{kind} ({count})"))
            .collect();
        formatter.write_str(&counts.join(", "))
    }
}

fn flatten(pointer: &str, value: &Value, fields: &mut Fields) {
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (key, entry) in entries {
                flatten(&format!("{pointer}/{key}"), entry, fields);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{pointer}/{index}"), item, fields);
            }
        }
        Value::Null => {}
        _ => drop(fields.insert(pointer.to_owned(), value.clone())),
    }
}

fn differences(before: &Fields, after: &Fields, may_grow: bool) -> Option<String> {
    /// Only the first few are shown, because one added variable shifts all that follow it in a pod.
    const SHOWN: usize = 3;
    let added = after.keys().filter(|_| !may_grow);
    let pointers: BTreeSet<_> = before.keys().chain(added).map(String::as_str).collect();
    let mut changed: Vec<_> = pointers.into_iter().collect();
    changed.retain(|pointer| before.get(*pointer) != after.get(*pointer));
    if changed.len() > SHOWN {
        changed.truncate(SHOWN);
        changed.push("and more");
    }
    (!changed.is_empty()).then(|| changed.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn snapshot(kind: Kind, object: &Value) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let watched = WATCHED.iter().find(|(watched, ..)| *watched == kind);
        if !object.is_null() {
            let mut object = object.clone();
            object["metadata"]["namespace"] = "ns".into();
            object["metadata"]["name"] = "a".into();
            snapshot.add(kind, &object, watched.unwrap().2);
        }
        snapshot
    }

    #[test]
    fn each_promise_can_be_broken_and_nothing_else_counts() {
        let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
        let data = |data| json!({"data": data});
        let path = |path| json!({"status": {"webhookPath": path}});
        let metadata = |metadata| json!({"metadata": metadata});
        let (none, some) = (Value::Null, json!({}));
        #[rustfmt::skip]
        let cases = [
            (DEPLOYMENT, pod(json!({"a": [1]})), pod(json!({"a": [2]})), "/spec/template/spec/a/0"),
            (DAEMON_SET, pod(json!({"a": 1})), pod(json!({"a": 1, "b": {}})), "/spec/template/spec/b"),
            (DEPLOYMENT, metadata(json!({"uid": "1"})), metadata(json!({"uid": "2"})), "/metadata/uid"),
            (DEPLOYMENT, metadata(json!({"generation": 1})), metadata(json!({"generation": 2})), ""),
            (DEPLOYMENT, some.clone(), none.clone(), "gone"),
            (JOB, none.clone(), some.clone(), "new"),
            (JOB, some.clone(), none.clone(), ""),
            (SECRET, data(json!({"token": "a"})), data(json!({"token": "b"})), "/data/token"),
            (SECRET, data(json!({"token": "a"})), data(json!({"other": "a"})), "/data/token"),
            (SECRET, data(json!({"token": "a"})), data(json!({"token": "a", "state": "b"})), ""),
            (SECRET, some.clone(), none.clone(), "gone"),
            (SECRET, none.clone(), some.clone(), ""),
            (GIT_RECEIVER, path("/a"), path("/b"), "/status/webhookPath"),
            (BUNDLE, metadata(json!({"generation": 1})), metadata(json!({"generation": 2})), "/metadata/generation"),
            (BUNDLE, none, some, "new"),
        ];
        for (kind, before, after, change) in cases {
            let expected = (!change.is_empty()).then(|| format!("{} ns/a: {change}", kind.kind));
            let changes = snapshot(kind, &before).changes(&snapshot(kind, &after));
            assert_eq!(changes, Vec::from_iter(expected), "{before} to {after}");
        }
    }
}
