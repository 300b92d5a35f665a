//! `cargo xtask bench`.
//!
//! A scenario is one module with a `run` that returns [`figure::Figure`]s, and one variant of [`Scenario`].
//! Each figure compares an operator with baselines from the same run, so that it means something
//! on any machine.

mod bare;
mod bundles;
mod capi_operator;
mod chart;
mod figure;
mod fleet;
mod floor;
mod footprint;
mod gitops_reverser;
mod gitreceiver;
mod handover;
mod idle;
mod ironic;
mod limits;
mod measure;
mod peers;
mod report;
mod soak;
mod stage;
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use e2e::command::{exit_code, interruptible};
use e2e::{Operator, cargo, process};
use tokio::sync::OnceCell;

use self::figure::Figure;
use self::peers::Peers;

const RUNS: u8 = 3;
const SIZE: u16 = 1000;

/// Measure optimised operators against baselines, on a real control plane
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Only these scenarios; by default, all but the soak
    scenarios: Vec<Scenario>,
    /// Upstream's fleetcontroller, fleet command, Ironic manager, gitops-reverser or
    /// cluster-capi-operator; repeat it for several
    #[arg(long = "peer", value_name = "PATH")]
    peers: Vec<PathBuf>,
    /// How often each contender runs
    #[arg(long, value_name = "COUNT", default_value_t = RUNS, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// How many GitRepos or receivers to create; other counts follow it
    #[arg(long, value_name = "COUNT", default_value_t = SIZE, value_parser = clap::value_parser!(u16).range(10..))]
    size: u16,
    /// The length of the soak, or of the GitRepos' rest, in place of 20 or 2 minutes
    #[arg(long = "seconds", value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Chooses the soak's changes and faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Set this variable for our operators, to try a setting; repeat it for several
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,
    /// Use unoptimised binaries, to work on a scenario; targets are then not enforced
    #[arg(long)]
    debug: bool,
    #[arg(skip)]
    built: OnceCell<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Scenario {
    /// Binary size, and memory when idle and among unrelated Secrets
    Idle,
    /// 200 Ironics, until all their children exist
    Ironic,
    /// 1,000 GitRepos: a restart, a rest, and a push to them all
    Gitrepos,
    /// The CPU that exporting traces adds to 1,000 GitRepos
    Tracing,
    /// 10,000 BundleDeployments, and 1,000 changes of their status
    Rollout,
    /// A push to 100, 1,000 and 10,000 GitRepos
    Scale,
    /// From a delivery to stored Bundles, against upstream's clone and apply
    Bundles,
    /// A 500 MiB repository, with and without filters
    Monorepo,
    /// Memory from commit to commit, with 300 Bundles
    Commits,
    /// Memory under costly inputs, and a push beside slow servers and senders
    Limits,
    /// Delivery time, refusal rate and memory under large bodies
    Gitreceiver,
    /// From SIGTERM for the leader until a standby leads
    Handover,
    /// Each operator's memory, against the request in its Deployment
    Footprint,
    /// 20 minutes of changes under random faults
    Soak,
}

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(interruptible(run(Options::parse())).await)
}

async fn run(options: Options) -> Result<()> {
    let peers = Peers::identify(&options.peers).await?;
    let mut scenarios = options.scenarios.clone();
    if scenarios.is_empty() {
        scenarios.extend(Scenario::value_variants());
        scenarios.retain(|scenario| *scenario != Scenario::Soak);
    }
    // A trial must not replace the figures of a true run.
    let results = target_folder()?.join(if options.is_trial() {
        "bench-trial"
    } else {
        "bench"
    });
    let mut missed = 0;
    for scenario in scenarios {
        let name = format!("{scenario:?}").to_lowercase();
        let figures = Box::pin(scenario.run(&options, &peers)).await;
        let figures = figures.with_context(|| format!("the scenario {name} failed"))?;
        println!("\n{name}\n\n{}\n", report::table(&figures));
        report::save(&results, &name, &figures, &peers)?;
        missed += figures.iter().map(Figure::misses).sum::<usize>();
    }
    chart::draw(&results)?;
    eprintln!("The JSON and the chart are in {}", results.display());
    ensure!(missed == 0 || options.debug, "targets missed: {missed}");
    Ok(())
}

impl Scenario {
    async fn run(self, options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
        match self {
            Self::Idle => idle::run(options, peers).await,
            Self::Ironic => ironic::run(options, peers).await,
            Self::Gitrepos => fleet::gitrepos::run(options, peers).await,
            Self::Tracing => fleet::tracing::run(options).await,
            Self::Rollout => fleet::rollout::run(options, peers).await,
            Self::Scale => fleet::scale::run(options).await,
            Self::Monorepo => limits::monorepo::run(options, peers).await,
            Self::Commits => limits::many_bundles(options).await,
            Self::Limits => limits::run(options).await,
            Self::Bundles => bundles::run(options, peers).await,
            Self::Gitreceiver => gitreceiver::run(options).await,
            Self::Handover => handover::run(options).await,
            Self::Footprint => footprint::run(options).await,
            Self::Soak => soak::run(options).await,
        }
    }
}

impl Options {
    fn is_trial(&self) -> bool {
        let is_resized = self.runs < RUNS || self.size != SIZE || self.duration.is_some();
        is_resized || self.debug || !self.variables.is_empty()
    }

    /// The operator to measure. The first call builds them all.
    async fn binary(&self, operator: Operator) -> Result<PathBuf> {
        let folder = self.built.get_or_try_init(|| self.build()).await?;
        Ok(folder.join(operator.binary_name()))
    }

    async fn build(&self) -> Result<PathBuf> {
        if let Some(folder) = std::env::var_os("QUINTET_BINARIES") {
            return Ok(folder.into());
        }
        eprintln!("==> Building the operators");
        let mut cargo = cargo::command(&["build", "--bins"]);
        if self.debug {
            // The features that the tests have, so that their dependencies serve.
            cargo.args(["--workspace", "--examples"]);
        } else {
            cargo.args(["--release", "--package=yardstick"]);
            for operator in Operator::ALL {
                cargo.args(["--package", &operator.binary_name()]);
            }
        }
        process::run_visibly(cargo).await?;
        Ok(target_folder()?.join(if self.debug { "debug" } else { "release" }))
    }

    /// Each contender, once for each run. Who goes first changes, so that drift favours none.
    fn run_order<T: Copy>(&self, contenders: &[T]) -> Vec<T> {
        let run = |run| contenders.iter().cycle().skip(run).take(contenders.len());
        (0..self.runs.into()).flat_map(run).copied().collect()
    }
}

fn target_folder() -> Result<PathBuf> {
    let profile = e2e::build_dir()?;
    Ok(profile.parent().context("no target folder")?.to_owned())
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::from_secs(text.parse::<u32>()?.into()))
}

fn variable(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
