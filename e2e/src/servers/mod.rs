//! A matrix of server behaviours, with the expected result of each row.
//!
//! The tests run every row with our program, and `cargo xtask compare servers` also with Fleet's.
//! Each serves the chart `web`, whose newest version is [`VERSION`].

mod answers;
mod proxies;
mod registries;
mod ssh;
mod tls;

use std::any::Any;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::LocalBoxFuture;
use serde_json::json;

pub use self::proxies::microsocks;
use crate::git::Repository;
use crate::{GitServer, Operator, Scratch, patience, process};

/// The chart version that a successful run must fetch.
pub const VERSION: &str = "1.5.0";
/// The user and the password of a private source.
pub const LOGIN: (&str, &str) = crate::oci_registry::OciRegistry::LOGIN;

/// One way that a server behaves.
pub struct Row {
    /// What is particular about it.
    pub name: String,
    /// For a server that is not supported, the text that the error message must contain.
    pub refusal: Option<&'static str>,
    start: LocalBoxFuture<'static, Result<Source>>,
}

/// A running server, and what a user would set for it.
#[derive(Default)]
pub struct Source {
    /// A Git repository with the branch `main`, or a Helm repository, or `oci://`.
    pub url: String,
    /// Whether `url` is a Git repository.
    pub is_git: bool,
    /// The range of versions to ask for.
    pub version: &'static str,
    /// PEM certificates to trust.
    pub ca: String,
    /// Any certificate is accepted.
    pub is_insecure: bool,
    /// A registry speaks plain HTTP.
    pub is_plain_http: bool,
    /// [`LOGIN`] is given, for the sources that match this expression.
    pub login_for: Option<String>,
    /// A private key, and `known_hosts`.
    pub ssh: Option<(String, String)>,
    /// Proxy variables.
    pub env: Vec<(&'static str, String)>,
    running: Vec<Box<dyn Any>>,
}

/// The rows of one kind of server.
pub type Group = fn() -> Vec<Row>;

/// Every group, by name.
pub const GROUPS: [(&str, Group); 5] = [
    ("ssh", ssh::rows),
    ("tls", tls::rows),
    ("proxies", proxies::rows),
    ("answers", answers::rows),
    ("registries", registries::rows),
];

fn row(name: impl Into<String>, start: impl Future<Output = Result<Source>> + 'static) -> Row {
    Row {
        name: name.into(),
        refusal: None,
        start: Box::pin(start),
    }
}

impl Row {
    fn refused(self, words: &'static str) -> Self {
        Self {
            refusal: Some(words),
            ..self
        }
    }

    /// Starts its servers, and fails unless our program does what the row says.
    pub async fn check(self) -> Result<Source> {
        let source = self.start.await?;
        let scratch = Scratch::new()?;
        match (run(source.our_command(&scratch)?).await?, self.refusal) {
            (Ok(bundle), None) => ensure!(has_version(&bundle), "another version was taken"),
            (Ok(_), Some(words)) => bail!("it worked, and was to fail with {words:?}"),
            (Err(message), words) => ensure!(
                words.is_some_and(|words| message.contains(words)) && !message.contains(LOGIN.1),
                "{message}"
            ),
        }
        Ok(source)
    }
}

impl Source {
    fn git(url: String) -> Self {
        Self {
            url,
            is_git: true,
            ..Self::default()
        }
    }

    fn helm(url: String) -> Self {
        Self {
            url,
            version: "^1.0.0",
            ..Self::default()
        }
    }

    fn keeping(mut self, server: impl Any) -> Self {
        self.running.push(Box::new(server));
        self
    }

    /// A command in a directory whose fleet.yaml names this source, with a home of its own.
    pub fn command(&self, program: &Path, scratch: &Scratch) -> Result<Command> {
        let helm = match (&self.ssh, self.is_git, self.url.starts_with("oci:")) {
            (Some((key, _)), ..) => {
                json!({"chart": format!("git::{}?sshkey={}", self.url, BASE64_URL_SAFE_NO_PAD.encode(key))})
            }
            (_, true, _) => json!({"chart": format!("git::{}", self.url)}),
            (.., true) => json!({"repo": self.url, "version": self.version}),
            _ => json!({"repo": self.url, "chart": "web", "version": self.version}),
        };
        scratch.write("source/fleet.yaml", json!({"helm": helm}).to_string())?;
        let mut command = Command::new(program);
        command
            .current_dir(scratch.path().join("source"))
            .env_clear();
        command
            .env("HOME", scratch.path())
            .envs(self.env.iter().cloned());
        Ok(command)
    }

    /// Runs `bundle`, which fetches a Git chart with the same client that fetches a GitRepo's
    /// commit. So the Git rows cover both.
    fn our_command(&self, scratch: &Scratch) -> Result<Command> {
        let mut command = self.command(&Operator::FleetGitops.binary()?, scratch)?;
        command
            .args(["bundle", ".", "--cacerts-file"])
            .arg(scratch.write("ca.pem", &self.ca)?);
        command.args(self.is_insecure.then_some("--helm-insecure-skip-tls"));
        command.args(self.is_plain_http.then_some("--helm-basic-http"));
        if let Some(regex) = &self.login_for {
            command.args(["--helm-repo-url-regex", regex]);
            command
                .env("HELM_USERNAME", LOGIN.0)
                .env("HELM_PASSWORD", LOGIN.1);
        }
        if let Some((_, known_hosts)) = &self.ssh {
            scratch.write(".ssh/known_hosts", known_hosts)?;
        }
        Ok(command)
    }
}

/// What a program printed, or its message if it failed.
pub async fn run(command: Command) -> Result<Result<String, String>> {
    let output = process::output(command, &[], patience()).await?;
    Ok(if output.status.success() {
        Ok(String::from_utf8(output.stdout)?)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).trim().to_owned())
    })
}

/// Whether a printed Bundle has the right chart.
pub fn has_version(bundle: &str) -> bool {
    bundle.contains(&format!("version: {VERSION}"))
}

/// A Git server whose repository `app` is the chart.
async fn git_server() -> Result<(GitServer, Repository)> {
    let server = GitServer::start().await?;
    let repository = chart_in(&server).await?;
    Ok((server, repository))
}

async fn chart_in(server: &GitServer) -> Result<Repository> {
    let repository = server.create("app").await?;
    let chart = format!("apiVersion: v2\nname: web\nversion: {VERSION}\n");
    repository.commit(&[("Chart.yaml", &chart)]).await?;
    Ok(repository)
}
