//! Which chart hosts get the Helm login, and which a tenant may make the operator read.

use anyhow::Result;
use e2e::charts::{ChartServer, with_header};
use e2e::web;
use http::header::LOCATION;
use serde_json::json;

use super::refusals::{Deployed, has_login, restrict, wait_stalled};
use crate::fixture::Fleet;

/// A server with the chart `web`.
pub async fn chart_server() -> Result<ChartServer> {
    let charts = ChartServer::start().await?;
    let archive = charts.package("web", "1.0.0").await?;
    charts.publish(&[archive]).await?;
    Ok(charts)
}

/// Pushes a fleet.yaml that takes `web` from the repository at `url`.
pub async fn use_chart(fleet: &Fleet, url: &str) -> Result<String> {
    let settings = json!({"helm": {"repo": url, "chart": "web"}}).to_string();
    fleet.repository.commit(&[("fleet.yaml", &settings)]).await
}

/// The server's URL under another host than the Git server's.
fn by_name(charts: &ChartServer) -> String {
    format!("http://localhost:{}", charts.server().address().port())
}

#[tokio::test]
async fn the_login_goes_only_where_the_expression_covers_the_whole_host_and_port() -> Result<()> {
    let fleet = Fleet::new().await?;
    let charts = chart_server().await?;
    charts.allow_login("reader", "the chart password");
    let login = [("username", "reader"), ("password", "the chart password")];
    fleet.put_secret("helm", &login).await?;
    let url = by_name(&charts);
    let commit = use_chart(&fleet, &url).await?;
    fleet.native().start().await?;
    let add = async |name, expression: &str| {
        let spec = json!({"helmSecretName": "helm", "helmRepoURLRegex": expression});
        fleet.add(name, spec).await
    };

    for (name, expression) in [
        ("shorter-host", "http://local"),
        ("no-port", "http://localhost"),
        ("shorter-port", &url[..url.len() - 1]),
    ] {
        add(name, expression).await?;
        wait_stalled(&fleet, name, &["helmRepoURLRegex"]).await?;
    }
    assert!(!has_login(&charts.server().requests()));

    add("whole", &url).await?;
    fleet.wait_built("whole", &commit).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_tenant_gets_charts_from_a_private_host_only_if_it_is_its_own_or_allowed() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (own, private) = (chart_server().await?, chart_server().await?);
    let repository = fleet.repository.url();
    restrict(&fleet, json!({"allowedRepoPatterns": [repository]})).await?;
    fleet.native().start().await?;
    let commit = use_chart(&fleet, &own.url()).await?;
    fleet.add("app", json!({})).await?;
    let deployed = Deployed::at(&fleet, &commit).await?;

    let elsewhere = by_name(&private);
    let commit = use_chart(&fleet, &elsewhere).await?;
    let cause = ["localhost", "allowedRepoPatterns"];
    deployed.wait_refused(&cause).await?;
    assert!(private.server().requests().is_empty());

    let patterns = [repository, &format!("{elsewhere}.*")];
    restrict(&fleet, json!({"allowedRepoPatterns": patterns})).await?;
    fleet.wait_built("app", &commit).await?;
    assert_eq!(private.downloads(), 1);
    fleet.finish().await
}

#[tokio::test]
async fn neither_a_redirect_nor_the_cache_gives_a_tenant_a_private_chart() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (own, private) = (ChartServer::start().await?, chart_server().await?);
    let elsewhere = by_name(&private);
    let commit = use_chart(&fleet, &elsewhere).await?;
    fleet.native().start().await?;
    // Without such a restriction, the namespace is no tenant's.
    fleet.add("app", json!({})).await?;
    let deployed = Deployed::at(&fleet, &commit).await?;

    let patterns = [fleet.repository.url()];
    restrict(&fleet, json!({"allowedRepoPatterns": patterns})).await?;
    let (asked, cause) = (private.server().requests().len(), ["allowedRepoPatterns"]);
    fleet.add("cached", json!({})).await?;
    wait_stalled(&fleet, "cached", &cause).await?;

    own.intercept(move |request| {
        let target = format!("{elsewhere}{}", request.uri());
        Some(with_header(web::response(302, ""), LOCATION, &target))
    });
    use_chart(&fleet, &own.url()).await?;
    fleet.add("redirected", json!({})).await?;
    wait_stalled(&fleet, "redirected", &cause).await?;
    deployed.wait_refused(&cause).await?;
    assert!(!own.server().requests().is_empty());
    assert_eq!(private.server().requests().len(), asked);
    deployed.delete().await?;
    fleet.finish().await
}
