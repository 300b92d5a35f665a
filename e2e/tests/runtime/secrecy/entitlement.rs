//! AWS credentials from each source that a pod has, and the entitlement's token.

use anyhow::{Result, ensure};
use e2e::kinds::SECRET;
use e2e::web::{Bytes, Request, Response, Server, response};
use e2e::{Launch, Operator, eventually};
use serde_json::json;

use super::damage_first_answers;
use crate::marks::echo;
use crate::recorder::Recorder;
use crate::subject::ENTITLEMENT;

/// An operator that soon tries again, with one request each time.
fn launch<'a>(recorder: &'a Recorder, aws: &Server) -> Result<Launch<'a>> {
    Ok(recorder
        .launch_with_aws(aws)?
        .arg("--min-retry-delay=20ms")
        .env("AWS_MAX_ATTEMPTS", "1"))
}

/// Gives these answers in order, and the last one from then on.
async fn answering(
    answers: impl Fn(&Request<Bytes>) -> Vec<Response<Bytes>> + Send + Sync + 'static,
) -> Result<Server> {
    let numbers = parking_lot::Mutex::new(0..);
    Server::start(move |request| {
        let mut answers = answers(&request);
        let number = numbers.lock().next().unwrap_or_default();
        std::future::ready(answers.swap_remove(number.min(answers.len() - 1)))
    })
    .await
}

/// Waits until the last of `count` answers has been dealt with, which the next request shows.
async fn wait_past(aws: &Server, count: usize) -> Result<()> {
    eventually("every answer to be tried", async || {
        ensure!(aws.requests().len() > count, "{:?}", aws.requests());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn keys_in_the_environment_and_tokens_that_do_not_verify() -> Result<()> {
    let recorder = Recorder::new(Operator::Entitlement).await?;
    let issued = recorder.marks.token("issued token")?;
    let aws = answering(move |request| {
        let said = echo(request, "x-amz-security-token");
        let error = json!({"__type": "InvalidSignatureException", "message": said});
        vec![
            response(403, error.to_string()),
            response(502, said),
            response(200, format!(r#"{{"Signature": "{issued}""#)),
            response(200, json!({"Signature": issued}).to_string()),
        ]
    })
    .await?;
    let stored = recorder.marks.token("stored token")?;
    let data = [("vendor", "controlplane-aws"), ("token", &stored)];
    recorder.put_secret(ENTITLEMENT, &data).await?;

    let launch = launch(&recorder, &aws)?
        .env("AWS_ACCESS_KEY_ID", recorder.marks.token("access key")?)
        .env("AWS_SECRET_ACCESS_KEY", recorder.marks.token("secret key")?)
        .env("AWS_SESSION_TOKEN", recorder.marks.token("session token")?);
    recorder.start(launch).await?;
    recorder
        .wait_event(SECRET, ENTITLEMENT, "TokenRejected")
        .await?;

    damage_first_answers(&recorder);
    let data = [("vendor", "another"), ("token", &stored)];
    recorder.put_secret(ENTITLEMENT, &data).await?;
    recorder
        .wait_event(SECRET, ENTITLEMENT, "ApiUnavailable")
        .await?;
    recorder.finish().await.map(drop)
}

#[tokio::test]
async fn a_web_identity_that_is_refused() -> Result<()> {
    let recorder = Recorder::new(Operator::Entitlement).await?;
    let granted = recorder.marks.token("granted key")?;
    let sts = answering(move |request| {
        let said = String::from_utf8_lossy(request.body()).replace('&', " ");
        let error =
            format!("<Error><Code>InvalidIdentityToken</Code><Message>{said}</Message></Error>");
        vec![
            response(200, format!("<Credentials><SecretAccessKey>{granted}")),
            response(400, format!("<ErrorResponse>{error}</ErrorResponse>")),
        ]
    })
    .await?;
    let token = recorder.marks.token("web identity")?;
    let token_file = recorder.scratch().write("identity", token)?;
    let launch = launch(&recorder, &sts)?
        .env("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/test")
        .env(
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            token_file.display().to_string(),
        );
    let replica = recorder.start(launch).await?;
    wait_past(&sts, 2).await?;
    // The code is what tells a person what to mend.
    replica.wait_log("InvalidIdentityToken").await?;
    recorder.finish().await.map(drop)
}

#[tokio::test]
async fn a_pod_identity_whose_agent_fails() -> Result<()> {
    let recorder = Recorder::new(Operator::Entitlement).await?;
    let granted = recorder.marks.token("granted key")?;
    let agent = answering(move |request| {
        let said = echo(request, "authorization");
        vec![
            response(
                200,
                json!({"SecretAccessKey": granted, "Expiration": 1}).to_string(),
            ),
            response(
                200,
                json!({"Code": "AccessDenied", "Message": said}).to_string(),
            ),
            response(403, said),
        ]
    })
    .await?;
    let launch = launch(&recorder, &agent)?
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url())
        .env(
            "AWS_CONTAINER_AUTHORIZATION_TOKEN",
            recorder.marks.token("pod identity")?,
        );
    recorder.start(launch).await?;
    wait_past(&agent, 3).await?;
    recorder.finish().await.map(drop)
}
