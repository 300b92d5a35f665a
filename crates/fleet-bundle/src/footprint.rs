//! What a Bundle deploys, as far as that shows without rendering it.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use serde_json::Value;

use crate::limits::Budget;
use crate::{Error, json, yaml};

/// Marks for the objects of a Bundle, to tell when some of them move to another.
///
/// It errs towards finding a move: namespaces are ignored, and a template stands for whatever it
/// renders.
#[derive(Debug, Default)]
pub struct Footprint(HashSet<u64>);

impl Footprint {
    /// The footprint of a Bundle's spec, built or stored.
    pub fn of(spec: &Value, deadline: Instant) -> Result<Self, Error> {
        let budget = Budget::until(deadline);
        let mut marks = HashSet::new();
        let release = json::text(&spec["helm"], "releaseName");
        marks.extend((!release.is_empty()).then(|| mark(("release", release))));
        for file in json::items(spec, "resources") {
            let content = json::text(file, "content");
            let is_encoded = !json::text(file, "encoding").is_empty();
            if is_encoded || content.contains("{{") || content.contains("Generator:") {
                marks.insert(mark(content));
            }
            if !is_encoded {
                for document in content.split("\n---") {
                    marks.extend(object(document, &budget));
                    budget.check_time()?;
                }
            }
        }
        Ok(Self(marks))
    }

    /// What this one has and `other` lacks.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// Whether they have an object in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }
}

fn mark(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Stands for each `{{ ... }}`.
const TEMPLATED: &str = "TEMPLATED";

/// The kind and the name in a document, unless a template decides the name.
fn object(document: &str, budget: &Budget) -> Option<u64> {
    let object = yaml::parse(without_templates(document).as_bytes(), "", budget).ok()?;
    let kind = object.get("kind")?.data.as_text()?;
    let name = object.get("metadata")?.get("name")?.data.as_text()?;
    (!name.contains(TEMPLATED)).then(|| mark((kind, name)))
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
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    fn of(spec: &Value) -> Footprint {
        Footprint::of(spec, Instant::now() + Duration::from_mins(1)).unwrap()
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
