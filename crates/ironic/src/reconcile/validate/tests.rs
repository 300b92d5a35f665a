use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{children, contents, ironic, settings, specs};

fn paths(ironic: &Ironic, running: Option<Running<'_>>, settings: &Settings) -> BTreeSet<String> {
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

/// The comparison with upstream and the convergence tests cover only the fields that these specs
/// set.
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
        serde_saphyr::from_str(include_str!("../../../testdata/invalid.yaml")).unwrap();
    for (name, case) in cases {
        let expected = case.fields.iter().map(|field| format!("spec.{field}"));
        let found = paths(&ironic(&case.spec), None, &settings());
        assert_eq!(found, expected.collect(), "{name}");
    }
}

#[test]
fn a_violation_is_one_line_whatever_it_repeats() {
    let ca = json!({"kind": "ConfigMap", "name": "a\nb", "key": "c"});
    let ironic = ironic(&json!({"tls": {"trustedCA": ca}}));
    let violations = validate(&ironic, &contents(&ironic), None, &settings()).unwrap_err();
    let message = violations.to_string();
    assert!(message.contains(r"ConfigMap a\nb has no key"), "{message}");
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
fn a_name_that_can_be_installed_stays_valid_afterwards() {
    let mut spec = specs()["database"].clone();
    spec["version"] = "latest".into();
    for installed in ["", "latest"] {
        let named = |length| {
            let mut ironic = ironic(&spec);
            ironic.metadata.name = Some("a".repeat(length));
            ironic.status = serde_json::from_value(json!({"installedVersion": installed})).unwrap();
            paths(&ironic, None, &settings())
        };
        assert_eq!([named(41), named(42)], [set([]), set(["metadata.name"])]);
    }
}

fn paths_of_change(from: &Value, to: &Value) -> BTreeSet<String> {
    paths_with(from, to, &settings())
}

fn paths_with(from: &Value, to: &Value, settings: &Settings) -> BTreeSet<String> {
    let before = children(&ironic(from)).workload;
    let labels = serde_json::from_value(json!(before)["metadata"]["labels"].take()).unwrap();
    let running = Running {
        pod: before.template().unwrap().spec.as_ref().unwrap(),
        labels: &labels,
    };
    paths(&ironic(to), Some(running), settings)
}

#[test]
fn a_database_in_use_cannot_be_changed() {
    let change = |spec: &Value| paths_of_change(&specs()["database"], spec);
    assert_eq!(change(&specs()["database"]), set([]));
    assert_eq!(change(&json!({})), set([]));

    let mut moved = specs()["database-tls"].clone();
    moved["database"]["host"] = json!("elsewhere");
    let expected = set(["spec.database.host", "spec.database.tlsCertificateName"]);
    assert_eq!(change(&moved), expected);
}

#[test]
fn removing_an_override_is_no_change_of_database() {
    let mut plain = specs()["database"].clone();
    let mut overridden = plain.clone();
    overridden["overrides"] = json!({
        "containerOverrideMode": "merge",
        "containers": [{"name": "ironic", "env": [{"name": "MARIADB_HOST", "value": "proxy"}]}],
        "volumes": [{"name": "auth-mariadb", "secret": {"secretName": "other"}}],
    });
    assert_eq!(paths_of_change(&plain, &overridden), set([]));
    assert_eq!(paths_of_change(&overridden, &plain), set([]));

    plain["database"]["name"] = json!("another");
    assert_eq!(
        paths_of_change(&overridden, &plain),
        set(["spec.database.name"])
    );
}

#[test]
fn the_exporter_may_have_a_port_that_the_service_leaves_free() {
    for (port, certificate) in [(443, ""), (8443, ""), (80, "tls"), (8080, "tls")] {
        let spec = json!({
            "networking": {"prometheusExporterPort": port},
            "prometheusExporter": {"enabled": true},
            "tls": {"certificateName": certificate},
        });
        assert_eq!(paths(&ironic(&spec), None, &settings()), set([]), "{port}");
    }
}

#[test]
fn with_the_gate_off_overrides_can_only_stay_or_go() {
    let running = &specs()["override-containers"];
    let refused = |to: &Value| paths_with(running, to, &Settings::default());
    let mut spec = running.clone();
    spec["version"] = json!("37.0");
    spec["overrides"]["labels"] = json!({"team": "metal"});
    assert_eq!(refused(&spec), set([]));
    spec["overrides"]["initContainers"] = json!([]);
    assert_eq!(refused(&spec), set([]));

    spec["overrides"]["containers"][1]["securityContext"] = json!({"privileged": true});
    spec["overrides"]["volumes"][0] = json!({"name": "extra", "hostPath": {"path": "/"}});
    let expected = set(["spec.overrides.containers", "spec.overrides.volumes"]);
    assert_eq!(refused(&spec), expected);
    assert_eq!(paths(&ironic(&spec), None, &Settings::default()), expected);

    let mut moved = running.clone();
    moved["overrides"]["initContainers"] = running["overrides"]["containers"].clone();
    assert_eq!(refused(&moved), set(["spec.overrides.initContainers"]));
}

#[test]
fn a_database_is_the_same_however_its_pod_spells_it_and_a_line_break_can_be_corrected() {
    let mut spec = specs()["database"].clone();
    spec["database"]["name"] = json!("a$$b\n");
    let workload = children(&ironic(&spec)).workload;
    let pod = json!(workload.template().unwrap().spec).to_string();
    for (in_use, expected) in [
        ("a$$$$b", set([])),
        (r"a$$b\n", set([])),
        (r"a\nb", set([])),
        ("ab", set(["spec.database.name"])),
    ] {
        let running = Running {
            pod: &serde_json::from_str(&pod.replace("a$$$$b", in_use)).unwrap(),
            labels: &BTreeMap::new(),
        };
        assert_eq!(paths(&ironic(&spec), Some(running), &settings()), expected);
    }
}
