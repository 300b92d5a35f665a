use anyhow::{Context, Result};
use e2e::charts::{ChartServer, with_header};
use e2e::web::{self, response};
use http::header::{LINK, WWW_AUTHENTICATE};

use crate::{bundle, bundle_web, list_web_at, pull_web, registry_with};

#[tokio::test]
async fn a_range_is_resolved_over_every_page_of_tags() -> Result<()> {
    let charts = registry_with(&["1.0.0", "1.1.0", "1.2.0+b1", "2.0.0-rc.1"]).await?;
    for (range, expected) in [
        ("", "1.2.0+b1"),
        ("<1.2", "1.1.0"),
        ("1.2.0+b1", "1.2.0+b1"),
        ("2.0.0-rc.1", "2.0.0-rc.1"),
    ] {
        assert_eq!(pull_web(&charts, range)?.version().await?, expected);
    }
    pull_web(&charts, "^3")?
        .fails_with("no version of \"web\" matches \"^3\"")
        .await?;
    pull_web(&charts, "3.0.0")?
        .fails_with("/manifests/3.0.0 answered 404")
        .await
}

#[tokio::test]
async fn a_reference_may_be_in_the_chart_field_or_an_index_and_pin_a_tag_or_digest() -> Result<()> {
    let charts = registry_with(&["1.0.0", "2.0.0"]).await?;
    let manifest = web::get(&format!("{}/v2/charts/web/manifests/1.0.0", charts.url())).await?;
    let digest = manifest
        .header("docker-content-digest")
        .context("no digest")?;
    let web = format!("{}/web", charts.registry_url());
    for reference in [format!("{web}:1.0.0"), format!("{web}@{digest}")] {
        let run = bundle(&[("fleet.yaml", &format!("helm: {{chart: '{reference}'}}"))])?;
        assert_eq!(run.arg("--helm-basic-http").version().await?, "1.0.0");
    }
    list_web_at(&charts, &format!("{web}:1.0.0"));
    assert_eq!(
        bundle_web(&charts.url(), "^1")?
            .arg("--helm-basic-http")
            .version()
            .await?,
        "1.0.0"
    );
    Ok(())
}

#[tokio::test]
async fn a_layer_must_match_its_digest_and_be_a_chart() -> Result<()> {
    let charts = registry_with(&["1.0.0"]).await?;
    let other = std::fs::read(charts.package("web", "6.6.6").await?)?;
    charts.intercept(move |request| {
        request
            .uri()
            .path()
            .contains("/blobs/")
            .then(|| response(200, other.clone()))
    });
    pull_web(&charts, "1.0.0")?
        .fails_with("does not have the SHA-256 digest")
        .await?;
    charts.intercept(|_| Some(response(200, r#"{"layers": []}"#)));
    pull_web(&charts, "1.0.0")?
        .fails_with("is not a Helm chart")
        .await
}

#[tokio::test]
async fn a_manifest_a_page_of_tags_and_a_token_have_a_size_limit() -> Result<()> {
    let charts = ChartServer::start().await?;
    let oversized = || response(200, vec![b' '; (4 << 20) + 1]);
    charts.intercept(move |_| Some(oversized()));
    for (version, path) in [("1.0.0", "/manifests/1.0.0"), ("^1", "/tags/list")] {
        pull_web(&charts, version)?
            .fails_with(&format!("{path} is over the limit of 4 MiB"))
            .await?;
    }

    let challenge = format!(r#"Bearer realm="{}/token""#, charts.url());
    charts.intercept(move |request| {
        Some(match request.uri().path() {
            "/token" => oversized(),
            _ => with_header(response(401, ""), WWW_AUTHENTICATE, &challenge),
        })
    });
    pull_web(&charts, "1.0.0")?
        .fails_with("/token is over the limit of 4 MiB")
        .await
}

#[tokio::test]
async fn endless_pages_of_tags_are_given_up() -> Result<()> {
    let charts = ChartServer::start().await?;
    charts.intercept(|_| {
        let page = response(200, r#"{"tags": ["1.0.0"]}"#);
        Some(with_header(page, LINK, r#"<list?last=1.0.0>; rel="next""#))
    });
    pull_web(&charts, "^1")?
        .fails_with("has too many pages of tags")
        .await?;
    assert_eq!(charts.server().requests().len(), 1000);
    Ok(())
}
