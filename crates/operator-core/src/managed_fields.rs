//! `metadata.managedFields`: which writer owns which fields.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

/// Shrinks the entries for a cache. As a JSON tree, a field set takes many times the memory of its
/// object, so it is kept as a string. A cached object must therefore never be sent back whole.
pub(crate) fn pack(meta: &mut ObjectMeta) {
    let Some(entries) = &mut meta.managed_fields else {
        return;
    };
    entries.retain(is_main);
    for FieldsV1(fields) in entries
        .iter_mut()
        .filter_map(|entry| entry.fields_v1.as_mut())
    {
        if fields.is_object() {
            *fields = fields.to_string().into();
        }
    }
}

/// The fields that `manager` set in its last apply.
pub(crate) fn applied_by(meta: &ObjectMeta, manager: &str) -> Option<Value> {
    fields(entries(meta).find(|entry| is_apply_of(entry, manager))?)
}

/// The fields that an entry owns, whether it comes from a cache or straight from the API server.
pub fn fields(entry: &ManagedFieldsEntry) -> Option<Value> {
    match &entry.fields_v1.as_ref()?.0 {
        Value::String(packed) => serde_json::from_str(packed).ok(),
        fields => Some(fields.clone()),
    }
}

/// The last writer of the object, or of its `subresource`, unless that was `manager`.
pub(crate) fn last_other_writer<'a>(
    meta: &'a ObjectMeta,
    subresource: &str,
    manager: &str,
) -> Option<&'a str> {
    let entries = meta.managed_fields.iter().flatten();
    let (_, is_other, writer) = entries
        .filter(|entry| entry.subresource.as_deref().unwrap_or_default() == subresource)
        // Times are whole seconds, so a writer that reacts at once ties with us. The tie goes to
        // that writer.
        .map(|entry| {
            let writer = entry.manager.as_deref();
            (entry.time.as_ref(), writer != Some(manager), writer)
        })
        .max()?;
    writer.filter(|_| is_other)
}

/// Makes a manager the owner of what its predecessors wrote, and of its own plain updates.
///
/// Without this, a field that they set stays theirs, and leaving it out of an apply never removes
/// it.
pub(crate) struct Succession<'a> {
    pub(crate) manager: &'a str,
    pub(crate) predecessors: &'a [String],
}

impl Succession<'_> {
    pub(crate) fn is_due(&self, meta: &ObjectMeta) -> bool {
        entries(meta).any(|entry| self.inherits(entry))
    }

    /// The entries to store, given those of a freshly read object.
    pub(crate) fn entries(&self, entries: Vec<ManagedFieldsEntry>) -> Vec<ManagedFieldsEntry> {
        let (ours, mut kept): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .partition(|entry| self.inherits(entry) || is_apply_of(entry, self.manager));
        let mut fields = json!({});
        for FieldsV1(inherited) in ours.iter().filter_map(|entry| entry.fields_v1.as_ref()) {
            json_patch::merge(&mut fields, inherited);
        }
        kept.extend(ours.into_iter().next().map(|entry| ManagedFieldsEntry {
            manager: Some(self.manager.to_owned()),
            operation: Some("Apply".into()),
            fields_v1: Some(FieldsV1(fields)),
            ..entry
        }));
        kept
    }

    fn inherits(&self, entry: &ManagedFieldsEntry) -> bool {
        let in_line = |name: &String| name == self.manager || self.predecessors.contains(name);
        is_main(entry)
            && !is_apply_of(entry, self.manager)
            && entry.manager.as_ref().is_some_and(in_line)
    }
}

fn entries(meta: &ObjectMeta) -> impl Iterator<Item = &ManagedFieldsEntry> {
    meta.managed_fields
        .iter()
        .flatten()
        .filter(|entry| is_main(entry))
}

fn is_main(entry: &ManagedFieldsEntry) -> bool {
    entry.subresource.as_deref().unwrap_or_default().is_empty()
}

fn is_apply_of(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    is_main(entry)
        && entry.manager.as_deref() == Some(manager)
        && entry.operation.as_deref() == Some("Apply")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta() -> ObjectMeta {
        serde_json::from_value(json!({"managedFields": [
            {"manager": "go", "operation": "Update", "time": "2026-01-01T00:00:01Z", "fieldsV1": {"f:data": {"f:old": {}}}},
            {"manager": "kubectl", "operation": "Update", "time": "2026-01-01T00:00:02Z", "fieldsV1": {"f:data": {"f:theirs": {}}}},
            {"manager": "us", "operation": "Apply", "time": "2026-01-01T00:00:03Z", "fieldsV1": {"f:data": {"f:new": {}}}},
            {"manager": "go", "operation": "Update", "time": "2026-01-01T00:00:04Z", "subresource": "status", "fieldsV1": {}},
        ]}))
        .unwrap()
    }

    #[test]
    fn a_succession_merges_only_the_predecessors_main_entries() {
        let succession = Succession {
            manager: "us",
            predecessors: &["go".into()],
        };
        let mut meta = meta();
        assert!(succession.is_due(&meta));
        meta.managed_fields = meta
            .managed_fields
            .map(|entries| succession.entries(entries));

        assert!(!succession.is_due(&meta));
        assert_eq!(
            applied_by(&meta, "us"),
            Some(json!({"f:data": {"f:old": {}, "f:new": {}}}))
        );
        let managers: Vec<_> = meta
            .managed_fields
            .iter()
            .flatten()
            .filter_map(|entry| entry.manager.as_deref())
            .collect();
        assert_eq!(managers, ["kubectl", "go", "us"]);
    }

    #[test]
    fn packing_loses_nothing_that_is_asked_later() {
        let mut packed = meta();
        pack(&mut packed);
        pack(&mut packed);
        assert_eq!(
            applied_by(&packed, "us"),
            Some(json!({"f:data": {"f:new": {}}}))
        );
        assert_eq!(last_other_writer(&packed, "", "go"), Some("us"));
    }

    #[test]
    fn only_a_writer_of_the_same_part_who_came_no_earlier_than_us_is_named() {
        let mut meta = meta();
        assert_eq!(last_other_writer(&meta, "", "us"), None);
        assert_eq!(last_other_writer(&meta, "status", "us"), Some("go"));
        let entries = meta.managed_fields.as_mut().unwrap();
        entries[1].time = entries[2].time.clone();
        assert_eq!(last_other_writer(&meta, "", "us"), Some("kubectl"));
    }
}
