//! Compares a wanted pod template with a live one, and merges them where server-side apply cannot.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use operator_core::objects::Kind;
use serde::Serialize;
use serde_json::{Value, json};

use crate::pods;

/// A Deployment or a DaemonSet.
pub trait RunsPods: Kind + Serialize {
    fn template(&self) -> Option<&PodTemplateSpec>;
    fn template_mut(&mut self) -> &mut PodTemplateSpec;

    /// Whether at least one of its pods is available.
    fn is_up(&self) -> bool;
    /// Copies the replica count and the update strategy. Neither restarts a pod.
    fn scale_like(&mut self, _wanted: &Self) {}
}

impl RunsPods for Deployment {
    fn is_up(&self) -> bool {
        self.status
            .as_ref()
            .and_then(|status| status.available_replicas)
            > Some(0)
    }

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.template)
    }

    fn template_mut(&mut self) -> &mut PodTemplateSpec {
        &mut self.spec.get_or_insert_default().template
    }

    fn scale_like(&mut self, wanted: &Self) {
        if let (Some(live), Some(wanted)) = (&mut self.spec, &wanted.spec) {
            live.replicas = wanted.replicas.or(live.replicas);
            live.strategy = wanted.strategy.clone().or(live.strategy.take());
        }
    }
}

impl RunsPods for DaemonSet {
    fn is_up(&self) -> bool {
        self.status
            .as_ref()
            .and_then(|status| status.number_available)
            > Some(0)
    }

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.template)
    }

    fn template_mut(&mut self) -> &mut PodTemplateSpec {
        &mut self.spec.get_or_insert_default().template
    }
}

/// `extraConfig` may repeat a variable, which Kubernetes allows but server-side apply refuses.
pub fn repeats_a_variable(template: &PodTemplateSpec) -> bool {
    let containers = template.spec.iter().flat_map(pods::all_containers);
    containers.filter_map(|c| c.env.as_ref()).any(|env| {
        let mut names = std::collections::BTreeSet::new();
        !env.iter().all(|variable| names.insert(&variable.name))
    })
}

/// The parts of a template that other writers own, as sets from `managedFields`.
#[derive(Default)]
pub struct Foreign<'a>(Vec<&'a Value>);

impl<'a> Foreign<'a> {
    /// `sets` are those of the whole workload.
    pub fn new(sets: &'a [Value]) -> Self {
        Self(sets.iter().collect()).field("spec").field("template")
    }

    fn field(&self, name: &str) -> Self {
        self.below(&format!("f:{name}"))
    }

    fn item(&self, item: &Value) -> Self {
        self.below(&format!("k:{}", json!({"name": item["name"]})))
    }

    fn below(&self, step: &str) -> Self {
        Self(self.0.iter().filter_map(|set| set.get(step)).collect())
    }

    fn exists(&self) -> bool {
        !self.0.is_empty()
    }
}

/// The paths at which writing `wanted` would change `live`, and so restart its pods.
pub fn differences(
    wanted: &PodTemplateSpec,
    live: &PodTemplateSpec,
    foreign: &Foreign<'_>,
) -> Vec<String> {
    let mut paths = Vec::new();
    compare(&json!(wanted), &json!(live), foreign, "", &mut paths);
    paths
}

const ZERO_IS_UNSET: [&str; 6] = [
    ".readOnly",
    ".stdin",
    ".stdinOnce",
    ".tty",
    ".hostPort",
    ".initialDelaySeconds",
];

