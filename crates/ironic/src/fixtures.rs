//! What the unit tests share. The specs in `testdata/` also drive the cluster tests.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};

use crate::api::{Ironic, SourceKind};
use crate::linked::{self, Content, Contents, Role};
use crate::names::Names;
use crate::reconcile::build::{Children, build, secrets};
use crate::reconcile::validate::validate;
use crate::settings::Settings;

pub fn ironic(spec: &Value) -> Ironic {
    let metadata = json!({"name": "ironic", "namespace": "metal3", "uid": "1234"});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// Valid specs, by name.
pub fn specs() -> BTreeMap<String, Value> {
    serde_saphyr::from_str(include_str!("../testdata/valid.yaml")).unwrap()
}

pub fn settings() -> Settings {
    Settings {
        feature_gates: vec!["HighAvailability=true,Overrides=true".parse().unwrap()],
        ..Default::default()
    }
}

/// The linked objects as `testdata/linked.yaml` has them, and empty where it has not.
pub fn contents(ironic: &Ironic) -> Contents {
    let objects: Vec<Value> =
        serde_saphyr::from_str(include_str!("../testdata/linked.yaml")).unwrap();
    let mut contents = Contents::new();
    contents.insert(Role::Api, Content::of_secret(&secrets::credentials(ironic)));
    for link in linked::links(Names("ironic"), &ironic.spec) {
        let mut objects = objects.iter().cloned();
        let content = match objects.find(|object| object["metadata"]["name"] == link.name) {
            None => Content::new(link.kind, &link.name, &BTreeMap::new()),
            Some(object) if link.kind == SourceKind::Secret => {
                Content::of_secret(&serde_json::from_value::<Secret>(object).unwrap())
            }
            Some(object) => {
                Content::of_config_map(&serde_json::from_value::<ConfigMap>(object).unwrap())
            }
        };
        contents.insert(link.role, content);
    }
    contents
}

pub fn children(ironic: &Ironic) -> Children {
    children_with(ironic, &settings())
}

pub fn children_with(ironic: &Ironic, settings: &Settings) -> Children {
    let contents = contents(ironic);
    let valid = validate(ironic, &contents, None, settings).unwrap();
    build(&valid, &contents, settings)
}
