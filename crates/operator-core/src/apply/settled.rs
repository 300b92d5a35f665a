//! Tells, without asking the server, whether an apply would change nothing.
//!
//! An apply changes nothing if the live object has every desired value, and our entry in
//! `managedFields` lists exactly the desired fields: the apply would remove any extra one. That
//! entry also says how the server matches list items, so no schema is needed. When in doubt, we
//! assume that the apply is needed.

use serde_json::{Map, Value};

pub(super) fn is_settled(desired: &Value, live: &Value, owned: &Value) -> bool {
    let mut desired = desired.clone();
    // These identify the object; nobody owns them.
    if let Some(root) = desired.as_object_mut() {
        root.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind"));
    }
    if let Some(meta) = desired.get_mut("metadata").and_then(Value::as_object_mut) {
        meta.retain(|name, _| {
            !matches!(
                name.as_str(),
                "name" | "namespace" | "uid" | "resourceVersion"
            )
        });
    }
    value_matches(&desired, live, Some(owned))
}

fn value_matches(desired: &Value, live: &Value, owned: Option<&Value>) -> bool {
    let Some(owned) = owned.and_then(Value::as_object) else {
        // The server may record no owner for an empty list or map. An empty map must still exist in
        // the live object, because it can carry meaning, as `emptyDir: {}` does.
        return is_hollow(desired) && (!desired.is_object() || live.is_object());
    };
    let is_leaf = children(owned).next().is_none();
    match desired {
        Value::Object(fields) if !is_leaf => fields_match(fields, live, owned),
        Value::Array(items) if !is_leaf => items_match(items, live, owned),
        _ => whole_matches(desired, live),
    }
}

fn fields_match(desired: &Map<String, Value>, live: &Value, owned: &Map<String, Value>) -> bool {
    let still_desired = |path: &str| {
        path.strip_prefix("f:")
            .is_some_and(|name| desired.contains_key(name))
    };
    children(owned).all(|(path, _)| still_desired(path))
        && desired
            .iter()
            .all(|(name, value)| value_matches(value, &live[name], owned.get(&format!("f:{name}"))))
}

/// Compares a list whose items are owned one by one. Other writers' items may lie between ours.
fn items_match(desired: &[Value], live: &Value, owned: &Map<String, Value>) -> bool {
    let Some(selectors) = children(owned)
        .map(Selector::parse)
        .collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    let mut live = live.as_array().into_iter().flatten();
    selectors.len() == desired.len()
        && desired.iter().all(|item| {
            let Some(selector) = selectors.iter().find(|selector| selector.selects(item)) else {
                return false;
            };
            // The iterator only moves forward, which also checks the order.
            live.find(|live| selector.selects(live))
                .is_some_and(|live| value_matches(item, live, Some(selector.owned)))
        })
}

/// For a value that is replaced as a whole. Go drops zero values when it stores an object.
fn whole_matches(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.iter()
                .all(|(name, value)| whole_matches(value, &live[name]))
                && theirs
                    .iter()
                    .all(|(name, value)| ours.contains_key(name) || is_hollow(value))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len()
                && ours
                    .iter()
                    .zip(theirs)
                    .all(|(ours, theirs)| whole_matches(ours, theirs))
        }
        (_, Value::Null) => {
            is_hollow(desired) || *desired == false || *desired == "" || *desired == 0
        }
        _ => desired == live,
    }
}

fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_hollow),
        _ => false,
    }
}

fn children(owned: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    owned.iter().filter(|(path, _)| *path != ".")
}

/// Picks a list item: by its key fields (`k:{"name":"a"}`) or by its value (`v:"a"`).
struct Selector<'a> {
    identity: Value,
    owned: &'a Value,
}

impl<'a> Selector<'a> {
    fn parse((path, owned): (&String, &'a Value)) -> Option<Self> {
        let identity = path
            .strip_prefix("k:")
            .or_else(|| path.strip_prefix("v:"))?;
        Some(Self {
            identity: serde_json::from_str(identity).ok()?,
            owned,
        })
    }

    fn selects(&self, item: &Value) -> bool {
        match &self.identity {
            // A key field that the item lacks, such as a port's protocol, was filled by a default.
            Value::Object(keys) => keys
                .iter()
                .all(|(name, key)| item.get(name).is_none_or(|value| value == key)),
            value => value == item,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn desired() -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "labels": {"app": "a"}}, "spec": {
            "hostNetwork": false,
            "nodeSelector": {"os": "linux"},
            "containers": [
                {"name": "main", "args": ["x"], "ports": [{"containerPort": 80}]},
                {"name": "side"},
            ],
        }})
    }

    /// With defaults, and another writer's label and container.
    fn live() -> Value {
        json!({"metadata": {"name": "a", "uid": "1", "labels": {"app": "a", "team": "b"}}, "spec": {
            "dnsPolicy": "ClusterFirst",
            "nodeSelector": {"os": "linux"},
            "containers": [
                {"name": "main", "args": ["x"], "resources": {}, "ports": [{"containerPort": 80, "protocol": "TCP"}]},
                {"name": "injected"},
                {"name": "side"},
            ],
        }})
    }

    fn owned() -> Value {
        json!({"f:metadata": {"f:labels": {"f:app": {}}}, "f:spec": {
            "f:hostNetwork": {},
            "f:nodeSelector": {},
            "f:containers": {
                r#"k:{"name":"main"}"#: {".": {}, "f:name": {}, "f:args": {}, "f:ports": {
                    r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}},
                }},
                r#"k:{"name":"side"}"#: {".": {}, "f:name": {}},
            },
        }})
    }

    fn edited(mut object: Value, patch: &Value) -> Value {
        json_patch::merge(&mut object, patch);
        object
    }

    #[test]
    fn defaults_and_other_writers_additions_are_no_difference() {
        assert!(is_settled(&desired(), &live(), &owned()));
    }

    #[test]
    fn any_change_of_the_desired_object_is_a_difference() {
        let main = &desired()["spec"]["containers"][0];
        for patch in [
            json!({"metadata": {"labels": {"app": "b"}}}),
            json!({"metadata": {"labels": {"team": "b"}}}),
            json!({"metadata": {"labels": null}}),
            json!({"spec": {"hostNetwork": true}}),
            json!({"spec": {"nodeSelector": null}}),
            json!({"spec": {"nodeSelector": {"os": null}}}),
            json!({"spec": {"containers": [main]}}),
            json!({"spec": {"containers": []}}),
            json!({"spec": {"containers": [{"name": "side"}, main]}}),
            json!({"spec": {"containers": [{"name": "main", "args": ["x"]}, {"name": "side"}]}}),
        ] {
            assert!(
                !is_settled(&edited(desired(), &patch), &live(), &owned()),
                "{patch}"
            );
        }
    }

    #[test]
    fn drift_in_an_owned_value_is_a_difference() {
        for patch in [
            json!({"metadata": {"labels": {"app": null}}}),
            json!({"spec": {"hostNetwork": true}}),
            json!({"spec": {"nodeSelector": {"zone": "a"}}}),
            json!({"spec": {"containers": [{"name": "side"}]}}),
        ] {
            assert!(
                !is_settled(&desired(), &edited(live(), &patch), &owned()),
                "{patch}"
            );
        }
    }

    #[test]
    fn a_new_empty_object_can_mean_something() {
        let desired = json!({"spec": {"source": {"name": "a", "emptyDir": {}}}});
        let live = json!({"spec": {"source": {"name": "a"}}});
        assert!(!is_settled(
            &desired,
            &live,
            &json!({"f:spec": {"f:source": {"f:name": {}}}})
        ));
    }
}
