use serde_json::json;

use crate::configured;

#[test]
fn a_mistyped_selector_is_refused_with_its_line_and_what_to_write() {
    let text = "targetCustomizations:\n- name: dev\n  clusterSelector:\n    matchLabel: {env: dev}";
    assert_eq!(
        configured(text).message(),
        "fleet.yaml:4: \"matchLabel\" is not a field of targetCustomizations[0].clusterSelector, \
         and without it more could be selected than was meant; write matchLabels"
    );
}

#[test]
fn any_key_that_could_widen_a_target_is_refused() {
    let in_each_list = [
        ("clusterSelector: {matchLabel: {a: b}}", "write matchLabels"),
        ("clusterSelector: {matchLabel: }", "write matchLabels"),
        (
            "clusterSelector: {env: dev}",
            "write labels under matchLabels",
        ),
        (
            "clusterGroupSelector: {matchExpression: []}",
            "write matchExpressions",
        ),
        (
            "clusterSelector: {matchExpressions: [{key: a, operator: NotIn, value: [b]}]}",
            "write values",
        ),
        (
            "clusterSelector: {}, matchLabels: {a: b}",
            "indented under clusterSelector",
        ),
        (
            "clusterGroup: a, clusterSelecter: {}",
            "write clusterSelector",
        ),
        ("clusterSelector: {}, cluster_name: a", "write clusterName"),
        (
            "clusterSelector: {}, clusterGroups: [a]",
            "write clusterGroup",
        ),
        ("clusterGroup: a, selector: {}", "write clusterSelector"),
        ("clusterGroup: a, dontDeploy: true", "write doNotDeploy"),
    ];
    let lists = [
        "targets",
        "targetCustomizations",
        "overrideTargets",
        "targetRestrictions",
    ];
    let listed = lists.into_iter().flat_map(|list| {
        in_each_list.map(|(target, remedy)| (format!("{list}: [{{{target}}}]"), remedy))
    });
    let others = [
        (
            "overrideTargets: [{clusterName: a, doNotDeploy: true}]",
            "of targetCustomizations",
        ),
        (
            "overrideTarget: [{clusterName: a}]",
            "write overrideTargets",
        ),
        (
            "targetCustomisations: [{clusterName: a, doNotDeploy: true}]",
            "write targetCustomizations",
        ),
        (
            "clusterSelector: {matchLabels: {a: b}}",
            "of overrideTargets",
        ),
        ("doNotDeploy: true", "of targetCustomizations"),
        (
            "allowedTargetNamespaceSelector: {matchLabel: {a: b}}",
            "write matchLabels",
        ),
        (
            "rolloutStrategy: {partitions: [{clusterSelector: {matchlabel: {a: b}}}]}",
            "write matchLabels",
        ),
    ];
    for (text, remedy) in listed.chain(others.map(|(text, remedy)| (text.to_owned(), remedy))) {
        let message = configured(&text).message();
        assert!(
            message.starts_with("fleet.yaml:1: ") && message.contains(remedy),
            "{text}: {message}"
        );
    }
}

#[test]
fn any_other_gets_one_warning_with_the_nearest_field() {
    let repo = configured("paused: true\ndefaultNamespce: shop");
    assert_eq!(repo.bundle().spec["paused"], json!(true));
    assert_eq!(
        repo.warnings(),
        [
            "fleet.yaml:2: \"defaultNamespce\" is not a field, and is ignored; the nearest is defaultNamespace"
        ]
    );
    for (text, nearest) in [
        ("helm: {valueFiles: [a]}", "valuesFiles"),
        ("helm: {timeout: 5}", "timeoutSeconds"),
        ("values: {a: 1}", "helm.values"),
        ("keepResource:", "keepResources"),
        (
            "targetCustomisations: [{clusterName: a}]",
            "targetCustomizations",
        ),
        (
            "targetCustomizations: [{clusterName: a, kustomise: {}}]",
            "kustomize",
        ),
        (
            "dependsOn: [{selector: {matchLabel: {a: b}}}]",
            "matchLabels",
        ),
    ] {
        let [warning] = configured(text).warnings().try_into().unwrap();
        assert!(
            warning.ends_with(&format!("the nearest is {nearest}")),
            "{warning}"
        );
    }
}

#[test]
fn a_key_that_only_holds_an_anchor_is_not_refused() {
    let text =
        "x-off: &off {doNotDeploy: true}\ntargetCustomizations: [{clusterName: a, <<: *off}]";
    assert_eq!(configured(text).warnings().len(), 1);
}

#[test]
fn warnings_are_limited_in_number_and_length() {
    let keys: Vec<_> = (0..500)
        .map(|n| format!("{n}{}: 1", "k".repeat(900)))
        .collect();
    let warnings = configured(&keys.join("\n")).warnings();
    assert_eq!(warnings.len(), 100);
    assert!(warnings.iter().all(|warning| warning.len() < 300));
    assert!(warnings[99].ends_with("there are more warnings than these"));
}
