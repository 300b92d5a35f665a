//! The Git host's side of a webhook.

use anyhow::{Context, Result, ensure};
use e2e::kinds::GIT_RECEIVER;
use e2e::{Object, Replica, eventually, web};

use crate::subject::Subject;

/// Creates a GitReceiver and a Secret, both named after its type, and returns its URL once it is served.
pub async fn open_receiver(
    subject: &Subject,
    replica: &Replica,
    type_: &str,
    token: &str,
) -> Result<String> {
    subject.put_secret(type_, &[("token", token)]).await?;
    let mut receiver = subject.object(type_).context("no kind")?;
    receiver["spec"]["type"] = type_.into();
    subject.apply(receiver).await?;
    let receiver = subject
        .wait_condition(GIT_RECEIVER, type_, "Ready", "True")
        .await?;
    eventually("the replica to know the path", async || {
        let ready = [
            ("resource_name", type_),
            ("type", "Ready"),
            ("status", "True"),
        ];
        let metrics = replica.metrics().await?;
        ensure!(metrics.value("gitopsreverser_resource_condition", &ready) > Some(0.0));
        Ok(())
    })
    .await?;
    Ok(format!(
        "{}{}",
        replica.webhook_url(),
        receiver.text("/status/webhookPath")
    ))
}

/// Sends a push as GitLab does, and expects this status code.
pub async fn deliver(url: &str, token: &str, body: &str, expected: u16) -> Result<()> {
    let headers = [("x-gitlab-event", "Push Hook"), ("x-gitlab-token", token)];
    let reply = web::post(url, &headers, body.to_owned()).await?;
    ensure!(
        reply.status == expected,
        "{} for {body:.100}: {}",
        reply.status,
        reply.text()
    );
    Ok(())
}
