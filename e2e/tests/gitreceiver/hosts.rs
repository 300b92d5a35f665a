//! Each `spec.type`, with deliveries in its host's format.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::Scenario;
use jiff::Timestamp;
use serde_json::json;

use crate::fixture::{
    SHOP, TOKEN, add_fleet, add_receiver, add_shop, commit, receiver, scenario, webhook_commit,
    woken,
};
use crate::hook::{Hook, hmac, push_body};

/// Starts the operator with one receiver of this type.
async fn serve(scenario: &Scenario, host: &str) -> Result<Hook> {
    add_receiver(scenario, "hook", host).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    Hook::ready(scenario, &operator, "hook").await
}

#[tokio::test]
async fn github_signs_the_form_and_not_its_payload() -> Result<()> {
    let scenario = scenario().await?;
    add_shop(&scenario).await?;
    let hook = serve(&scenario, "github").await?;
    let payload = push_body("refs/heads/main", &commit(1));
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &payload)
        .finish();

    for (signed, status) in [(&payload, 404), (&form, 202)] {
        let headers = [
            ("Content-Type", "application/x-www-form-urlencoded"),
            ("X-GitHub-Event", "push"),
            ("X-Hub-Signature-256", &hook.signature(signed)),
        ];
        assert_eq!(hook.post(&headers, &form).await?.status, status);
    }
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
    scenario.finish().await
}

#[tokio::test]
async fn gitlab_takes_either_kind_of_token_and_matches_its_ssh_host() -> Result<()> {
    let scenario = scenario().await?;
    add_fleet(
        &scenario,
        "ssh",
        json!({"repo": "git@ssh.example:a/b", "branch": "main"}),
    )
    .await?;
    add_receiver(&scenario, "plain", "gitlab").await?;
    let signing_token = format!("whsec_{}", BASE64_STANDARD.encode("signing key"));
    scenario
        .put_secret("signing", &[("token", &signing_token)])
        .await?;
    scenario.apply(receiver("signing", "gitlab")).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let plain = Hook::ready(&scenario, &operator, "plain").await?;
    let signing = Hook::ready(&scenario, &operator, "signing").await?;

    let body = |number| {
        let project =
            json!({"web_url": "https://web.example/a/b", "git_ssh_url": "git@ssh.example:a/b.git"});
        json!({"ref": "refs/heads/main", "after": commit(number), "project": project}).to_string()
    };
    let now = Timestamp::now().as_second().to_string();
    let signature = hmac("signing key", &format!("7.{now}.{}", body(2)));
    let signature = format!("v1,{}", BASE64_STANDARD.encode(signature));
    for (hook, credential, number, status, stored) in [
        (&plain, ("X-Gitlab-Token", TOKEN), 1, 202, 1),
        (&plain, ("X-Gitlab-Token", "wrong"), 2, 404, 1),
        (&signing, ("webhook-signature", &signature), 2, 202, 2),
        (&signing, ("webhook-signature", &signature), 3, 404, 2),
    ] {
        let headers = [
            ("X-Gitlab-Event", "Push Hook"),
            ("webhook-id", "7"),
            ("webhook-timestamp", &now),
            credential,
        ];
        assert_eq!(hook.post(&headers, &body(number)).await?.status, status);
        assert_eq!(webhook_commit(&scenario, "ssh").await?, commit(stored));
    }
    scenario.finish().await
}

#[tokio::test]
async fn gitlabs_system_hook_wakes_too() -> Result<()> {
    let scenario = scenario().await?;
    add_shop(&scenario).await?;
    let hook = serve(&scenario, "gitlab").await?;
    let body = json!({"event_name": "push", "ref": "refs/heads/main", "after": commit(1), "project": {"git_http_url": SHOP}});
    let headers = [("X-Gitlab-Event", "System Hook"), ("X-Gitlab-Token", TOKEN)];
    assert_eq!(hook.post(&headers, &body.to_string()).await?.status, 202);
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
    scenario.finish().await
}

#[tokio::test]
async fn a_generic_sender_is_checked_by_its_own_header_only() -> Result<()> {
    let scenario = scenario().await?;
    add_shop(&scenario).await?;
    let hook = serve(&scenario, "generic-hmac").await?;
    let body = json!({"repository": SHOP, "branch": "main", "after": commit(1)}).to_string();

    assert_eq!(hook.github("push", &body).await?.status, 404);
    assert_eq!(
        hook.post(&[("X-Signature", &hook.signature(&body))], &body)
            .await?
            .status,
        202
    );
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
    scenario.finish().await
}

