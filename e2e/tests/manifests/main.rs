//! The kustomize components, the overlays and the Helm chart under `deploy/`.

mod alerts;
mod chart;
mod chart_options;
mod cluster;
mod installing;
mod kustomize;
mod manual;
mod removal;
mod schemas;

use std::collections::BTreeMap;

use e2e::Object;
use serde_json::Value;

const COMPONENTS: [&str; 4] = ["high-availability", "otlp", "monitoring", "network-policy"];

/// Objects by kind, namespace and name, none of which may come twice.
fn by_identity(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    for object in objects {
        let (kind, namespace) = (object.text("/kind"), object.text("/metadata/namespace"));
        let identity = format!("{kind} {namespace}/{}", object.name());
        assert!(!found.contains_key(&identity), "{identity} comes twice");
        found.insert(identity, object);
    }
    found
}

/// The one object of this kind.
fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let mut found = objects.iter().filter(|object| object["kind"] == kind);
    let (first, second) = (found.next(), found.next());
    assert!(
        first.is_some() && second.is_none(),
        "not exactly one {kind}"
    );
    first.unwrap_or(&Value::Null)
}
