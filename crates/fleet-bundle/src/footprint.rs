//! What a Bundle deploys, as far as that shows without rendering it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::budget::Budget;
use crate::limits;
use crate::{Bounds, Deployed, Error, yaml};

/// Deleting an object of such a kind takes data with it, which making it again does not bring back.
const KINDS_WITH_DATA: [&str; 3] = ["PersistentVolumeClaim", "PersistentVolume", "Namespace"];

/// Marks for the objects of a Bundle, to tell when some of them move to another.
///
/// It errs towards finding a move: namespaces are ignored, and a template stands for whatever it
/// renders.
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
        marks.extend((!release.is_empty()).then(|| (mark(("release", release)), None)));
        for file in &spec.resources {
            let bytes = file.decode(limits::SETTINGS_FILE);
            let Some(content) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) else {
                marks.insert(mark(&file.content), None);
                continue;
            };
            let mut data_in_file = None;
            for document in content.split("\n---") {
                let object = object(document, budget);
                let data =
                    kind_with_data(document, object.as_ref()).filter(|_| !spec.keep_resources);
                match object {
                    Some(object) => drop(marks.insert(mark(object), data)),
                    None => data_in_file = data_in_file.or(data),
                }
                budget.check_time()?;
            }
            if content.contains("{{") || content.contains("Generator:") {
                marks.insert(mark(&content), data_in_file);
            }
        }
        Ok(Self(marks))
    }

    /// What this one has and `other` lacks.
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

    /// How many marks it has.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The kind of an object whose data would go with its release.
    pub fn data(&self) -> Option<&'static str> {
        self.data_shared_with(self)
    }

    /// The kind of an object that both have, and whose data would go with this one's release.
    pub fn data_shared_with(&self, other: &Self) -> Option<&'static str> {
        let shared = self.0.iter().filter(|(mark, _)| other.0.contains_key(mark));
        shared.filter_map(|(_, data)| *data).min()
    }
}

fn kind_with_data(document: &str, object: Option<&(String, String)>) -> Option<&'static str> {
    let mut lines = document.lines();
    let kind = match object {
        Some((kind, _)) => kind,
        None => lines.find_map(|line| line.strip_prefix("kind:"))?.trim(),
    };
    let is_kept = document.contains("helm.sh/resource-policy") && document.contains("keep");
    KINDS_WITH_DATA
        .into_iter()
        .find(|known| *known == kind && !is_kept)
}

fn mark(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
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

/// A line that starts with a template is left out, since it is rarely YAML without it.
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
        let data = |content: &str, keep: bool| {
            let spec = json!({"keepResources": keep, "resources": [{"content": content}]});
            of(&spec).data_shared_with(&of(&spec))
        };
        for name in ["data", "{{ .Values.name }}"] {
            let claim = format!("kind: PersistentVolumeClaim\nmetadata:\n  name: {name}\n");
            assert_eq!(data(&claim, false), Some("PersistentVolumeClaim"));
            assert_eq!(data(&claim, true), None);
            let kept = claim + "  annotations: {helm.sh/resource-policy: keep}";
            assert_eq!(data(&kept, false), None);
        }
        assert_eq!(data("kind: ConfigMap\nmetadata: {name: a}", false), None);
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
