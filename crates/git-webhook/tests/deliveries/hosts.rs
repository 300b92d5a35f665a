use git_webhook::{Delivery, Event, ParseError, Provider};
use serde_json::{Value, json};

use crate::{FORM, form, headers, parse};

const A: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
const B: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";
const ZEROS: &str = "0000000000000000000000000000000000000000";

/// A push as `repositories: ref=commit …`, with each commit cut to its first digit.
fn summary(event: Result<Event, ParseError>) -> String {
    let Ok(Event::Push(push)) = event else {
        return format!("{event:?}");
    };
    let repositories: Vec<_> = push.repositories.iter().map(ToString::to_string).collect();
    let updates = push.updates.iter().map(|update| {
        let commit = update.commit.as_ref().map_or("-", |id| &id.as_str()[..1]);
        format!("{}={commit}", update.reference)
    });
    let updates: Vec<_> = updates.collect();
    format!("{}: {}", repositories.join(" "), updates.join(" "))
}

fn read(provider: Provider, event: &str, body: &Value) -> String {
    summary(parse(provider, event, body.to_string()))
}

fn repository() -> Value {
    json!({
        "url": "https://api.git.example/repos/acme/shop",
        "html_url": "https://git.example/acme/shop",
        "clone_url": "https://git.example/acme/shop.git",
        "ssh_url": "git@git.example:acme/shop.git",
    })
}

#[test]
fn the_provider_is_told_from_the_most_specific_header() {
    for (names, provider) in [
        (
            &["X-GitHub-Event", "X-Gogs-Event", "X-Gitea-Event"][..],
            Some(Provider::Gitea),
        ),
        (&["X-Forgejo-Event"], Some(Provider::Gitea)),
        (&["X-GitHub-Event", "X-Gogs-Event"], Some(Provider::Gogs)),
        (&["X-GitHub-Event"], Some(Provider::GitHub)),
        (&["X-Gitlab-Event"], Some(Provider::GitLab)),
        (
            &["X-Event-Key", "X-Hook-UUID"],
            Some(Provider::BitbucketCloud),
        ),
        (&["X-Event-Key"], Some(Provider::BitbucketServer)),
        (&["X-Vss-Activityid"], Some(Provider::AzureDevOps)),
        (&["X-Vss-Subscriptionid"], Some(Provider::AzureDevOps)),
        (&["X-Signature"], None),
    ] {
        let sent: Vec<_> = names.iter().map(|name| (*name, "push")).collect();
        assert_eq!(Provider::detect(&headers(&sent)), provider, "{names:?}");
    }
}

#[test]
fn pings_and_other_events_need_no_body() {
    for (provider, event, expected) in [
        (Provider::GitHub, "ping", Event::Ping),
        (Provider::BitbucketServer, "diagnostics:ping", Event::Ping),
        (Provider::BitbucketCloud, "diagnostics:ping", Event::Other),
        (Provider::GitHub, "issues", Event::Other),
        (Provider::GitLab, "Merge Request Hook", Event::Other),
        (Provider::Gitea, "create", Event::Other),
    ] {
        assert_eq!(parse(provider, event, "not JSON"), Ok(expected));
    }
}

#[test]
fn github_gitea_and_gogs_report_branches_tags_and_deletions() {
    for provider in [Provider::GitHub, Provider::Gitea, Provider::Gogs] {
        for (mut body, expected) in [
            (
                json!({"ref": "refs/heads/release/1", "after": A}),
                "refs/heads/release/1=a",
            ),
            (
                json!({"ref": "refs/tags/v1", "after": A, "head_commit": {"id": B}}),
                "refs/tags/v1=b",
            ),
            (
                json!({"ref": "refs/heads/old", "after": ZEROS, "deleted": true, "head_commit": null}),
                "refs/heads/old=-",
            ),
            (
                json!({"ref": "refs/notes/commits", "after": "HEAD"}),
                "refs/notes/commits=-",
            ),
        ] {
            body["repository"] = repository();
            let expected = format!("git.example/acme/shop: {expected}");
            assert_eq!(read(provider, "push", &body), expected);
        }
    }
}

#[test]
fn gitea_and_gogs_have_events_for_what_they_do_not_push() {
    let body = |kind| json!({"ref": "v1", "ref_type": kind, "sha": A, "repository": repository()});
    for (provider, event, kind, expected) in [
        (Provider::Gitea, "delete", "branch", "refs/heads/v1=-"),
        (Provider::Gogs, "delete", "tag", "refs/tags/v1=-"),
        (Provider::Gogs, "create", "tag", "refs/tags/v1=a"),
    ] {
        let expected = format!("git.example/acme/shop: {expected}");
        assert_eq!(read(provider, event, &body(kind)), expected);
    }
    assert_eq!(read(Provider::Gogs, "create", &body("branch")), "Ok(Other)");
}

#[test]
fn gitlab_gives_both_hosts_and_the_commit_behind_a_tag() {
    let body = |name, after, checkout: Option<&str>| {
        json!({
            "ref": name, "after": after, "checkout_sha": checkout,
            "project": {"web_url": "https://web.example/a/b", "git_ssh_url": "git@ssh.example:a/b.git"},
        })
    };
    for (event, body, expected) in [
        (
            "Push Hook",
            body("refs/heads/x", A, Some(A)),
            "refs/heads/x=a",
        ),
        (
            "Push Hook",
            body("refs/heads/x", ZEROS, None),
            "refs/heads/x=-",
        ),
        (
            "Tag Push Hook",
            body("refs/tags/x", A, Some(B)),
            "refs/tags/x=b",
        ),
    ] {
        let expected = format!("ssh.example/a/b web.example/a/b: {expected}");
        assert_eq!(read(Provider::GitLab, event, &body), expected);
    }
}

