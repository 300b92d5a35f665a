//! Leaves the pods that upstream started alone until the Ironic's spec changes.
//!
//! Our template differs from upstream's for some specs, and writing it would restart Ironic for no
//! reason that its owner can see. No record is needed of which workloads are waiting: they are those
//! in which upstream still owns fields, and our first apply takes those over.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use operator_core::apply::Claim;
use operator_core::managed_fields;
use serde_json::{Map, Value};

use crate::api::Ironic;
use crate::linked::UPSTREAM_ROLES;
use crate::names::{TRUSTED_CA_VARIABLE, VERSION_LABEL};
use crate::{NAME, pods};

/// Remembers a change of the spec until an apply removes it, along with upstream's claim to fields.
/// A label, since an annotation would count as a new generation of a Deployment.
pub const RELEASED_LABEL: &str = "ironic.metal3.io/spec-changed";

/// Go names a field manager after the program's file, and many operators' files have this name.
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

/// What it writes in a container.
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

/// Upstream's field managers in a child: whoever made the child ours, or has its name and its fields.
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

/// Whether the workload is upstream's, and the spec has not changed since.
pub fn is_held(workload: &ObjectMeta) -> bool {
    predecessors(workload).next().is_some()
        && !Claim::Labelled(RELEASED_LABEL, "true").covers(workload)
}

/// Whether the spec is newer than the last report on it, by either operator.
pub fn spec_changed(ironic: &Ironic) -> bool {
    let observed = ironic
        .ready_condition()
        .and_then(|ready| ready.observed_generation);
    observed.is_some() && observed < ironic.metadata.generation
}

/// Follows what can change while the spec does not: certificates, passwords and the operator's images.
pub fn refresh(live: &mut PodTemplateSpec, wanted: &PodTemplateSpec) {
    let before = live.clone();
    let metadata = live.metadata.get_or_insert_default();
    for (key, value) in metadata.annotations.iter_mut().flatten() {
        if UPSTREAM_ROLES.iter().any(|role| role.annotation() == key)
            && let Some(digest) = pods::annotation(wanted, key)
        {
            digest.clone_into(value);
        }
    }
    if let Some(version) = pods::label(wanted, VERSION_LABEL) {
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(VERSION_LABEL.to_owned(), version.to_owned());
    }
    let (Some(pod), Some(wanted_pod)) = (&mut live.spec, &wanted.spec) else {
        return;
    };
    let bundle_moved =
        pods::variable(pod, TRUSTED_CA_VARIABLE) != pods::variable(wanted_pod, TRUSTED_CA_VARIABLE);
    pods::for_each_pair(pod, wanted_pod, |live, wanted| {
        live.image.clone_from(&wanted.image);
    });

    // The environment follows the same inputs, but alone it is not worth a restart.
    if bundle_moved || *live != before {
        let pod = live.spec.get_or_insert_default();
        pods::for_each_pair(pod, wanted_pod, |live, wanted| {
            live.env.clone_from(&wanted.env);
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{children, ironic};

    fn template(spec: &Value) -> PodTemplateSpec {
        children(&ironic(spec)).workload.template().unwrap().clone()
    }

    #[test]
    fn a_held_template_follows_nothing_but_its_secrets_and_images() {
        let held = template(&json!({"version": "38.0", "nodeSelector": {"stale": "yes"}}));
        let mut live = held.clone();
        let fixed = json!({"version": "38.0", "inspection": {"collectors": ["logs"]}});
        refresh(&mut live, &template(&fixed));
        assert_eq!(live, held);

        let mut renewed =
            template(&json!({"version": "37.0", "apiCredentialsName": "credentials"}));
        refresh(&mut live, &renewed);
        assert_eq!(live.metadata, renewed.metadata);
        let (live, renewed) = (live.spec.unwrap(), renewed.spec.take().unwrap());
        assert_eq!(live.containers, renewed.containers);
        assert_eq!(json!(live.node_selector), json!({"stale": "yes"}));
    }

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
            assert!(!is_held(&child));
            assert_eq!(foreign_fields(&child).len(), 1);
        }
        assert!(is_held(&written(container("f:image"))));
    }
}
