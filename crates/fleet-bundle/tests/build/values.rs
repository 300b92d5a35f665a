use serde_json::json;

use crate::{configured, file_names};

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
fn values_files_and_their_namesakes_at_the_top_are_not_resources() {
    let repo = configured("helm: {chart: ., valuesFiles: [env/v.yaml]}");
    let bundle = repo
        .file("env/v.yaml", "a: 1")
        .file("v.yaml", "")
        .file("other/v.yaml", "")
        .bundle();
    assert_eq!(file_names(&bundle), ["a.yaml", "other/v.yaml"]);
}

#[test]
fn top_level_files_are_not_read_without_a_chart() {
    let bundle = configured("helm: {valuesFiles: [v.yaml]}")
        .file("v.yaml", "a: 1")
        .bundle();
    assert!(bundle.values.is_empty());
    assert_eq!(bundle.spec["helm"], json!({ "valuesFiles": ["v.yaml"] }));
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
