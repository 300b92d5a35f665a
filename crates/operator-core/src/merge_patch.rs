//! JSON merge patches (RFC 7386).

use serde_json::{Map, Value};

/// The smallest patch that turns `old` into `new`, or `None` if they are equal.
///
/// A null counts as absent. Fields that neither side has are left alone by the patch.
pub(crate) fn between(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let added = new_fields
        .keys()
        .filter(|name| !old_fields.contains_key(*name));
    let patch: Map<_, _> = old_fields
        .keys()
        .chain(added)
        .filter_map(|name| Some((name.clone(), between(&old[name], &new[name])?)))
        .collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn holds_only_what_changed_and_nulls_what_went() {
        let old = json!({"same": 1, "gone": 2, "nested": {"a": 1, "b": 2}, "list": [1, 2]});
        let new = json!({"same": 1, "added": 3, "nested": {"a": 1}, "list": [1]});
        let patch = json!({"gone": null, "added": 3, "nested": {"b": null}, "list": [1]});
        assert_eq!(between(&old, &new), Some(patch));
    }

    #[test]
    fn null_and_absent_are_equal() {
        assert_eq!(between(&json!({"a": null}), &json!({"b": null})), None);
    }
}
