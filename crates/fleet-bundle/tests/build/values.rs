use serde_json::json;

use crate::{chart_yaml, configured, content, file_names, repo};

#[test]
fn values_move_to_a_secret_whose_hash_is_in_the_bundle() {
    let bundle = configured("helm: {values: {a: 1}}").bundle();
    assert_eq!(bundle.spec["helm"], json!({}));
    assert_eq!(
        bundle.spec["valuesHash"],
        "ef044c49330aa54f5679add50798f2ab0480012fe1ab2416a8142fb14c40220b"
    );

    let secret = bundle.values_secret(Some("uid-1")).unwrap();
    assert_eq!(secret["type"], "fleet.cattle.io/bundle-values/v1alpha1");
    assert_eq!(secret["data"], json!({ "values.yaml": "eyJhIjoxfQ==" }));
    assert_eq!(secret["metadata"]["labels"], json!(bundle.labels));
    assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], "uid-1");
}

#[test]
fn files_merge_in_order_over_inline_values() {
    let repo = configured("helm: {chart: ., values: {a: {b: 0, c: 0}, list: [0], d: 0}, valuesFiles: [1.txt, empty.txt, 2.txt]}")
        .file("1.txt", "a: {b: 1, e: 1}\nlist: [1]")
        .file("empty.txt", "# nothing")
        .file("2.txt", "a: {e: 2}\nd: null");
    assert_eq!(
        repo.bundle().values["values.yaml"],
        r#"{"a":{"b":1,"c":0,"e":2},"d":null,"list":[1]}"#
    );
}

