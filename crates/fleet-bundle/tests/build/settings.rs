use fleet_bundle::{CorrectDrift, Setting};
use serde_json::{Value, json};

use crate::configured;

/// The spec without what every Bundle has.
fn own_spec(fleet_yaml: &str) -> Value {
    let mut spec = configured(fleet_yaml).bundle().spec;
    spec.as_object_mut()
        .unwrap()
        .retain(|key, _| !["resources", "targets", "targetRestrictions"].contains(&key.as_str()));
    spec
}

#[test]
fn a_plain_directory_goes_to_the_default_group() {
    let mut repo = configured("");
    repo.options.commit = "abc".into();
    let default = json!([{ "name": "default", "clusterGroup": "default" }]);
    let expected = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1",
        "kind": "Bundle",
        "metadata": {
            "name": "app",
            "namespace": "fleet-local",
            "labels": { "fleet.cattle.io/repo-name": "app", "fleet.cattle.io/commit": "abc" },
        },
        "spec": { "resources": [{ "name": "a.yaml" }], "targets": default, "targetRestrictions": default },
    });
    assert_eq!(repo.bundle().manifest(), expected);
    assert_eq!(repo.bundle().values_secret(None), None);
}

#[test]
fn fleet_yaml_names_and_labels_the_bundle_but_cannot_disown_it() {
    let mut repo = configured(
        "name: a.b\nlabels: {team: b, fleet.cattle.io/repo-name: other}\nannotations: {note: é}",
    );
    repo.options.labels = [("team".into(), "a".into()), ("env".into(), "c".into())].into();
    let expected = json!({
        "name": "a.b",
        "namespace": "fleet-local",
        "labels": { "env": "c", "team": "b", "fleet.cattle.io/repo-name": "app" },
        "annotations": { "note": "é" },
    });
    assert_eq!(repo.bundle().manifest()["metadata"], expected);
}

#[test]
fn unknown_and_empty_fields_are_dropped() {
    let text = "extra: 1\npaused: no\nnamespace: ''\ndiff:\ndependsOn: []\nvaluesHash: x\nforceSyncGeneration: 3\nhelm: {x: 1, maxHistory: 0}";
    assert_eq!(own_spec(text), json!({ "helm": {} }));
}

#[test]
fn an_empty_value_that_means_something_is_kept() {
    let text = "createNamespace: off\nrolloutStrategy: {maxNew: 0, maxUnavailable: 0, partitions: [{clusterSelector: {}}]}";
    let rollout =
        json!({ "maxNew": 0, "maxUnavailable": 0, "partitions": [{ "clusterSelector": {} }] });
    assert_eq!(
        own_spec(text),
        json!({ "createNamespace": false, "rolloutStrategy": rollout })
    );
}

#[test]
fn field_names_match_in_any_case() {
    let expected =
        json!({ "defaultNamespace": "a", "helm": { "timeoutSeconds": 8, "atomic": true } });
    assert_eq!(
        own_spec("defaultnamespace: a\nHelm: {TIMEOUTSECONDS: 010}\nhelm: {atomic: yes}"),
        expected
    );
}

#[test]
fn customizations_come_before_the_gitrepos_targets_and_inherit_the_chart() {
    let mut repo = configured(
        "helm: {chart: ., version: '1'}
targets: [{name: first, clusterName: a}]
targetCustomizations:
- clusterSelector: {matchLabels: {gpu: yes, tier: 1}}
  helm: {version: '2'}",
    );
    repo.options.targets = vec![json!({ "clusterGroup": "prod" })];
    let spec = repo.bundle().spec;
    let customization = json!({
        "name": "target001",
        "clusterSelector": { "matchLabels": { "gpu": "true", "tier": "1" } },
        "helm": { "chart": ".", "version": "2" },
    });
    assert_eq!(
        spec["targets"],
        json!([{ "name": "first", "clusterName": "a" }, customization, { "clusterGroup": "prod" }])
    );
    assert_eq!(
        spec["targetRestrictions"],
        json!([{ "clusterGroup": "prod" }])
    );
}

#[test]
fn override_targets_replace_the_gitrepos() {
    let spec = configured("overrideTargets: [{clusterName: a}]")
        .bundle()
        .spec;
    assert_eq!(
        [&spec["targets"], &spec["targetRestrictions"]],
        [&json!([{ "clusterName": "a" }]); 2]
    );

    let spec = configured("overrideTargets: []").bundle().spec;
    assert_eq!(
        spec["targets"],
        json!([{ "name": "default", "clusterGroup": "default" }])
    );
    assert_eq!(spec.get("targetRestrictions"), None);
}

#[test]
fn the_gitrepos_settings_win() {
    let mut repo = configured(
        "namespace: a\nserviceAccount: a\ncorrectDrift: {force: true}\ntargets: [{name: t, namespace: a}]",
    );
    let options = &mut repo.options;
    (options.target_namespace, options.service_account) = ("b".into(), "c".into());
    (
        options.paused,
        options.keep_resources,
        options.delete_namespace,
    ) = (true, true, true);
    options.force_sync_generation = 2;
    options.correct_drift = Some(CorrectDrift {
        force: false,
        keep_fail_history: true,
    });
    let expected = json!({
        "namespace": "b",
        "serviceAccount": "c",
        "paused": true,
        "keepResources": true,
        "deleteNamespace": true,
        "forceSyncGeneration": 2,
        "correctDrift": { "enabled": true, "keepFailHistory": true },
        "targets": [{ "name": "t", "namespace": "b" }, { "name": "default", "clusterGroup": "default", "namespace": "b" }],
        "targetRestrictions": [{ "name": "default", "clusterGroup": "default" }],
        "resources": [{ "name": "a.yaml" }],
    });
    assert_eq!(repo.bundle().spec, expected);
}

