//! Turns parsed YAML into typed objects, naming what is wrong as a person would look for it.

use std::fmt::Write;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Decodes a custom resource. It is checked against the CRD first, which finds every mistake,
/// whereas serde stops at the first.
pub fn custom_resource<K: CustomResourceExt + DeserializeOwned>(
    mut object: Value,
) -> Result<K, Vec<String>> {
    drop_nulls(&mut object);
    let mut problems = Vec::new();
    let versions = K::crd().spec.versions.into_iter();
    for schema in versions.filter_map(|version| version.schema?.open_api_v3_schema) {
        let fields = object.as_object().into_iter().flatten();
        let unchecked = ["apiVersion", "kind", "metadata", "status"];
        for (name, value) in fields.filter(|(name, _)| !unchecked.contains(&name.as_str())) {
            check_field(&schema, name, value, name, &mut problems);
        }
    }
    if object["metadata"]["name"].is_null() {
        problems.push("metadata.name: is required".to_owned());
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    serde_path_to_error::deserialize(&object).map_err(|error| vec![error.to_string()])
}

/// Decodes an object that may hold secrets. An error names the field, but never quotes its value.
pub fn sensitive<K: DeserializeOwned>(object: &Value) -> Result<K, Vec<String>> {
    let mut object = object.clone();
    drop_nulls(&mut object);
    serde_path_to_error::deserialize(&object).map_err(|error| {
        let hint = "values must be quoted strings, and base64 under a Secret's data";
        vec![format!("{}: cannot be read: {hint}", error.path())]
    })
}

/// As for the API server, `key:` with nothing after it is the same as no key.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn check(schema: &JSONSchemaProps, value: &Value, path: &str, problems: &mut Vec<String>) {
    match (schema.type_.as_deref(), value) {
        (Some("object"), Value::Object(fields)) => {
            for (name, field) in fields {
                check_field(schema, name, field, &format!("{path}.{name}"), problems);
            }
            let required = schema.required.iter().flatten();
            let missing = required.filter(|name| !fields.contains_key(*name));
            problems.extend(missing.map(|name| format!("{path}.{name}: is required")));
        }
        (Some("array"), Value::Array(items)) => {
            if let Some(JSONSchemaPropsOrArray::Schema(schema)) = &schema.items {
                for (index, item) in items.iter().enumerate() {
                    check(schema, item, &format!("{path}[{index}]"), problems);
                }
            }
        }
        (Some("string"), Value::Number(_) | Value::Bool(_)) => problems.push(format!(
            "{path}: must be a string, but YAML reads it as {}: put it in quotes",
            if value.is_number() {
                "a number"
            } else {
                "a boolean"
            }
        )),
        (Some("integer"), Value::Number(number)) if number.is_i64() => {}
        (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) | (None, _) => {}
        (Some(expected), _) => {
            let expected = match expected {
                "object" => "a mapping",
                "array" => "a list",
                "integer" => "a whole number, without quotes",
                "boolean" => "true or false, without quotes",
                _ => "a string",
            };
            problems.push(format!("{path}: must be {expected}"));
        }
    }
}

fn check_field(
    parent: &JSONSchemaProps,
    name: &str,
    value: &Value,
    path: &str,
    problems: &mut Vec<String>,
) {
    if let Some(JSONSchemaPropsOrBool::Schema(schema)) = &parent.additional_properties {
        return check(schema, value, path, problems);
    }
    let Some(known) = &parent.properties else {
        return;
    };
    if let Some(schema) = known.get(name) {
        return check(schema, value, path, problems);
    }
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let closest = known.keys().min_by_key(|other| distance(other));
    let mut problem = format!("{path}: unknown field");
    if let Some(closest) = closest.filter(|other| distance(other) <= 2) {
        let _ = write!(problem, "; did you mean {closest}?");
    }
    problems.push(problem);
}
