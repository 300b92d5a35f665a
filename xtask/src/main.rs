//! Development commands: `cargo xtask --help`.

mod dev;
mod gen_crds;
mod image;
mod installed;
mod lint;
mod node;
mod peers;
mod test;
mod upgrade;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser};
use e2e::command::{exit_code, interruptible};
use e2e::{Operator, cargo};

/// Quintet's development commands. They fetch the programs that they need.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the operators on a local control plane, with Jaeger and a Git server
    Dev(dev::Options),
    /// Run the unit tests, then the tests on a real control plane
    Test(test::Options),
    /// Measure optimised operators against baselines, on a real control plane
    #[command(disable_help_flag = true)]
    Bench(Forwarded),
    /// Write each operator's OCI image archive, without Docker
    Image(image::Options),
    /// Install the operators from Git and from packaged crates, and try them: two full builds
    CheckInstall(installed::Options),
    /// Take over from an earlier commit's operators, and fail if anything restarts or is replaced
    CheckUpgrade(upgrade::Options),
    /// Give the same input to an operator and to the program that it replaces
    #[command(disable_help_flag = true)]
    Compare(Forwarded),
    /// Write the CRDs, their JSON Schemas and their reference from the Rust types
    GenCrds(gen_crds::Options),
    /// Check formatting, Clippy, documentation, dependencies and the generated CRDs
    Lint,
}

/// The arguments of a command that is a package of its own, so that only its users compile it.
#[derive(Args)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Forwarded {
    /// Replaces this process, so that signals and the exit status are the command's own.
    fn run(self, package: &str) -> Result<()> {
        let mut cargo = cargo::command(&["run", "--package", package, "--"]);
        // Relative paths among the arguments start from where the user is.
        cargo.current_dir(".").args(self.arguments);
        Err(cargo.exec()).context("cannot start Cargo")
    }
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
    exit_code(run(Task::parse()).await)
}

async fn run(task: Task) -> Result<()> {
    match task {
        Task::Dev(options) => dev::run(options).await,
        Task::Test(options) => interruptible(test::run(options)).await,
        Task::Bench(arguments) => arguments.run("e2e-bench"),
        Task::Image(options) => interruptible(image::run(options)).await,
        Task::CheckInstall(options) => interruptible(installed::run(options)).await,
        Task::CheckUpgrade(options) => interruptible(upgrade::run(options)).await,
        Task::Compare(arguments) => arguments.run("e2e-compare"),
        Task::GenCrds(options) => interruptible(gen_crds::run(options)).await,
        Task::Lint => interruptible(lint::run()).await,
    }
}