#[test]
fn accounts_and_namespaces_are_listed_unless_the_gitrepo_replaces_them() {
    let mut repo = configured(
        "serviceAccount: a
defaultNamespace: b
targets: [{namespace: c}]
targetCustomizations:
- {clusterSelector: {}, serviceAccount: other, defaultNamespace: d}
imageScans: [{image: web}]",
    );
    let listed = |repo: &crate::Repo| {
        let settings = fleet_bundle::deploy_settings(&repo.tree, &repo.options, crate::bounds());
        let text = |Setting { value, field, at }: &Setting| format!("{at} {field:?}={value}");
        settings.unwrap().iter().map(text).collect::<Vec<_>>()
    };
    let other = "fleet.yaml:5 ServiceAccount=other";
    assert_eq!(
        listed(&repo),
        [
            "fleet.yaml:1 ServiceAccount=a",
            other,
            "fleet.yaml:3 Namespace=c",
            "fleet.yaml:2 Namespace=b",
            "fleet.yaml:5 Namespace=d",
        ]
    );

    repo.options.service_account = "limited".into();
    repo.options.target_namespace = "team".into();
    assert_eq!(listed(&repo), [other]);
}

#[test]
fn fleet_yaml_cannot_misstate_the_commit() {
    let mut repo = configured("labels: {fleet.cattle.io/commit: other}");
    repo.options.commit = "abc".into();
    assert_eq!(repo.bundle().labels["fleet.cattle.io/commit"], "abc");
}

#[test]
fn a_mistake_is_reported_with_its_file_and_line() {
    for (text, expected) in [
        (
            "helm:\n  version: 1.10",
            "2: helm.version must be a string, but is a number; put it in quotes",
        ),
        (
            "\npaused: 'true'",
            "2: paused must be true or false, but is a string",
        ),
        (
            "\nhelm:\n- chart: a",
            "2: helm must be a map, but is a list",
        ),
        ("- a", "1: the file must be a map, but is a list"),
        (
            "dependsOn:\n- name: a\n- {}",
            "3: dependsOn[1] needs a name or a selector",
        ),
        (
            "dependsOn:\n- name: a\n  acceptedStates:\n  - Done",
            "4: \"Done\" is not a state; use one of Ready,",
        ),
        ("\nname: My App", "2: the name \"My App\" may hold only"),
        (
            "labels:\n  a: b c",
            "2: \"a\": \"b c\" is not a valid Kubernetes label",
        ),
        (
            "annotations:\n  a b: c",
            "2: \"a b\" is not a valid Kubernetes annotation key",
        ),
        (
            "targetCustomizationMode: All",
            "1: targetCustomizationMode must be FirstMatch or AllMatches",
        ),
        ("a: 1\n\tb: 2", "2: YAML is indented with spaces, not tabs"),
    ] {
        let message = configured(text).message();
        assert!(
            message.starts_with(&format!("fleet.yaml:{expected}")),
            "{message}"
        );
    }
}

#[test]
fn what_fleet_sets_by_itself_is_refused() {
    for (field, value) in [("contentsId", "s-1"), ("helmOpOptions", "{}")] {
        let expected = format!("fleet.yaml:1: {field} is for Fleet itself to set; remove it");
        assert_eq!(configured(&format!("{field}: {value}")).message(), expected);
    }
}

#[test]
fn an_image_scan_is_named_for_the_directory_and_needs_the_feature() {
    let mut repo = configured("name: other\nimageScans: [{}, {image: web, tagName: tag}]");
    assert!(repo.message().contains("IMAGESCAN_ENABLED"));
    repo.options.image_scans = true;
    let scans: Vec<_> = repo.bundle().image_scan_manifests().collect();
    assert_eq!(scans[0]["metadata"]["name"], "imagescan-app-1");
    let expected = json!({"image": "web", "tagName": "tag", "gitrepoName": "app", "interval": "0s", "policy": {}});
    assert_eq!((scans.len(), &scans[0]["spec"]), (1, &expected));
    assert!(
        configured("imageScans: [{image: web}]")
            .message()
            .ends_with("needs a tagName")
    );
}

#[test]
fn with_oci_storage_the_files_are_an_artifact_that_the_spec_names() {
    let mut repo = configured("").file("b.yaml", "a: <1>");
    repo.options.oci_storage = true;
    let bundle = repo.bundle();
    let expected =
        r#"{"resources":[{"name":"a.yaml"},{"name":"b.yaml","content":"a: \u003c1\u003e"}]}"#;
    assert_eq!(bundle.contents, Some(format!("{expected}\n")));
    assert_eq!(
        bundle.spec["contentsId"],
        "s-c2452745c36f39d2fb2a6c75f72e6f42db16019ac0cffb69977f3e7b4e3e7"
    );
    assert!(bundle.spec["resources"].is_null());
}
