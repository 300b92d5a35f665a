//! The files of another commit of this project, such as the last release.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Scratch, process, programs, workspace_root};

const DEADLINE: Duration = Duration::from_mins(2);

/// A temporary copy of one commit's tree.
pub struct Revision(Scratch);

impl Revision {
    /// Takes any name that Git has for a commit. A shallow clone may lack it.
    pub async fn unpack(name: &str) -> Result<Self> {
        // Not `Program::command`: in a checkout that another user owns, Git needs its
        // configuration.
        let mut git = std::process::Command::new(programs::GIT.path().await?);
        git.current_dir(workspace_root()).args([
            "archive",
            "--format=tar",
            "--end-of-options",
            name,
        ]);
        let archive = process::output(git, &[], DEADLINE).await?;
        ensure!(
            archive.status.success(),
            "cannot read the commit {name:?} from this checkout's history: {}",
            String::from_utf8_lossy(&archive.stderr).trim()
        );
        let scratch = Scratch::new()?;
        let mut archive = tar::Archive::new(archive.stdout.as_slice());
        // If the files kept the commit's time, Cargo could mistake another commit's build for an
        // up-to-date one.
        archive.set_preserve_mtime(false);
        archive
            .unpack(scratch.path())
            .with_context(|| format!("cannot unpack the commit {name}"))?;
        Ok(Self(scratch))
    }

    /// The top of the tree.
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