/// The types that gitops-reverser's CRD does not allow.
mod own_schema {
    use super::*;

    #[tokio::test]
    async fn gogs_wakes_with_a_bare_signature() -> Result<()> {
        let scenario = scenario().await?;
        add_shop(&scenario).await?;
        let hook = serve(&scenario, "gogs").await?;
        let body = push_body("refs/heads/main", &commit(1));

        for (signature, status) in [
            (hook.signature(&body), 404),
            (hook.hex_signature(&body), 202),
        ] {
            let headers = [("X-Gogs-Event", "push"), ("X-Gogs-Signature", &signature)];
            assert_eq!(hook.post(&headers, &body).await?.status, status);
        }
        assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
        scenario.finish().await
    }

    #[tokio::test]
    async fn bitbucket_cloud_wakes_a_branch_but_not_for_a_tag_of_its_name() -> Result<()> {
        let scenario = scenario().await?;
        add_shop(&scenario).await?;
        let hook = serve(&scenario, "bitbucket").await?;

        for (kind, stored) in [("tag", String::new()), ("branch", commit(1))] {
            let new = json!({"type": kind, "name": "main", "target": {"hash": commit(1)}});
            let repository = json!({"links": {"html": {"href": SHOP}}});
            let body =
                json!({"repository": repository, "push": {"changes": [{"new": new}]}}).to_string();
            let headers = [
                ("X-Event-Key", "repo:push"),
                ("X-Hub-Signature", &hook.signature(&body)),
            ];
            assert_eq!(hook.post(&headers, &body).await?.status, 202);
            assert_eq!(webhook_commit(&scenario, "shop").await?, stored);
        }
        scenario.finish().await
    }

    #[tokio::test]
    async fn bitbucket_server_may_leave_only_its_ping_unsigned() -> Result<()> {
        let scenario = scenario().await?;
        add_shop(&scenario).await?;
        let hook = serve(&scenario, "bitbucket-server").await?;
        let body = json!({
            "repository": {"links": {"clone": [{"name": "http", "href": SHOP}]}},
            "changes": [{"refId": "refs/heads/main", "toHash": commit(1), "type": "UPDATE"}],
        })
        .to_string();
        let (ping, push) = (
            ("X-Event-Key", "diagnostics:ping"),
            ("X-Event-Key", "repo:refs_changed"),
        );
        let signature = ("X-Hub-Signature", &*hook.signature(&body));

        assert_eq!(hook.post(&[ping], r#"{"test": true}"#).await?.status, 202);
        assert_eq!(hook.post(&[ping], &body).await?.status, 202);
        assert_eq!(hook.post(&[ping, signature], "{}").await?.status, 404);
        let unknown = hook.at(format!("/git-push/{}", "0".repeat(64)));
        assert_eq!(unknown.post(&[ping], "{}").await?.status, 404);
        assert_eq!(hook.post(&[push], &body).await?.status, 404);
        assert_eq!(woken(&scenario).await?, [""; 0]);

        assert_eq!(hook.post(&[push, signature], &body).await?.status, 202);
        assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
        scenario.finish().await
    }

    #[tokio::test]
    async fn azure_wakes_each_ref_of_a_delivery_under_any_spelling() -> Result<()> {
        let scenario = scenario().await?;
        for (branch, repo) in [
            ("main", "git@ssh.dev.azure.com:v3/acme/web/shop"),
            ("next", "https://acme.visualstudio.com/web/_git/shop"),
        ] {
            add_fleet(&scenario, branch, json!({"repo": repo, "branch": branch})).await?;
        }
        let hook = serve(&scenario, "azure-devops").await?;
        let body = json!({"eventType": "git.push", "resource": {
            "repository": {"remoteUrl": "https://dev.azure.com/acme/web/_git/shop"},
            "refUpdates": [
                {"name": "refs/heads/main", "newObjectId": commit(1)},
                {"name": "refs/heads/next", "newObjectId": commit(2)},
            ],
        }});

        for (credentials, status) in [("hook:wrong", 404), (TOKEN, 202)] {
            let authorization = format!("Basic {}", BASE64_STANDARD.encode(credentials));
            let reply = hook
                .post(&[("Authorization", &authorization)], &body.to_string())
                .await?;
            assert_eq!(reply.status, status);
        }
        assert_eq!(webhook_commit(&scenario, "main").await?, commit(1));
        assert_eq!(webhook_commit(&scenario, "next").await?, commit(2));
        scenario.finish().await
    }
}
