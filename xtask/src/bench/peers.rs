//! Upstream's programs, told apart by their help.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use e2e::{patience, process};
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Peers {
    pub fleet_controller: Option<Peer>,
    pub fleet_command: Option<Peer>,
    pub ironic: Option<Peer>,
}

#[derive(Serialize)]
pub struct Peer {
    #[serde(skip)]
    pub program: PathBuf,
    /// As Go recorded it, if Go is there to say.
    commit: Option<String>,
}

impl Peers {
    pub async fn identify(programs: &[PathBuf]) -> Result<Self> {
        let mut peers = Self::default();
        for given in programs {
            let context = || format!("--peer {}", given.display());
            let program = given.canonicalize().with_context(context)?;
            let mut help = Command::new(&program);
            help.arg("--help");
            let help = process::output(help, b"", patience())
                .await
                .with_context(context)?;
            let help = String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).into_owned();
            let role = if help.contains("gitcloner") {
                &mut peers.fleet_command
            } else if help.contains("gitjob") {
                &mut peers.fleet_controller
            } else if help.contains("-ironic-image") && help.contains("-zap-") {
                &mut peers.ironic
            } else {
                bail!(
                    "{} is not fleetcontroller, the fleet command or Ironic's manager",
                    context()
                );
            };
            *role = Some(Peer::new(program).await);
        }
        Ok(peers)
    }
}

impl Peer {
    async fn new(program: PathBuf) -> Self {
        let mut describe = Command::new("go");
        describe.args(["version", "-m"]).arg(&program);
        let settings = process::run(describe).await.unwrap_or_default();
        let commit = settings
            .lines()
            .find_map(|line| line.split_once("vcs.revision="));
        Self {
            commit: commit.map(|(_, commit)| commit.to_owned()),
            program,
        }
    }
}
