//! fleet-gitops under large repositories, costly inputs, and servers and senders that hang.

mod fairness;
mod inputs;
mod memory;
pub mod monorepo;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::Result;
use e2e::git::Repository;
use e2e::progress;

pub use self::memory::many_bundles;
use crate::Options;
use crate::figure::Figure;

const MIB: usize = 1024 * 1024;

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let mut figures = Box::pin(memory::costly_inputs(options)).await?;
    figures.push(progress::step("Slow neighbours", Box::pin(fairness::run(options))).await?);
    Ok(figures)
}

/// Adds files of 1 MiB to the next commit, of which `random` bytes each cannot be compressed.
async fn add_pictures(repository: &Repository, count: usize, random: usize) -> Result<()> {
    let root = PathBuf::from(repository.git(&["rev-parse", "--show-toplevel"]).await?);
    fs::create_dir_all(root.join("pictures"))?;
    for index in 0..count {
        let content = File::open("/dev/urandom")?
            .take(random as u64)
            .chain(io::repeat(0));
        let mut file = File::create(root.join(format!("pictures/{index}")))?;
        io::copy(&mut content.take(MIB as u64), &mut file)?;
    }
    // A search for deltas would only slow the server down. It keeps the pushed pack as it is.
    let bare = format!("--git-dir={}", repository.bare_dir().display());
    for (key, value) in [
        ("pack.window", "0"),
        ("core.compression", "1"),
        ("transfer.unpackLimit", "1"),
    ] {
        repository.git(&["config", key, value]).await?;
        repository.git(&[&bare, "config", key, value]).await?;
    }
    Ok(())
}
