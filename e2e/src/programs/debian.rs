//! Debian packages, unpacked into the cache. Nothing is installed, so no service starts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{PROMTOOL, cache_dir, fill_once, install, release};
use crate::{Scratch, process, progress};

/// The folder that holds these packages' files, as if it were `/`.
pub async fn unpack(packages: &[&str]) -> Result<PathBuf> {
    let pin = release::sha256(packages.join(" ").as_bytes());
    let root = cache_dir()?.join(format!("programs/debian-{pin:.12}"));
    let label = format!("Unpacking Debian's {}", packages.join(", "));
    fill_once(&root, progress::step(&label, download(packages, &root)))
        .await
        .with_context(|| format!("{label} failed"))?;
    Ok(root)
}

/// Prometheus's rule checker, which conda-forge's package leaves out.
pub async fn promtool() -> Result<PathBuf> {
    if !Path::new("/etc/debian_version").exists() {
        return PROMTOOL.path().await;
    }
    let mut unpacked = unpack(&["prometheus"]).await?;
    // It has a package of its own since Debian 13.
    if !unpacked.join("usr/bin/promtool").exists() {
        unpacked = unpack(&["promtool"]).await?;
    }
    Ok(unpacked.join("usr/bin/promtool"))
}

async fn download(packages: &[&str], root: &Path) -> Result<()> {
    // With lists of its own, apt needs no root and leaves the system's as they are.
    let scratch = Scratch::new()?;
    let (lists, files) = (scratch.path().join("lists"), scratch.path().join("files"));
    for dir in [&lists.join("partial"), &files, root] {
        fs::create_dir_all(dir)?;
    }
    for (action, names) in [("update", &[][..]), ("download", packages)] {
        let mut apt = Command::new("apt-get");
        apt.current_dir(&files)
            .arg(format!("-oDir::State::Lists={}", lists.display()))
            .arg(format!("-oDir::Cache={}", scratch.path().display()))
            .arg(action)
            .args(names);
        process::run_within(apt, install::DEADLINE).await?;
    }
    for file in fs::read_dir(files)? {
        let mut dpkg = Command::new("dpkg-deb");
        dpkg.arg("--extract").arg(file?.path()).arg(root);
        process::run(dpkg).await?;
    }
    Ok(())
}
