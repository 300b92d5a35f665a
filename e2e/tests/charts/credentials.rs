use anyhow::Result;
use e2e::charts::{ChartServer, with_header};
use e2e::web::response;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};

use crate::{
    PASSWORD, USER, bundle, bundle_web, list_web_at, pull_web, redirect, registry_with,
    repository_with,
};

fn saw_a_login(charts: &ChartServer) -> bool {
    charts
        .server()
        .requests()
        .iter()
        .any(|request| request.headers().contains_key(AUTHORIZATION))
}

#[tokio::test]
async fn credentials_go_only_where_the_expression_matches() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    charts.allow_login(USER, PASSWORD);
    let run = || bundle_web(&charts.url(), "");
    run()?
        .fails_with("401 Unauthorized; give credentials with helmSecretName")
        .await?;
    for regex in [
        "",
        "https://.*",
        "127.*",
        "http://",
        "http://127",
        "http://127.0.0.1",
    ] {
        run()?
            .login(regex)
            .fails_with("Helm credentials were not sent")
            .await?;
    }
    assert!(!saw_a_login(&charts));

    assert_eq!(
        run()?.login("http://127.0.0.1:[0-9]+").version().await?,
        "1.0.0"
    );
    run()?
        .login("http://127.0.0.1:[0-9]+")
        .env("HELM_PASSWORD", "wrong horse")
        .fails_with("check the Helm credentials")
        .await
}

#[tokio::test]
async fn a_url_with_a_login_uses_that_one_and_never_shows_it() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    charts.allow_login(USER, PASSWORD);
    let url = |login: &str| format!("http://{login}@{}", charts.server().address());
    assert_eq!(
        bundle_web(&url("deploy:correct%20horse"), "")?
            .version()
            .await?,
        "1.0.0"
    );
    bundle_web(&url("deploy:wrong-horse"), "")?
        .fails_with("401")
        .await?;
    // It starts like the trusted URL, but that part is only a user name.
    bundle_web(&url("trusted"), "")?
        .login("http://trusted")
        .fails_with("401")
        .await
}

#[tokio::test]
async fn credentials_follow_neither_an_index_nor_a_redirect_to_another_server() -> Result<()> {
    let (private, other) = (
        ChartServer::start().await?,
        repository_with(&["1.0.0"]).await?,
    );
    let run = || anyhow::Ok(bundle_web(&private.url(), "")?.login(&format!("{}$", private.url())));
    list_web_at(&private, &format!("{}/web-1.0.0.tgz", other.url()));
    assert_eq!(run()?.version().await?, "1.0.0");

    let elsewhere = other.url();
    private.intercept(move |request| Some(redirect(&format!("{elsewhere}{}", request.uri()))));
    assert_eq!(run()?.version().await?, "1.0.0");
    assert!(saw_a_login(&private) && !saw_a_login(&other));
    Ok(())
}

#[tokio::test]
async fn a_registry_is_logged_in_to_with_a_token() -> Result<()> {
    let charts = registry_with(&["1.0.0"]).await?;
    charts.allow_login(USER, PASSWORD);
    pull_web(&charts, "")?
        .fails_with("/token answered 401")
        .await?;
    assert_eq!(
        pull_web(&charts, "")?
            .login("oci://127.0.0.1:[0-9]+/")
            .version()
            .await?,
        "1.0.0"
    );
    Ok(())
}

#[tokio::test]
async fn a_registry_may_ask_for_a_basic_login() -> Result<()> {
    let charts = registry_with(&["1.0.0"]).await?;
    charts.intercept(|request| {
        let is_anonymous = !request.headers().contains_key(AUTHORIZATION);
        is_anonymous.then(|| {
            with_header(
                response(401, ""),
                WWW_AUTHENTICATE,
                "Basic realm=\"charts\"",
            )
        })
    });
    pull_web(&charts, "")?.fails_with("401").await?;
    assert_eq!(
        pull_web(&charts, "")?.login("oci://.*").version().await?,
        "1.0.0"
    );
    Ok(())
}

#[tokio::test]
async fn a_chart_cached_for_one_credential_does_not_serve_another() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    charts.allow_login("a", "one");
    charts.allow_login("b", "two");
    let fleet_yaml = |login, range| {
        format!(
            "helm: {{repo: 'http://{login}@{}', chart: web, version: '{range}'}}",
            charts.server().address()
        )
    };
    let files = [
        ("1/fleet.yaml", &*fleet_yaml("a:one", "^1")),
        ("2/fleet.yaml", &fleet_yaml("a:one", "~1")),
        ("3/fleet.yaml", &fleet_yaml("b:two", "^1")),
    ];
    assert_eq!(bundle(&files)?.objects().await?.len(), 3);
    assert_eq!(charts.downloads(), 2);
    Ok(())
}
