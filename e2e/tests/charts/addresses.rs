//! A loopback server plays the API server. The rule's other addresses are in its unit tests.

use anyhow::Result;
use e2e::charts::{ChartServer, with_header};
use e2e::web::{Server, response};

use crate::{Run, bundle_web, list_web_at, pull_web, redirect, repository_with};

async fn assert_refused(run: Run, api_server: &Server) -> Result<()> {
    let run = run.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env(
        "KUBERNETES_SERVICE_PORT",
        &api_server.address().port().to_string(),
    );
    run.fails_with("may not be reached: it is the API server's address")
        .await?;
    assert!(api_server.requests().is_empty());
    Ok(())
}

#[tokio::test]
async fn the_api_server_is_refused_by_address_and_by_name() -> Result<()> {
    let api_server = repository_with(&["1.0.0"]).await?;
    let by_name = api_server.url().replace("127.0.0.1", "localhost");
    assert_refused(bundle_web(&api_server.url(), "")?, api_server.server()).await?;
    assert_refused(bundle_web(&by_name, "")?, api_server.server()).await?;
    assert_refused(pull_web(&api_server, "")?, api_server.server()).await?;
    assert_eq!(bundle_web(&by_name, "")?.version().await?, "1.0.0");
    Ok(())
}

#[tokio::test]
async fn no_index_redirect_or_login_challenge_leads_to_it() -> Result<()> {
    let api_server = Server::start(|_| async { response(200, "") }).await?;
    let target = format!("http://localhost:{}/web.tgz", api_server.address().port());
    let charts = ChartServer::start().await?;

    list_web_at(&charts, &target);
    assert_refused(bundle_web(&charts.url(), "")?, &api_server).await?;

    let challenge = format!("Bearer realm=\"{target}\"");
    charts.intercept(move |_| {
        Some(with_header(
            response(401, ""),
            http::header::WWW_AUTHENTICATE,
            &challenge,
        ))
    });
    assert_refused(pull_web(&charts, "")?, &api_server).await?;

    charts.intercept(move |_| Some(redirect(&target)));
    assert_refused(bundle_web(&charts.url(), "")?, &api_server).await
}
