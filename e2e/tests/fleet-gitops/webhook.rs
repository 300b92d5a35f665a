//! What a delivery from a Git host sets off.

use anyhow::Result;
use aws_lc_rs::hmac;
use e2e::kinds::GIT_REPO;
use e2e::{Object, Replica, web};
use serde_json::json;

use crate::fixture::Fleet;

pub const TOKEN: &str = "webhook-token";

pub fn signature(token: &str, body: &str) -> String {
    hex::encode(hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()),
        body.as_bytes(),
    ))
}

pub fn push_body(fleet: &Fleet, reference: &str, commit: &str) -> String {
    let address = fleet.repository.url().trim_end_matches(".git");
    json!({"ref": reference, "after": commit, "repository": {"html_url": address}}).to_string()
}

/// Delivers a push as GitHub does, and returns the status code.
pub async fn github(operator: &Replica, body: &str, token: Option<&str>) -> Result<u16> {
    let signature = token.map(|token| format!("sha256={}", signature(token, body)));
    let mut headers = vec![("X-GitHub-Event", "push")];
    headers.extend(
        signature
            .as_deref()
            .map(|signature| ("X-Hub-Signature-256", signature)),
    );
    Ok(
        web::post(&operator.webhook_url(), &headers, body.to_owned())
            .await?
            .status,
    )
}

pub async fn announced(fleet: &Fleet, name: &str) -> Result<String> {
    Ok(fleet
        .get(GIT_REPO, name)
        .await?
        .text("/status/webhookCommit")
        .to_owned())
}

#[tokio::test]
async fn a_delivery_that_outruns_the_remote_is_chased_and_deployed_once() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.put_webhook_secret().await?;
    let operator = fleet.start().await?;
    fleet
        .add(
            "app",
            json!({"disablePolling": true, "pollingInterval": null}),
        )
        .await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet
        .repository
        .git(&["commit", "--allow-empty", "--message", "Not visible yet"])
        .await?;
    let second = fleet.repository.git(&["rev-parse", "HEAD"]).await?;
    assert_eq!(
        github(
            &operator,
            &push_body(&fleet, "refs/heads/main", &second),
            Some(TOKEN)
        )
        .await?,
        200
    );
    fleet.wait_lookups(1).await?;
    operator.restart().await?;
    fleet.wait_lookups(2).await?;
    assert_eq!(fleet.jobs_created()?, 1);

    fleet.repository.push().await?;
    fleet.deploy("app", &second).await?;
    let lookups = fleet.git.lookups();
    fleet.stays_at_jobs(2).await?;
    assert_eq!(fleet.git.lookups(), lookups);

    // Nobody vouched for the delivery, so the spec is as it was.
    assert_eq!(
        fleet.get(GIT_REPO, "app").await?["metadata"]["generation"],
        1
    );
    fleet.finish().await
}

#[tokio::test]
async fn an_announced_commit_that_never_shows_is_given_up_with_a_warning() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.put_webhook_secret().await?;
    let operator = fleet
        .launch()
        .arg("--webhook-stale-timeout=2s")
        .start()
        .await?;
    fleet.add("app", json!({"pollingInterval": "1h"})).await?;
    fleet.wait_status("app", "commit", &fleet.first).await?;

    let invented = "b".repeat(40);
    assert_eq!(
        github(
            &operator,
            &push_body(&fleet, "refs/heads/main", &invented),
            Some(TOKEN)
        )
        .await?,
        200
    );
    let warning = fleet
        .wait_event(GIT_REPO, "app", "WebhookCommitNotVisible")
        .await?;
    assert!(warning.text("/note").contains(&invented));
    assert_eq!(announced(&fleet, "app").await?, fleet.first);
    assert_eq!(fleet.jobs_created()?, 1);

    // Whatever is announced, it is the remote's commit that gets built.
    let second = fleet.push().await?;
    assert_eq!(
        github(
            &operator,
            &push_body(&fleet, "refs/heads/main", &invented),
            Some(TOKEN)
        )
        .await?,
        200
    );
    fleet.wait_job("app", &second).await?;
    fleet.wait_status("app", "webhookCommit", &second).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_verified_delivery_to_a_standby_moves_a_tag_follower_and_leaves_its_spec() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.put_webhook_secret().await?;
    fleet.repository.tag("staging").await?;
    fleet.start().await?;
    fleet
        .add(
            "app",
            json!({"revision": "staging", "disablePolling": true, "pollingInterval": null}),
        )
        .await?;
    fleet.deploy("app", &fleet.first).await?;
    let standby = fleet.start().await?;

    let second = fleet.push().await?;
    assert_eq!(
        github(
            &standby,
            &push_body(&fleet, "refs/heads/main", &second),
            Some(TOKEN)
        )
        .await?,
        200
    );
    assert_eq!(announced(&fleet, "app").await?, "");

    fleet.repository.tag("staging").await?;
    assert_eq!(
        github(
            &standby,
            &push_body(&fleet, "refs/tags/staging", &second),
            Some(TOKEN)
        )
        .await?,
        200
    );
    fleet.deploy("app", &second).await?;
    assert_eq!(
        fleet.get(GIT_REPO, "app").await?["metadata"]["generation"],
        1
    );
    fleet.stays_at_jobs(2).await?;
    fleet.finish().await
}

#[tokio::test]
async fn the_answer_names_only_gitrepos_that_verified_the_delivery() -> Result<()> {
    let fleet = Fleet::new().await?;
    for (name, token) in [
        ("mine", TOKEN),
        ("theirs", "another-token"),
        ("gitjob-webhook", "shared-token"),
    ] {
        fleet.put_secret(name, &[("github", token)]).await?;
    }
    for name in ["mine", "theirs"] {
        fleet.add(name, json!({"webhookSecret": name})).await?;
    }
    let (operator, namespace) = (fleet.native().start().await?, fleet.namespace());
    for (branch, token, expected) in [
        ("main", TOKEN, format!("\nwoke GitRepo {namespace}/mine")),
        (
            "topic",
            TOKEN,
            format!("\nwoke nothing: GitRepo {namespace}/mine follows main"),
        ),
        (
            "topic",
            "shared-token",
            "\nwoke nothing: no GitRepo that this secret guards names this repository".into(),
        ),
        ("topic", "a guess", String::new()),
    ] {
        let body = push_body(&fleet, &format!("refs/heads/{branch}"), &fleet.first);
        let signature = format!("sha256={}", signature(token, &body));
        let headers = [
            ("X-GitHub-Event", "push"),
            ("X-Hub-Signature-256", &signature),
        ];
        let reply = web::post(&operator.webhook_url(), &headers, body).await?;
        assert_eq!(reply.text(), format!("succeeded{expected}"));
    }
    fleet.finish().await
}
