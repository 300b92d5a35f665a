//! `cargo xtask bench`.
//!
//! A scenario is one module with a `run` that returns [`figure::Figure`]s, and one variant of [`Scenario`].
//! Each figure compares an operator with a baseline from the same run, so that it means something
//! on any machine.

mod bundles;
mod figure;
mod footprint;
mod gitreceiver;
mod measure;
mod wire;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use e2e::{Operator, process};

use crate::cargo;

#[derive(Args)]
pub struct Options {
    /// Only this scenario
    scenario: Option<Scenario>,
    /// How many objects each scenario creates
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    size: u16,
    /// Upstream's `fleet` command, for the bundles scenario
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// Use unoptimised binaries, to work on a scenario; targets are then not enforced
    #[arg(long)]
    debug: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// From a delivery to stored Bundles, against upstream's clone and apply
    Bundles,
    /// Each operator's memory, against the request in its Deployment
    Footprint,
    /// Delivery time, refusal rate and memory under large bodies
    Gitreceiver,
}

pub async fn run(options: Options) -> Result<()> {
    let chosen = options.scenario.as_ref();
    let mut missed = 0;
    for scenario in chosen.map_or(Scenario::value_variants(), std::slice::from_ref) {
        let figures = match scenario {
            Scenario::Bundles => bundles::run(&options).await?,
            Scenario::Footprint => footprint::run(&options).await?,
            Scenario::Gitreceiver => gitreceiver::run(&options).await?,
        };
        println!("\n{}", figure::table(&figures));
        missed += figures.iter().filter(|figure| !figure.is_met()).count();
    }
    ensure!(missed == 0 || options.debug, "targets missed: {missed}");
    Ok(())
}

impl Options {
    /// Builds an operator and its examples, and returns the folder of the results.
    async fn build(&self, operator: Operator) -> Result<PathBuf> {
        eprintln!("==> Building {operator}");
        let package = operator.binary_name();
        let mut cargo = cargo::command(&["build", "--package", &package, "--bins", "--examples"]);
        if !self.debug {
            cargo.arg("--release");
        }
        process::run_visibly(cargo).await?;

        let beside_xtask = operator.binary()?;
        let target = beside_xtask
            .ancestors()
            .nth(2)
            .context("no target folder")?;
        Ok(target.join(if self.debug { "debug" } else { "release" }))
    }
}