#[test]
fn each_target_has_a_key_of_its_own() {
    let text = "targetCustomizations:\n- {name: prod, helm: {valuesFiles: [env/v.yaml]}}\n- helm: {values: {b: <}}\n- helm: {values: {}}";
    let bundle = configured(text).file("env/v.yaml", "a: on").bundle();
    assert_eq!(
        json!(bundle.values),
        json!({ "prod": r#"{"a":true}"#, "target001": r#"{"b":"\u003c"}"# })
    );
    assert_eq!(
        bundle.spec["targets"][0],
        json!({ "name": "prod", "helm": {} })
    );
}

#[test]
fn only_the_named_values_file_is_left_out_however_it_is_written() {
    for written in [
        "prod/values.yaml",
        "./prod/values.yaml",
        "prod/../prod//values.yaml",
        "link.yaml",
    ] {
        let repo = configured(&format!("helm: {{chart: ., valuesFiles: [{written}]}}"))
            .file("Chart.yaml", chart_yaml("web", "1.0.0", ""))
            .file("values.yaml", "a: 0")
            .file("prod/values.yaml", "a: 1");
        let repo = if written == "link.yaml" {
            repo.link(written, "prod/values.yaml")
        } else {
            repo
        };
        assert_eq!(
            file_names(&repo.bundle()),
            ["Chart.yaml", "a.yaml", "values.yaml"],
            "{written}"
        );
    }
}

#[test]
fn a_charts_defaults_stay_if_only_one_target_names_them() {
    let repo = configured("targets: [{clusterName: a, helm: {valuesFiles: [values.yaml]}}]")
        .file("values.yaml", "a: 1");
    assert_eq!(file_names(&repo.bundle()), ["a.yaml"]);
    let repo = repo.file("Chart.yaml", chart_yaml("web", "1.0.0", ""));
    assert!(file_names(&repo.bundle()).contains(&"values.yaml"));
}

#[test]
fn values_files_without_a_chart_are_refused_if_they_hold_any_value() {
    let repo = |values| configured("helm:\n  valuesFiles: [prod.yaml]").file("prod.yaml", values);
    assert_eq!(
        repo("a: 1").message(),
        "fleet.yaml:2: the values in \"prod.yaml\" would be ignored, since helm names no chart; add `chart: .` under helm"
    );
    let bundle = repo("# none yet").bundle();
    assert_eq!(bundle.spec["helm"], json!({ "valuesFiles": ["prod.yaml"] }));
}

#[test]
fn no_fleet_yaml_shows_its_values_in_any_bundle() {
    for name in ["fleet.yaml", "fleet.yml"] {
        let repo = repo(&[
            ("a.yaml", ""),
            ("db/a.yaml", ""),
            ("web/a.yaml", ""),
            ("web/fleet.yaml", "paused: true"),
        ])
        .file(name, "helm: {values: {password: hunter2}}")
        .file(
            &format!("db/{name}"),
            "targetCustomizations: [{Helm: {values: {password: hunter2}}}]",
        );
        let bundles = repo.bundles();
        assert!(
            bundles
                .iter()
                .all(|bundle| !bundle.manifest().to_string().contains("hunter2"))
        );
        assert!(!file_names(&bundles[0]).contains(&name));
        // Its name makes the agent skip the nested Bundle's files.
        assert_eq!(content(&bundles[0], &format!("db/{name}")), b"");
        assert_eq!(content(&bundles[0], "web/fleet.yaml"), b"paused: true");
    }
}

#[test]
fn a_nested_values_file_is_left_out_unless_the_outer_bundle_names_it() {
    let repo = configured("")
        .file(
            "db/fleet.yaml",
            "helm: {chart: ., valuesFiles: [prod.yaml]}",
        )
        .file("db/Chart.yaml", chart_yaml("db", "1.0.0", ""))
        .file("db/prod.yaml", "a: 1");
    assert!(repo.warnings().is_empty());
    assert!(!file_names(&repo.bundles()[0]).contains(&"db/prod.yaml"));
    assert!(file_names(&repo.bundles()[0]).contains(&"db/Chart.yaml"));

    let repo = repo.file("kustomization.yaml", "resources: []");
    assert!(!file_names(&repo.bundles()[0]).contains(&"db/prod.yaml"));
    let generator = "configMapGenerator: [{name: a, files: [b=./db/prod.yaml]}]";
    let repo = repo.file("kustomization.yaml", generator);
    assert!(file_names(&repo.bundles()[0]).contains(&"db/prod.yaml"));

    let repo = repo.file("kustomization.yaml", "resources: []");
    let repo = repo.file("templates/a.yaml", r#"{{ .Files.Get "db/prod.yaml" }}"#);
    assert!(file_names(&repo.bundles()[0]).contains(&"db/prod.yaml"));
    let repo = repo.file("templates/a.yaml", "{{ .Files.Get .Values.file }}");
    assert!(repo.message().contains("would be readable"));
    let repo = repo.file("templates/a.yaml", r#"{{ .Files.Glob "**" }}"#);
    let message = repo.message();
    assert!(
        message.starts_with("db/fleet.yaml: the values file \"db/prod.yaml\" would be readable"),
        "{message}"
    );
    let repo = repo.file(".fleetignore", "prod.yaml");
    assert!(repo.warnings().is_empty());
    assert_eq!(repo.bundles()[1].values["values.yaml"], r#"{"a":1}"#);
}

#[test]
fn two_targets_with_one_name_are_refused_if_their_values_differ() {
    let pair = |first: &str, second: &str| {
        configured(&format!(
            "targetCustomizations:\n- {{name: prod, clusterName: a, {first}}}\n- {{name: prod, clusterName: b, {second}}}"
        ))
    };
    let (one, two) = ("helm: {values: {a: 1}}", "helm: {values: {a: 2}}");
    for (first, second) in [(one, two), (one, ""), ("", one)] {
        assert_eq!(
            pair(first, second).message(),
            "fleet.yaml:3: targetCustomizations[1] shares the name \"prod\" with targetCustomizations[0], \
             so both would get the same Helm values; give it a name of its own"
        );
    }
    for (first, second) in [(one, one), ("", ""), (one, "doNotDeploy: true")] {
        assert_eq!(pair(first, second).names(), ["app"]);
    }
}

#[test]
fn a_name_cannot_carry_values_to_the_gitrepos_target_or_the_top_level() {
    let named = |name: &str, rest: &str| {
        configured(&format!(
            "targetCustomizations: [{{name: {name}, helm: {{values: {{a: 1}}}}, {rest}}}]"
        ))
    };
    assert!(
        named("default", "clusterName: a")
            .message()
            .contains("with a target of the GitRepo")
    );
    assert!(
        named("values.yaml", "clusterName: a")
            .message()
            .contains("with the top level's values")
    );
    for harmless in [
        "clusterGroup: default",
        "clusterSelector: {}",
        "clusterName: a}, {clusterSelector: {}",
    ] {
        assert_eq!(named("default", harmless).names(), ["app"]);
    }
}

#[test]
fn a_number_that_would_be_rounded_is_refused_without_being_quoted() {
    let problem = "this number has more digits than Fleet keeps; put it in quotes";
    for number in [
        "9007199254740993",
        "-9007199254740993",
        "0x20000000000001",
        "1234567890123456768",
        "123456789012345678901234567890",
    ] {
        let inline = configured(&format!("helm:\n  values:\n    id: {number}"));
        assert_eq!(inline.message(), format!("fleet.yaml:3: {problem}"));
        let in_file =
            configured("helm: {chart: ., valuesFiles: [v]}").file("v", format!("ids:\n- {number}"));
        assert_eq!(in_file.message(), format!("v:2: {problem}"));
    }
    let bundle =
        configured("helm: {values: {a: '9007199254740993', b: 9007199254740992, c: 0}}").bundle();
    assert_eq!(
        bundle.values["values.yaml"],
        r#"{"a":"9007199254740993","b":9007199254740992,"c":0}"#
    );
}

#[test]
fn a_bad_values_file_is_located_without_being_quoted() {
    let repo = || configured("helm:\n  chart: .\n  valuesFiles:\n  - v.yaml");
    assert_eq!(
        repo().message(),
        "fleet.yaml:4: there is no file \"v.yaml\""
    );
    assert_eq!(
        repo().file("v.yaml", "hunter2").message(),
        "v.yaml:1: a values file must be a map"
    );
    let message = repo()
        .file("v.yaml", "a: 1\npassword: hunter2: x")
        .message();
    assert!(
        message.starts_with("v.yaml:2: ") && !message.contains("hunter2"),
        "{message}"
    );
}

#[test]
fn a_target_with_values_needs_a_name_that_a_secret_can_hold() {
    let message =
        configured("targetCustomizations:\n- name: my prod\n  helm: {values: {a: 1}}").message();
    assert!(
        message.starts_with("fleet.yaml:3: the target \"my prod\" has Helm values"),
        "{message}"
    );
}
