//! A push that is written as a host writes it is read back the same.

use git_webhook::{CommitId, Credential, Delivery, Event, Provider, Push, Ref, RefUpdate, RepoUrl};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{TOKEN, headers, parse, seeded, signature};

const URL: &str = "https://git.example/acme/shop";

fn update() -> impl Strategy<Value = RefUpdate> {
    let name = r#"[a/"\\{\[+%é😀]{1,8}"#;
    let reference = prop_oneof![name.prop_map(Ref::Branch), name.prop_map(Ref::Tag)];
    let commit = prop::option::of("[1-9a-f]([0-9a-f]{39}|[0-9a-f]{63})");
    (reference, commit).prop_map(|(reference, commit)| RefUpdate {
        reference,
        commit: commit.map(|text| CommitId::parse(&text).unwrap()),
    })
}

/// Each host's event name and body.
fn written(update: &RefUpdate) -> [(Provider, &'static str, Value); 8] {
    let full_name = update.reference.to_string();
    let commit = update.commit.as_ref();
    let after = commit.map_or("0".repeat(40), |id| id.as_str().to_uppercase());
    let (kind, name) = match &update.reference {
        Ref::Tag(name) => ("tag", name),
        Ref::Branch(name) | Ref::Other(name) => ("branch", name),
    };
    let github = json!({"ref": full_name, "after": after, "repository": {"clone_url": URL}});
    let gitlab = json!({"ref": full_name, "after": after, "project": {"web_url": URL}});
    let side = if commit.is_some() { "new" } else { "old" };
    let cloud = json!({
        "push": {"changes": [{side: {"type": kind, "name": name, "target": {"hash": after}}}]},
        "repository": {"links": {"html": {"href": URL}}},
    });
    let server = json!({
        "changes": [{"ref": {"id": full_name}, "toHash": after}],
        "repository": {"links": {"clone": [{"href": URL}]}},
    });
    let azure = json!({"eventType": "git.push", "resource": {
        "refUpdates": [{"name": full_name, "newObjectId": after}],
        "repository": {"remoteUrl": URL},
    }});
    let generic = json!({"repository": URL, "branch": full_name, "after": after});
    [
        (Provider::GitHub, "push", github.clone()),
        (Provider::Gitea, "push", github.clone()),
        (Provider::Gogs, "push", github),
        (Provider::GitLab, "Push Hook", gitlab),
        (Provider::BitbucketCloud, "repo:push", cloud),
        (Provider::BitbucketServer, "repo:refs_changed", server),
        (Provider::AzureDevOps, "", azure),
        (Provider::Generic, "", generic),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_host_reports_the_same_push(update in update(), message in r#"[\[{"\\a]{0,200}"#) {
        let push = Event::Push(Push {
            repositories: vec![RepoUrl::parse(URL).unwrap()],
            updates: vec![update.clone()],
            default_branch: None,
        });
        for (provider, event, mut body) in written(&update) {
            body["commits"] = json!([{"message": message, "ref": "refs/heads/other"}]);
            let read = parse(provider, event, body.to_string());
            prop_assert_eq!(read.as_ref(), Ok(&push), "{:?}", provider);
        }
    }

    #[test]
    fn a_body_cut_short_is_an_error(update in update(), cut: prop::sample::Index) {
        for (provider, event, body) in written(&update) {
            let body = body.to_string().into_bytes();
            prop_assert!(parse(provider, event, &body[..cut.index(body.len())]).is_err());
        }
    }

    #[test]
    fn a_signature_covers_every_bit(
        body in prop::collection::vec(any::<u8>(), 1..100),
        at: prop::sample::Index,
        bit in 0..8_u8,
    ) {
        let mut changed = body.clone();
        changed[at.index(body.len())] ^= 1 << bit;
        for (provider, header, prefix) in [
            (Provider::GitHub, "X-Hub-Signature-256", "sha256="),
            (Provider::Gitea, "X-Gitea-Signature", ""),
            (Provider::Gogs, "X-Gogs-Signature", ""),
            (Provider::BitbucketServer, "X-Hub-Signature", "sha256="),
            (Provider::Generic, "X-Signature", "sha256="),
        ] {
            let headers = headers(&[(header, &format!("{prefix}{}", signature(&body)))]);
            let verify = |body| Delivery::new(provider, &headers, body).verify(Credential::Token(TOKEN));
            prop_assert!(verify(&body).is_ok() && verify(&changed).is_err(), "{:?}", provider);
        }
    }
}
