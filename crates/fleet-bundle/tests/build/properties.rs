//! Generated fleet.yaml and `.fleetignore` files, against simple models of them.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{configured, file_names};

/// Tries every way for a `*` to match. `[ab]` and `[^a]` are the only classes.
fn matches(pattern: &str, name: &str) -> bool {
    let after = |token| pattern.strip_prefix(token);
    let one = |rest, accepts: &dyn Fn(char) -> bool| {
        name.strip_prefix(accepts)
            .is_some_and(|name| matches(rest, name))
    };
    if let Some(rest) = after("*") {
        matches(rest, name) || one(pattern, &|_| true)
    } else if let Some(rest) = after("?") {
        one(rest, &|_| true)
    } else if let Some(rest) = after("[ab]") {
        one(rest, &|c| c == 'a' || c == 'b')
    } else if let Some(rest) = after("[^a]") {
        one(rest, &|c| c != 'a')
    } else {
        let mut chars = after("\\").unwrap_or(pattern).chars();
        match chars.next() {
            Some(literal) => one(chars.as_str(), &|c| c == literal),
            None => name.is_empty(),
        }
    }
}

/// Helm values, with strings that YAML would take for something else.
fn values() -> impl Strategy<Value = Value> {
    let text = "yes|~|010|1e3|<<|[-a:#&*'\" é\n]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(3, 20, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..4).prop_map(|map| json!(map)),
        ]
    });
    prop::collection::btree_map(text, value, 1..4).prop_map(|map| json!(map))
}

/// Block style, to follow a key or a dash.
fn block(value: &Value, depth: usize) -> String {
    let entry = |start: String, inner| {
        format!("\n{}{start}{}", "  ".repeat(depth), block(inner, depth + 1))
    };
    let entries: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|item| entry("-".into(), item)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| entry(format!("{}:", json!(key)), field))
            .collect(),
        _ => Vec::new(),
    };
    if entries.is_empty() {
        format!(" {value} # note")
    } else {
        entries.concat()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_file_is_left_out_exactly_if_a_rule_matches_a_name_on_its_path(
        patterns in prop::collection::vec(r"(a|b|é|\*|\?|\\\*|\[ab\]|\[\^a\]){1,4}", 0..3),
        directory in "[ab]{1,2}",
        paths in prop::collection::btree_set("([ab]{1,2}/){0,2}[abé*]{3}", 1..12),
    ) {
        let rules = format!("# *\n{directory}/*\n\n{} \r\n", patterns.join("\n"));
        let is_kept = |path: &&str| {
            let is_named = |name| patterns.iter().any(|pattern| matches(pattern, name));
            !path.split('/').any(|name| name == directory || is_named(name))
        };
        let expected: BTreeSet<_> = paths.iter().map(String::as_str).filter(is_kept).collect();

        let repo = configured("").file("in/.fleetignore", rules);
        let bundle = paths
            .iter()
            .fold(repo, |repo, path| repo.file(&format!("in/{path}"), "").file(&format!("inn/{path}"), ""))
            .bundle();
        let below = |start| -> BTreeSet<_> {
            file_names(&bundle).into_iter().filter_map(|name| name.strip_prefix(start)).collect()
        };
        prop_assert_eq!(below("in/"), expected);
        prop_assert_eq!(below("inn/").len(), paths.len());
    }

    #[test]
    fn settings_and_values_arrive_as_written_in_either_style(
        values in values(),
        namespace in "[a-z]{1,5}",
        timeout in 1_u32..,
        labels in prop::collection::btree_map("[a-z]{1,3}", "[a-zA-Z0-9]{0,3}", 0..3),
    ) {
        let settings = json!({
            "defaultNamespace": namespace,
            "labels": labels,
            "helm": {"timeoutSeconds": timeout, "values": values},
            "unknown": values,
        });
        let bundle = configured(&block(&settings, 0)).bundle();
        let stored: Value = serde_json::from_str(&bundle.values["values.yaml"]).unwrap();
        prop_assert_eq!(stored, values);
        prop_assert_eq!(&bundle.spec["defaultNamespace"], &json!(namespace));
        prop_assert_eq!(&bundle.spec["helm"], &json!({"timeoutSeconds": timeout}));
        prop_assert!(labels.iter().all(|(key, value)| bundle.labels[key] == *value));
        prop_assert!(bundle.spec.get("unknown").is_none());
        prop_assert!(configured(&settings.to_string()).bundle() == bundle);
    }
}
