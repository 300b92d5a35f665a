//! The CRD, with the adjustments that its derive cannot express.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;
use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::Value;

use super::{Ironic, rules};

/// The CRDs that the operator serves.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crd = Ironic::crd();
    let versions = crd.spec.versions.iter_mut();
    for root in versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        root.required = None;
        root.x_kubernetes_validations = Some(rules::object());
        drop_empty_defaults(root);
    }
    vec![crd]
}

/// Keeps the API server from filling every stored object with `""`, `false` and `[]`.
fn drop_empty_defaults(schema: &mut JSONSchemaProps) {
    schema.default.take_if(|default| match &default.0 {
        Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        _ => true,
    });
    for (_, property) in schema.properties.iter_mut().flatten() {
        drop_empty_defaults(property);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        drop_empty_defaults(items);
    }
}

/// Drops the descriptions inside Kubernetes' own types, such as containers and volumes. With them,
/// the CRD is too large for `kubectl apply`.
pub fn without_nested_descriptions(schema: &mut Schema) {
    let mut strip = |nested: &mut Schema| {
        nested.remove("description");
        without_nested_descriptions(nested);
    };
    transform_subschemas(&mut strip, schema);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_crd_fits_the_last_applied_annotation() {
        let size = serde_json::to_vec(&crds()).unwrap().len();
        assert!(size < 256 * 1024, "{size} bytes");
    }

    #[test]
    fn an_ironic_without_a_spec_gets_the_default_ports() {
        let ironic: Ironic = serde_json::from_value(json!({"metadata": {"name": "a"}})).unwrap();
        assert_eq!(ironic.spec.networking.api_port, 6385);
    }
}
