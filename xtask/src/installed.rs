//! `cargo xtask check-install`: the operators as someone without a checkout gets them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Args;
use e2e::process::run_visibly;
use e2e::{Operator, Scratch, cargo, workspace_root};
use flate2::read::GzDecoder;
use serde_json::json;

#[derive(Args)]
pub struct Options {
    /// Build here, to reuse the dependencies next time [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    target_dir: Option<PathBuf>,
}

pub async fn run(options: Options) -> Result<()> {
    let scratch = Scratch::new()?;
    let target = options.target_dir.unwrap_or(scratch.unique("target"));
    let target = std::path::absolute(target)?;
    let install = |root: &Path| {
        let mut cargo = cargo::command(&["install", "--debug", "--config=profile.dev.debug=false"]);
        cargo.current_dir(scratch.path()).arg("--root").arg(root);
        cargo.arg("--target-dir").arg(&target);
        cargo
    };

    eprintln!("==> Installing the last commit with `cargo install --git`");
    let root = scratch.unique("git");
    let url = format!("file://{}", workspace_root().display());
    for operator in Operator::ALL {
        let mut cargo = install(&root);
        cargo.args(["--locked", "--git", &url, &operator.binary_name()]);
        run_visibly(cargo).await?;
    }
    exercise(&root).await?;

    eprintln!("==> Installing the crates from `cargo package`");
    let crates = package(&scratch, &target).await?;
    let root = scratch.unique("crates");
    for operator in Operator::ALL {
        let name = operator.binary_name();
        let mut cargo = install(&root);
        cargo.arg("--path").arg(unpacked(&crates, &name));
        // No registry has the libraries, so each operator gets their packaged copies.
        for library in libraries()? {
            let path = json!(unpacked(&crates, &library));
            cargo.arg(format!("--config=patch.crates-io.{library}.path={path}"));
        }
        run_visibly(cargo).await?;
    }
    exercise(&root).await
}

/// Packages the operators and their libraries, and returns a folder of the unpacked crates.
async fn package(scratch: &Scratch, target: &Path) -> Result<PathBuf> {
    // Installing them builds the crates, which is all that verifying would do.
    let mut cargo = cargo::command(&["package", "--allow-dirty", "--no-verify"]);
    let operators = Operator::ALL.iter().map(|operator| operator.binary_name());
    for name in operators.chain(libraries()?) {
        cargo.args(["--package", &name]);
    }
    cargo.arg("--target-dir").arg(target);
    run_visibly(cargo).await?;
    let dir = scratch.unique("unpacked");
    for entry in fs::read_dir(target.join("package"))? {
        let file = entry?.path();
        if file.extension() == Some("crate".as_ref()) {
            tar::Archive::new(GzDecoder::new(fs::File::open(file)?)).unpack(&dir)?;
        }
    }
    Ok(dir)
}

fn unpacked(crates: &Path, name: &str) -> PathBuf {
    crates.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")))
}

/// The folders of `crates/` that hold no operator. Each has its package's name.
fn libraries() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(workspace_root().join("crates"))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| name.parse::<Operator>().is_err());
    Ok(names)
}

/// Has the binaries under `root` print their CRDs, and do their jobs on a control plane.
async fn exercise(root: &Path) -> Result<()> {
    for args in [["gen-crds", "--check"], ["dev", "--once"]] {
        let mut xtask = Command::new(env::current_exe()?.with_file_name("xtask"));
        xtask.args(args).env("QUINTET_BINARIES", root.join("bin"));
        let outcome = run_visibly(xtask).await;
        outcome.context("the installed binaries failed")?;
    }
    Ok(())
}
