use std::fs;
use std::io::Read;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::charts::ChartServer;
use e2e::{Object, Scratch};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::{PASSWORD, USER, bundle, bundle_web, repository_with, resource};

#[tokio::test]
async fn dependencies_and_their_lock_file_are_what_helm_would_fetch() -> Result<()> {
    let charts = repository_with(&["1.0.0", "1.1.0", "2.0.0"]).await?;
    charts
        .push(&charts.package("db", "0.3.0+b1").await?)
        .await?;
    let chart_yaml = format!(
        "apiVersion: v2
name: shop
version: 1.0.0
dependencies:
- {{name: web, version: '>=1.0.0 <2', repository: '{}', alias: front, tags: [a], condition: front.on}}
- {{name: db, version: 0.x, repository: '{}', enabled: true, import-values: [{{parent: p, child: c}}]}}
",
        charts.url(),
        charts.registry_url(),
    );
    let objects = bundle(&[("Chart.yaml", &chart_yaml)])?
        .arg("--helm-basic-http")
        .objects()
        .await?;

    let theirs = Scratch::new()?;
    theirs.write("Chart.yaml", chart_yaml)?;
    charts
        .helm(theirs.path(), &["dependency", "update", "--plain-http"])
        .await?;
    let without_time = |lock: &str| lock.split("generated:").next().map(str::to_owned);
    assert_eq!(
        without_time(resource(&objects[0], "Chart.lock")?.text("/content")),
        without_time(&fs::read_to_string(theirs.path().join("Chart.lock"))?),
    );
    for name in ["charts/web-1.1.0.tgz", "charts/db-0.3.0+b1.tgz"] {
        let encoded = BASE64_STANDARD.decode(resource(&objects[0], name)?.text("/content"))?;
        let mut archive = Vec::new();
        GzDecoder::new(&encoded[..]).read_to_end(&mut archive)?;
        assert_eq!(archive, fs::read(theirs.path().join(name))?);
    }
    Ok(())
}

#[tokio::test]
async fn a_private_dependency_gets_the_credentials_if_the_expression_matches() -> Result<()> {
    let charts = ChartServer::start().await?;
    charts
        .publish(&[charts.package("db", "1.0.0").await?])
        .await?;
    charts.allow_login(USER, PASSWORD);
    let chart_yaml = format!(
        "name: a\nversion: 1.0.0\ndependencies:\n- {{name: db, version: 1.0.0, repository: '{}'}}",
        charts.url()
    );
    let run = || bundle(&[("Chart.yaml", &chart_yaml)]);
    run()?
        .login("oci://.*")
        .fails_with("Chart.yaml:4: cannot get the chart")
        .await?;
    resource(
        &run()?.login("http://.*").objects().await?[0],
        "charts/db-1.0.0.tgz",
    )
    .map(drop)
}

#[tokio::test]
async fn a_downloaded_chart_gets_its_dependency_without_a_second_copy_of_the_index() -> Result<()> {
    let charts = ChartServer::start().await?;
    // `helm package` refuses a chart that lacks a dependency.
    let scratch = Scratch::new()?;
    let chart_yaml = format!(
        "apiVersion: v2\nname: web\nversion: 1.0.0\ndependencies: [{{name: db, version: ^1, repository: '{}'}}]",
        charts.url()
    );
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append_path_with_name(scratch.write("Chart.yaml", chart_yaml)?, "web/Chart.yaml")?;
    let web = scratch.write("web-1.0.0.tgz", archive.into_inner()?.finish()?)?;
    charts
        .publish(&[web, charts.package("db", "1.0.0").await?])
        .await?;

    resource(
        &bundle_web(&charts.url(), "")?.objects().await?[0],
        "/web/charts/db-1.0.0.tgz",
    )?;
    let requests = charts.server().requests();
    let for_index = requests
        .iter()
        .filter(|request| request.uri() == "/index.yaml");
    assert!(
        for_index
            .map(|request| request.headers().contains_key("if-none-match"))
            .eq([false, true])
    );
    Ok(())
}
