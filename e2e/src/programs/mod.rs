//! Finds the outside programs, fetching a pinned version into one cache when there is none.
//!
//! In order, it tries `KUBEBUILDER_ASSETS`; what an earlier run fetched; `PATH`, if the version
//! fits; micromamba, mamba or conda; Go; the project's release archive; and `cargo install`.

pub mod debian;
mod install;
mod pins;
mod release;
#[cfg(test)]
mod tests;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
pub use pins::*;

use self::install::Route;
use crate::{process, progress, wait, workspace_root};

/// The file that marks a cache entry as complete. An atomic rename cannot be used instead, since a
/// conda environment breaks when it is moved.
const COMPLETE: &str = ".complete";

/// An outside program, and the ways to get it.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    name: &'static str,
    /// The arguments that make it print its version; none if any version will do.
    version_args: &'static [&'static str],
    /// What that output must contain for a copy on `PATH` to be used.
    accepted_version: &'static str,
    conda: Option<Conda>,
    go: Option<GoBuild>,
    release: Option<Release>,
    /// The version of the crate of its name, for `cargo install`.
    cargo: Option<&'static str>,
}

/// A conda-forge package.
#[derive(Clone, Copy, Debug)]
struct Conda {
    package: &'static str,
    version: &'static str,
}

/// A Go main package, and the `replace` lines of its own `go.mod`.
#[derive(Clone, Copy, Debug)]
struct GoBuild {
    package: &'static str,
    version: &'static str,
    replace: &'static [&'static str],
}

/// A bare binary or a `.tar.gz`, and its published SHA-256. `{os}`, `{arch}` and `{name}` are
/// filled in.
#[derive(Clone, Copy, Debug)]
struct Release {
    url: &'static str,
    checksums: &'static str,
}

impl Program {
    /// The program's full path, after fetching it if need be. Safe to call from many processes.
    pub async fn path(&self) -> Result<PathBuf> {
        Places::from_env()?.locate(self).await
    }

    /// A command that runs the program with `PATH` as its whole environment.
    pub async fn command(&self) -> Result<Command> {
        let mut command = Command::new(self.path().await?);
        command
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)));
        Ok(command)
    }

    /// kubectl or Helm for one cluster, at the top of the checkout.
    pub async fn command_on(&self, kubeconfig: &Path, args: &[&str]) -> Result<Command> {
        let mut command = self.command().await?;
        command
            .args(args)
            .current_dir(workspace_root())
            .env("KUBECONFIG", kubeconfig)
            .env("KUBECACHEDIR", kubeconfig.with_file_name("cache"));
        Ok(command)
    }

    async fn accepts(&self, candidate: &Path) -> bool {
        if self.version_args.is_empty() {
            return true;
        }
        let mut command = Command::new(candidate);
        // Some `kubectl` wrappers ask the current cluster which version to be.
        command
            .args(self.version_args)
            .env("KUBECONFIG", "/dev/null");
        process::output(command, &[], wait::patience())
            .await
            .is_ok_and(|output| {
                let printed = [output.stdout, output.stderr].concat();
                String::from_utf8_lossy(&printed).contains(self.accepted_version)
            })
    }

    fn advice(&self) -> String {
        let mut ways = Vec::new();
        if self.conda.is_some() {
            ways.push("micromamba, mamba or conda".to_owned());
        }
        if self.go.is_some() {
            ways.push("Go 1.24.6 or newer".to_owned());
        }
        ways.push(match self.accepted_version {
            "" => format!("{} itself", self.name),
            version => format!("{} itself ({version}*)", self.name),
        });
        format!(
            "cannot get {}: put on PATH {}",
            self.name,
            ways.join(", or ")
        )
    }
}

/// `QUINTET_CACHE`, or `quintet` in the user's cache folder.
pub fn cache_dir() -> Result<PathBuf> {
    let set = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let dir = set("QUINTET_CACHE")
        .or_else(|| Some(set("XDG_CACHE_HOME")?.join("quintet")))
        .or_else(|| Some(set("HOME")?.join(".cache/quintet")))
        .context("set HOME or QUINTET_CACHE, to give fetched programs a place")?;
    Ok(std::path::absolute(dir)?)
}

/// Fills the cache entry `dir` unless it is whole already, with other processes kept out meanwhile.
pub(crate) async fn fill_once(dir: &Path, fill: impl Future<Output = Result<()>>) -> Result<()> {
    if dir.join(COMPLETE).exists() {
        return Ok(());
    }
    let parent = dir
        .parent()
        .context("a cache entry needs a parent folder")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let lock = File::create(dir.with_added_extension("lock"))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if dir.join(COMPLETE).exists() {
        return Ok(());
    }
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    fill.await?;
    Ok(fs::write(dir.join(COMPLETE), "")?)
}

/// Where to look.
struct Places {
    assets: Option<PathBuf>,
    path: Vec<PathBuf>,
    cache: PathBuf,
}

impl Places {
    fn from_env() -> Result<Self> {
        Ok(Self {
            assets: env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from),
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            cache: cache_dir()?.join("programs"),
        })
    }

    async fn locate(&self, program: &Program) -> Result<PathBuf> {
        if let Some(asset) = files_named(&self.assets, program.name).next() {
            return Ok(asset);
        }
        let routes = Route::all(program);
        let entries = routes
            .iter()
            .map(|route| self.cache.join(route.cache_entry(program)));
        for entry in entries.filter(|entry| entry.join(COMPLETE).exists()) {
            if let Ok(installed) = installed_in(&entry, program) {
                return Ok(installed);
            }
        }
        for candidate in files_named(&self.path, program.name).collect::<Vec<_>>() {
            if program.accepts(&candidate).await {
                return Ok(candidate);
            }
        }
        for route in routes {
            let tool = route
                .tools()
                .iter()
                .find_map(|tool| files_named(&self.path, tool).next());
            if tool.is_none() && !route.tools().is_empty() {
                continue;
            }
            if let (Route::Go(_), Some(go)) = (&route, &tool)
                && install::is_old_go(go).await
            {
                continue;
            }
            let entry = self.cache.join(route.cache_entry(program));
            let label = route.describe(program);
            let install = route.install(program, tool.unwrap_or_default(), &entry);
            fill_once(&entry, progress::step(&label, Box::pin(install)))
                .await
                .with_context(|| format!("{label} failed"))
                .with_context(|| program.advice())?;
            return installed_in(&entry, program);
        }
        bail!(program.advice())
    }
}

fn files_named<'a>(
    dirs: impl IntoIterator<Item = &'a PathBuf>,
    name: &str,
) -> impl Iterator<Item = PathBuf> {
    let candidates = dirs
        .into_iter()
        .filter_map(move |dir| std::path::absolute(dir.join(name)).ok());
    candidates.filter(|file| file.is_file())
}

fn installed_in(entry: &Path, program: &Program) -> Result<PathBuf> {
    let file = entry.join("bin").join(program.name);
    ensure!(
        file.is_file(),
        "{} is missing: delete {}",
        file.display(),
        entry.display()
    );
    Ok(file)
}
