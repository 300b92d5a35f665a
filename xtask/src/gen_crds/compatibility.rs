//! Finds CRD changes that would reject or drop data stored under an earlier version.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use e2e::{Object, Revision, manifests, workspace_root};
use serde_json::Value;

use super::{entries, plain};
use crate::Selection;

/// Maps each intended break, as it is reported, to its reason.
const INTENDED: &str = "xtask/intended-breaks.yaml";
const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

#[derive(Debug, Default)]
struct Findings {
    breaks: Vec<String>,
    /// Whether a CEL rule refuses a stored object takes a person to say.
    rules: Vec<String>,
}

pub(super) async fn check(earlier: &str, ours: &[Value], selection: &Selection) -> Result<()> {
    let mut before = Vec::new();
    if Path::new(earlier).is_dir() {
        before = manifests::read_dir(Path::new(earlier))?;
    } else {
        let revision = Revision::unpack(earlier).await?;
        let dirs = selection
            .operators()
            .iter()
            .map(|operator| revision.path().join(format!("deploy/{operator}/crds")));
        for dir in dirs.filter(|dir| dir.exists()) {
            before.extend(manifests::read_dir(&dir)?);
        }
    }
    let (mut findings, mut compared) = (Findings::default(), 0);
    for old in &before {
        if let Some(new) = ours.iter().find(|new| new.name() == old.name()) {
            findings.compare_crds(old, new);
            compared += 1;
        } else {
            // Applying ours leaves it, and its objects, as they are.
            eprintln!("not one of ours: {}", old.name());
        }
    }
    ensure!(
        compared > 0 || ours.is_empty(),
        "{earlier} has none of our CRDs"
    );
    for rule in &findings.rules {
        eprintln!("to review: {rule}");
    }
    let intended = manifests::read_file(&workspace_root().join(INTENDED))?.pop();
    let intended: BTreeMap<String, String> = intended
        .map(serde_json::from_value)
        .transpose()?
        .unwrap_or_default();
    findings
        .breaks
        .retain(|found| intended.get(found).is_none_or(String::is_empty));
    ensure!(
        findings.breaks.is_empty(),
        "an object stored under {earlier} could be refused or lose a field; if that is intended, give the reason in {INTENDED}:\n{}",
        findings.breaks.join("\n")
    );
    eprintln!("==> {compared} CRDs take all that those of {earlier} took, but for {INTENDED}");
    Ok(())
}

impl Findings {
    fn compare_crds(&mut self, old: &Value, new: &Value) {
        let kind = old.text("/spec/names/kind");
        if old["spec"]["scope"] != new["spec"]["scope"] {
            self.breaks.push(format!("{kind} has another scope"));
        }
        for before in old.items("/spec/versions") {
            let path = format!("{kind} {}", before.text("/name"));
            let is_its = |version: &&Value| {
                version["name"] == before["name"]
                    && (version["served"] == true || before["served"] != true)
            };
            match new.items("/spec/versions").iter().find(is_its) {
                Some(after) => self.compare(
                    &format!("{path} "),
                    &before["schema"]["openAPIV3Schema"],
                    &after["schema"]["openAPIV3Schema"],
                ),
                None => self.breaks.push(format!("{path} is removed")),
            }
        }
    }

    fn compare(&mut self, path: &str, old: &Value, new: &Value) {
        let name = path.trim_end();
        self.breaks.extend(
            tightenings(old, new)
                .iter()
                .map(|what| format!("{name} {what}")),
        );
        let rules = "/x-kubernetes-validations";
        for check in new.items(rules) {
            if old
                .items(rules)
                .iter()
                .all(|known| known["rule"] != check["rule"])
            {
                self.rules.push(format!("{name}: {}", check.text("/rule")));
            }
        }
        let required = new
            .items("/required")
            .iter()
            .filter(|field| !old.items("/required").contains(field));
        for field in required
            .map(plain)
            .filter(|field| new["properties"][field]["default"].is_null())
        {
            self.breaks.push(format!("{path}.{field} is now required"));
        }
        for (field, before) in entries(old, "properties") {
            // The API server keeps these by itself.
            let is_implied =
                path.ends_with(' ') && ["apiVersion", "kind", "metadata"].contains(&field.as_str());
            match new["properties"]
                .get(field)
                .or(new.get("additionalProperties"))
            {
                Some(after) => self.compare(&format!("{path}.{field}"), before, after),
                None if is_implied
                    || (new[KEEPS_UNKNOWN] == true && old[KEEPS_UNKNOWN] != true) => {}
                None => self.breaks.push(format!("{path}.{field} is removed")),
            }
        }
        for (field, _) in entries(new, "properties") {
            if old[KEEPS_UNKNOWN] == true && old["properties"].get(field).is_none() {
                self.breaks.push(format!(
                    "{path}.{field} could hold anything, and now has a type"
                ));
            }
        }
        for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
            match (old.get(key), new.get(key)) {
                (Some(before), Some(after)) => {
                    self.compare(&format!("{path}{suffix}"), before, after);
                }
                (Some(_), None) if new[KEEPS_UNKNOWN] != true => {
                    self.breaks.push(format!("{path}{suffix} is removed"));
                }
                _ => {}
            }
        }
    }
}

