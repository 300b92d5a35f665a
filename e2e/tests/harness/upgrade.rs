//! `cargo xtask check-upgrade` passes an upgrade that changes nothing, and fails one that does.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::{Operator, Scratch, build_dir, ledger, patience, process};

/// Upgrades from today's operator to the same one with a further flag. Returns what was printed.
async fn check_upgrade(operator: Operator, flag: &str) -> Result<String> {
    let binary = operator.binary()?;
    let later = Scratch::new()?;
    let script = format!("#!/bin/sh\nexec '{}' \"$@\" {flag}\n", binary.display());
    let file = later.write(&operator.binary_name(), script)?;
    fs::set_permissions(file, Permissions::from_mode(0o755))?;

    let mut xtask = Command::new(build_dir()?.join("xtask"));
    xtask
        .args(["check-upgrade", "HEAD", "--only", operator.name()])
        .arg("--binaries")
        .arg(binary.parent().context("the binary has no folder")?)
        .env("QUINTET_BINARIES", later.path())
        .env_remove(ledger::VARIABLE);
    process::run_within(xtask, 10 * patience()).await
}

#[tokio::test]
async fn an_upgrade_that_changes_nothing_passes() -> Result<()> {
    let printed = check_upgrade(Operator::CapiKubeconfig, "--log-format=json").await?;
    ensure!(printed.contains("Secret (1)"), "{printed}");
    Ok(())
}

#[tokio::test]
async fn an_upgrade_that_restarts_an_ironic_fails() -> Result<()> {
    let flag = "--ironic-image=registry.example.com/another";
    let outcome = check_upgrade(Operator::Ironic, flag).await;
    let error = outcome.err().context("it passed")?.to_string();
    let restart = "Deployment before-ironic/tls-service: /spec/template/spec/";
    ensure!(error.contains(restart), "{error}");
    Ok(())
}
