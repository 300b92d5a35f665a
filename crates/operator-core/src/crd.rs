//! Helpers for generated CRDs.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};

/// Makes the API server keep fields that the schema does not list, at every depth.
///
/// For someone else's kind of which we model only a part: otherwise our CRD would prune the rest.
pub fn keep_unknown_fields(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let versions = crd.spec.versions.iter_mut();
    versions
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
        .for_each(|root| {
            root.x_kubernetes_preserve_unknown_fields = Some(true);
            // The root's `metadata` belongs to the API server, which refuses a schema for it.
            let properties = root.properties.iter_mut().flatten();
            properties
                .filter(|(name, _)| *name != "metadata")
                .for_each(|(_, schema)| open(schema));
        });
    crd
}

fn open(schema: &mut JSONSchemaProps) {
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        open(values);
    } else if schema.type_.as_deref() == Some("object") {
        schema.x_kubernetes_preserve_unknown_fields = Some(true);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        open(items);
    }
    schema
        .properties
        .iter_mut()
        .flatten()
        .for_each(|(_, property)| open(property));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_nested_object_keeps_unknown_fields() {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {
            "list": {"type": "array", "items": {"type": "object"}},
            "map": {"type": "object", "additionalProperties": {"type": "object"}},
            "text": {"type": "string"},
        }}}});
        let crd = json!({"spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}});
        let crd = json!(keep_unknown_fields(serde_json::from_value(crd).unwrap()));

        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let keeps = |path: &str| {
            root.pointer(&format!("{path}/x-kubernetes-preserve-unknown-fields"))
                .is_some()
        };
        assert!(keeps("") && keeps("/properties/spec"));
        assert!(keeps("/properties/spec/properties/list/items"));
        assert!(keeps(
            "/properties/spec/properties/map/additionalProperties"
        ));
        assert!(!keeps("/properties/spec/properties/text"));
    }
}
