//! Settings of the pods that upstream's CRD has no field for, and that are therefore annotations.

use k8s_openapi::api::core::v1::{Affinity, LocalObjectReference};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::is_dns_name;
use crate::api::Ironic;
use crate::violations::{Violation, Violations};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Placement {
    pub pull_secrets: Option<Vec<LocalObjectReference>>,
    pub priority_class: Option<String>,
    pub affinity: Option<Affinity>,
}

pub fn check(ironic: &Ironic, found: &mut Violations) -> Placement {
    let mut placement = Placement::default();
    for (annotation, text) in ironic.annotations() {
        let (Some(setting), text) = (annotation.strip_prefix("ironic.quintet.dev/"), text.trim())
        else {
            continue;
        };
        let read = match setting {
            "restart-now" => Ok(()),
            _ if text.is_empty() => Ok(()),
            "image-pull-secrets" => {
                let names = text.split([',', ' ', '\n']).filter(|name| !name.is_empty());
                let secrets = names.map(|text| Ok(LocalObjectReference { name: name(text)? }));
                secrets
                    .collect::<Result<_, _>>()
                    .map(|all| placement.pull_secrets = Some(all))
            }
            "priority-class" => name(text).map(|name| placement.priority_class = Some(name)),
            "affinity" => affinity(text).map(|affinity| placement.affinity = Some(affinity)),
            _ => Err(
                "is none of image-pull-secrets, priority-class, affinity and restart-now".into(),
            ),
        };
        let path = format!("metadata.annotations[{}]", annotation.escape_debug());
        found
            .0
            .extend(read.err().map(|problem| Violation { path, problem }));
    }
    placement
}

fn name(text: &str) -> Result<String, String> {
    is_dns_name(text)
        .then(|| text.to_owned())
        .ok_or(format!("{text:?} is not a name"))
}

fn affinity(text: &str) -> Result<Affinity, String> {
    let given: Value =
        serde_saphyr::from_str(text).map_err(|_| "is neither YAML nor JSON".to_owned())?;
    let affinity = Affinity::deserialize(&given)
        .map_err(|error| format!("is not a pod's affinity: {error}"))?;
    match unknown_field(&given, &json!(affinity)) {
        Some(field) => Err(format!("has the unknown field {field}")),
        None => Ok(affinity),
    }
}

/// Finds a field of `given` that `kept` lacks, because Kubernetes' types silently drop unknown
/// fields.
fn unknown_field<'a>(given: &'a Value, kept: &Value) -> Option<&'a str> {
    match given {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .find_map(|(name, value)| {
                kept.get(name)
                    .map_or(Some(name.as_str()), |kept| unknown_field(value, kept))
            }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| unknown_field(item, &kept[index])),
        _ => None,
    }
}
