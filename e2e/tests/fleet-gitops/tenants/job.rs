//! With `--bundle-builder job`, a pod gets no account that is another's, and shows no secret.

use anyhow::{Context, Result, ensure};
use e2e::kinds::{GIT_REPO, JOB, ROLE_BINDING, SERVICE_ACCOUNT};
use e2e::{Object, consistently};
use serde_json::{Value, json};

use super::refusals::wait_stalled;
use crate::fixture::{A_WHILE, Fleet, error_line};

const TOKEN: &str = "a-personal-access-token";

async fn in_job_mode() -> Result<Fleet> {
    let fleet = Fleet::new().await?;
    let flags = ["--bundle-builder=job", "--job-retry-delay=1h"];
    fleet.launch().args(flags).start().await?;
    Ok(fleet)
}

#[tokio::test]
async fn an_account_that_someone_else_made_runs_no_job() -> Result<()> {
    let fleet = in_job_mode().await?;
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "git-app"}});
    let account = fleet.create(account).await?;
    fleet.add("app", json!({})).await?;
    fleet
        .wait_message("app", "Ready", "False", "git-app")
        .await?;
    fleet.wait_event(GIT_REPO, "app", "NotOwned").await?;
    consistently("the account gains no pod or right", A_WHILE, async || {
        ensure!(fleet.list(JOB).await?.is_empty(), "it runs a Job");
        let binding = fleet.find(ROLE_BINDING, "git-app").await?;
        ensure!(binding.is_none(), "{binding:?}");
        Ok(())
    })
    .await?;

    fleet.delete(GIT_REPO, "app").await?;
    fleet.wait_gone(GIT_REPO, "app").await?;
    assert_eq!(fleet.get(SERVICE_ACCOUNT, "git-app").await?, account);
    fleet.finish().await
}

#[tokio::test]
async fn a_password_by_path_is_hidden_in_a_failed_pods_message() -> Result<()> {
    let fleet = in_job_mode().await?;
    let password = "the chart password";
    fleet.plant_secret(password);
    let logins = format!("web:\n  username: reader\n  password: {password}\n");
    fleet
        .put_secret("logins", &[("secrets-path.yaml", &logins)])
        .await?;
    fleet
        .add("app", json!({"helmSecretNameForPaths": "logins"}))
        .await?;
    let job = fleet.wait_job("app", &fleet.first).await?;
    let message = format!("cannot log in with {password} to the chart host");
    fleet.fail(&job, &error_line(&message)).await?;

    wait_stalled(&fleet, "app", &["cannot log in with", "to the chart host"]).await?;
    fleet.wait_event(GIT_REPO, "app", "JobFailed").await?;
    // `finish` looks for the password in conditions, Events and the log.
    fleet.finish().await
}

/// Whoever may read Jobs or pods need not have the right to Secrets.
async fn passes_the_token_by_reference(fleet: Fleet, spec: Value) -> Result<()> {
    fleet.plant_secret(TOKEN);
    fleet.add("app", spec).await?;
    let job = fleet.wait_job("app", &fleet.first).await?;
    assert!(!job.to_string().contains(TOKEN), "{job:#}");

    let cloner = &job["spec"]["template"]["spec"]["initContainers"][0];
    let mut given = Vec::new();
    for variable in cloner.items("/env") {
        if let Some(source) = variable.pointer("/valueFrom/secretKeyRef") {
            let mut data = fleet.secret_data(source.text("/name")).await?;
            let value = data.remove(source.text("/key"));
            given.push((variable.text("/name"), value.context("no such key")?));
        }
    }
    let arguments = cloner["args"].to_string();
    let is_passed = given
        .iter()
        .any(|(name, value)| value.contains(TOKEN) && arguments.contains(&format!("$({name})")));
    assert!(is_passed, "{cloner:#}");
    fleet.finish().await
}

#[tokio::test]
async fn a_token_as_the_user_name_is_in_no_pod() -> Result<()> {
    let fleet = in_job_mode().await?;
    fleet.git.require_basic_auth(TOKEN, "x-oauth-basic");
    fleet.put_basic_auth("git", TOKEN, "x-oauth-basic").await?;
    passes_the_token_by_reference(fleet, json!({"clientSecretName": "git"})).await
}

#[tokio::test]
async fn a_token_in_the_url_is_in_no_pod() -> Result<()> {
    let fleet = in_job_mode().await?;
    fleet.git.require_basic_auth("ci", TOKEN);
    let url = fleet.repository.url();
    let spec = json!({"repo": url.replace("://", &format!("://ci:{TOKEN}@"))});
    passes_the_token_by_reference(fleet, spec).await
}
