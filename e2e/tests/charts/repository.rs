use anyhow::Result;
use e2e::charts::ChartServer;
use e2e::pki::Authority;
use e2e::web::response;
use e2e::{Object, Scratch};

use crate::{bundle, bundle_web, list_web_at, redirect, repository_with};

#[tokio::test]
async fn the_newest_version_in_the_range_is_unpacked() -> Result<()> {
    let charts = repository_with(&["1.2.0", "1.10.0+b1", "2.0.0-rc.1"]).await?;
    for (range, expected) in [
        ("", "1.10.0+b1"),
        ("~1.2", "1.2.0"),
        (">1.10.0-0", "2.0.0-rc.1"),
    ] {
        assert_eq!(bundle_web(&charts.url(), range)?.version().await?, expected);
    }
    let objects = bundle_web(&charts.url(), "1.2.0")?.objects().await?;
    let names = objects[0]
        .items("/spec/resources")
        .iter()
        .map(|file| &file.text("/name")[".chart/".len() + 64..]);
    assert!(names.eq([
        "/web/Chart.yaml",
        "/web/templates/map.yaml",
        "/web/values.yaml"
    ]));
    Ok(())
}

#[tokio::test]
async fn an_archive_can_be_named_by_its_url() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    let fleet_yaml = format!("helm: {{chart: '{}/web-1.0.0.tgz'}}", charts.url());
    assert_eq!(
        bundle(&[("fleet.yaml", &fleet_yaml)])?.version().await?,
        "1.0.0"
    );
    Ok(())
}

#[tokio::test]
async fn ranges_that_come_to_one_chart_share_its_download_and_the_index() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    let fleet_yaml = |range| {
        format!(
            "helm: {{repo: '{}', chart: web, version: '{range}'}}",
            charts.url()
        )
    };
    let files = [
        ("a/fleet.yaml", &*fleet_yaml("^1")),
        ("b/fleet.yaml", &fleet_yaml("1.x")),
    ];
    assert_eq!(bundle(&files)?.objects().await?.len(), 2);
    assert_eq!(
        (charts.downloads(), charts.server().requests().len()),
        (1, 2)
    );
    Ok(())
}

#[tokio::test]
async fn a_failure_names_the_fleet_yaml_and_the_cause() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    let url = charts.url();
    let expected = format!(
        "fleet.yaml:1: cannot get the chart from {url}/: no version of \"web\" matches \"^2\""
    );
    bundle_web(&url, "^2")?.fails_with(&expected).await?;
    bundle_web(&url, "latest")?
        .fails_with("\"latest\" is neither a version nor a range")
        .await?;
    let misspelt = format!("helm: {{repo: '{url}', chart: wbe}}");
    bundle(&[("fleet.yaml", &misspelt)])?
        .fails_with("the repository has no chart \"wbe\"")
        .await?;

    charts.intercept(|_| Some(response(503, "")));
    bundle_web(&url, "")?
        .fails_with("/index.yaml answered 503 Service Unavailable")
        .await?;
    charts.intercept(|_| Some(response(200, "<html>Sign in</html>")));
    bundle_web(&url, "")?
        .fails_with("this is not a Helm repository's index")
        .await?;
    charts.intercept(|_| Some(redirect("/again")));
    bundle_web(&url, "")?
        .fails_with("redirects too many times")
        .await?;
    list_web_at(&charts, "file:///nowhere/web.tgz");
    bundle_web(&url, "")?
        .fails_with("something other than HTTP or HTTPS")
        .await
}

#[tokio::test]
async fn a_download_has_a_size_limit() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    charts.intercept(|request| {
        (request.uri() != "/index.yaml").then(|| response(200, vec![0; (16 << 20) + 1]))
    });
    bundle_web(&charts.url(), "")?
        .fails_with("web-1.0.0.tgz is over the limit of 16 MiB")
        .await
}

#[tokio::test]
async fn a_private_certificate_needs_its_ca_or_the_insecure_flag() -> Result<()> {
    let authority = Authority::new()?;
    let charts = ChartServer::start_tls(&authority.issue(&["127.0.0.1"])?).await?;
    let archive = charts.package("web", "1.0.0").await?;
    charts.push(&archive).await?;
    charts.publish(&[archive]).await?;
    let scratch = Scratch::new()?;
    let ca = scratch.write("ca.pem", authority.certificate())?;

    for repo in [charts.url(), format!("{}/web", charts.registry_url())] {
        bundle_web(&repo, "")?.fails_with("bad certificate").await?;
        assert_eq!(
            bundle_web(&repo, "")?
                .arg("--cacerts-file")
                .arg(&ca)
                .version()
                .await?,
            "1.0.0"
        );
        assert_eq!(
            bundle_web(&repo, "")?
                .arg("--helm-insecure-skip-tls")
                .version()
                .await?,
            "1.0.0"
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_index_is_asked_for_in_gzip_with_a_password_from_a_file() -> Result<()> {
    let charts = repository_with(&["1.0.0"]).await?;
    charts.allow_login(crate::USER, crate::PASSWORD);
    let run = bundle_web(&charts.url(), "1.0.0")?.login(&charts.url());
    let run = run.env("HELM_PASSWORD", &format!("{}\n", crate::PASSWORD));
    assert_eq!(run.version().await?, "1.0.0");
    assert_eq!(
        charts.server().requests()[0].headers()["accept-encoding"],
        "gzip"
    );
    Ok(())
}