#[test]
fn bitbucket_cloud_gives_bare_names_with_a_type() {
    let state = |kind, name, hash| json!({"type": kind, "name": name, "target": {"hash": hash}});
    let body = json!({
        "repository": {"links": {"html": {"href": "https://bitbucket.org/acme/shop"}}},
        "push": {"changes": [
            {"old": state("branch", "main", A), "new": state("branch", "main", B)},
            {"old": null, "new": state("tag", "main", A)},
            {"old": state("branch", "gone", A), "new": null},
        ]},
    });
    assert_eq!(
        read(Provider::BitbucketCloud, "repo:push", &body),
        "bitbucket.org/acme/shop: refs/heads/main=b refs/tags/main=a refs/heads/gone=-"
    );
}

#[test]
fn bitbucket_server_gives_every_change_and_clone_link() {
    let body = json!({
        "repository": {"links": {"clone": [
            {"name": "ssh", "href": "ssh://git@git.example:7999/acme/shop.git"},
            {"name": "http", "href": "https://git.example/scm/acme/shop.git"},
        ]}},
        "changes": [
            {"ref": {"id": "refs/heads/main"}, "toHash": A, "type": "UPDATE"},
            {"refId": "refs/tags/v1", "toHash": B, "type": "ADD"},
            {"refId": "refs/heads/gone", "toHash": B, "type": "DELETE"},
        ],
    });
    assert_eq!(
        read(Provider::BitbucketServer, "repo:refs_changed", &body),
        "git.example/scm/acme/shop git.example:7999/acme/shop: \
         refs/heads/main=a refs/tags/v1=b refs/heads/gone=-"
    );
}

#[test]
fn azure_names_its_event_in_the_body() {
    let body = json!({"eventType": "git.push", "resource": {
        "repository": {"remoteUrl": "https://acme.visualstudio.com/web/_git/shop"},
        "refUpdates": [
            {"name": "refs/heads/main", "newObjectId": A},
            {"name": "refs/heads/gone", "newObjectId": ZEROS},
        ],
    }});
    assert_eq!(
        read(Provider::AzureDevOps, "", &body),
        "dev.azure.com/acme/web/_git/shop: refs/heads/main=a refs/heads/gone=-"
    );
    let other = json!({"eventType": "build.complete", "resource": {"repository": "7"}});
    assert_eq!(read(Provider::AzureDevOps, "", &other), "Ok(Other)");
}

#[test]
fn a_generic_sender_gives_a_short_or_a_full_name() {
    let sha256 = "C".repeat(64);
    for (branch, after, expected) in [
        ("main", None, "refs/heads/main=-"),
        ("refs/heads/main", Some(A), "refs/heads/main=a"),
        ("refs/tags/v1", Some(&sha256), "refs/tags/v1=c"),
    ] {
        let body = json!({"repository": "git@git.example:a/b", "branch": branch, "after": after});
        let expected = format!("git.example/a/b: {expected}");
        assert_eq!(read(Provider::Generic, "", &body), expected);
    }
}

#[test]
fn a_form_supplies_the_json_but_json_labelled_as_a_form_stays_json() {
    let push = |branch| json!({"repository": "https://git.example/a/b", "branch": branch});
    let content_type = format!("{}; charset=utf-8", FORM.1);
    let sent = headers(&[(FORM.0, &content_type)]);
    let read =
        |body: String| summary(Delivery::new(Provider::Generic, &sent, body.as_bytes()).parse());

    let encoded = form(&format!("{:#}", push("c++")));
    assert_eq!(
        read(format!("a=1&{encoded}")),
        "git.example/a/b: refs/heads/c++=-"
    );

    let mut json = push("main");
    json["message"] = format!("&{encoded}&").into();
    assert_eq!(read(json.to_string()), "git.example/a/b: refs/heads/main=-");
}

#[test]
fn gitlabs_system_hook_reports_a_push_in_three_ways_among_other_events() {
    let project = json!({"git_http_url": "https://git.example/acme/shop.git"});
    let read = |name: &str, mut body: Value| {
        (body["event_name"], body["project"]) = (name.into(), project.clone());
        read(Provider::GitLab, "System Hook", &body)
    };
    let (main, tag) = (
        json!({"ref": "refs/heads/main", "after": A}),
        json!({"ref": "refs/tags/v1", "after": B}),
    );
    assert_eq!(
        read("push", main.clone()),
        "git.example/acme/shop: refs/heads/main=a"
    );
    assert_eq!(
        read("tag_push", tag.clone()),
        "git.example/acme/shop: refs/tags/v1=b"
    );
    assert_eq!(
        read("repository_update", json!({"changes": [main, tag]})),
        "git.example/acme/shop: refs/heads/main=a refs/tags/v1=b"
    );
    assert_eq!(read("user_create", json!({"changes": {}})), "Ok(Other)");
}
