//! Runs Cargo.

use std::env;
use std::process::Command;

use anyhow::Result;

use crate::{Operator, process, workspace_root};

/// Cargo, at the top of the checkout.
pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(args).current_dir(workspace_root());
    // `cargo run` set these variables for this program. Passing them on would rerun any build
    // script that watches one of them.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Builds the operators' binaries, which [`Operator::binary`] then finds.
pub async fn build_operators(operators: &[Operator]) -> Result<()> {
    if env::var_os("QUINTET_BINARIES").is_some() {
        return Ok(());
    }
    eprintln!("==> Building the operators");
    let mut cargo = command(&["build"]);
    let is_everything = operators == Operator::ALL;
    if is_everything {
        // Asking for examples also gives dependencies the features that they
        // have in `cargo test`. Otherwise many would be compiled twice.
        cargo.args(["--workspace", "--examples"]);
    }
    for operator in operators {
        if !is_everything {
            cargo.args(["--package", &operator.binary_name()]);
        }
        cargo.args(["--bin", &operator.binary_name()]);
    }
    process::run_visibly(cargo).await
}
