use git_webhook::{Event, ParseError, Provider};
use proptest::prelude::*;
use serde_json::json;

use crate::parse;

const PUSH_EVENTS: [(Provider, &str); 8] = [
    (Provider::GitHub, "push"),
    (Provider::GitLab, "Push Hook"),
    (Provider::Gitea, "push"),
    (Provider::Gogs, "push"),
    (Provider::BitbucketCloud, "repo:push"),
    (Provider::BitbucketServer, "repo:refs_changed"),
    (Provider::AzureDevOps, ""),
    (Provider::Generic, ""),
];

fn github(body: &serde_json::Value) -> Result<Event, ParseError> {
    parse(Provider::GitHub, "push", body.to_string())
}

#[test]
fn a_push_needs_a_ref() {
    for (provider, event) in PUSH_EVENTS {
        let result = parse(provider, event, r#"{"eventType": "git.push"}"#);
        assert_eq!(result, Err(ParseError::NoRef), "{provider:?}");
    }
    for name in ["", "refs/heads/", "refs/tags/"] {
        assert_eq!(github(&json!({"ref": name})), Err(ParseError::NoRef));
    }
    let result = github(&json!({"ref": "x".repeat(1025)}));
    assert_eq!(result, Err(ParseError::RefTooLong { limit: 1024 }));
}

#[test]
fn a_push_to_a_branch_needs_a_repository() {
    for repository in [
        json!(null),
        json!({}),
        json!({"clone_url": " "}),
        json!({"url": "https://git.example/a/b"}),
    ] {
        let result = github(&json!({"ref": "refs/heads/main", "repository": repository}));
        assert_eq!(result, Err(ParseError::NoRepository));
    }
    assert_eq!(github(&json!({"ref": "refs/tags/v1"})), Ok(Event::Other));
}

#[test]
fn bad_json_is_located_but_not_quoted() {
    for (provider, event) in PUSH_EVENTS {
        let result = parse(provider, event, "{\n  oops");
        assert_eq!(result, Err(ParseError::NotJson { line: 2, column: 3 }));
    }
    let error = github(&json!({"repository": "https://u:hunter2@git.example"})).unwrap_err();
    assert!(matches!(error, ParseError::WrongShape { .. }));
    assert!(!error.to_string().contains("hunter2"));
}

#[test]
fn wrongly_typed_and_endless_lists_are_refused() {
    for body in [
        json!({"repository": {"links": {"clone": [1]}}}),
        json!({"repository": {"links": {"clone": vec![json!({}); 17]}}}),
        json!({"changes": vec![json!({"refId": "refs/heads/main"}); 10_001]}),
    ] {
        let result = parse(
            Provider::BitbucketServer,
            "repo:refs_changed",
            body.to_string(),
        );
        assert!(
            matches!(result, Err(ParseError::WrongShape { .. })),
            "{result:?}"
        );
    }
}

#[test]
fn deep_nesting_is_refused_even_in_a_field_that_is_not_read() {
    let body = format!(r#"{{"x": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (provider, event) in PUSH_EVENTS {
        let result = parse(provider, event, &body);
        assert_eq!(result, Err(ParseError::TooDeep { limit: 64 }));
    }
}

#[test]
fn brackets_in_a_commit_message_are_not_nesting() {
    let result = github(&json!({
        "commits": [{"title": "\\", "message": format!("\"{}", "[{".repeat(100))}],
        "ref": "refs/heads/main",
        "repository": {"html_url": "https://git.example/a/b"},
    }));
    assert!(matches!(result, Ok(Event::Push(_))), "{result:?}");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn noise_is_never_a_push(body in r#"[\[\]{}":,\\a0 é]{0,40}"#) {
        for (provider, event) in PUSH_EVENTS {
            let is_push = matches!(parse(provider, event, &body), Ok(Event::Push(_)));
            prop_assert!(!is_push);
        }
    }
}