fn compare(
    wanted: &Value,
    live: &Value,
    foreign: &Foreign<'_>,
    path: &str,
    paths: &mut Vec<String>,
) {
    match (wanted, live) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let path = |name: &str| match path {
                "" => name.to_owned(),
                _ => format!("{path}.{name}"),
            };
            for (name, value) in ours {
                compare(value, &live[name], &foreign.field(name), &path(name), paths);
            }
            let extra = theirs.iter().filter(|(name, _)| !ours.contains_key(*name));
            let removed = extra
                .filter(|(name, value)| !foreign.field(name).exists() && !is_default(name, value));
            paths.extend(removed.map(|(name, _)| path(name)));
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                let name = ours["name"]
                    .as_str()
                    .map_or_else(|| index.to_string(), str::to_owned);
                compare(
                    ours,
                    theirs,
                    &foreign.item(ours),
                    &format!("{path}[{name}]"),
                    paths,
                );
            }
        }
        // Go does not store an empty string or list.
        (_, Value::Null) if *wanted == "" || *wanted == json!([]) => {}
        // Nor does it store `false` or 0 in these fields, which are not pointers in its types.
        (_, Value::Null)
            if (*wanted == false || *wanted == 0)
                && ZERO_IS_UNSET.iter().any(|field| path.ends_with(field)) => {}
        _ if wanted == live => {}
        _ => paths.push(path.to_owned()),
    }
}

/// Whether the API server would put this value back if we left it out.
fn is_default(field: &str, value: &Value) -> bool {
    match field {
        "resources" | "securityContext" => *value == json!({}),
        "apiVersion" => value == "v1",
        "defaultMode" => value == 0o644,
        "dnsPolicy" => value == "ClusterFirst",
        "failureThreshold" => value == 3,
        "periodSeconds" => value == 10,
        "protocol" => value == "TCP",
        "restartPolicy" => value == "Always",
        "schedulerName" => value == "default-scheduler",
        "scheme" => value == "HTTP",
        "successThreshold" | "timeoutSeconds" => value == 1,
        "terminationGracePeriodSeconds" => value == 30,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        _ => false,
    }
}

/// `wanted`, plus the fields that other writers have added to `live`.
pub fn merged(
    wanted: &PodTemplateSpec,
    live: &PodTemplateSpec,
    foreign: &Foreign<'_>,
) -> PodTemplateSpec {
    let mut merged = json!(wanted);
    keep_foreign(&mut merged, &json!(live), foreign);
    serde_json::from_value(merged).unwrap_or_else(|_| wanted.clone())
}

fn keep_foreign(wanted: &mut Value, live: &Value, foreign: &Foreign<'_>) {
    match (wanted, live) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for (name, value) in theirs {
                let foreign = foreign.field(name);
                if let Some(ours) = ours.get_mut(name) {
                    keep_foreign(ours, value, &foreign);
                } else if foreign.exists() {
                    ours.insert(name.clone(), value.clone());
                }
            }
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            for item in ours {
                if let Some(live) = theirs.iter().find(|live| live["name"] == item["name"]) {
                    keep_foreign(item, live, &foreign.item(live));
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(annotations: &Value, container: &Value) -> PodTemplateSpec {
        let template =
            json!({"metadata": {"annotations": annotations}, "spec": {"containers": [container]}});
        serde_json::from_value(template).unwrap()
    }

    fn wanted() -> PodTemplateSpec {
        template(&json!({"ours": "2"}), &json!({"name": "a", "image": "a:1"}))
    }

    fn live() -> PodTemplateSpec {
        let container = json!({
            "name": "a", "image": "a:1", "args": ["stale"], "workingDir": "/theirs",
            "resources": {}, "terminationMessagePolicy": "File",
        });
        template(&json!({"ours": "1", "restartedAt": "noon"}), &container)
    }

    fn others() -> [Value; 1] {
        [json!({"f:spec": {"f:template": {
            "f:metadata": {"f:annotations": {"f:restartedAt": {}}},
            "f:spec": {"f:containers": {"k:{\"name\":\"a\"}": {"f:workingDir": {}}}},
        }}})]
    }

    #[test]
    fn defaults_and_other_writers_fields_are_no_difference() {
        let found = differences(&wanted(), &live(), &Foreign::new(&others()));
        assert_eq!(
            found,
            ["metadata.annotations.ours", "spec.containers[a].args"]
        );
    }

    #[test]
    fn merging_keeps_only_what_other_writers_own() {
        let expected = template(
            &json!({"ours": "2", "restartedAt": "noon"}),
            &json!({"name": "a", "image": "a:1", "workingDir": "/theirs"}),
        );
        assert_eq!(
            merged(&wanted(), &live(), &Foreign::new(&others())),
            expected
        );
    }
}