/// What is narrower in `new`, not counting its fields.
fn tightenings(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    if old["default"] != new["default"] {
        found.push("has another default".into());
    }
    for key in [
        "type",
        "pattern",
        "format",
        "multipleOf",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "x-kubernetes-list-map-keys",
    ] {
        let is_wider = matches!(
            (old[key].as_str(), new[key].as_str()),
            (Some("int32"), Some("int64")) | (Some("integer"), Some("number"))
        );
        if !new[key].is_null() && old[key] != new[key] && !is_wider {
            found.push(format!("has another {key}"));
        }
    }
    if new["x-kubernetes-list-type"] == "set" && old["x-kubernetes-list-type"] != "set" {
        found.push("no longer takes an item twice".into());
    }
    if old[KEEPS_UNKNOWN] == true && new[KEEPS_UNKNOWN] != true {
        found.push("no longer keeps unknown fields".into());
    }
    let (choices, before) = (new.items("/enum"), old.items("/enum"));
    if !choices.is_empty()
        && (before.is_empty()
            || before
                .iter()
                .any(|choice| !choice.is_null() && !choices.contains(choice)))
    {
        found.push("has a narrower enum".into());
    }
    for measure in ["imum", "Length", "Items", "Properties"] {
        for (side, sign) in [("min", 1.0), ("max", -1.0)] {
            let key = format!("{side}{measure}");
            let bound = |schema: &Value| schema[&key].as_f64().map(|bound| sign * bound);
            if bound(new) > bound(old) {
                found.push(format!("has a narrower {key}"));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(field: &Value) -> Value {
        let schema = json!({"properties": {"spec": {"items": field}}});
        let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}});
        json!({"spec": {"names": {"kind": "Note"}, "scope": "Namespaced", "versions": [version]}})
    }

    fn compare(old: &Value, new: &Value) -> Findings {
        let mut findings = Findings::default();
        findings.compare_crds(old, new);
        findings
    }

    #[test]
    fn each_tightening_is_named_and_its_undoing_is_not() {
        for (wide, narrow, expected) in [
            (json!({"properties": {"a": {}}}), json!({}), ".a is removed"),
            (json!({}), json!({"required": ["a"]}), ".a is now required"),
            (
                json!({"type": "number"}),
                json!({"type": "integer"}),
                " has another type",
            ),
            (
                json!({"enum": [1, 2]}),
                json!({"enum": [1]}),
                " has a narrower enum",
            ),
            (json!({}), json!({"enum": [1]}), " has a narrower enum"),
            (
                json!({"minimum": -1}),
                json!({"minimum": 0}),
                " has a narrower minimum",
            ),
            (
                json!({}),
                json!({"maxLength": 9}),
                " has a narrower maxLength",
            ),
            (
                json!({"maxItems": 9}),
                json!({"maxItems": 8}),
                " has a narrower maxItems",
            ),
            (json!({}), json!({"pattern": "^a"}), " has another pattern"),
            (
                json!({KEEPS_UNKNOWN: true}),
                json!({}),
                " no longer keeps unknown fields",
            ),
        ] {
            let (wide, narrow) = (crd(&wide), crd(&narrow));
            assert_eq!(
                compare(&wide, &narrow).breaks,
                [format!("Note v1 .spec[]{expected}")]
            );
            assert_eq!(compare(&narrow, &wide).breaks, [""; 0]);
        }
    }

    #[test]
    fn fields_count_where_unknown_ones_are_kept_too() {
        let with = |field: &str| {
            crd(&json!({KEEPS_UNKNOWN: true, "properties": {field: {"type": "string"}}}))
        };
        assert_eq!(
            compare(&with("a"), &with("b")).breaks,
            [
                "Note v1 .spec[].a is removed",
                "Note v1 .spec[].b could hold anything, and now has a type"
            ]
        );
    }

    #[test]
    fn a_default_a_scope_and_a_version_must_stay() {
        let old = crd(&json!({"default": 1}));
        let mut new = crd(&json!({"default": 2}));
        new["spec"]["scope"] = json!("Cluster");
        assert_eq!(
            compare(&old, &new).breaks,
            [
                "Note has another scope",
                "Note v1 .spec[] has another default"
            ]
        );
        new["spec"]["versions"][0]["served"] = json!(false);
        assert_eq!(compare(&old, &new).breaks[1], "Note v1 is removed");
    }

    #[test]
    fn a_changed_rule_is_listed_and_breaks_nothing() {
        let with =
            |rule| crd(&json!({"x-kubernetes-validations": [{"rule": "kept"}, {"rule": rule}]}));
        let findings = compare(&with("self > 1"), &with("self > 2"));
        assert_eq!(findings.rules, ["Note v1 .spec[]: self > 2"]);
        assert!(findings.breaks.is_empty());
    }
}
