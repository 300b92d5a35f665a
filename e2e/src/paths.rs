//! Where the checkout and its build are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The folder of Cargo's profile that holds the running test or command, such as `target/debug`.
pub fn build_dir() -> Result<PathBuf> {
    let current = std::env::current_exe()?;
    let mut folders = current.ancestors().skip(1);
    let folder = folders.find(|folder| !folder.ends_with("deps"));
    Ok(folder.context("the running program has no folder")?.into())
}

/// The top of the checkout.
pub fn workspace_root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().unwrap_or(package)
}
