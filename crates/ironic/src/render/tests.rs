use super::*;
use crate::names::CONSENT_LABEL;

const HEAD: &str = "apiVersion: ironic.metal3.io/v1alpha1\nkind: Ironic\nmetadata:\n  name: a\n";

fn objects(manifest: impl AsRef<[u8]>) -> Vec<Value> {
    let rendering = render(manifest.as_ref(), &crate::fixtures::settings(), false);
    rendering.unwrap().objects
}

fn problem(manifest: impl AsRef<[u8]>) -> String {
    let rendering = render(manifest.as_ref(), &Settings::default(), false);
    rendering.unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_a_manifest_gives_the_same_objects() {
    let plain = format!("{HEAD}spec:\n  version: \"38.0\"\n");
    let expected = objects(&plain);
    let kinds: Vec<_> = expected.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["Secret", "Deployment", "Service"]);

    let json: Value = serde_saphyr::from_str(&plain).unwrap();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "b"}});
    for text in [
        plain.replace('\n', "\r\n"),
        format!("\u{feff}{plain}"),
        format!("---\n# nothing\n---\n{namespace}\n---\n{plain}---\n"),
        format!("{plain}  networking:\nstatus: {{}}\n"),
        format!("{json:#}").replace("  ", "\t"),
        json!({"apiVersion": "v1", "kind": "List", "items": [namespace, json]}).to_string(),
    ] {
        assert_eq!(objects(&text), expected, "{text}");
    }
    let utf16 = format!("\u{feff}{plain}");
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(objects(utf16), expected);
}

#[test]
fn a_mode_with_a_leading_zero_is_octal_as_for_kubectl() {
    let volumes = "{volumes: [{name: x, secret: {secretName: x, defaultMode: 0440}}]}";
    let deployment = &objects(format!("{HEAD}spec:\n  overrides: {volumes}\n"))[1];
    let volume = &deployment["spec"]["template"]["spec"]["volumes"][2];
    assert_eq!(volume["secret"]["defaultMode"], 0o440);
}

#[test]
fn every_misspelt_or_mistyped_field_is_named() {
    let spec = r#"spec:
  version: 38.0
  networking: {apiport: 1, imageServerPort: "80", colour: red}
  database: {host: db, name: ironic}
  overrides: {containers: [{name: a, imgae: b}]}
"#;
    insta::assert_snapshot!(problem(format!("{HEAD}{spec}")), @r"
    the manifest is invalid:
      Ironic a: spec.database.credentialsName: is required
      Ironic a: spec.networking.apiport: unknown field; did you mean apiPort?
      Ironic a: spec.networking.colour: unknown field
      Ironic a: spec.networking.imageServerPort: must be a whole number, without quotes
      Ironic a: spec.overrides.containers[0].imgae: unknown field; did you mean image?
      Ironic a: spec.version: must be a string, but YAML reads it as a number: put it in quotes
    ");
}

#[test]
fn the_violations_of_every_ironic_are_listed() {
    let first = format!("{HEAD}spec: {{version: '36.0', networking: {{externalIP: nowhere}}}}");
    let second = HEAD.replace("name: a", "name: 1a");
    let problem = problem(format!("{first}\n---\n{second}"));
    for line in [
        "Ironic a: spec.version: 36.0 is not supported",
        "Ironic a: spec.networking.externalIP: \"nowhere\" is not an IP address",
        "Ironic 1a: metadata.name: must suit a Service",
    ] {
        assert!(problem.contains(line), "{problem}");
    }
}

#[test]
fn control_characters_in_a_problem_are_escaped() {
    for spec in [
        r#"{"a\e\nb": 1}"#,
        r#"{nodeSelector: {"a\e\nb": 1}}"#,
        r#"{tls: {bmcCA: {name: a, kind: "a\e\nb"}}}"#,
    ] {
        let problem = problem(format!("{HEAD}spec: {spec}"));
        assert!(problem.contains(r"a\u{1b}\nb"), "{problem:?}");
    }
}

#[test]
fn an_endless_file_is_refused() {
    let error = load(Path::new("/dev/zero")).unwrap_err();
    assert_eq!(error.to_string(), "the manifest is larger than 8 MiB");
}

#[test]
fn a_file_that_is_no_manifest_is_refused_with_the_cause() {
    assert!(problem("").contains("no object of kind Ironic"));
    assert!(problem(b"\xff\x00\x80").contains("UTF-8"));
    assert!(problem("spec: {}").contains("document 1: is no Kubernetes object"));
    assert!(problem(format!("{HEAD}spec: [\n")).contains("line"));
    assert!(problem(format!("{HEAD}kind: Ironic\n")).contains("duplicate"));
    assert!(problem(HEAD.replace("v1alpha1", "v1")).contains("apiVersion"));
    assert!(problem(HEAD.replace("kind: Ironic", "kind: ironic")).contains("kind: must be"));
}

#[test]
fn secrets_in_the_manifest_are_used_but_never_shown() {
    let ironic = format!("{HEAD}spec: {{apiCredentialsName: login}}\n---\n");
    let secret = format!(
        "{ironic}apiVersion: v1\nkind: Secret\nmetadata: {{name: login, labels: {{{CONSENT_LABEL}: 'true'}}}}\n"
    );
    let output = json!(objects(format!(
        "{secret}stringData: {{username: ironic, password: pw}}"
    )));
    assert!(output.to_string().contains("79e0e99bc2d5266b"));
    assert!(!output.to_string().contains("password"));
    for mistake in [
        "stringData: {password: 8675309}",
        "stringData: {password: '8675309",
    ] {
        let problem = problem(format!("{secret}{mistake}"));
        assert!(!problem.contains("8675309"), "{problem}");
    }
}

#[test]
fn an_unlabelled_secret_gets_the_operators_verdict() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: tls}}";
    let manifest = format!("{HEAD}spec: {{tls: {{certificateName: tls}}}}\n---\n{secret}");
    assert!(problem(&manifest).contains("Ironic a: Secret tls lacks the label"));
    let unchecked = render(manifest.as_bytes(), &Settings::default(), true);
    let problem = unchecked.unwrap_err().to_string();
    assert!(
        problem.contains("Secret tls") && problem.contains("tls.crt"),
        "without the label's check, its content is next: {problem}"
    );
}

#[test]
fn a_byte_order_mark_inside_a_joined_file_is_named() {
    let problem = problem(format!("{HEAD}---\n\u{feff}{HEAD}"));
    assert!(
        problem.contains("BOM") && problem.contains("line 6"),
        "{problem}"
    );
}

#[test]
fn a_field_without_effect_is_named_in_a_note() {
    let manifest = format!("{HEAD}spec: {{images: {{keepalived: own}}}}");
    let rendering = render(manifest.as_bytes(), &Settings::default(), false).unwrap();
    let expected = "Ironic a: no effect: spec.images.keepalived (keepalived is not enabled)";
    assert_eq!(rendering.notes[0], expected);
}
