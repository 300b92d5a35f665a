//! `--bundle-builder job`, with Fleet's real CLI in each Job.

use anyhow::Result;
use e2e::Object;
use e2e::charts::ChartServer;
use e2e::kinds::GIT_REPO;
use serde_json::{Value, json};

use crate::delivery::whole_life;
use crate::installation::{APP, Builder, Installation};

/// The Git server has stock settings, so it gives the CLI no commit by its hash. The API server
/// enforces the rights for owner references, which the Secret with the chart's values needs.
#[tokio::test]
async fn each_format_is_installed_updated_pruned_and_deleted() -> Result<()> {
    whole_life(Builder::Job).await
}

#[tokio::test]
async fn credentials_by_path_reach_the_chart_repository() -> Result<()> {
    let fleet = Installation::start(Builder::Job).await?;
    let charts = ChartServer::start().await?;
    let archive = charts.package("web", "1.0.0").await?;
    charts.publish(&[archive]).await?;
    charts.allow_login("reader", "the chart password");
    let logins = json!({"web": {"username": "reader", "password": "the chart password"}});
    fleet
        .put_secret("logins", &[("secrets-path.yaml", &logins.to_string())])
        .await?;

    let settings = json!({"helm": {"repo": charts.url(), "chart": "web", "version": "1.0.0"}});
    let files = [("web/fleet.yaml", &*settings.to_string())];
    let commit = fleet.repository.commit(&files).await?;
    fleet
        .follow(json!({"helmSecretNameForPaths": "logins", "helmRepoURLRegex": charts.url()}))
        .await?;
    fleet.wait_deployed(&commit, &[("web", "web", "")]).await?;
    fleet.finish().await
}

/// The pod has these only by reference to a Secret.
#[tokio::test]
async fn a_token_as_the_user_name_or_in_the_url_reaches_the_git_server() -> Result<()> {
    const TOKEN: &str = "a-personal-access-token";
    let fleet = Installation::start(Builder::Job).await?;
    fleet.plant_secret(TOKEN);
    fleet.git.require_basic_auth(TOKEN, "oauth");
    fleet
        .create(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "git"},
            "type": "kubernetes.io/basic-auth", "stringData": {"username": TOKEN, "password": "oauth"},
        }))
        .await?;
    let commit = fleet.push_each_format("1").await?;
    fleet.follow(json!({"clientSecretName": "git"})).await?;
    fleet.wait_each_format(&commit, "1").await?;

    let login = format!("://{TOKEN}:oauth@");
    let url = fleet.repository.url().replace("://", &login);
    let spec = json!({"spec": {"clientSecretName": null, "repo": url}});
    fleet.patch(GIT_REPO, APP, spec).await?;
    let commit = fleet.push_each_format("2").await?;
    fleet.wait_each_format(&commit, "2").await?;
    fleet.finish().await
}

#[tokio::test]
async fn the_message_of_a_failed_job_reaches_the_status() -> Result<()> {
    let fleet = Installation::start(Builder::Job).await?;
    let files = [("web/fleet.yaml", "helm: [")];
    fleet.repository.commit(&files).await?;
    fleet.follow(json!({})).await?;
    let names_the_cause = |repo: &Value| {
        let ready = repo.condition("Ready");
        ready["status"] == "False" && ready.text("/message").contains("did not find expected")
    };
    fleet.wait_for(GIT_REPO, APP, names_the_cause).await?;
    fleet.finish().await
}
