//! `cargo xtask compare`: gives the same input to an operator and to the program that it replaces.
//!
//! Each operator's part collects [`diff`]erences and has them judged by its list of [`allowed`] ones.

mod allowed;
mod bundles;
mod diff;
mod fleet_gitops;
mod ironic;
mod servers;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser};
use e2e::command::{exit_code, interruptible};
use e2e::{Crds, Operator, cargo};

/// Give the same input to an operator and to the program that it replaces
#[derive(Parser)]
#[command(bin_name = "cargo xtask compare")]
enum Subject {
    /// With `fleet apply`: the Bundles of built-in repositories, and of any others
    Bundles(bundles::Options),
    /// With Fleet's fleetcontroller: Jobs, their companions, status and a takeover
    FleetGitops(Peer),
    /// With the manager of ironic-standalone-operator: the objects, a takeover and a handing back
    Ironic(Peer),
    /// With `fleet gitcloner` and `fleet apply`: which servers, certificates and proxies work
    Servers(servers::Options),
}

#[derive(Args)]
struct Peer {
    /// The upstream program, built outside this checkout
    #[arg(long = "peer", value_name = "PATH")]
    program: PathBuf,
    /// Use the CRDs in this folder wherever they have the name of one of ours
    #[arg(long, value_name = "DIR")]
    crds: Option<PathBuf>,
}

impl Peer {
    /// Checks the paths, and builds our side.
    async fn prepare(mut self, operator: Operator) -> Result<Self> {
        let program = self.program.canonicalize();
        self.program = program.with_context(|| format!("--peer {}", self.program.display()))?;
        cargo::build_operators(&[operator]).await?;
        Ok(self)
    }

    fn choose_crds(&self, ours: Crds) -> Crds {
        match &self.crds {
            Some(dir) => ours.replaced_from(dir),
            None => ours,
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(interruptible(run(Subject::parse())).await)
}

async fn run(subject: Subject) -> Result<()> {
    match subject {
        Subject::Bundles(options) => Box::pin(bundles::run(options)).await,
        Subject::FleetGitops(peer) => {
            Box::pin(fleet_gitops::run(
                &peer.prepare(Operator::FleetGitops).await?,
            ))
            .await
        }
        Subject::Servers(options) => Box::pin(servers::run(options)).await,
        Subject::Ironic(peer) => ironic::run(&peer.prepare(Operator::Ironic).await?).await,
    }
}
