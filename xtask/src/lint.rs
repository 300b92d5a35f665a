//! `cargo xtask lint`.

use std::process::Command;

use anyhow::Result;
use e2e::process::run_visibly;
use e2e::{cargo, programs, workspace_root};

use crate::gen_crds;

pub async fn run() -> Result<()> {
    eprintln!("==> rustfmt");
    run_visibly(cargo::command(&["fmt", "--all", "--check"])).await?;

    eprintln!("==> Clippy");
    // `--all-features` brings in the fuzz targets.
    let mut clippy = cargo::command(&["clippy", "--workspace", "--all-targets", "--all-features"]);
    clippy.args(["--locked", "--", "--deny", "warnings"]);
    run_visibly(clippy).await?;

    eprintln!("==> rustdoc");
    let mut doc = cargo::command(&["doc", "--workspace", "--all-features", "--no-deps"]);
    // As in `cargo::build_operators`, `--examples` lets it reuse the dependencies just checked.
    doc.args([
        "--lib",
        "--bin=xtask",
        "--bin=e2e-bench",
        "--bin=e2e-compare",
        "--examples",
        "--document-private-items",
    ])
    .env("RUSTDOCFLAGS", "--deny warnings");
    run_visibly(doc).await?;

    eprintln!("==> Licences, bans and sources");
    let mut deny = Command::new(programs::CARGO_DENY.path().await?);
    deny.current_dir(workspace_root());
    deny.args(["--locked", "check", "licenses", "bans", "sources"]);
    run_visibly(deny).await?;

    gen_crds::run(gen_crds::Options::check_all()).await
}
