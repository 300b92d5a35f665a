//! Runs the matrix of servers with Fleet's `gitcloner` and `apply`, beside our program.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use e2e::servers::{self, GROUPS, LOGIN, Source};
use e2e::web::{Server, response};
use e2e::{Operator, Scratch, cargo, workspace_root};

use crate::bundles::kubeconfig;

/// This page lists the servers that only Fleet works with, each by the text of our error message.
const PAGE: &str = "docs/fleet-gitops-servers.md";

#[derive(Args)]
pub struct Options {
    /// Fleet's command line, built outside this checkout
    #[arg(long, value_name = "PATH")]
    peer: PathBuf,
    /// Only these groups of rows
    #[arg(value_parser = GROUPS.map(|(name, _)| name))]
    groups: Vec<String>,
}

pub async fn run(Options { peer, groups }: Options) -> Result<()> {
    let peer = (peer.canonicalize()).with_context(|| format!("--peer {}", peer.display()))?;
    cargo::build_operators(&[Operator::FleetGitops]).await?;
    let page = std::fs::read_to_string(workspace_root().join(PAGE))?;
    let no_cluster = Server::start(|_| async { response(403, "") }).await?;
    let mut faults = Vec::new();
    for (group, rows) in GROUPS {
        if !groups.is_empty() && !groups.iter().any(|chosen| chosen == group) {
            continue;
        }
        let (mut both, mut neither) = (0, 0);
        for row in rows() {
            let (name, refusal, scratch) = (row.name.clone(), row.refusal, Scratch::new()?);
            let source = match row.check().await {
                Ok(source) => source,
                Err(error) => {
                    faults.push(format!("{name}: {error:#}"));
                    continue;
                }
            };
            let mut command = peer_command(&peer, &source, &scratch)?;
            command.env("KUBECONFIG", kubeconfig(&no_cluster, &scratch)?);
            let theirs = servers::run(command).await?;
            let peer_succeeds = theirs
                .as_ref()
                .is_ok_and(|output| source.is_git || servers::has_version(output));
            match (refusal, peer_succeeds) {
                (None, true) => both += 1,
                (Some(_), false) => neither += 1,
                (None, false) => {
                    let said = theirs.err().unwrap_or_else(|| "another version".into());
                    println!(
                        "  only ours: {name} ({})",
                        said.rsplit(": ").next().unwrap_or_default()
                    );
                }
                (Some(words), true) if page.contains(words) => {
                    println!("  only Fleet, as listed: {name}");
                }
                (Some(words), true) => {
                    faults.push(format!("{name}: Fleet works, and {PAGE} lacks {words:?}"));
                }
            }
        }
        println!("{group}: both work with {both}, and neither with {neither}");
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// Fleet's command for `source`, with the arguments that Fleet's Job gives it.
fn peer_command(peer: &Path, source: &Source, scratch: &Scratch) -> Result<Command> {
    let mut command = source.command(peer, scratch)?;
    let (ca_flag, insecure_flag) = if source.is_git {
        command.args(["gitcloner", &source.url, "clone", "--branch=main"]);
        ("--ca-bundle-file", "--insecure-skip-tls")
    } else {
        command.args(["apply", "--output=-", "app"]);
        command.args(source.is_plain_http.then_some("--helm-basic-http"));
        command.args(
            source
                .login_for
                .iter()
                .map(|regex| format!("--helm-repo-url-regex={regex}")),
        );
        ("--cacerts-file", "--helm-insecure-skip-tls")
    };
    command.args(source.is_insecure.then_some(insecure_flag));
    if !source.ca.is_empty() {
        command
            .arg(ca_flag)
            .arg(scratch.write("ca.pem", &source.ca)?);
    }
    if source.login_for.is_some() {
        command.args(["--username", LOGIN.0, "--password-file"]);
        command.arg(scratch.write("password", LOGIN.1)?);
    }
    if let Some((key, known_hosts)) = &source.ssh {
        command
            .arg("--ssh-private-key-file")
            .arg(scratch.write("key", key)?);
        command.env("FLEET_KNOWN_HOSTS", known_hosts);
    }
    Ok(command)
}
