//! `allowedClientSecretNames` binds every way in which a GitRepo can use a Git Secret.

use anyhow::Result;
use serde_json::json;

use super::charts::{chart_server, use_chart};
use super::refusals::{Deployed, has_login, restrict};
use crate::fixture::Fleet;

#[tokio::test]
async fn the_default_credential_must_be_on_the_list_too() -> Result<()> {
    let fleet = Fleet::new().await?;
    restrict(&fleet, json!({"allowedClientSecretNames": ["team"]})).await?;
    fleet.native().start().await?;
    // Where there is no default credential, a public repository needs none.
    fleet.add("app", json!({})).await?;
    let deployed = Deployed::at(&fleet, &fleet.first).await?;

    fleet
        .put_basic_auth("gitcredential", "admin", "the shared password")
        .await?;
    deployed.wait_refused(&["gitcredential", "team"]).await?;
    assert!(!has_login(&fleet.git.requests()));

    fleet.git.require_basic_auth("ci", "the team password");
    fleet
        .put_basic_auth("team", "ci", "the team password")
        .await?;
    fleet
        .edit("app", json!({"clientSecretName": "team"}))
        .await?;
    fleet.wait_built("app", &fleet.push().await?).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_git_secret_that_is_not_on_the_list_is_no_helm_secret_either() -> Result<()> {
    let fleet = Fleet::new().await?;
    let charts = chart_server().await?;
    let commit = use_chart(&fleet, &charts.url()).await?;
    restrict(&fleet, json!({"allowedClientSecretNames": ["team"]})).await?;
    fleet
        .put_basic_auth("admins", "admin", "the admins' password")
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    let deployed = Deployed::at(&fleet, &commit).await?;

    let spec = json!({"helmSecretName": "admins", "helmRepoURLRegex": charts.url()});
    fleet.edit("app", spec).await?;
    deployed.wait_refused(&["admins", "team"]).await?;
    assert!(!has_login(&charts.server().requests()));

    // The list is about Git, so a Secret that can only be Helm's needs no place on it.
    charts.allow_login("reader", "the chart password");
    let login = [("username", "reader"), ("password", "the chart password")];
    fleet.put_secret("helm", &login).await?;
    fleet.edit("app", json!({"helmSecretName": "helm"})).await?;
    fleet.wait_built("app", &commit).await?;
    assert!(has_login(&charts.server().requests()));
    fleet.finish().await
}
