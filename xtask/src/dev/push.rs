//! Plays the developer who pushes, and the Git host that tells the cluster.

use anyhow::{Context, Result};
use aws_lc_rs::hmac;
use e2e::git::Repository;
use e2e::kinds::{GIT_RECEIVER, GIT_REPO};
use e2e::{Object, Operator, random_hex, web};
use serde_json::json;

use super::Session;
use super::examples::{Examples, namespace};

pub async fn commit(repository: &Repository, message: &str) -> Result<String> {
    let manifest = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\ndata:\n  message: {message}\n"
    );
    repository.commit(&[("app.yaml", &manifest)]).await
}

/// Pushes a second commit, announces it to gitreceiver or else to fleet-gitops, and returns it.
pub(super) async fn push_and_deliver(
    session: &Session,
    examples: &Examples,
    before: &str,
) -> Result<String> {
    let fleet = session.running(Operator::FleetGitops);
    if fleet.is_some() {
        for repo in examples.of(GIT_REPO)? {
            let api = session.admin.in_namespace(namespace(repo));
            api.wait_for(GIT_REPO, repo.name(), |repo| {
                repo.text("/status/commit") == before
            })
            .await?;
        }
    }
    let commit = commit(&session.repository, "hello again").await?;
    let url = session.repository.url();
    let body = json!({
        "ref": "refs/heads/main",
        "before": before,
        "after": commit,
        "repository": {"full_name": "example/app", "clone_url": url, "html_url": url.trim_end_matches(".git")},
    })
    .to_string();

    if let Some((gitreceiver, _)) = session.running(Operator::GitReceiver) {
        let (path, token) = github_receiver(session, examples).await?;
        let status = deliver(
            &format!("{}{path}", gitreceiver.webhook_url()),
            &token,
            body,
        )
        .await?;
        eprintln!("==> Pushed {commit:.7}; gitreceiver answered its signed webhook with {status}");
    } else if let Some((fleet, scenario)) = fleet {
        let token = random_hex(32)?;
        scenario
            .put_secret("gitjob-webhook", &[("github", &token)])
            .await?;
        let status = deliver(&fleet.webhook_url(), &token, body).await?;
        eprintln!("==> Pushed {commit:.7}; fleet-gitops answered its signed webhook with {status}");
    }
    Ok(commit)
}

/// The published path and the token of the example's GitHub receiver.
async fn github_receiver(session: &Session, examples: &Examples) -> Result<(String, String)> {
    let receivers = examples.of(GIT_RECEIVER)?;
    let receiver = receivers
        .iter()
        .find(|receiver| receiver["spec"]["type"] == "github");
    let receiver = receiver.context("the examples hold no GitReceiver of type github")?;
    let api = session.admin.in_namespace(namespace(receiver));
    let ready = api
        .wait_condition(GIT_RECEIVER, receiver.name(), "Ready", "True")
        .await?;
    let mut secret = api
        .secret_data(receiver.text("/spec/secretRef/name"))
        .await?;
    let token = secret
        .remove("token")
        .context("the receiver's Secret has no token")?;
    Ok((ready.text("/status/webhookPath").to_owned(), token))
}

async fn deliver(url: &str, token: &str, body: String) -> Result<u16> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes());
    let signature = format!("sha256={}", hex::encode(hmac::sign(&key, body.as_bytes())));
    let headers = [
        ("content-type", "application/json"),
        ("x-github-event", "push"),
        ("x-hub-signature-256", &signature),
    ];
    let reply = web::post(url, &headers, body).await?.success();
    Ok(reply.context("the webhook was refused")?.status)
}
