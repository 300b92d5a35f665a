use std::sync::Arc;

use serde_json::{Value, json};

use super::aggregate::aggregate;
use super::deployment::{Deployment, Reports, State};
use crate::api::{Bundle, BundleDeployment, Condition, Rollout, keys};

/// A ready deployment of version `v1`, with `status` laid over it. Its UID sorts as its name does.
fn deployment(name: &str, cluster: &str, status: &Value) -> BundleDeployment {
    let mut object = json!({
        "metadata": {
            "name": name,
            "uid": format!("{name}-{cluster}"),
            "labels": {keys::CLUSTER_NAMESPACE: "fleet", keys::CLUSTER: cluster},
        },
        "spec": {"deploymentID": "v1", "stagedDeploymentID": "v1"},
        "status": {"appliedDeploymentID": "v1", "ready": true, "nonModified": true},
    });
    for (field, value) in status.as_object().unwrap() {
        object["status"][field] = value.clone();
    }
    serde_json::from_value(object).unwrap()
}

fn resource(api_version: &str, kind: &str, name: &str, more: &Value) -> Value {
    let mut resource = more.clone();
    resource["apiVersion"] = json!(api_version);
    resource["kind"] = json!(kind);
    resource["namespace"] = json!("shop");
    resource["name"] = json!(name);
    resource
}

fn config_map(name: &str) -> Value {
    resource("v1", "ConfigMap", name, &json!({}))
}

fn condition(type_: &str, status: &str, message: &str) -> Value {
    json!({"type": type_, "status": status, "message": message})
}

fn sum_up(deployments: &[BundleDeployment]) -> (Rollout, Condition) {
    let cached: Vec<Deployment> = deployments.iter().cloned().map(Into::into).collect();
    aggregate(Vec::new(), cached.iter().collect())
}

#[test]
fn a_deployments_state_is_its_first_fault() {
    let failed = [condition("Deployed", "False", "no such chart")];
    for (status, staged, state) in [
        (
            json!({"appliedDeploymentID": "v0", "conditions": failed}),
            "v2",
            State::ErrApplied,
        ),
        (
            json!({"appliedDeploymentID": null, "ready": false}),
            "v2",
            State::WaitApplied,
        ),
        (
            json!({"ready": false, "nonModified": false}),
            "v2",
            State::NotReady,
        ),
        (json!({"nonModified": false}), "v2", State::OutOfSync),
        (json!({"nonModified": false}), "v1", State::Modified),
        (json!({"conditions": failed}), "v1", State::Ready),
    ] {
        let mut object = deployment("web", "one", &status);
        object.spec.staged_deployment_id = Some(staged.into());
        assert_eq!(Deployment::from(object).report.state, state, "{status}");
    }
}

#[test]
fn an_installation_message_counts_only_for_the_applied_version() {
    let conditions = [
        condition("Monitored", "False", "monitored"),
        condition("Installed", "False", "installed"),
    ];
    for (applied, message) in [("v1", "installed"), ("v0", "monitored")] {
        let object = deployment(
            "web",
            "one",
            &json!({"appliedDeploymentID": applied, "conditions": conditions}),
        );
        assert_eq!(Deployment::from(object).report.message, message);
    }
}

#[test]
fn nothing_deployed_is_ready() {
    let (rollout, ready) = sum_up(&[]);
    assert_eq!(ready, Condition::new("Ready", true));
    assert_eq!(rollout.display.ready_bundle_deployments, "0/0");
    assert_eq!(rollout.desired_ready_clusters, Some(0));
}

#[test]
fn a_mixed_fleet() {
    let web = |more| resource("apps/v1", "Deployment", "web", &more);
    let counts = |ready| json!({"desiredReady": 2, "ready": ready, "notReady": 2 - ready});
    let all = [web(json!({})), config_map("settings")];
    let updating = json!({"summary": {"state": "updating", "transitioning": true, "message": ["0/1", "pulling"]}});
    let (rollout, ready) = sum_up(&[
        deployment(
            "web",
            "a",
            &json!({"resources": all, "resourceCounts": counts(2)}),
        ),
        deployment(
            "web",
            "b",
            &json!({
                "ready": false, "resources": all, "resourceCounts": counts(1), "nonReadyStatus": [web(updating)],
            }),
        ),
        deployment(
            "web",
            "c",
            &json!({
                "nonModified": false, "incompleteState": true, "resources": all,
                "conditions": [condition("Monitored", "True", "drifted")],
                "modifiedStatus": [
                    web(json!({"patch": "{\"spec\":{}}"})),
                    resource("v1", "Secret", "old", &json!({"delete": true})),
                    resource("v1", "Service", "web", &json!({"missing": true, "exist": true})),
                ],
            }),
        ),
    ]);
    assert_eq!(
        ready.message,
        "Modified(1) [Bundle web: drifted]; NotReady(1) [Bundle web]; \
         deployment.apps shop/web [progressing] 0/1, pulling; deployment.apps shop/web modified {\"spec\":{}}; \
         secret.v1 shop/old extra; service.v1 shop/web is not owned by us"
    );
    insta::assert_snapshot!(serde_saphyr::to_string(&rollout).unwrap());
}

