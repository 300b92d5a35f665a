//! What must hold for any manifest, spec and pod log. The targets in `e2e/fuzz` call these.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::api::Ironic;
use crate::linked::{self, Content, Contents, Role};
use crate::names::Names;
use crate::reconcile::build::{build, secrets};
use crate::reconcile::validate::validate;
use crate::render::{RenderError, render};
use crate::settings::Settings;
use crate::trouble::last_words;

static KNOWN_SPECS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let specs: BTreeMap<String, Value> =
        serde_saphyr::from_str(include_str!("../../testdata/valid.yaml")).unwrap();
    specs.into_values().collect()
});

/// Takes a Secret's value on one line, and then the log of a container that crashed.
pub fn pod_log(data: &[u8]) {
    const MARK: &str = "🔑";
    let text = String::from_utf8_lossy(data).replace(MARK, "");
    let (other, log) = text.split_once('\n').unwrap_or(("", &text));
    let known = last_words(&format!("{log}{MARK}{other}"), &[other.into(), MARK.into()]);
    let assigned = last_words(&format!("{log}password={MARK}{other}"), &[]);
    for shown in [known, assigned] {
        assert!(!shown.contains(MARK) && !shown.contains('\n'), "{shown}");
    }
}

/// Takes the file for `render`.
pub fn manifest(data: &[u8]) {
    match render(data, &settings(), false) {
        Ok(rendering) => {
            assert!(!rendering.objects.is_empty());
            for object in &rendering.objects {
                check_object(object);
                let printed = serde_saphyr::to_string(object).unwrap();
                let as_kubectl = serde_saphyr::options! { legacy_octal_numbers: true };
                let read: Value =
                    serde_saphyr::from_str_with_options(&printed, as_kubectl).unwrap();
                assert_eq!(read, *object, "after printing");
            }
        }
        Err(RenderError::Invalid(problems)) => {
            assert!(!problems.is_empty());
            for problem in problems {
                assert!(
                    !problem.contains(char::is_control),
                    "{problem:?} is not one line"
                );
            }
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

/// Takes lines that each change a spec, since random text is seldom one. A line of one byte merges
/// in that known spec. In a longer line, the first byte picks a field and the rest is its value.
pub fn spec(data: &[u8]) {
    let mut spec = json!({});
    for line in data.split(|&byte| byte == b'\n') {
        match line {
            [] => {}
            [known] => merge(
                &mut spec,
                &KNOWN_SPECS[usize::from(*known) % KNOWN_SPECS.len()],
            ),
            [field, value @ ..] => set(&mut spec, usize::from(*field), value),
        }
    }
    let metadata = json!({"name": "ironic", "namespace": "metal3", "uid": "1"});
    let object = json!({"metadata": metadata, "spec": spec});
    let Ok(ironic) = serde_json::from_value::<Ironic>(object) else {
        return;
    };
    let stored: Ironic = serde_json::from_value(json!(ironic)).unwrap();
    assert_eq!(json!(stored), json!(ironic), "after storing");

    let (contents, settings) = (contents(&ironic), settings());
    match validate(&ironic, &contents, None, &settings) {
        Ok(valid) => {
            let built = build(&valid, &contents, &settings);
            let objects = [
                json!(built.workload),
                json!(built.service),
                json!(built.networking_deployment),
                json!(built.networking_service),
                json!(built.jobs.as_ref().map(|jobs| &jobs.post)),
            ];
            objects
                .iter()
                .filter(|object| object.is_object())
                .for_each(check_object);
        }
        Err(violations) => {
            let stored = json!(ironic);
            assert!(!violations.0.is_empty());
            for violation in violations.0 {
                assert!(
                    stored
                        .get(violation.path.split('.').next().unwrap())
                        .is_some()
                );
                assert!(
                    !violation.to_string().contains(char::is_control),
                    "{violation:?}"
                );
            }
        }
    }
}

/// What the API server would refuse, though the spec passed.
fn check_object(object: &Value) {
    let name = object["metadata"]["name"].as_str().unwrap();
    assert!(
        object["kind"] == "Secret" || (1..=63).contains(&name.len()),
        "{name}"
    );

    let items = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
    };
    for port in items("/spec/ports") {
        assert!((1..=65535).contains(&port["port"].as_i64().unwrap()));
    }
    for (list, key) in [
        ("/spec/ports", "port"),
        ("/spec/ports", "name"),
        ("/spec/template/spec/containers", "name"),
        ("/spec/template/spec/initContainers", "name"),
        ("/spec/template/spec/volumes", "name"),
    ] {
        let distinct: BTreeSet<_> = items(list).map(|item| item[key].to_string()).collect();
        assert_eq!(
            distinct.len(),
            items(list).count(),
            "{list} repeats a {key}"
        );
    }
}

fn settings() -> Settings {
    Settings {
        feature_gates: vec!["HighAvailability=true,Overrides=true".parse().unwrap()],
        ..Default::default()
    }
}

fn contents(ironic: &Ironic) -> Contents {
    let links = linked::links(Names("ironic"), &ironic.spec).into_iter();
    let empty = links.map(|link| {
        (
            link.role,
            Content::new(link.kind, &link.name, &BTreeMap::new()),
        )
    });
    let api = Content::of_secret(&secrets::credentials(ironic));
    [(Role::Api, api)].into_iter().chain(empty).collect()
}

fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => base.clone_from(over),
    }
}

fn set(spec: &mut Value, index: usize, bytes: &[u8]) {
    let mut fields = leaves(spec);
    let Some(index) = index.checked_rem(fields.len()) else {
        return;
    };
    let text = String::from_utf8_lossy(bytes);
    match fields.swap_remove(index) {
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(number) => *number = text.trim().parse::<i64>().unwrap_or_default().into(),
        // So that a line can also empty a field.
        field => *field = text.trim_start_matches(' ').into(),
    }
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

#[cfg(test)]
mod tests;
