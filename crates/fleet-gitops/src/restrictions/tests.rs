use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const REPO: &str = "https://git.example/team/app";

/// Decodes an object from name to fields.
fn objects<K: DeserializeOwned>(by_name: &Value) -> Vec<K> {
    let decode = |(name, fields): (&String, &Value)| {
        let mut object = fields.clone();
        object["metadata"] = json!({"name": name});
        serde_json::from_value(object).unwrap()
    };
    by_name
        .as_object()
        .unwrap()
        .iter()
        .rev()
        .map(decode)
        .collect()
}

fn admit(restrictions: &Value, policies: &Value, spec: Value) -> Result<GitRepoSpec, String> {
    let (restrictions, policies) = (objects(restrictions), objects(policies));
    Rules::new(restrictions.iter().collect(), policies.iter().collect())
        .admit(&serde_json::from_value(spec).unwrap())
        .map_err(|violation| violation.to_string())
}

#[test]
fn each_restriction_names_what_it_refuses() {
    let spec = json!({"repo": REPO, "serviceAccount": "root", "clientSecretName": "key"});
    for (restriction, message) in [
        (
            json!({"allowedTargetNamespaces": ["a"]}),
            "empty targetNamespace denied, because allowedTargetNamespaces restriction is present",
        ),
        (
            json!({"allowedTargetNamespaceSelector": {}}),
            "empty targetNamespace denied, because allowedTargetNamespaceSelector restriction is present",
        ),
        (
            json!({"allowedServiceAccounts": ["a", "b"], "allowedClientSecretNames": ["c"]}),
            "disallowed serviceAccount root: root not in allowed set [a b]",
        ),
        (
            json!({"allowedClientSecretNames": ["c"]}),
            "disallowed clientSecretName key: key not in allowed set [c]",
        ),
        (
            json!({"allowedRepoPatterns": ["other"]}),
            &format!("disallowed repo {REPO}: {REPO} not in allowed set [other]"),
        ),
        (
            json!({"allowedRepoPatterns": ["https?://me:secret@other/.*"]}),
            &format!("disallowed repo {REPO}: {REPO} not in allowed set [https?://***@other/.*]"),
        ),
    ] {
        let refused = admit(&json!({"r": restriction}), &json!({}), spec.clone());
        assert_eq!(refused.unwrap_err(), message);
    }
}

#[test]
fn lists_are_united() {
    let restrictions = json!({
        "one": {"allowedTargetNamespaces": ["a"], "allowedServiceAccounts": ["x"]},
        "two": {"allowedTargetNamespaces": ["b"], "allowedRepoPatterns": null},
    });
    let policies = json!({"p": {"allowedServiceAccounts": ["y"]}});
    let spec =
        |namespace| json!({"repo": REPO, "targetNamespace": namespace, "serviceAccount": "y"});

    assert!(admit(&restrictions, &policies, spec("b")).is_ok());
    assert_eq!(
        admit(&restrictions, &policies, spec("c")).unwrap_err(),
        "disallowed targetNamespace c: c not in allowed set [a b]"
    );
}

#[test]
fn the_first_default_by_name_wins_and_restrictions_come_first() {
    let restrictions = json!({
        "b": {"defaultServiceAccount": ""},
        "c": {"defaultServiceAccount": "from-c"},
        "d": {"defaultServiceAccount": "from-d"},
    });
    let policies = json!({"a": {"requireServiceAccount": true, "gitRepo": {
        "defaultServiceAccount": "from-a", "defaultClientSecretName": "key",
    }}});

    let filled = admit(&restrictions, &policies, json!({"repo": REPO})).unwrap();
    assert_eq!(filled.service_account.text(), "from-c");
    assert_eq!(filled.client_secret_name.text(), "key");

    let own = json!({"repo": REPO, "serviceAccount": "own"});
    assert_eq!(
        admit(&restrictions, &policies, own)
            .unwrap()
            .service_account
            .text(),
        "own"
    );
}

#[test]
fn a_policy_can_require_a_service_account() {
    let policies = json!({"p": {"requireServiceAccount": true}});
    assert_eq!(
        admit(&json!({}), &policies, json!({"repo": REPO})).unwrap_err(),
        "serviceAccount is required by Policy but is not set"
    );
}

#[test]
fn only_the_patterns_of_a_policy_are_anchored() {
    let allows = |restriction: &[&str], policy: &[&str]| {
        let restrictions = json!({"r": {"allowedRepoPatterns": restriction}});
        let policies = json!({"p": {"gitRepo": {"allowedRepoPatterns": policy}}});
        admit(&restrictions, &policies, json!({"repo": REPO})).is_ok()
    };
    assert!(allows(&["example/team/"], &[]));
    assert!(!allows(&[], &["example/team/"]));
    assert!(!allows(&[], &["https://git|nothing"]));
    assert!(allows(&["other"], &[".*/team/.*"]));
    assert!(allows(&["(", "example/team/"], &[]));
    assert!(!allows(&["("], &[]));
    // Any server can have this path.
    assert!(!allows(&["team/"], &[]));
}

#[test]
fn a_pattern_that_matches_too_little_is_named_with_the_remedy() {
    let restrictions = json!({"r": {"allowedRepoPatterns": ["other", "team/"]}});
    let refusal = admit(&restrictions, &json!({}), json!({"repo": REPO})).unwrap_err();
    assert!(
        refusal.contains(r#""team/""#) && refusal.ends_with("whole host and port"),
        "{refusal}"
    );
}

#[test]
fn a_literal_address_need_not_be_an_expression() {
    let repo = "https://git.example/c++(old";
    let restrictions = json!({"r": {"allowedRepoPatterns": [repo]}});
    assert!(admit(&restrictions, &json!({}), json!({"repo": repo})).is_ok());
}

#[test]
fn a_refusal_does_not_repeat_the_password_in_an_address() {
    let restrictions = json!({"r": {"allowedRepoPatterns": ["other"]}});
    let spec = json!({"repo": "https://me:hunter2@git.example/app"});
    let message = admit(&restrictions, &json!({}), spec).unwrap_err();
    assert!(
        message.starts_with("disallowed repo https://***@git.example/app:"),
        "{message}"
    );
}

#[test]
fn a_pattern_judges_the_address_that_is_used() {
    let patterns = [
        r"http://[^/]+\.corp\.invalid/.*",
        "http://git.invalid/team-a/.*",
    ];
    let policies = json!({"p": {"gitRepo": {"allowedRepoPatterns": patterns}}});
    let allows = |repo| admit(&json!({}), &policies, json!({"repo": repo})).is_ok();
    assert!(allows("http://git.corp.invalid/x"));
    for repo in [
        r"http://other.invalid\.corp.invalid/x",
        "http://other.invalid#.corp.invalid/x",
        "http://git.invalid/team-a/../app.git",
        "http://git.invalid/team-a/%2e%2e/app.git",
    ] {
        assert!(!allows(repo), "{repo}");
    }
}