#[test]
fn the_first_of_the_worst_deployments_is_displayed() {
    let waiting = |name| {
        let conditions = [condition("Deployed", "True", name)];
        deployment(
            name,
            "one",
            &json!({"appliedDeploymentID": "v0", "conditions": conditions}),
        )
    };
    let deployments = [
        waiting("c"),
        deployment("a", "one", &json!({"ready": false})),
        waiting("b"),
    ];
    let display = sum_up(&deployments).0.display;
    assert_eq!(
        (&*display.state, &*display.message, display.error),
        ("WaitApplied", "b", true)
    );
}

#[test]
fn a_state_is_named_even_if_ten_other_deployments_come_first() {
    let mut deployments: Vec<_> = (0..10)
        .map(|index| deployment("a", &index.to_string(), &json!({"ready": false})))
        .collect();
    deployments.push(deployment("z", "0", &json!({"nonModified": false})));
    let (rollout, ready) = sum_up(&deployments);
    assert_eq!(
        rollout.summary.unwrap().non_ready_resources.unwrap().len(),
        10
    );
    assert_eq!(
        ready.message,
        "Modified(1) [Bundle z]; NotReady(10) [Bundle a]"
    );
}

#[test]
fn a_bundle_that_is_not_ready_supplies_the_condition() {
    let bundle = |uid: &str, status: &str| -> Bundle {
        let conditions =
            [json!({"type": "Ready", "status": status, "reason": "Error", "message": uid})];
        let bundle =
            json!({"metadata": {"uid": uid}, "spec": {}, "status": {"conditions": conditions}});
        serde_json::from_value(bundle).unwrap()
    };
    let bundles = [
        bundle("3", "False"),
        bundle("1", "True"),
        bundle("2", "False"),
    ];
    let (_, ready) = aggregate(bundles.iter().collect(), Vec::new());
    assert_eq!(ready, Condition::unless("Ready", Some("2")));
}

#[test]
fn fifty_bundles_on_two_thousand_clusters_fit_with_exact_counts() {
    let mut deployments = Vec::new();
    for bundle in (0..50).map(|index| format!("bundle-{index}")) {
        let status = json!({"resources": [config_map(&bundle)], "resourceCounts": {"desiredReady": 1, "ready": 1}});
        let mut object = deployment(&bundle, "", &status);
        for cluster in 0..2000 {
            let labels = object.metadata.labels.get_or_insert_default();
            labels.insert(
                keys::CLUSTER.into(),
                format!("downstream-cluster-{cluster}"),
            );
            deployments.push(object.clone());
        }
    }
    let (rollout, _) = sum_up(&deployments);

    assert!(serde_json::to_vec(&rollout).unwrap().len() < 1 << 20);
    assert_eq!(rollout.display.ready_bundle_deployments, "100000/100000");
    assert_eq!(rollout.resource_counts.unwrap().ready, 100_000);
    assert_eq!(rollout.ready_clusters, Some(2000));
    assert_eq!(rollout.per_cluster_resource_counts.len(), 2000);
    assert_eq!(rollout.resources.len(), 50);
}

#[test]
fn when_resources_do_not_all_fit_the_troubled_ones_are_kept() {
    let all: Vec<_> = (0..20_000)
        .map(|index| config_map(&format!("item-{index}")))
        .collect();
    let changed = resource(
        "v1",
        "Service",
        "last",
        &json!({"patch": "x".repeat(1 << 20)}),
    );
    let status = json!({"nonModified": false, "resources": all, "modifiedStatus": [changed]});
    let (rollout, ready) = sum_up(&[deployment("web", "one", &status)]);

    assert!(serde_json::to_vec(&rollout).unwrap().len() < 1300 << 10);
    assert!(ready.message.len() < 2000);
    assert_eq!(rollout.resources.last().unwrap().state, "Modified");
}

#[test]
fn equal_reports_are_held_once_and_unused_ones_not_for_long() {
    let reports = Reports::default();
    let cached = |cluster, message: &str| {
        let status = json!({"conditions": [condition("Monitored", "False", message)]});
        let mut cached = Deployment::from(deployment("web", cluster, &status));
        reports.share(&mut cached);
        cached.report
    };
    let (kept, dropped) = (
        cached("one", "kept"),
        Arc::downgrade(&cached("one", "gone")),
    );
    for round in 0..100 {
        assert_eq!(cached("one", &round.to_string()).message, round.to_string());
    }
    assert!(Arc::ptr_eq(&kept, &cached("two", "kept")));
    assert!(dropped.upgrade().is_none());
}
