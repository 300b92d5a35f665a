//! How a built Bundle differs from the stored one. No Helm value and no Secret's data is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use bundle_builder::Packed;
use fleet_bundle::Deployed;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Client, Resource};
use operator_core::{Key, objects};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::api::{Bundle, BundleStatus, keys};

/// After this long for one file, a diff that is right but not the shortest will do.
const DIFF_TIME: Duration = Duration::from_secs(2);
const SECRET_GENERATOR: &str = "secretGenerator";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Create,
    Change,
    Prune,
}

#[derive(Serialize)]
pub(super) struct BundleChange {
    pub name: String,
    pub action: Action,
    /// How many clusters the stored Bundle targets.
    pub clusters: usize,
    pub settings: Vec<Entry>,
    pub values: Vec<Entry>,
    pub files: Vec<Entry>,
}

#[derive(Debug, Serialize)]
pub(super) struct Entry {
    pub name: String,
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Bundle)]
struct Stored {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: BundleStatus,
}

/// A Bundle as three flat maps.
#[derive(Default)]
struct Contents {
    settings: BTreeMap<String, Value>,
    values: BTreeMap<String, Value>,
    files: BTreeMap<String, Vec<u8>>,
}

impl BundleChange {
    /// `None` if it would stay as it is, but for its commit label.
    pub(super) async fn of(
        client: &Client,
        key: &Key,
        built: Option<&Packed>,
    ) -> Result<Option<Self>> {
        let stored = objects::get::<Stored>(client, key).await?;
        let summary = stored.as_ref().and_then(|stored| stored.status.summary);
        let action = action(stored.is_some(), built.is_some());
        let mut new = Contents::default();
        if let Some(built) = built {
            let bundle = built.load::<Value>()?;
            let values = bundle
                .values
                .iter()
                .map(|(name, text)| (&**name, text.as_bytes()));
            new = Contents::of(&bundle.metadata(), bundle.spec.clone(), values)?;
        }
        let mut old = Contents::default();
        if let Some(Stored { metadata, spec, .. }) = stored {
            let secret = match spec["valuesHash"].as_str() {
                Some(_) => objects::get::<Secret>(client, key).await?,
                None => None,
            };
            let data = secret.and_then(|secret| secret.data).unwrap_or_default();
            old = Contents::of(
                &json!(metadata),
                spec,
                data.iter().map(|(name, bytes)| (&**name, &*bytes.0)),
            )?;
        }

        let generators: Vec<_> = old
            .files
            .values()
            .chain(new.files.values())
            .filter_map(|bytes| str::from_utf8(bytes).ok())
            .filter(|text| text.contains(SECRET_GENERATOR))
            .collect();
        let is_changed = action == Action::Change;
        let shown = |value: Option<&Value>| value.map_or("unset".into(), Value::to_string);
        let change = Self {
            name: key.name.clone(),
            action,
            clusters: summary.unwrap_or_default().desired_ready,
            settings: entries(&old.settings, &new.settings, |_, old, new| {
                match (is_changed, new) {
                    (true, _) => Some(format!("{} -> {}", shown(old), shown(new))),
                    (false, new) => new.map(Value::to_string),
                }
            }),
            values: entries(&old.values, &new.values, |_, _, _| None),
            files: entries(&old.files, &new.files, |name, old, new| {
                Some(file_diff(
                    &format!("{}/{name}", key.name),
                    old,
                    new,
                    &generators,
                ))
            }),
        };
        let is_same = is_changed
            && change.settings.is_empty()
            && change.values.is_empty()
            && change.files.is_empty();
        Ok((!is_same).then_some(change))
    }
}

impl Contents {
    fn of<'a>(
        metadata: &Value,
        mut spec: Value,
        values: impl Iterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self> {
        let files = Deployed::deserialize(&spec)?
            .files()
            .map(|(name, bytes)| (name.to_owned(), bytes))
            .collect();
        let mut contents = Self {
            files,
            ..Self::default()
        };
        for (name, text) in values {
            let target = if name == "values.yaml" {
                String::new()
            } else {
                format!("[{name}]")
            };
            flatten(
                target,
                serde_saphyr::from_slice(text).unwrap_or_else(|_| json!(text)),
                &mut contents.values,
            );
        }
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|name, _| !matches!(&**name, "resources" | "valuesHash"));
            fields.extend(
                ["labels", "annotations"].map(|name| (name.to_owned(), metadata[name].clone())),
            );
        }
        let mut all = BTreeMap::new();
        flatten(String::new(), spec, &mut all);
        for (path, value) in all {
            // Older versions of Fleet keep the values in the spec.
            if let Some((target, name)) = path
                .split_once("helm.values.")
                .or(path.split_once("helm.templateValues."))
            {
                contents.values.insert(format!("{target}{name}"), value);
            } else if matters(&path, &value) {
                contents.settings.insert(path.clone(), without_login(value));
            }
        }
        Ok(contents)
    }
}

