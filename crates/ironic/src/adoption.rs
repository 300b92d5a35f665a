//! Tells the fields that upstream (ironic-standalone-operator) wrote from ours and other writers'.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use operator_core::managed_fields;
use serde_json::{Map, Value};

use crate::NAME;
use crate::api::Ironic;

/// The prefix of upstream's `Ready` message, once its reconcile has reached the workload.
const UPSTREAM_MESSAGE: &str = "ironic: ";

/// Upstream's field manager. client-go takes the name from the binary, and many other operators are
/// called `manager` too.
const UPSTREAM_MANAGER: &str = "manager";

/// What upstream writes in the spec of a Service, an Ingress, a ServiceMonitor or a workload.
const UPSTREAM_FIELDS: [&str; 6] = [
    "/f:spec/f:ports",
    "/f:spec/f:rules",
    "/f:spec/f:ingressClassName",
    "/f:spec/f:endpoints",
    "/f:spec/f:template/f:spec/f:nodeSelector",
    "/f:spec/f:template/f:spec/f:volumes",
];

/// What upstream writes in a container.
const UPSTREAM_CONTAINER_FIELDS: [&str; 9] = [
    "f:image",
    "f:command",
    "f:ports",
    "f:env",
    "f:envFrom",
    "f:volumeMounts",
    "f:securityContext",
    "f:livenessProbe",
    "f:readinessProbe",
];

/// Upstream's field managers in a child object: the one that set the owner reference, and one that
/// has upstream's name and owns fields that upstream writes.
pub fn predecessors(child: &ObjectMeta) -> impl Iterator<Item = &str> {
    let entries = child.managed_fields.iter().flatten();
    entries
        .filter(|entry| is_upstream(entry))
        .filter_map(|entry| entry.manager.as_deref())
}

/// The field sets of every writer but upstream and us.
pub fn foreign_fields(child: &ObjectMeta) -> Vec<Value> {
    let entries = child.managed_fields.iter().flatten();
    let foreign = entries.filter(|entry| !is_ours(entry) && !is_upstream(entry));
    foreign.filter_map(managed_fields::fields).collect()
}

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(NAME)
}

fn is_upstream(entry: &ManagedFieldsEntry) -> bool {
    if entry.operation.as_deref() != Some("Update") || entry.subresource.is_some() || is_ours(entry)
    {
        return false;
    }
    let owned = managed_fields::fields(entry).unwrap_or_default();
    owned.pointer("/f:metadata/f:ownerReferences/.").is_some()
        || (entry.manager.as_deref() == Some(UPSTREAM_MANAGER) && has_upstream_field(&owned))
}

fn has_upstream_field(owned: &Value) -> bool {
    let pod = &owned["f:spec"]["f:template"]["f:spec"];
    let mut container_fields = ["f:containers", "f:initContainers"]
        .into_iter()
        .filter_map(|list| pod[list].as_object())
        .flat_map(Map::values)
        .filter_map(Value::as_object)
        .flat_map(Map::keys);
    UPSTREAM_FIELDS
        .iter()
        .any(|path| owned.pointer(path).is_some())
        || container_fields.any(|field| UPSTREAM_CONTAINER_FIELDS.contains(&field.as_str()))
}

/// Whether upstream was the last to reconcile this Ironic. If so, our labels may be stale, because
/// upstream keeps them without updating them.
pub fn upstream_reported_last(ironic: &Ironic) -> bool {
    let ready = ironic.ready_condition();
    ready.is_some_and(|ready| ready.message.starts_with(UPSTREAM_MESSAGE))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn upstream_is_known_by_its_name_or_by_having_set_the_owner() {
        let entry = |manager, fields| json!({"manager": manager, "operation": "Update", "fieldsV1": fields});
        let owner = json!({"f:metadata": {"f:ownerReferences": {".": {}}}});
        let child: ObjectMeta = serde_json::from_value(json!({"managedFields": [
            entry("manager", json!({"f:spec": {"f:ports": {}}})),
            entry("renamed", json!(owner.to_string())),
            entry("kubectl-rollout", json!({"f:spec": {}})),
            entry(NAME, owner),
        ]}))
        .unwrap();
        assert_eq!(
            predecessors(&child).collect::<Vec<_>>(),
            ["manager", "renamed"]
        );
        assert_eq!(foreign_fields(&child), [json!({"f:spec": {}})]);
    }

    #[test]
    fn another_operator_named_manager_is_not_upstream() {
        let written = |template: Value| -> ObjectMeta {
            let fields = json!({"f:spec": {"f:template": template}});
            let entry = json!({"manager": "manager", "operation": "Update", "fieldsV1": fields});
            serde_json::from_value(json!({"managedFields": [entry]})).unwrap()
        };
        let container = |field: &str| json!({"f:spec": {"f:containers": {"k:{\"name\":\"ironic\"}": {field: {}}}}});
        let annotation = json!({"f:metadata": {"f:annotations": {"f:reloaded": {}}}});
        for child in [annotation, container("f:resources")].map(written) {
            assert_eq!(predecessors(&child).count(), 0);
            assert_eq!(foreign_fields(&child).len(), 1);
        }
        assert_eq!(predecessors(&written(container("f:image"))).count(), 1);
    }
}
