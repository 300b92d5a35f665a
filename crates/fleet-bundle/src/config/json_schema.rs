//! The fields of fleet.yaml as a JSON Schema, for editors.

use serde_json::{Map, Value, json};

use super::schema::{FLEET_YAML, Shape};

/// A JSON Schema of fleet.yaml. It is stricter than a build, which only warns of most unknown
/// fields.
pub fn fleet_yaml_schema() -> Value {
    let mut schema = of(FLEET_YAML, false);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("fleet.yaml");
    schema
}

fn of(shape: Shape, is_lenient: bool) -> Value {
    match shape {
        Shape::Kept(inner) => of(*inner, is_lenient),
        Shape::Lenient(inner) => of(*inner, true),
        Shape::Text | Shape::RequiredText if is_lenient => {
            json!({"type": ["string", "number", "boolean", "null"]})
        }
        Shape::Text | Shape::RequiredText => json!({"type": ["string", "null"]}),
        Shape::Flag => json!({"type": ["boolean", "null"]}),
        Shape::Integer => json!({"type": ["integer", "null"]}),
        Shape::IntegerOrText => json!({"type": ["integer", "string", "null"]}),
        Shape::Values | Shape::Record([]) => json!({"type": ["object", "null"]}),
        Shape::List(item) => json!({"type": ["array", "null"], "items": of(*item, is_lenient)}),
        Shape::Map(item) => {
            json!({"type": ["object", "null"], "additionalProperties": of(*item, is_lenient)})
        }
        Shape::Record(groups) => {
            // If two groups have the same field, the first wins, as it does in the decoder.
            let fields = groups.iter().rev().copied().flatten();
            let properties: Map<_, _> = fields
                .map(|(name, shape)| ((*name).to_owned(), of(*shape, is_lenient)))
                .collect();
            json!({"type": ["object", "null"], "additionalProperties": false, "properties": properties})
        }
    }
}
