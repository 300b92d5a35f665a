//! `ironic-operator render`: the objects for a manifest, or its violations, with no cluster.

mod manifest;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use kube::ResourceExt;
use operator_core::manifest::{ManifestError, load};
use serde_json::{Value, json};

use self::manifest::Manifest;
use crate::api::{Ironic, SourceKind};
use crate::linked::{self, Content, Contents, Role};
use crate::names::Names;
use crate::reconcile::build::{self, Children, secrets};
use crate::reconcile::validate::{ignored_fields, validate};
use crate::settings::Settings;
use crate::violations::MAX_PROBLEM_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("the manifest has no object of kind Ironic")]
    NoIronic,
    #[error("the manifest is invalid:\n  {}", .0.join("\n  "))]
    Invalid(Vec<String>),
    #[error("cannot print the objects")]
    Print(#[source] io::Error),
}

#[derive(Debug, Default)]
pub struct Rendering {
    pub objects: Vec<Value>,
    /// What had to be assumed, and what has no effect.
    notes: Vec<String>,
}

/// Prints the objects as YAML, and the notes on standard error.
pub fn run(file: &Path, settings: &Settings, adopt_secrets: bool) -> Result<(), RenderError> {
    let rendering = render(&load(file)?, settings, adopt_secrets)?;
    match print(&rendering) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(RenderError::Print(error)),
        _ => Ok(()),
    }
}

fn print(rendering: &Rendering) -> io::Result<()> {
    for note in &rendering.notes {
        writeln!(io::stderr(), "note: {note}")?;
    }
    let mut stdout = io::stdout().lock();
    for object in &rendering.objects {
        let yaml = serde_saphyr::to_string(object).map_err(io::Error::other)?;
        write!(stdout, "---\n{yaml}")?;
    }
    stdout.flush()
}

pub fn render(
    bytes: &[u8],
    settings: &Settings,
    adopt_secrets: bool,
) -> Result<Rendering, RenderError> {
    let (manifest, mut problems) = Manifest::parse(bytes)?;
    let mut rendering = Rendering::default();
    for ironic in &manifest.ironics {
        let name = ironic.name_any().escape_debug().to_string();
        let mut contents = manifest
            .contents(ironic, adopt_secrets)
            .unwrap_or_else(|error| {
                problems.push(format!(
                    "Ironic {name}: {}",
                    error.to_string().escape_debug()
                ));
                Contents::new()
            });
        let installed = ironic
            .installed_version()
            .and_then(|text| text.parse().ok());
        let settings = &settings.keeping(installed);
        match validate(ironic, &contents, None, settings) {
            Ok(valid) => {
                let ignored = ignored_fields(&ironic.spec, &contents).into_iter();
                let notes = ignored
                    .map(|field| format!("Ironic {}: no effect: {field}", ironic.name_any()));
                rendering.notes.extend(notes);
                let faults = linked::faults(&ironic.spec, &contents)
                    .into_iter()
                    .chain(manifest.credentials_fault(ironic));
                problems.extend(faults.map(|fault| {
                    format!(
                        "Ironic {name}: {}",
                        operator_core::text::one_line(&fault, MAX_PROBLEM_BYTES)
                    )
                }));
                rendering.assume_the_rest(ironic, &mut contents);
                rendering.add(&build::build(&valid, &contents, settings));
            }
            Err(violations) => {
                let lines = violations.0.iter();
                problems.extend(lines.map(|violation| format!("Ironic {name}: {violation}")));
            }
        }
    }
    if !problems.is_empty() {
        return Err(RenderError::Invalid(problems));
    }
    if manifest.ironics.is_empty() {
        return Err(RenderError::NoIronic);
    }
    Ok(rendering)
}

impl Rendering {
    /// Adds the Secrets that the operator would create, and empty stand-ins for what the file
    /// lacks.
    fn assume_the_rest(&mut self, ironic: &Ironic, contents: &mut Contents) {
        if ironic.spec.api_credentials_name.is_empty() {
            let secret = secrets::credentials(ironic);
            contents.insert(Role::Api, Content::of_secret(&secret));
            self.notes.push(format!(
                "in a cluster, Secret {} has another suffix and a random password",
                secret.name_any()
            ));
            self.objects.push(json!(secret));
        }
        for link in linked::links(Names(&ironic.name_any()), &ironic.spec) {
            contents.entry(link.role).or_insert_with(|| {
                if link.field.is_none() {
                    let secret = secrets::switch_secret(ironic, &link);
                    self.objects.push(json!(secret));
                    return Content::of_secret(&secret);
                }
                self.notes.push(missing(link.kind, &link.name));
                Content::new(link.kind, &link.name, &BTreeMap::new())
            });
        }
    }

    /// In the order in which a reconcile writes them.
    fn add(&mut self, children: &Children) {
        let jobs = children.jobs.as_ref();
        let objects = [
            json!(children.networking_deployment),
            json!(children.networking_service),
            json!(jobs.map(|jobs| &jobs.pre)),
            json!(children.workload),
            json!(children.service),
            json!(children.ingress),
            json!(jobs.map(|jobs| &jobs.post)),
            json!(children.service_monitor),
        ];
        self.objects
            .extend(objects.into_iter().filter(Value::is_object));
    }
}

fn missing(kind: SourceKind, name: &str) -> String {
    let kind = kind.as_str();
    format!("{kind} {name} is not in the manifest, so it is taken to be empty")
}

#[cfg(test)]
mod tests;
