//! `fleet-gitops-operator bundle`, against charts that the real `helm` packaged and pushed.

mod addresses;
mod command;
mod credentials;
mod dependencies;
mod registry;
mod repository;
mod servers;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::charts::{ChartServer, with_header};
use e2e::web::{Bytes, Response, response};
use e2e::{Object, Operator, Scratch, patience, process};
use serde_json::Value;

const USER: &str = "deploy";
const PASSWORD: &str = "correct horse";

/// One run of the command, on a directory of its own.
struct Run {
    command: Command,
    _directory: Scratch,
}

fn bundle(files: &[(&str, &str)]) -> Result<Run> {
    let directory = Scratch::new()?;
    for (name, content) in files {
        directory.write(name, content)?;
    }
    let mut command = Command::new(Operator::FleetGitops.binary()?);
    command
        .env_clear()
        .current_dir(directory.path())
        .args(["bundle", "."]);
    Ok(Run {
        command,
        _directory: directory,
    })
}

/// A run on a fleet.yaml that takes the chart `web` from `repo`.
fn bundle_web(repo: &str, version: &str) -> Result<Run> {
    bundle(&[(
        "fleet.yaml",
        &format!("helm:\n  repo: {repo}\n  chart: web\n  version: '{version}'\n"),
    )])
}

impl Run {
    fn arg(mut self, arg: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    fn login(self, url_regex: &str) -> Self {
        let run = self
            .env("HELM_USERNAME", USER)
            .env("HELM_PASSWORD", PASSWORD);
        run.arg(format!("--helm-repo-url-regex={url_regex}"))
    }

    async fn text(self) -> Result<String> {
        process::run(self.command).await
    }

    async fn objects(self) -> Result<Vec<Value>> {
        let list: Value = serde_json::from_str(&self.arg("--output=json").text().await?)?;
        Ok(list.items("/items").to_vec())
    }

    /// The version of the chart `web` in the first Bundle.
    async fn version(self) -> Result<String> {
        let objects = self.objects().await?;
        let chart = resource(&objects[0], "/web/Chart.yaml")?.text("/content");
        Ok(e2e::manifests::parse(chart)?[0].text("/version").to_owned())
    }

    /// The message of a run that must fail.
    async fn failure(self) -> Result<String> {
        let output = process::output(self.command, &[], patience()).await?;
        let message = String::from_utf8(output.stderr)?;
        ensure!(
            output.status.code() == Some(1) && output.stdout.is_empty(),
            "{}: {message}",
            output.status
        );
        ensure!(!message.contains("horse"), "the password is in: {message}");
        Ok(message)
    }

    async fn fails_with(self, expected: &str) -> Result<()> {
        let message = self.failure().await?;
        ensure!(
            message.contains(expected),
            "{expected:?} is not in: {message}"
        );
        Ok(())
    }
}

fn resource<'a>(bundle: &'a Value, suffix: &str) -> Result<&'a Value> {
    let mut resources = bundle.items("/spec/resources").iter();
    resources
        .find(|file| file.text("/name").ends_with(suffix))
        .with_context(|| format!("no {suffix} in {bundle}"))
}

/// A repository with these versions of `web`.
async fn repository_with(versions: &[&str]) -> Result<ChartServer> {
    let charts = ChartServer::start().await?;
    let mut archives = Vec::new();
    for version in versions {
        archives.push(charts.package("web", version).await?);
    }
    charts.publish(&archives).await?;
    Ok(charts)
}

/// A registry with these versions of `web`.
async fn registry_with(versions: &[&str]) -> Result<ChartServer> {
    let charts = ChartServer::start().await?;
    for version in versions {
        charts.push(&charts.package("web", version).await?).await?;
    }
    Ok(charts)
}

fn pull_web(charts: &ChartServer, version: &str) -> Result<Run> {
    Ok(bundle_web(&format!("{}/web", charts.registry_url()), version)?.arg("--helm-basic-http"))
}

fn redirect(location: &str) -> Response<Bytes> {
    with_header(response(302, ""), http::header::LOCATION, location)
}

/// Makes the index list one version of `web`, at `url`.
fn list_web_at(charts: &ChartServer, url: &str) {
    let index = format!("entries: {{web: [{{version: 1.0.0, urls: ['{url}']}}]}}");
    charts.intercept(move |request| {
        (request.uri() == "/index.yaml").then(|| response(200, index.clone()))
    });
}
