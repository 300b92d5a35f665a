//! Helm values: merged from their files, then moved from the Bundle to its Secret.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::config::{Config, HelmBlock};
use crate::tree::{Found, Reader};
use crate::warning::quoted;
use crate::{Error, Place, json, limits, names, targets, yaml};

const ROOT_KEY: &str = "values.yaml";

/// Moves the Helm values out of the spec, and returns the Secret's data. If there are any values,
/// the spec gets their hash in `valuesHash`.
pub(crate) fn extract(
    reader: Reader<'_>,
    directory: &str,
    config: &mut Config,
    destinations: &[Value],
) -> Result<BTreeMap<String, String>, Error> {
    let mut data = BTreeMap::new();
    let mut by_field = HashMap::new();
    let mut size = 0;
    for block in config.helm_blocks() {
        let _scope = reader.budget.scope();
        let values = merged(reader, directory, config, &block)?;
        if values == json!({}) {
            continue;
        }
        let key = block.target.unwrap_or(ROOT_KEY);
        if !names::is_secret_key(key) {
            let problem = format!(
                "the target {key:?} has Helm values, so its name may hold only letters, digits, '-', '_' and '.'"
            );
            return Err(config.place(&block.field).invalid(problem));
        }
        let text = json::canonical(values);
        size += text.len();
        limits::VALUES.check(size, || config.place(&block.field))?;
        by_field.insert(block.field, text.clone());
        data.insert(key.to_owned(), text);
    }
    check_names(config, &data, &by_field, destinations)?;
    if !data.is_empty() {
        remove_values(&mut config.spec);
        let targets = config.spec.get_mut("targets").and_then(Value::as_array_mut);
        targets.into_iter().flatten().for_each(remove_values);
        config.spec["valuesHash"] = json::sha256(&json::canonical(secret_data(&data))).into();
    }
    Ok(data)
}

/// One block's values, with those of its files laid over them.
fn merged(
    reader: Reader<'_>,
    directory: &str,
    config: &Config,
    block: &HelmBlock<'_>,
) -> Result<Value, Error> {
    let mut values = block
        .helm
        .get("values")
        .cloned()
        .unwrap_or_else(|| json!({}));
    // Fleet skips top-level `valuesFiles` unless `helm` names a chart. Applying them would change
    // what Fleet deployed, and skipping them would silently lose values, so a file with values is
    // an error.
    let is_skipped = block.target.is_none() && !block.names_chart();
    for (index, file) in block.values_files().enumerate() {
        let at = config.place(&format!("{}.valuesFiles[{index}]", block.field));
        if is_skipped && reader.find(directory, file)? == Found::Missing {
            reader.warn(at, format!("there is no file {}", quoted(file)));
            continue;
        }
        let more = read(reader, directory, file, at.clone())?;
        if is_skipped && more != json!({}) {
            let problem = "would be ignored, since helm names no chart; add `chart: .` under helm";
            return Err(at.invalid(format!("the values in {file:?} {problem}")));
        }
        json::merge(&mut values, more);
        limits::VALUES.check(json::size(&values), || config.place(&block.field))?;
    }
    Ok(values)
}

/// Fails if a target would get another target's values. Fleet's controller looks values up by the
/// target's name, so two targets with the same name share them.
fn check_names(
    config: &Config,
    data: &BTreeMap<String, String>,
    by_field: &HashMap<String, String>,
    destinations: &[Value],
) -> Result<(), Error> {
    let refuse = |field: &str, name: &str, other: &str| {
        let problem = format!(
            "{field} shares the name {name:?} with {other}, so both would get the same Helm values"
        );
        Err(config
            .place(field)
            .invalid(format!("{problem}; give it a name of its own")))
    };
    let own_targets = || config.scopes().skip(1);
    // The first target of each name that has values stored under it.
    let mut first = HashMap::new();
    for scope in own_targets() {
        let name = json::text(scope.settings, "name");
        let own = by_field.get(&scope.field("helm"));
        if name == ROOT_KEY && own.is_some() && own != by_field.get("helm") {
            return refuse(&scope.path, name, "the top level's values");
        }
        let is_unused = own.is_none() && scope.settings["doNotDeploy"] == true;
        if name == ROOT_KEY || is_unused || !data.contains_key(name) {
            continue;
        }
        let (path, _, values) =
            first
                .entry(name)
                .or_insert((scope.path.clone(), scope.settings, own));
        if *values != own {
            return refuse(&scope.path, name, path);
        }
    }

    // If a customization matches every cluster and the first match wins, the GitRepo's own targets
    // never supply values, so their names cannot clash.
    if targets::is_first_match(&config.spec)
        && own_targets().any(|scope| targets::selects_all(scope.settings))
    {
        return Ok(());
    }
    for destination in destinations {
        let name = json::text(destination, "name");
        if let Some((path, target, _)) = first.get(name)
            && !targets::selects_all(target)
            && !targets::select_alike(target, destination)
        {
            return refuse(path, name, "a target of the GitRepo or of overrideTargets");
        }
    }
    Ok(())
}

/// The Secret's `data` field. Fleet's controller hashes it and compares that with `valuesHash`.
pub(crate) fn secret_data(values: &BTreeMap<String, String>) -> Value {
    values
        .iter()
        .map(|(key, text)| (key.clone(), BASE64_STANDARD.encode(text)))
        .collect()
}

fn read(reader: Reader<'_>, directory: &str, file: &str, at: Place) -> Result<Value, Error> {
    let (name, node) = reader.yaml_named_at(directory, file, at)?;
    match &*node.data {
        yaml::Data::Null => Ok(json!({})),
        yaml::Data::Map(_) => Ok(node.to_json(&name)?),
        _ => Err(Place::line(&name, node.line).invalid("a values file must be a map")),
    }
}

fn remove_values(holder: &mut Value) {
    if let Some(Value::Object(helm)) = holder.get_mut("helm") {
        helm.remove("values");
        helm.remove("valuesFiles");
    }
}
