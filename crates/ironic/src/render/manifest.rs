//! Reads a manifest as people save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::text::one_line;
use serde_json::Value;

use super::{RenderError, decode};
use crate::api::{Ironic, SourceKind};
use crate::linked::{self, Content, Contents};
use crate::names::Names;
use crate::violations::MAX_PROBLEM_BYTES;

pub const MAX_BYTES: usize = 8 << 20;

/// The objects that matter for rendering. Other kinds are passed over.
#[derive(Default)]
pub struct Manifest {
    pub ironics: Vec<Ironic>,
    linkable: Vec<(Option<String>, Content)>,
}

/// `-` is standard input.
pub fn load(file: &Path) -> Result<Vec<u8>, RenderError> {
    let source: Box<dyn Read> = if file == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(file).map_err(RenderError::Read)?)
    };
    let mut bytes = Vec::new();
    let mut limited = source.take(MAX_BYTES as u64 + 1);
    limited.read_to_end(&mut bytes).map_err(RenderError::Read)?;
    if bytes.len() > MAX_BYTES {
        return Err(RenderError::TooLarge);
    }
    Ok(bytes)
}

impl Manifest {
    /// Returns the objects that could be read, and a line for each problem with the others.
    pub fn parse(bytes: &[u8]) -> Result<(Self, Vec<String>), RenderError> {
        let (mut manifest, mut problems) = (Self::default(), Vec::new());
        for (index, document) in documents(&text(bytes)?)?.into_iter().enumerate() {
            for object in objects(document) {
                let subject = match (object["kind"].as_str(), object["metadata"]["name"].as_str()) {
                    (Some(kind), Some(name)) => format!("{kind} {name}"),
                    _ => format!("document {}", index + 1),
                };
                let line = |problem| one_line(&format!("{subject}: {problem}"), MAX_PROBLEM_BYTES);
                let found = manifest.add(object).err().into_iter().flatten();
                problems.extend(found.map(line));
            }
        }
        Ok((manifest, problems))
    }

    fn add(&mut self, object: Value) -> Result<(), Vec<String>> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let ours = Ironic::api_version(&());
        match object["kind"].as_str() {
            Some("Ironic") if api_version == ours => self.ironics.push(decode::ironic(object)?),
            Some("Ironic") => return Err(vec![format!("apiVersion: must be {ours}")]),
            Some(_) if api_version == ours => return Err(vec!["kind: must be Ironic".to_owned()]),
            Some("Secret") if api_version == "v1" => {
                let mut secret: Secret = decode::sensitive(&object)?;
                for (key, text) in secret.string_data.take().into_iter().flatten() {
                    let data = secret.data.get_or_insert_default();
                    data.insert(key, ByteString(text.into_bytes()));
                }
                self.keep(&secret.metadata, Content::of_secret(&secret));
            }
            Some("ConfigMap") if api_version == "v1" => {
                let config_map: ConfigMap = decode::sensitive(&object)?;
                self.keep(&config_map.metadata, Content::of_config_map(&config_map));
            }
            Some(_) => {}
            None => return Err(vec!["is no Kubernetes object: it has no kind".to_owned()]),
        }
        Ok(())
    }

    fn keep(&mut self, metadata: &ObjectMeta, content: Content) {
        self.linkable.push((metadata.namespace.clone(), content));
    }

    /// Those of the Ironic's linked objects that are in the manifest.
    pub fn contents(&self, ironic: &Ironic) -> Contents {
        let links = linked::links(Names(&ironic.name_any()), &ironic.spec);
        let found = links.into_iter().filter_map(|link| {
            let content = self.find(link.kind, &link.name, ironic.namespace().as_deref())?;
            Some((link.role, content.clone()))
        });
        found.collect()
    }

    /// An object without a namespace may end up in any.
    fn find(&self, kind: SourceKind, name: &str, namespace: Option<&str>) -> Option<&Content> {
        let found = self.linkable.iter().rfind(|(theirs, content)| {
            let apart = theirs
                .as_deref()
                .zip(namespace)
                .is_some_and(|(a, b)| a != b);
            content.kind == kind && content.name == name && !apart
        });
        found.map(|(_, content)| content)
    }
}

/// Windows PowerShell writes UTF-16, and files joined with `cat` keep their byte-order marks.
fn text(bytes: &[u8]) -> Result<String, RenderError> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit))
            .map(Result::ok)
            .collect(),
        _ => None,
    };
    let text: Option<String> = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => str::from_utf8(bytes).ok().map(str::to_owned),
    };
    let text = text.filter(|text| !text.contains('\0'));
    let text = text.ok_or(RenderError::Encoding)?;
    let lines = text.split_inclusive('\n');
    Ok(lines
        .map(|line| line.trim_start_matches('\u{feff}'))
        .collect())
}

fn documents(text: &str) -> Result<Vec<Value>, RenderError> {
    // Several JSON objects in a row, as `jq` prints them, are not YAML.
    let json = serde_json::Deserializer::from_str(text).into_iter();
    if let Ok(documents @ [_, _, ..]) = json.collect::<Result<Vec<Value>, _>>().as_deref() {
        return Ok(documents.to_vec());
    }
    // A snippet of the file could show a Secret.
    let options = serde_saphyr::options! { with_snippet: false, legacy_octal_numbers: true };
    serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| RenderError::Syntax(one_line(&error.to_string(), MAX_PROBLEM_BYTES)))
}

/// The objects in a document, which may be empty or a list.
fn objects(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items),
        _ => match document {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            object => vec![object],
        },
    }
}
