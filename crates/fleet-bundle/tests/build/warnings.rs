use fleet_bundle::{BundlePath, CorrectDrift};

use crate::{Repo, chart, chart_yaml, configured, repo};

#[track_caller]
fn assert_warns(repo: &Repo, start: &str) {
    let warnings = repo.warnings();
    assert!(
        warnings.len() == 1 && warnings[0].starts_with(start),
        "{start}: {warnings:#?}"
    );
}

fn with_chart(fleet_yaml: &str) -> Repo {
    configured(fleet_yaml).file("Chart.yaml", chart_yaml("web", "1.0.0", ""))
}

#[test]
fn a_file_in_which_everything_takes_effect_gets_none() {
    let text = "---
defaultNamespace: shop
correctDrift: {enabled: true, force: true}
helm: {chart: ./, values: {a: &a {b: 1}, c: {<<: *a, b: 2}}, valuesFiles: [v.txt]}
kustomize: {dir: ./k/}
targetCustomizations:
- {name: a, clusterSelector: {matchLabels: {tier: 1, gpu: true}}, yaml: {overlays: [a]}}
- {name: b, clusterSelector: {}, namespaceLabels: {a: b}, helm: {values: {a: 2}}}
---
# the end";
    let repo = with_chart(text)
        .file("v.txt", "a: 1")
        .file("k/kustomization.yaml", "")
        .file("overlays/a/a.yaml", "")
        .file(".fleetignore", "# a/b\n*.md\ndocs/*");
    assert_eq!(repo.warnings(), [""; 0]);
}

#[test]
fn yaml_that_is_read_in_vain_is_named() {
    for (text, expected) in [
        (
            "namespace: a\nnamespace: b",
            "1: \"namespace\" is ignored, since line 2",
        ),
        (
            "helm:\n  atomic: true\n  <<: {atomic: false}",
            "2: \"atomic\" is ignored, since line 3",
        ),
        (
            "Namespace: a\nnamespace: b",
            "2: namespace is also written in another case",
        ),
        (
            "namespace: a\n---\npaused: true",
            "3: only the first YAML document",
        ),
        (
            "overrideTargets: [{clusterName: 1.10}]",
            "1: \"overrideTargets[0].clusterName\" is read as \"1.1\"; put it in quotes",
        ),
    ] {
        assert_warns(&configured(text), &format!("fleet.yaml:{expected}"));
    }
    let repo = with_chart("helm: {chart: ., valuesFiles: [v.txt]}").file("v.txt", "a: 1\na: 2");
    assert_warns(&repo, "v.txt:1: \"a\" is ignored");
}

#[test]
fn a_field_that_does_nothing_is_named() {
    for (text, expected) in [
        ("forceSyncGeneration: 1", "forceSyncGeneration is ignored"),
        ("correctDrift: {force: true}", "correctDrift has no effect"),
        (
            "labels: {fleet.cattle.io/commit: a}",
            "labels.fleet.cattle.io/commit is ignored",
        ),
        ("helm: {values: {a: 1}}", "helm.values has no effect"),
        ("helm: {version: '1'}", "helm.version is ignored"),
        ("helm: {chart: a.yaml}", "helm.chart is ignored"),
        (
            "helm: {valuesFiles: [gone.yaml]}",
            "there is no file \"gone.yaml\"",
        ),
        ("kustomize: {dir: prod}", "kustomize.dir is ignored"),
        ("yaml: {overlays: [prod]}", "yaml.overlays[0] is ignored"),
        ("overrideTargets: []", "overrideTargets is empty"),
        (
            "overrideTargets: [{name: a}]",
            "overrideTargets[0] matches no cluster",
        ),
        (
            "targetCustomizations: [{name: a}]",
            "targetCustomizations[0] matches no cluster",
        ),
        (
            "targetCustomizations: [{clusterSelector: {}}, {clusterName: a}]",
            "targetCustomizations[1] is never used",
        ),
        (
            "targetCustomizations: [{clusterName: a, helm: {maxHistory: 1}}]",
            "targetCustomizations[0].helm.maxHistory is ignored in a target",
        ),
        (
            "targetCustomizations: [{clusterName: a, namespaceLabels: {a: b}}]",
            "targetCustomizations[0].namespaceLabels is applied on every cluster",
        ),
    ] {
        let repo = if text.contains("valuesFiles") {
            with_chart(text)
        } else {
            configured(text)
        };
        assert_warns(&repo, &format!("fleet.yaml:1: {expected}"));
    }
    let all = "targetCustomizationMode: AllMatches\ntargetCustomizations: [{clusterSelector: {}}, {clusterName: a}]";
    assert!(configured(all).warnings().is_empty());
}

