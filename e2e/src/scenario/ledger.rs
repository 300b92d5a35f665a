//! Catches tests that never call [`Scenario::finish`](crate::Scenario::finish).
//!
//! A scenario cannot panic when dropped unfinished: that would hide the error of a test that left
//! through `?`. So it keeps a file until it is finished, and `cargo xtask test` looks for
//! leftovers.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Names the folder of those files.
pub const VARIABLE: &str = "QUINTET_LEDGER";

pub(super) struct Entry(Option<PathBuf>);

impl Entry {
    pub(super) fn open(namespace: &str) -> Result<Self> {
        let Some(dir) = std::env::var_os(VARIABLE) else {
            return Ok(Self(None));
        };
        let file = Path::new(&dir).join(format!("{namespace}-{}", crate::random_hex(8)?));
        // The test runner names each thread after its test.
        fs::write(&file, std::thread::current().name().unwrap_or(namespace))?;
        Ok(Self(Some(file)))
    }

    pub(super) fn close(&self) -> Result<()> {
        Ok(self.0.iter().try_for_each(fs::remove_file)?)
    }
}

/// Fails, naming the tests, if any scenario recorded in `dir` was not finished.
pub fn ensure_all_finished(dir: &Path) -> Result<()> {
    let mut tests = Vec::new();
    for entry in fs::read_dir(dir)? {
        tests.push(fs::read_to_string(entry?.path())?);
    }
    tests.sort();
    ensure!(
        tests.is_empty(),
        "these tests never called `Scenario::finish`: {}",
        tests.join(", ")
    );
    Ok(())
}
