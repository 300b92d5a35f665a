//! A real Prometheus in a pod, set up as the Prometheus Operator would from the shipped objects.

use anyhow::{Result, ensure};
use e2e::kinds::{POD, ROLE, ROLE_BINDING};
use e2e::{Object, eventually};
use serde_json::{Value, json};

use crate::cluster::{Cluster, served_pod};

/// Starts it in the user's namespace, with the monitors and rules among `shipped`.
pub async fn start(cluster: &Cluster, shipped: &[Value]) -> Result<()> {
    let of_kind = |kind| shipped.iter().filter(move |object| object["kind"] == kind);
    let mut jobs = Vec::new();
    for monitor in of_kind("ServiceMonitor") {
        allow_discovery(cluster, monitor.text("/metadata/namespace")).await?;
        jobs.push(scrape_config(monitor));
    }
    let groups: Vec<_> = of_kind("PrometheusRule")
        .flat_map(|rule| rule.items("/spec/groups"))
        .collect();
    let config = json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["rules.json"],
        "scrape_configs": jobs,
    });
    let (config, rules) = (config.to_string(), json!({"groups": groups}).to_string());
    let files = [("config.json", &*config), ("rules.json", &*rules)];
    cluster.put_secret("prometheus", &files).await?;

    let pod = json!({
        "containers": [{
            "name": "prometheus",
            "image": "prometheus:test",
            "args": ["--config.file=/config/config.json", "--storage.tsdb.path=/data"],
            "volumeMounts": [
                {"name": "config", "mountPath": "/config"},
                {"name": "data", "mountPath": "/data"},
            ],
        }],
        "volumes": [
            {"name": "config", "secret": {"secretName": "prometheus"}},
            {"name": "data", "emptyDir": {}},
        ],
    });
    for object in served_pod("prometheus", 9090, pod) {
        cluster.apply(object).await?;
    }
    let ready = cluster.wait_condition(POD, "prometheus", "Ready", "True");
    ready.await.map(drop)
}

/// Waits until a query finds a series.
pub async fn wait_series(cluster: &Cluster, query: &str) -> Result<()> {
    let encoded: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
    let path = format!("api/v1/query?query={encoded}");
    eventually(query, async || {
        let answer = cluster.query(cluster.namespace(), "prometheus:http", &path);
        let answer = answer.await?;
        ensure!(!answer.items("/data/result").is_empty(), "{answer}");
        Ok(())
    })
    .await
}

fn scrape_config(monitor: &Value) -> Value {
    let spec = &monitor["spec"];
    let label = |name: &str| {
        let name = name.replace(['.', '/', '-'], "_");
        format!("__meta_kubernetes_service_label_{name}")
    };
    let keep = |source, value| json!({"action": "keep", "source_labels": [source], "regex": value});
    let selector = spec["selector"]["matchLabels"]
        .as_object()
        .into_iter()
        .flatten();
    let mut steps: Vec<_> = selector
        .map(|(name, value)| keep(label(name), value))
        .collect();
    let endpoint = &spec["endpoints"][0];
    steps.push(keep(
        "__meta_kubernetes_endpoint_port_name".to_owned(),
        &endpoint["port"],
    ));
    steps.push(json!({"source_labels": [label(spec.text("/jobLabel"))], "target_label": "job"}));
    json!({
        "job_name": format!("serviceMonitor/{}", monitor.name()),
        "honor_labels": endpoint["honorLabels"] == true,
        "kubernetes_sd_configs": [{
            "role": "endpoints",
            "namespaces": {"names": [monitor["metadata"]["namespace"]]},
        }],
        "relabel_configs": steps,
    })
}

async fn allow_discovery(cluster: &Cluster, namespace: &str) -> Result<()> {
    let metadata = json!({"name": "prometheus", "namespace": namespace});
    let resources = ["endpoints", "pods", "services"];
    cluster
        .apply(json!({
            "apiVersion": ROLE.api_version,
            "kind": ROLE.kind,
            "metadata": metadata,
            "rules": [{"apiGroups": [""], "resources": resources, "verbs": ["list", "watch"]}],
        }))
        .await?;
    cluster
        .apply(json!({
            "apiVersion": ROLE_BINDING.api_version,
            "kind": ROLE_BINDING.kind,
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "prometheus"},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace()}],
        }))
        .await
        .map(drop)
}
