//! What a Bundle deploys, as far as that shows without rendering it.

use std::collections::HashMap;
use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};

use crate::budget::Budget;
use crate::content::Resource;
use crate::tree::{self, Reader};
use crate::warning::Warnings;
use crate::{Bounds, Deployed, Error, Kind, helm, limits, yaml};

/// Deleting an object of these kinds destroys data, which recreating the object does not restore.
const KINDS_WITH_DATA: [&str; 3] = ["PersistentVolumeClaim", "PersistentVolume", "Namespace"];

/// Hashes ("marks") that identify a Bundle's objects, to detect when objects move to another
/// Bundle. The mark of an object that holds data also records its kind.
///
/// It would rather report a move too many than miss one: namespaces are ignored, and a template
/// file is marked by its text, whatever it renders.
#[derive(Debug, Default)]
pub struct Footprint(HashMap<u64, Option<&'static str>>);

impl Footprint {
    /// The footprint of a Bundle's spec, built or stored.
    pub fn of(spec: &Deployed, bounds: Bounds) -> Result<Self, Error> {
        Budget::within(bounds, |budget| Self::read(spec, budget))
    }

    fn read(spec: &Deployed, budget: &Budget) -> Result<Self, Error> {
        let mut marks = HashMap::new();
        let release = &spec.helm.release_name;
        marks.extend((!release.is_empty()).then(|| (mark(&["release", release]), None)));
        for file in &spec.resources {
            let bytes = file.decode(limits::SETTINGS_FILE);
            let Some(content) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) else {
                marks.insert(mark(&[&file.content]), data_in_archive(file, budget));
                continue;
            };
            let mut data_in_file = None;
            for document in content.split("\n---") {
                let object = object(document, budget);
                let data = kind_with_data(document, object.as_ref());
                match object {
                    Some((kind, name)) => drop(marks.insert(mark(&[&kind, &name]), data)),
                    None => data_in_file = data_in_file.or(data),
                }
                budget.check_time()?;
            }
            if content.contains("{{") || content.contains("Generator:") {
                marks.insert(mark(&[&content]), data_in_file);
            }
        }
        Ok(Self(marks))
    }

    /// The marks that this footprint has and `other` lacks.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let own = self
            .0
            .iter()
            .filter(|(mark, _)| !other.0.contains_key(mark));
        Self(own.map(|(mark, data)| (*mark, *data)).collect())
    }

    /// Whether they have an object in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.keys().any(|mark| other.0.contains_key(mark))
    }

    /// Parses the text that `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let marks = text.split_whitespace().map(|entry| {
            let (mark, kind) = entry.split_once(':')?;
            let data = KINDS_WITH_DATA.into_iter().find(|known| *known == kind);
            Some((u64::from_str_radix(mark, 16).ok()?, data))
        });
        marks.collect::<Option<_>>().map(Self)
    }

    /// How many marks it has.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The kind of an object whose data would be lost if the Bundle's Helm release were
    /// uninstalled.
    pub fn data(&self) -> Option<&'static str> {
        self.data_shared_with(self)
    }

    /// Like `data`, but only among the objects that `other` has too.
    pub fn data_shared_with(&self, other: &Self) -> Option<&'static str> {
        let shared = self.0.iter().filter(|(mark, _)| other.0.contains_key(mark));
        shared.filter_map(|(_, data)| *data).min()
    }
}

/// Each mark in hex, with the kind if the object holds data. This text is stored in an annotation,
/// so its format must never change.
impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut marks: Vec<_> = self.0.iter().collect();
        marks.sort_unstable();
        let mut marks = marks.into_iter();
        marks.try_for_each(|(mark, data)| write!(f, "{mark:x}:{} ", data.unwrap_or_default()))
    }
}

fn kind_with_data(document: &str, object: Option<&(String, String)>) -> Option<&'static str> {
    let mut lines = document.lines();
    let kind = match object {
        Some((kind, _)) => kind,
        None => (lines
            .find_map(|line| line.strip_prefix("kind:"))?
            .split_whitespace()
            .next()?)
        .trim_matches(['"', '\'']),
    };
    // In a template with conditions, the `keep` annotation may not be rendered, so it is not relied
    // on.
    let is_certain = !["{{ if", "{{- if", "{{ with", "{{- with"]
        .iter()
        .any(|condition| document.contains(condition));
    let mut said = document.lines().filter_map(|line| {
        line.split('#')
            .next()?
            .split_once("helm.sh/resource-policy")
    });
    let is_kept =
        is_certain && said.any(|(_, value)| value.contains("keep") && !value.contains("{{"));
    KINDS_WITH_DATA
        .into_iter()
        .find(|known| *known == kind && !is_kept)
}

