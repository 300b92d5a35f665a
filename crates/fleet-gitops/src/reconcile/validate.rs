//! What a spec must satisfy beyond its schema.

use std::time::Duration;

use operator_core::flags;

use crate::api::{GitRepoSpec, Text};
use crate::error::Error;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);
const PROTECTED_NAMESPACES: [&str; 5] = [
    "default",
    "fleet-local",
    "fleet-default",
    "cattle-fleet-system",
    "cattle-fleet-clusters-system",
];

/// Returns the time between lookups.
pub fn interval(spec: &GitRepoSpec) -> Result<Duration, Error> {
    if spec.repo.is_empty() {
        return Err(Error::NoRepo);
    }
    let interval = spec.polling_interval.non_empty().map(flags::duration);
    let interval = interval.transpose().map_err(Error::PollingInterval)?;
    Ok(interval
        .filter(|interval| !interval.is_zero())
        .unwrap_or(DEFAULT_INTERVAL))
}

pub fn doomed_namespace<'a>(spec: &'a GitRepoSpec, system_namespace: &str) -> Option<&'a str> {
    let name = spec.target_namespace.non_empty()?;
    // The name goes into a URL, and one with a slash in it would address some other object.
    let is_valid = flags::dns_label(name).is_ok();
    let is_protected = PROTECTED_NAMESPACES.contains(&name)
        || name.starts_with("kube-")
        || name == system_namespace;
    (spec.delete_namespace && !spec.keep_resources && is_valid && !is_protected).then_some(name)
}

/// The fields of the spec that are set but have no effect, each with the reason.
pub fn ignored_fields(
    spec: &GitRepoSpec,
    has_oci_storage: bool,
    system_namespace: &str,
) -> Vec<&'static str> {
    let is_set = |field: &Option<String>| field.non_empty().is_some();
    let fields = [
        (
            is_set(&spec.branch) && is_set(&spec.revision),
            "branch, because revision is set",
        ),
        (
            is_set(&spec.helm_secret_name) && is_set(&spec.helm_secret_name_for_paths),
            "helmSecretName, because helmSecretNameForPaths is set",
        ),
        (
            is_set(&spec.oci_registry_secret) && !has_oci_storage,
            "ociRegistrySecret, because the operator has OCI storage turned off",
        ),
        (
            is_set(&spec.polling_interval) && spec.disable_polling,
            "pollingInterval, because disablePolling is set",
        ),
        (
            spec.delete_namespace && doomed_namespace(spec, system_namespace).is_none(),
            "deleteNamespace, because it needs a targetNamespace that is not Kubernetes' or Fleet's own, and no keepResources",
        ),
    ];
    let ignored = fields.into_iter().filter(|(is_ignored, _)| *is_ignored);
    ignored.map(|(_, field)| field).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_without_effect_is_named() {
        let ignored = |mut spec: serde_json::Value, has_oci_storage| {
            spec["repo"] = "http://127.0.0.1/app.git".into();
            let spec = serde_json::from_value(spec).unwrap();
            ignored_fields(&spec, has_oci_storage, "fleet").concat()
        };
        for (field, spec) in [
            ("branch,", json!({"branch": "main", "revision": "v1"})),
            (
                "helmSecretName,",
                json!({"helmSecretName": "a", "helmSecretNameForPaths": "b"}),
            ),
            ("ociRegistrySecret,", json!({"ociRegistrySecret": "a"})),
            (
                "pollingInterval,",
                json!({"pollingInterval": "1m", "disablePolling": true}),
            ),
            ("deleteNamespace,", json!({"deleteNamespace": true})),
            (
                "deleteNamespace,",
                json!({"deleteNamespace": true, "targetNamespace": "fleet"}),
            ),
            (
                "deleteNamespace,",
                json!({"deleteNamespace": true, "targetNamespace": "a", "keepResources": true}),
            ),
        ] {
            assert!(ignored(spec.clone(), false).starts_with(field), "{spec}");
        }
        let effective = json!({
            "branch": "main", "helmSecretName": "a", "ociRegistrySecret": "a",
            "pollingInterval": "1m", "deleteNamespace": true, "targetNamespace": "a",
        });
        assert_eq!(ignored(effective, true), "");
    }

    #[test]
    fn an_interval_of_zero_is_the_default() {
        let seconds = |text: &str| {
            let spec = GitRepoSpec {
                repo: "http://127.0.0.1/app.git".into(),
                polling_interval: Some(text.into()),
                ..GitRepoSpec::default()
            };
            interval(&spec).map(|interval| interval.as_secs())
        };
        assert_eq!(seconds("0s").unwrap(), 15);
        assert_eq!(seconds("1h0m0s").unwrap(), 3600);
        let refusal = seconds("1d").unwrap_err().to_string();
        assert!(
            refusal.starts_with("invalid pollingInterval: expected"),
            "{refusal}"
        );
    }
}
