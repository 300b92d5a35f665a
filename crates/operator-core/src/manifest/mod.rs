//! Reads YAML or JSON manifests in UTF-8 or UTF-16, for commands that need no cluster.

mod decode;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

pub use self::decode::{custom_resource, sensitive};
use crate::text::one_line;

const MAX_BYTES: usize = 8 << 20;
const MAX_PROBLEM_BYTES: usize = 1024;

/// Why a file gave no objects.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum ManifestError {
    #[error("cannot read the manifest")]
    Read(#[source] io::Error),
    #[error("the manifest is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the manifest is not text: save it as UTF-8")]
    Encoding,
    #[error("the manifest is neither YAML nor JSON: {0}")]
    Syntax(String),
}

/// A file's bytes. `-` is standard input.
pub fn load(file: &Path) -> Result<Vec<u8>, ManifestError> {
    let source: Box<dyn Read> = if file == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(file).map_err(ManifestError::Read)?)
    };
    let mut bytes = Vec::new();
    let mut limited = source.take(MAX_BYTES as u64 + 1);
    limited
        .read_to_end(&mut bytes)
        .map_err(ManifestError::Read)?;
    if bytes.len() > MAX_BYTES {
        return Err(ManifestError::TooLarge);
    }
    Ok(bytes)
}

/// Gives `take` each object, which has a `kind`. Returns a line for each problem with one of them.
pub fn read(
    bytes: &[u8],
    mut take: impl FnMut(Value) -> Result<(), Vec<String>>,
) -> Result<Vec<String>, ManifestError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(ManifestError::Encoding);
    }
    // A snippet of the file could show a Secret.
    let options = serde_saphyr::options! { with_snippet: false, legacy_octal_numbers: true };
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(&text, options)
        .map_err(|error| ManifestError::Syntax(one_line(&error.to_string(), MAX_PROBLEM_BYTES)))?;

    let mut problems = Vec::new();
    for (index, document) in documents.into_iter().enumerate() {
        for object in objects(document) {
            let subject = match (object["kind"].as_str(), object["metadata"]["name"].as_str()) {
                (Some(kind), Some(name)) => format!("{kind} {name}"),
                _ => format!("document {}", index + 1),
            };
            let found = if object["kind"].is_string() {
                take(object).err().unwrap_or_default()
            } else {
                vec!["is no Kubernetes object: it has no kind".to_owned()]
            };
            let line = |problem| one_line(&format!("{subject}: {problem}"), MAX_PROBLEM_BYTES);
            problems.extend(found.into_iter().map(line));
        }
    }
    Ok(problems)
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
