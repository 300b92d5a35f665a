//! Development commands: `cargo xtask --help`.

mod bench;
mod cargo;
mod compare;
mod dev;
mod gen_crds;
mod image;
mod installed;
mod lint;
mod node;
mod test;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Parser};
use e2e::Operator;
use tokio::signal::unix::{SignalKind, signal};

/// Quintet's development commands. They fetch the programs that they need.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the operators on a local control plane, with Jaeger and a Git server
    Dev(dev::Options),
    /// Run the unit tests, then the tests on a real control plane
    Test(test::Options),
    /// Measure optimised operators against baselines, on a real control plane
    Bench(bench::Options),
    /// Write each operator's OCI image archive, without Docker
    Image(image::Options),
    /// Install the operators from Git and from packaged crates, and try them: two full builds
    CheckInstall(installed::Options),
    /// Give the same input to an operator and to the program that it replaces
    Compare(compare::Options),
    /// Write the CRDs under deploy/ from the Rust types
    GenCrds(gen_crds::Options),
    /// Check formatting, Clippy, documentation, dependencies and the generated CRDs
    Lint,
}

/// The `--only` option.
#[derive(Args, Default)]
struct Selection {
    /// Only this operator; repeat it, or use commas, for several
    #[arg(long, value_name = "OPERATOR", value_delimiter = ',')]
    only: Vec<Operator>,
}

impl Selection {
    fn is_everything(&self) -> bool {
        self.only.is_empty()
    }

    fn operators(&self) -> &[Operator] {
        if self.is_everything() {
            Operator::ALL
        } else {
            &self.only
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Task::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(task: Task) -> Result<()> {
    match task {
        Task::Dev(options) => dev::run(options).await,
        Task::Test(options) => interruptible(test::run(options)).await,
        Task::Bench(options) => interruptible(bench::run(options)).await,
        Task::Image(options) => interruptible(image::run(options)).await,
        Task::CheckInstall(options) => interruptible(installed::run(options)).await,
        Task::Compare(options) => interruptible(compare::run(options)).await,
        Task::GenCrds(options) => interruptible(gen_crds::run(options)).await,
        Task::Lint => interruptible(lint::run()).await,
    }
}

/// Runs `task`, but drops it on Ctrl-C, which ends its processes before this one exits.
async fn interruptible(task: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        outcome = Box::pin(task) => outcome,
        outcome = interrupted() => {
            outcome?;
            bail!("interrupted")
        }
    }
}

/// Waits for Ctrl-C or SIGTERM.
async fn interrupted() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