/// The kind of an object with data in a packaged chart, if the file is one.
fn data_in_archive(file: &Resource, budget: &Budget) -> Option<&'static str> {
    let (_scope, unreported) = (budget.scope(), Warnings::default());
    let archive = Some(file).filter(|file| helm::is_archive_name(&file.name))?;
    let archive = archive.decode(limits::SETTINGS_FILE)?;
    let chart = helm::unpack(&archive, "", "tgz", &file.name, budget).ok()??;
    let (reader, mut directories) = (
        Reader::new(&chart, budget, &unreported),
        vec![String::new()],
    );
    while let Some(directory) = directories.pop() {
        for (name, kind) in reader.list(&directory).ok()? {
            let path = tree::join(&directory, &name);
            if kind == Kind::Directory {
                directories.push(path);
                continue;
            }
            let content = reader.read(&path, limits::ARCHIVE).ok()?;
            let mut documents = str::from_utf8(&content).unwrap_or_default().split("\n---");
            if let Some(kind) = documents.find_map(|document| kind_with_data(document, None)) {
                return Some(kind);
            }
        }
    }
    None
}

fn mark(parts: &[&str]) -> u64 {
    let hash = digest(&SHA256, parts.join("\0").as_bytes());
    let start = hash.as_ref().iter().take(8);
    start.fold(0, |mark, byte| mark << 8 | u64::from(*byte))
}

/// Stands for each `{{ ... }}`.
const TEMPLATED: &str = "TEMPLATED";

/// The kind and the name in a document, unless a template decides the name.
fn object(document: &str, budget: &Budget) -> Option<(String, String)> {
    let _scope = budget.scope();
    let object = yaml::parse(without_templates(document).as_bytes(), "", budget).ok()?;
    let kind = object.get("kind")?.data.as_text()?;
    let name = object.get("metadata")?.get("name")?.data.as_text()?;
    (!name.contains(TEMPLATED)).then_some((kind, name))
}

/// Replaces each `{{ ... }}` with a placeholder, so that the document parses as YAML. A line that
/// starts with `{{` is dropped, since it is rarely valid YAML even then.
fn without_templates(document: &str) -> String {
    let mut plain = String::new();
    for mut line in document.lines() {
        if line.trim_start().starts_with("{{") {
            continue;
        }
        while let Some((before, opened)) = line.split_once("{{")
            && let Some((_, after)) = opened.split_once("}}")
        {
            plain.extend([before, TEMPLATED]);
            line = after;
        }
        plain.extend([line, "\n"]);
    }
    plain
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    fn of(spec: &Value) -> Footprint {
        Footprint::of(&Deployed::deserialize(spec).unwrap(), Bounds::generous()).unwrap()
    }

    fn overlap(one: &str, other: &str) -> bool {
        let file = |name, content| of(&json!({"resources": [{"name": name, "content": content}]}));
        file("a.yaml", one).overlaps(&file("b.yaml", other))
    }

    #[test]
    fn an_object_is_found_in_any_file_and_document() {
        let web = "kind: ConfigMap\nmetadata: {name: web}\n";
        for moved in [
            "kind: Secret\r\nmetadata: {name: web}\r\n---\r\nkind: ConfigMap\r\nmetadata:\r\n  name: web\r\n",
            "{{- if .Values.on }}\nkind: ConfigMap\nmetadata:\n  name: web\n  namespace: {{ .Release.Namespace }}\n{{- end }}",
            r#"{"kind": "ConfigMap", "metadata": {"name": "web"}}"#,
        ] {
            assert!(overlap(web, moved), "{moved}");
        }
        assert!(!overlap(web, "kind: Secret\nmetadata: {name: web}"));
        assert!(!overlap("replicas: 1", "replicas: 1"));
    }

    #[test]
    fn a_template_that_decides_the_name_matches_only_itself() {
        let template = "kind: Service\nmetadata:\n  name: {{ .Values.name }}\n";
        assert!(overlap(template, template));
        assert!(!overlap(template, &template.replace("Values", "Release")));
    }

    #[test]
    fn data_is_at_stake_unless_helm_keeps_the_object() {
        let data = |content: &str| of(&json!({"resources": [{"content": content}]})).data();
        for name in ["data", "{{ .Values.name }}"] {
            let claim = format!("kind: 'PersistentVolumeClaim'\nmetadata:\n  name: {name}\n");
            let keep = "  annotations: {helm.sh/resource-policy: keep}\n";
            for perhaps in [
                String::new(),
                format!("#{keep}"),
                format!("{{{{- if .Values.keep }}}}\n{keep}{{{{- end }}}}"),
            ] {
                assert_eq!(
                    data(&(claim.clone() + &perhaps)),
                    Some("PersistentVolumeClaim")
                );
            }
            assert_eq!(data(&(claim + keep)), None);
        }
        assert_eq!(data("kind: ConfigMap\nmetadata: {name: a}"), None);
    }

    #[test]
    fn its_stored_form_stays_the_same() {
        let stored = "30702f7e2b6b0f4d:Namespace ";
        let spec = json!({"resources": [{"content": "kind: Namespace\nmetadata: {name: a}"}]});
        assert_eq!(of(&spec).to_string(), stored);
        assert_eq!(
            Footprint::parse(stored)
                .unwrap()
                .data_shared_with(&of(&spec)),
            Some("Namespace")
        );
    }

    #[test]
    fn a_release_name_and_a_compressed_file_count_too() {
        for spec in [
            json!({"helm": {"releaseName": "web"}}),
            json!({"resources": [{"name": "a", "content": "H4sI", "encoding": "base64+gz"}]}),
        ] {
            assert!(of(&spec).overlaps(&of(&spec)));
            assert!(!of(&spec).without(&of(&spec)).overlaps(&of(&spec)));
        }
    }
}