#[test]
fn a_chart_that_the_agent_would_not_find_is_named() {
    let repo = repo(&[
        ("web/fleet.yaml", "helm: {chart: ../lib}"),
        ("web/a.yaml", ""),
        ("lib/Chart.yaml", &chart_yaml("lib", "1.0.0", "")),
    ]);
    assert_warns(
        &repo.paths(&["web"]),
        "web/fleet.yaml:1: helm.chart is ignored",
    );
}

#[test]
fn a_remote_chart_is_checked_where_it_is_written() {
    let remote = |helm: &str| {
        let text = format!("helm: {helm}\ntargets: [{{clusterName: a, helm: {{}}}}]");
        configured(&text).supply("web", "1.0.0", chart("web", "1.0.0", ""))
    };
    assert!(
        remote("{repo: 'https://h', chart: web, version: 1.x}")
            .warnings()
            .is_empty()
    );
    assert_warns(
        &remote("{repo: 'oci://h/web', chart: db}"),
        "fleet.yaml:1: helm.chart is ignored",
    );
    assert_warns(
        &remote("{chart: 'https://h/web.tgz', version: 1.x}"),
        "fleet.yaml:1: helm.version is ignored",
    );
    let with_login = remote("{repo: 'https://me:hunter2@h', chart: web}");
    assert_warns(&with_login, "fleet.yaml:1: helm.repo holds a login");
    assert!(!with_login.warnings()[0].contains("hunter2"));
}

#[test]
fn what_the_gitrepo_replaces_is_named_if_it_differs() {
    let replaced = |text| {
        let mut repo = configured(text);
        repo.options.target_namespace = "a".into();
        repo.options.service_account = "a".into();
        repo.options.correct_drift = Some(CorrectDrift::default());
        repo
    };
    let same = "namespace: a\nserviceAccount: a\ncorrectDrift: {enabled: true}";
    assert!(replaced(same).warnings().is_empty());
    for (text, field) in [
        ("namespace: b", "namespace"),
        (
            "targets: [{clusterName: a, namespace: b}]",
            "targets[0].namespace",
        ),
        ("serviceAccount: b", "serviceAccount"),
        ("correctDrift: {enabled: true, force: true}", "correctDrift"),
    ] {
        assert_warns(
            &replaced(text),
            &format!("fleet.yaml:1: {field} is ignored, since the GitRepo's"),
        );
    }
}

#[test]
fn a_file_or_directory_that_is_passed_over_is_named() {
    assert_warns(
        &configured("").file("fleet.yml", ""),
        "fleet.yml: this is ignored",
    );
    assert_warns(
        &configured("").file("db/fleet.yaml", ""),
        "db: this gives no files to deploy",
    );
    let hidden = configured("")
        .file(".db/fleet.yaml", "")
        .file(".db/a.yaml", "");
    assert_warns(
        &hidden,
        ".db: this gives no files, since it is a hidden directory",
    );

    let mut both = configured("").paths(&["a"]);
    both.options.bundles = vec![BundlePath::default()];
    assert_warns(&both, "spec.paths: this is ignored");
}

#[test]
fn an_ignore_pattern_that_cannot_work_is_named_once() {
    for pattern in ["a/b.yaml", "docs/", "a/b/*", "t*/*", "!keep.md"] {
        let repo = configured("")
            .file("db/fleet.yaml", "")
            .file("db/a.yaml", "");
        assert_warns(
            &repo.file("db/.fleetignore", format!("*.md\n{pattern}")),
            "db/.fleetignore:2: ",
        );
    }
}
