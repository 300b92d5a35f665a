//! Brings both sides' output to one form: Bundles by name, with files decoded and values in place.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::{Object, manifests};
use flate2::read::GzDecoder;
use serde_json::{Map, Value, json};

/// Puts each Secret's values back into its Bundle, as Fleet's controller does, after checking the
/// hash.
pub fn ours(objects: &[Value]) -> Result<Value> {
    let mut bundles = Map::new();
    for object in objects.iter().filter(|object| !is_image_scan(object)) {
        if object["kind"] == "Bundle" {
            bundles.insert(object.name().to_owned(), object.clone());
            continue;
        }
        let spec = &mut bundles
            .get_mut(object.name())
            .context("a Secret has no Bundle")?["spec"];
        let hash = hex::encode(digest(&SHA256, object["data"].to_string().as_bytes()));
        ensure!(
            remove(spec, "valuesHash") == hash,
            "{} has the wrong valuesHash",
            object.name()
        );
        for_each_helm(spec, |key, helm| {
            if let Some(encoded) = object["data"][key].as_str() {
                helm["values"] = serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)?;
            }
            Ok(())
        })?;
    }
    finish(bundles)
}

/// Fleet prints values in place, with `valuesFiles`, which it drops when it stores them.
pub fn theirs(output: &str) -> Result<Value> {
    // Helm's progress comes first.
    let start = output
        .find("apiVersion: fleet.cattle.io/")
        .context("no Bundle was printed")?;
    let yaml = output[start..].replace(
        "\napiVersion: fleet.cattle.io/",
        "\n---\napiVersion: fleet.cattle.io/",
    );
    let mut bundles = Map::new();
    for mut bundle in manifests::parse(&yaml)?
        .into_iter()
        .filter(|object| !is_image_scan(object))
    {
        let is_set = |helm: &Value| {
            helm["values"]
                .as_object()
                .is_some_and(|values| !values.is_empty())
        };
        let spec = &mut bundle["spec"];
        if is_set(&spec["helm"])
            || spec
                .items("/targets")
                .iter()
                .any(|target| is_set(&target["helm"]))
        {
            for_each_helm(spec, |_, helm| {
                remove(helm, "valuesFiles");
                if !is_set(helm) {
                    remove(helm, "values");
                }
                Ok(())
            })?;
        }
        bundles.insert(bundle.name().to_owned(), bundle);
    }
    finish(bundles)
}

/// ImageScans are compared in `stored`, because Fleet fills in some of their fields only when it
/// stores them.
fn is_image_scan(object: &Value) -> bool {
    object["kind"] == "ImageScan"
}

pub fn finish(mut bundles: Map<String, Value>) -> Result<Value> {
    for bundle in bundles.values_mut() {
        // Fleet leaves its own labels and annotations out of what it prints.
        for field in ["labels", "annotations"] {
            let mut entries = remove(&mut bundle["metadata"], field)
                .as_object()
                .cloned()
                .unwrap_or_default();
            entries.retain(|key, _| {
                !key.contains("cattle.io/") && !key.starts_with("kubectl.kubernetes.io/")
            });
            bundle["metadata"][field] = entries.into();
        }
        let files = bundle.items("/spec/resources");
        ensure!(
            files.is_sorted_by(|a, b| a.text("/name") < b.text("/name")),
            "{} has its files out of order",
            bundle.name()
        );
        let by_name = |file: &Value| {
            let decoded = json!({ "content": content(file)?, "encoding": file["encoding"] });
            Ok((file.text("/name").to_owned(), decoded))
        };
        bundle["spec"]["resources"] = files.iter().map(by_name).collect::<Result<_>>()?;
        to_floats(bundle);
    }
    Ok(bundles.into())
}

/// A lock file as YAML, short text as it is, and anything else as a digest.
fn content(file: &Value) -> Result<Value> {
    let mut bytes = file.text("/content").as_bytes().to_vec();
    if file["encoding"] == "base64+gz" {
        let compressed = BASE64_STANDARD.decode(std::mem::take(&mut bytes))?;
        GzDecoder::new(&compressed[..]).read_to_end(&mut bytes)?;
    }
    let is_subchart = file.text("/name").starts_with("charts/");
    if is_subchart && let Ok(files) = archive(&bytes) {
        return Ok(files);
    }
    let is_lock = matches!(
        file.text("/name").rsplit('/').next(),
        Some("Chart.lock" | "requirements.lock")
    );
    Ok(match str::from_utf8(&bytes) {
        Ok(text) if is_lock => json!(manifests::parse(text)?),
        Ok(text) if text.len() < 200 => json!(text),
        _ => json!(hex::encode(digest(&SHA256, &bytes))),
    })
}

/// A packaged chart's files. Helm gives each the time of packaging, and writes Chart.yaml afresh.
fn archive(bytes: &[u8]) -> Result<Value> {
    let mut files = Map::new();
    for entry in tar::Archive::new(GzDecoder::new(bytes)).entries()? {
        let (mut entry, mut text) = (entry?, String::new());
        entry.read_to_string(&mut text)?;
        let path = entry.path()?.display().to_string();
        let is_about = path.ends_with("/Chart.yaml");
        files.insert(
            path,
            if is_about {
                json!(manifests::parse(&text)?)
            } else {
                json!(text)
            },
        );
    }
    Ok(files.into())
}

/// Visits each `helm` block with its key in the values Secret.
fn for_each_helm(
    spec: &mut Value,
    mut visit: impl FnMut(&str, &mut Value) -> Result<()>,
) -> Result<()> {
    if let Some(helm) = spec.get_mut("helm") {
        visit("values.yaml", helm)?;
    }
    for target in spec["targets"].as_array_mut().into_iter().flatten() {
        let name = target.text("/name").to_owned();
        if let Some(helm) = target.get_mut("helm") {
            visit(&name, helm)?;
        }
    }
    Ok(())
}

/// One side's `1e+20` is the other's `100000000000000000000`.
fn to_floats(value: &mut Value) {
    match value {
        Value::Number(number) => *value = json!(number.as_f64()),
        Value::Array(items) => items.iter_mut().for_each(to_floats),
        Value::Object(entries) => entries.values_mut().for_each(to_floats),
        _ => {}
    }
}

fn remove(object: &mut Value, key: &str) -> Value {
    object
        .as_object_mut()
        .and_then(|entries| entries.remove(key))
        .unwrap_or_default()
}
