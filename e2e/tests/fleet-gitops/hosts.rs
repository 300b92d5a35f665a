//! Git hosts and Secrets that are a little unlike the usual.

use anyhow::Result;
use e2e::kinds::BUNDLE;
use e2e::servers::microsocks;
use e2e::{Object, web};
use serde_json::json;

use crate::fixture::{Fleet, error_line};
use crate::webhook::announced;

#[tokio::test]
async fn a_sha_256_repository_is_built_and_its_lost_bundle_comes_back() -> Result<()> {
    let fleet = Fleet::new().await?;
    let repository = fleet
        .git
        .create_with("sha256", &["--object-format=sha256"])
        .await?;
    let commit = repository
        .commit(&[("app.yaml", "kind: ConfigMap")])
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"repo": repository.url()})).await?;
    fleet.wait_built("app", &commit).await?;
    let first = fleet.get(BUNDLE, "app").await?;
    assert_eq!(
        first["metadata"]["labels"]["fleet.cattle.io/commit"],
        commit[..63]
    );

    fleet.delete(BUNDLE, "app").await?;
    let is_new =
        |bundle: &serde_json::Value| bundle.text("/metadata/uid") != first.text("/metadata/uid");
    fleet.wait_for(BUNDLE, "app", is_new).await?;
    fleet.wait_built("app", &commit).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_login_from_files_works_and_a_job_that_fails_with_it_names_the_newline() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.git.require_basic_auth("deploy", "a-long-password");
    fleet
        .put_basic_auth("git", "deploy\n", "a-long-password\r\n")
        .await?;
    fleet.without_retries().start().await?;
    fleet.add("app", json!({"clientSecretName": "git"})).await?;
    let job = fleet.wait_job("app", &fleet.first).await?;
    fleet
        .fail(&job, &error_line("authentication required"))
        .await?;
    fleet
        .wait_message("app", "Stalled", "True", "ends in a newline")
        .await?;
    fleet.finish().await
}

#[tokio::test]
async fn gitlabs_system_hook_wakes_with_a_token_from_a_file() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .put_secret("gitjob-webhook", &[("gitlab", "webhook-token\n")])
        .await?;
    let operator = fleet.start().await?;
    fleet.add("app", json!({"pollingInterval": "1h"})).await?;
    fleet.deploy("app", &fleet.first).await?;

    let commit = fleet.push().await?;
    let body = json!({
        "event_name": "repository_update",
        "project": {"git_http_url": fleet.repository.url()},
        "changes": [{"ref": "refs/heads/main", "after": commit}],
    });
    let headers = [
        ("X-Gitlab-Event", "System Hook"),
        ("X-Gitlab-Token", "webhook-token"),
    ];
    web::post(&operator.webhook_url(), &headers, body.to_string())
        .await?
        .success()?;
    assert_eq!(announced(&fleet, "app").await?, commit);
    fleet.deploy("app", &commit).await?;
    fleet.finish().await
}

#[tokio::test]
async fn the_api_server_and_a_git_host_are_reached_through_a_socks_proxy() -> Result<()> {
    let (fleet, (address, (proxy, _scratch))) = (Fleet::new().await?, microsocks(false).await?);
    let url = format!("socks5://{address}");
    fleet
        .native()
        .env("HTTP_PROXY", &url)
        .env("HTTPS_PROXY", &url)
        .start()
        .await?;
    let repo = fleet.repository.url().replace("127.0.0.1", "git.invalid");
    fleet.add("app", json!({"repo": repo})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    let api_server = fleet.identity().server.trim_start_matches("https://");
    assert!(proxy.logs().contains(api_server), "{}", proxy.logs());
    fleet.finish().await
}
