//! `cargo xtask test`.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use e2e::process::{self, run_visibly};
use e2e::{
    ControlPlane, Crds, Object, Operator, Scratch, cargo, control_plane, crds, ledger, progress,
};
use serde_json::Value;

use crate::{Selection, node, peers};

/// Cluster tests mostly wait, so more of them than cores can run at once.
const LEAST_TEST_THREADS: usize = 6;

#[derive(Args)]
pub struct Options {
    /// Only tests whose names contain this
    filter: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Only this tier
    #[arg(long)]
    tier: Option<Tier>,
    /// Only this control-plane target of e2e/tests; with --only, that just picks what is built
    #[arg(long = "target", value_name = "NAME", conflicts_with = "tier")]
    targets: Vec<String>,
    /// Leave out tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Use the CRDs in this folder wherever they have the name of one of ours
    #[arg(long, value_name = "DIR")]
    crds: Option<PathBuf>,
    /// Run the peers tier instead, with Fleet's fleetcontroller, fleetagent, fleet and CRDs in this folder
    #[arg(long, value_name = "DIR", value_parser = peers::folder, conflicts_with_all = ["only", "tier", "targets", "node-tier"])]
    peers: Option<PathBuf>,
    #[command(flatten)]
    node: node::Options,
    /// Crash each operator at every write of its main scenarios, not at a sample of them
    #[arg(long)]
    exhaustive: bool,
    /// Arguments for the test runner, such as --nocapture
    #[arg(last = true)]
    runner_args: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Tier {
    /// Tests that need no cluster
    Unit,
    /// The real binaries, on a real API server
    ControlPlane,
}

pub async fn run(mut options: Options) -> Result<()> {
    if options.node.is_chosen() {
        return node::run(&options.node, |cargo| {
            options.add_runner_args(cargo.arg("--"));
        })
        .await;
    }
    if options.peers.is_some() {
        options.targets = vec![peers::TARGET.to_owned()];
    }
    if let Some(dir) = &mut options.crds {
        *dir = dir
            .canonicalize()
            .with_context(|| format!("--crds {}", dir.display()))?;
    }
    if options.tier != Some(Tier::ControlPlane) && options.targets.is_empty() {
        unit_tier(&options).await?;
    }
    if options.tier != Some(Tier::Unit) {
        control_plane_tier(&options).await?;
    }
    Ok(())
}

async fn unit_tier(options: &Options) -> Result<()> {
    eprintln!("==> Unit tests");
    let mut cargo = cargo::command(&["test", "--no-fail-fast"]);
    if options.selection.is_everything() {
        cargo.arg("--workspace");
    }
    for &operator in &options.selection.only {
        cargo.args(["--package", &operator.binary_name()]);
        for library in operator.descriptor().libraries {
            cargo.args(["--package", library]);
        }
    }
    options.add_runner_args(cargo.arg("--"));
    run_visibly(cargo).await.context("the unit tests failed")
}

async fn control_plane_tier(options: &Options) -> Result<()> {
    cargo::build_operators(options.selection.operators()).await?;
    let executables = build_control_plane_tests(options).await?;
    if executables.contains_key("example") {
        build_example(&options.selection).await?;
    }
    if options.selection.is_everything() && options.filter.is_none() {
        // Build Jaeger now. In the middle of the run, its build would starve the other tests of
        // CPU.
        e2e::programs::JAEGER.path().await?;
    }

    let mut crds = Crds::plain(options.selection.operators())?;
    if let Some(dir) = &options.peers {
        crds = peers::crds(options.crds.as_ref().unwrap_or(dir))?;
    } else if let Some(dir) = &options.crds {
        crds = crds.replaced_from(dir);
    }
    let plane = progress::step("Starting the control plane", ControlPlane::start(&crds)).await?;
    let unfinished = Scratch::new()?;
    let threads = std::thread::available_parallelism()?
        .get()
        .max(LEAST_TEST_THREADS);

    let mut failed = Vec::new();
    // They are run without Cargo, which would build again if a file changed in the meantime.
    for (target, executable) in executables {
        eprintln!("==> Control-plane tests: {target}");
        let mut test = Command::new(executable);
        test.current_dir(e2e::workspace_root().join("e2e"))
            .env(control_plane::SHARED_VARIABLE, plane.dir())
            .env(ledger::VARIABLE, unfinished.path())
            .envs(
                options
                    .crds
                    .iter()
                    .map(|dir| (crds::REPLACEMENTS_VARIABLE, dir)),
            )
            .envs(options.peers.iter().map(|dir| (peers::VARIABLE, dir)))
            .envs(options.exhaustive.then_some(("QUINTET_EXHAUSTIVE", "1")));
        if env::var_os("RUST_TEST_THREADS").is_none() {
            test.env("RUST_TEST_THREADS", threads.to_string());
        }
        options.add_runner_args(&mut test);
        if run_visibly(test).await.is_err() {
            failed.push(target);
        }
        plane.ensure_running()?;
    }
    ensure!(
        failed.is_empty(),
        "control-plane tests failed in: {}",
        failed.join(", ")
    );
    ledger::ensure_all_finished(unfinished.path())
}

/// Builds the example operator of `operator-core`, which the target `example` runs.
async fn build_example(selection: &Selection) -> Result<()> {
    let packages = if selection.is_everything() {
        "--workspace"
    } else {
        "--package=operator-core"
    };
    run_visibly(cargo::command(&["build", "--examples", packages])).await
}

/// Returns each chosen target's executable, by name.
async fn build_control_plane_tests(options: &Options) -> Result<BTreeMap<String, String>> {
    let targets = control_plane_targets(options).await?;
    let mut cargo = cargo::command(&["test", "--no-run", "--features=e2e/control-plane"]);
    // Select the same packages as the unit tier, so that dependencies get the same features and are
    // not rebuilt.
    cargo.arg(if options.selection.is_everything() {
        "--workspace"
    } else {
        "--package=e2e"
    });
    cargo.args(targets.iter().map(|target| format!("--test={target}")));
    if targets.iter().any(|target| target == "git-remote") {
        cargo.arg("--features=e2e/git-remote");
    }
    if options.peers.is_some() {
        cargo.arg(format!("--features=e2e/{}", peers::TARGET));
    }
    let scratch = Scratch::new()?;
    let messages = scratch.path().join("messages");
    cargo
        .arg("--message-format=json-render-diagnostics")
        .stdout(File::create(&messages)?);
    run_visibly(cargo).await?;

    let mut executables = BTreeMap::new();
    for message in fs::read_to_string(messages)?.lines() {
        let message: Value = serde_json::from_str(message)?;
        if message["profile"]["test"] == true {
            executables.insert(
                message.text("/target/name").to_owned(),
                message.text("/executable").to_owned(),
            );
        }
    }
    ensure!(
        executables.len() == targets.len(),
        "Cargo built {executables:?} for {targets:?}"
    );
    Ok(executables)
}

async fn control_plane_targets(options: &Options) -> Result<Vec<String>> {
    if !options.targets.is_empty() {
        return Ok(options.targets.clone());
    }
    let metadata = cargo::command(&["metadata", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&process::run(metadata).await?)?;
    let selection = &options.selection;
    let targets: Vec<String> = metadata
        .items("/packages")
        .iter()
        .flat_map(|package| package.items("/targets"))
        .filter(|target| {
            target
                .items("/required-features")
                .contains(&"control-plane".into())
        })
        .map(|target| target.text("/name").to_owned())
        .filter(|name| {
            let is_about = |&operator: &Operator| {
                let others = operator.descriptor().other_targets;
                name == operator.name() || others.contains(&name.as_str())
            };
            selection.is_everything() || selection.only.iter().any(is_about)
        })
        .collect();
    ensure!(
        !targets.is_empty(),
        "e2e/Cargo.toml has no `[[test]]` for that operator"
    );
    Ok(targets)
}

impl Options {
    fn add_runner_args(&self, runner: &mut Command) {
        runner.args(&self.filter).args(&self.runner_args);
        runner.args(self.skip.iter().map(|text| format!("--skip={text}")));
    }
}
