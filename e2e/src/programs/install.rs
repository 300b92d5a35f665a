//! The ways to fetch a program. Each leaves it in `bin/` of a cache entry.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::{Conda, GoBuild, Program, Release, release};
use crate::process::{self, Scratch};

pub(super) const DEADLINE: Duration = Duration::from_mins(45);

#[derive(Clone, Copy)]
pub(super) enum Route {
    Conda(Conda),
    Go(GoBuild),
    Release(Release),
    Cargo(&'static str),
}

impl Route {
    /// The program's routes, best first.
    pub(super) fn all(program: &Program) -> Vec<Self> {
        let routes = [
            program.conda.map(Self::Conda),
            program.go.map(Self::Go),
            program.release.map(Self::Release),
            program.cargo.map(Self::Cargo),
        ];
        routes.into_iter().flatten().collect()
    }

    /// The route needs one of these on `PATH`, if any are listed.
    pub(super) fn tools(self) -> &'static [&'static str] {
        match self {
            Self::Conda(_) => &["micromamba", "mamba", "conda"],
            Self::Go(_) => &["go"],
            Self::Cargo(_) => &["cargo"],
            Self::Release(_) => &[],
        }
    }

    /// A folder name that changes with the pin.
    pub(super) fn cache_entry(self, program: &Program) -> String {
        match self {
            Self::Conda(conda) => format!("conda-{}-{}", conda.package, conda.version),
            Self::Cargo(version) => format!("cargo-{}-{version}", program.name),
            Self::Go(build) => format!("go-{}-{}", program.name, build.version),
            Self::Release(release) => {
                let pin = release::sha256(release.url.as_bytes());
                format!("release-{}-{pin:.12}", program.name)
            }
        }
    }

    pub(super) fn describe(self, program: &Program) -> String {
        match self {
            Self::Conda(conda) => {
                format!(
                    "Installing {} {} from conda-forge",
                    conda.package, conda.version
                )
            }
            Self::Cargo(_) => format!("Building {} with Cargo (once)", program.name),
            Self::Go(_) => format!("Building {} with Go (minutes, once)", program.name),
            Self::Release(release) => {
                format!("Downloading {}", release::fill(release.url, program))
            }
        }
    }

    pub(super) async fn install(
        self,
        program: &Program,
        tool: PathBuf,
        entry: &Path,
    ) -> Result<()> {
        let binary = entry.join("bin").join(program.name);
        match self {
            Self::Conda(conda) => conda_create(&tool, conda, entry).await,
            Self::Cargo(version) => {
                let mut cargo = crate::cargo::command(&[
                    "install",
                    "--locked",
                    "--debug",
                    program.name,
                    "--version",
                    version,
                ]);
                cargo.arg("--root").arg(entry);
                process::run_within(cargo, DEADLINE).await.map(drop)
            }
            Self::Go(build) => go_build(&tool, build, &binary).await,
            Self::Release(release) => release::download(release, program, &binary).await,
        }
    }
}

async fn conda_create(tool: &Path, conda: Conda, prefix: &Path) -> Result<()> {
    let mut command = Command::new(tool);
    command
        .args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
        ])
        .arg("--prefix")
        .arg(prefix)
        .arg(format!("{}={}", conda.package, conda.version));
    process::run_within(command, DEADLINE).await.map(drop)
}

/// Whether this Go is older than 1.24 and so lacks `go get -tool`, as in many distributions.
pub(super) async fn is_old_go(go: &Path) -> bool {
    let mut command = Command::new(go);
    command.args(["env", "GOVERSION"]);
    let version = process::run(command).await.unwrap_or_default();
    let minor = version
        .trim()
        .strip_prefix("go1.")
        .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < 24)
}

/// `go install` refuses a module with `replace` lines, so build it as a tool of an empty module.
async fn go_build(go: &Path, build: GoBuild, binary: &Path) -> Result<()> {
    let module = Scratch::new()?;
    let run = |args: &[&str]| {
        let mut command = Command::new(go);
        command
            .args(args)
            .current_dir(module.path())
            .env("GOWORK", "off");
        process::run_within(command, DEADLINE)
    };
    run(&["mod", "init", "tool"]).await?;
    for replacement in build.replace {
        run(&["mod", "edit", "-replace", replacement]).await?;
    }
    run(&[
        "get",
        "-tool",
        &format!("{}@{}", build.package, build.version),
    ])
    .await?;
    run(&["build", "-o", &binary.to_string_lossy(), build.package]).await?;
    Ok(())
}
