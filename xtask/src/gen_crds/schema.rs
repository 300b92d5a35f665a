//! A CRD's schema as a JSON Schema, for editors and kubeconform.

use e2e::Object;
use serde_json::{Value, json};

/// It refuses unknown fields, which the API server would drop or keep in silence.
pub(super) fn strict(crd: &Value, version: &Value) -> Value {
    let mut schema = version["schema"]["openAPIV3Schema"].clone();
    convert(&mut schema);
    let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
    let properties = &mut schema["properties"];
    properties["apiVersion"] = json!({"const": api_version});
    properties["kind"] = json!({"const": crd["spec"]["names"]["kind"]});
    properties["metadata"] = json!({"type": "object"});
    properties["status"] = json!({"description": "Written by the controller."});
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema
}

fn convert(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    if schema.contains_key("x-kubernetes-int-or-string") {
        schema.insert("type".into(), json!(["integer", "string"]));
    }
    let is_nullable = schema.remove("nullable") == Some(json!(true));
    if let Some(type_) = schema
        .get_mut("type")
        .filter(|type_| is_nullable && type_.is_string())
    {
        *type_ = json!([type_, "null"]);
    }
    // Kubernetes' formats are not JSON Schema's.
    schema.retain(|key, _| key != "format" && !key.starts_with("x-kubernetes-"));
    for key in ["items", "additionalProperties"] {
        schema.get_mut(key).into_iter().for_each(convert);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(convert);
        schema.entry("additionalProperties").or_insert(json!(false));
    }
}