/// Fleet writes some empty fields that we leave out, and only an empty selector means anything.
fn matters(path: &str, value: &Value) -> bool {
    let is_bookkeeping = [keys::BUILT_COMMIT, keys::TOOK_OVER_AT, keys::REDEPLOYED_AT]
        .iter()
        .any(|key| path.ends_with(key));
    let is_empty = [Value::Null, json!({}), json!([]), json!(""), json!(false)].contains(value);
    // The API server fills this in, from Fleet's CRD.
    let is_default = path == "targetCustomizationMode" && value == "FirstMatch";
    !is_bookkeeping
        && !is_default
        && (!is_empty || (path.ends_with("Selector") && value.is_object()))
}

fn without_login(value: Value) -> Value {
    match value.as_str() {
        Some(url)
            if url.contains("://") || url.contains("?sshkey=") || url.contains("&sshkey=") =>
        {
            crate::credentials::redact::without_password(url, url).into()
        }
        _ => value,
    }
}

fn flatten(path: String, value: Value, into: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, value) in fields {
                flatten(
                    if path.is_empty() {
                        name
                    } else {
                        format!("{path}.{name}")
                    },
                    value,
                    into,
                );
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, value) in items.into_iter().enumerate() {
                flatten(format!("{path}[{index}]"), value, into);
            }
        }
        leaf => drop(into.insert(path, leaf)),
    }
}

fn action(was: bool, is: bool) -> Action {
    match (was, is) {
        (false, _) => Action::Create,
        (true, true) => Action::Change,
        (true, false) => Action::Prune,
    }
}

fn entries<T: PartialEq>(
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
    diff: impl Fn(&str, Option<&T>, Option<&T>) -> Option<String>,
) -> Vec<Entry> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let pairs = names
        .into_iter()
        .map(|name| (name, old.get(name), new.get(name)));
    pairs
        .filter(|(_, old, new)| old != new)
        .map(|(name, old, new)| Entry {
            name: name.clone(),
            action: action(old.is_some(), new.is_some()),
            diff: diff(name, old, new),
        })
        .collect()
}

/// A file of values may have any name, but is a mapping that is no Kubernetes object.
fn holds_values(name: &str, text: &str) -> bool {
    let is_no_object = |fields: BTreeMap<String, Value>| {
        !fields.is_empty()
            && !["apiVersion", "kind"]
                .iter()
                .any(|key| fields.contains_key(*key))
    };
    name.contains("values")
        || name.starts_with("fleet.")
        || (!name.starts_with("kustomization.")
            && serde_saphyr::from_str(text).is_ok_and(is_no_object))
}

/// A unified diff, or else a note that says why there is none. `generators` are the kustomizations
/// that make Secrets from the files that they name.
fn file_diff(
    path: &str,
    old: Option<&Vec<u8>>,
    new: Option<&Vec<u8>>,
    generators: &[&str],
) -> String {
    let [Ok(before), Ok(after)] =
        [old, new].map(|bytes| str::from_utf8(bytes.map_or(&[], Vec::as_slice)))
    else {
        return "not text".into();
    };
    let name = path.rsplit('/').next().unwrap_or(path);
    let names_a_secret = |line: &str| {
        line.replace([' ', '"', '\''], "").contains("kind:Secret")
            || line.contains(SECRET_GENERATOR)
    };
    let feeds_a_secret = |generator: &&str| {
        let mut parts =
            generator.split(|letter: char| letter.is_whitespace() || "/=,[]{}\"'".contains(letter));
        parts.any(|part| part == name)
    };
    if before.lines().chain(after.lines()).any(names_a_secret)
        || generators.iter().any(feeds_a_secret)
    {
        return "holds a Secret, and is not shown".into();
    }
    if [before, after].iter().any(|text| holds_values(name, text)) {
        let [before, after] = [before, after].map(|text| {
            let mut values = BTreeMap::new();
            flatten(
                String::new(),
                serde_saphyr::from_str(text).unwrap_or_default(),
                &mut values,
            );
            values.remove("");
            values
        });
        let keys: Vec<_> = entries(&before, &after, |_, _, _| None)
            .into_iter()
            .map(|entry| entry.name)
            .collect();
        return format!("holds values, of which these differ: [{}]", keys.join(" "));
    }
    let header = |side: &str, exists: bool| {
        if exists {
            format!("{side}/{path}")
        } else {
            "/dev/null".into()
        }
    };
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(before, after);
    let text = diff
        .unified_diff()
        .header(&header("a", old.is_some()), &header("b", new.is_some()))
        .to_string();
    if text.is_empty() {
        "empty".into()
    } else {
        text
    }
}
