use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{children, contents, ironic, settings, specs};

fn paths(ironic: &Ironic, running: Option<&PodSpec>, settings: &Settings) -> BTreeSet<String> {
    let violations = validate(ironic, &contents(ironic), running, settings).err();
    let violations = violations.unwrap_or_default().0.into_iter();
    violations.map(|violation| violation.path).collect()
}

fn set<const N: usize>(paths: [&str; N]) -> BTreeSet<String> {
    paths.map(str::to_owned).into()
}

#[test]
fn valid_specs_pass() {
    for (name, spec) in specs() {
        assert_eq!(paths(&ironic(&spec), None, &settings()), set([]), "{name}");
    }
}

/// The comparison with upstream and the convergence tests are only as wide as these specs.
#[test]
fn the_valid_specs_set_every_field_that_upstream_has() {
    fn unset(schema: &Value, values: &[&Value], path: &str, found: &mut BTreeSet<String>) {
        let fields = schema["properties"].as_object().into_iter().flatten();
        // Kubernetes' own types, which have no descriptions here, are passed on as they are.
        for (name, field) in fields.filter(|(_, field)| field["description"].is_string()) {
            let path = format!("{path}.{name}");
            let given = values.iter().filter_map(|value| value.get(name));
            let given: Vec<_> = given
                .flat_map(|v| v.as_array().map_or(std::slice::from_ref(v), Vec::as_slice))
                .collect();
            unset(field.get("items").unwrap_or(field), &given, &path, found);
            found.extend(given.is_empty().then_some(path));
        }
    }
    let schema = json!(crate::crds()[0].spec.versions[0].schema);
    let (specs, mut found) = (specs(), BTreeSet::new());
    let specs: Vec<_> = specs.values().collect();
    unset(
        &schema["openAPIV3Schema"]["properties"]["spec"],
        &specs,
        "spec",
        &mut found,
    );
    assert_eq!(
        found,
        set([
            "spec.overrides.containerOverrideMode",
            "spec.overrides.tolerations"
        ])
    );
}

#[test]
fn invalid_specs_are_refused_at_exactly_the_faulty_fields() {
    #[derive(Deserialize)]
    struct Case {
        spec: Value,
        fields: Vec<String>,
    }
    let cases: BTreeMap<String, Case> =
        serde_saphyr::from_str(include_str!("../../testdata/invalid.yaml")).unwrap();
    for (name, case) in cases {
        let expected = case.fields.iter().map(|field| format!("spec.{field}"));
        let found = paths(&ironic(&case.spec), None, &settings());
        assert_eq!(found, expected.collect(), "{name}");
    }
}

#[test]
fn high_availability_needs_its_gate() {
    let found = paths(&ironic(&specs()["ha"]), None, &Settings::default());
    assert_eq!(found, set(["spec.highAvailability"]));
}

#[test]
fn a_name_must_suit_every_child() {
    let named = |name: &str, spec: &str| {
        let mut ironic = ironic(&specs()[spec]);
        ironic.metadata.name = Some(name.to_owned());
        paths(&ironic, None, &settings())
    };
    for (spec, longest) in [("empty", 55), ("database", 45), ("networking-service", 44)] {
        assert_eq!(named(&"a".repeat(longest), spec), set([]));
        assert_eq!(
            named(&"a".repeat(longest + 1), spec),
            set(["metadata.name"])
        );
    }
    for name in ["1st", "my.ironic", "Ironic"] {
        assert_eq!(named(name, "empty"), set(["metadata.name"]));
    }
}

#[test]
fn a_database_in_use_cannot_be_changed() {
    let before = children(&ironic(&specs()["database"])).workload;
    let running = before.template().unwrap().spec.as_ref();
    let change = |spec: &Value| paths(&ironic(spec), running, &settings());
    assert_eq!(change(&specs()["database"]), set([]));
    assert_eq!(change(&json!({})), set([]));

    let mut moved = specs()["database-tls"].clone();
    moved["database"]["host"] = json!("elsewhere");
    let expected = set(["spec.database.host", "spec.database.tlsCertificateName"]);
    assert_eq!(change(&moved), expected);
}
