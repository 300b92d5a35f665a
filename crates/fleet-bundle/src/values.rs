//! Helm values: merged from their files, then moved from the Bundle to its Secret.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::config::Config;
use crate::error::Stop;
use crate::tree::Reader;
use crate::{Place, json, limits, names, yaml};

const ROOT_KEY: &str = "values.yaml";

/// Returns the Secret's data. If there is any, the spec is left with its hash in place of values.
pub(crate) fn extract(
    reader: Reader<'_>,
    directory: &str,
    config: &mut Config,
) -> Result<BTreeMap<String, String>, Stop> {
    let mut data = BTreeMap::new();
    let mut size = 0;
    for block in config.helm_blocks() {
        let mut values = block
            .helm
            .get("values")
            .cloned()
            .unwrap_or_else(|| json!({}));
        // Fleet skips the top level's files unless it names a chart. Reading them would change
        // what is deployed.
        if block.target.is_some() || block.names_chart() {
            for (index, file) in block.values_files().enumerate() {
                let at = config.place(&format!("{}.valuesFiles[{index}]", block.field));
                merge(&mut values, read(reader, directory, file, at)?);
                limits::VALUES.check(json::size(&values), || config.place(&block.field))?;
            }
        }
        if values == json!({}) {
            continue;
        }
        let key = block.target.unwrap_or(ROOT_KEY);
        if !names::is_secret_key(key) {
            let problem = format!(
                "the target {key:?} has Helm values, so its name may hold only letters, digits, '-', '_' and '.'"
            );
            return Err(config.place(&block.field).invalid(problem).into());
        }
        let text = json::canonical(values);
        size += text.len();
        limits::VALUES.check(size, || config.place(&block.field))?;
        data.insert(key.to_owned(), text);
    }
    if !data.is_empty() {
        remove_values(&mut config.spec);
        let targets = config.spec.get_mut("targets").and_then(Value::as_array_mut);
        targets.into_iter().flatten().for_each(remove_values);
        config.spec["valuesHash"] = json::sha256(&json::canonical(secret_data(&data))).into();
    }
    Ok(data)
}

/// The Secret's `data` field. Fleet's controller hashes it and compares that with `valuesHash`.
pub(crate) fn secret_data(values: &BTreeMap<String, String>) -> Value {
    values
        .iter()
        .map(|(key, text)| (key.clone(), BASE64_STANDARD.encode(text)))
        .collect()
}

/// Maps merge key by key. Anything else replaces what was there.
pub(crate) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

fn read(reader: Reader<'_>, directory: &str, file: &str, at: Place) -> Result<Value, Stop> {
    let (name, node) = reader.yaml_named_at(directory, file, at)?;
    match &*node.data {
        yaml::Data::Null => Ok(json!({})),
        yaml::Data::Map(_) => Ok(node.to_json(&name)?),
        _ => Err(Place::line(&name, node.line)
            .invalid("a values file must be a map")
            .into()),
    }
}

fn remove_values(holder: &mut Value) {
    if let Some(Value::Object(helm)) = holder.get_mut("helm") {
        helm.remove("values");
        helm.remove("valuesFiles");
    }
}
