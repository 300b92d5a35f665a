//! `cargo xtask check-upgrade`: an earlier commit's operators set up one of everything, and ours
//! take over without changing any of it.

mod objects;
mod snapshot;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use e2e::process::run_visibly;
use e2e::progress::step;
use e2e::{
    ControlPlane, Crds, Mark, Operator, Replica, Revision, Scenario, cargo, eventually, ironic,
    manifests, workspace_root,
};
use futures::future::try_join_all;

use self::objects::Objects;
use self::snapshot::Snapshot;
use crate::Selection;

/// An operator that has written nothing for this long is at rest. It is longer than the polling
/// interval of the GitRepos here.
const REST: Duration = Duration::from_secs(4);

#[derive(Args)]
pub struct Options {
    /// The commit to upgrade from, such as the last release
    #[arg(value_name = "REV")]
    revision: String,
    /// A folder with that commit's operators, instead of building them
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(options: Options) -> Result<()> {
    let name = &options.revision;
    let revision = Revision::unpack(name).await?;
    let root = revision.path();
    let mut operators = options.selection.operators().to_vec();
    operators.retain(|operator| deploy_dir(root, *operator).is_dir());
    ensure!(!operators.is_empty(), "{name} has none of those operators");
    let binaries = earlier_binaries(root, &operators, options.binaries).await?;
    cargo::build_operators(&operators).await?;

    let crds = Crds::plain_of(root, &operators)?.with(ironic::service_monitor_crd());
    let plane = step("Starting the control plane", ironic::start_plane(&crds)).await?;
    let admin = plane.admin()?;
    let objects = Objects::new(&admin, root).await?;

    let set_up = operators.iter().map(async |&operator| {
        let set_up = set_up(&plane, operator, root, &binaries, &objects).await;
        set_up.with_context(|| format!("the {operator} of {name} failed"))
    });
    let label = format!("Setting up with the operators of {name}");
    let namespaces = step(&label, try_join_all(set_up)).await?.concat();
    let before = Snapshot::take(&admin, &namespaces, &operators).await?;
    eprintln!("    {before}");

    Crds::plain(&operators)?.install(&admin).await?;
    let take_over = operators.iter().map(async |&operator| {
        let scenario = take_over(&plane, operator, &objects).await;
        scenario.with_context(|| format!("{operator} did not take over"))
    });
    let scenarios = step("Taking over, and restarting", try_join_all(take_over)).await?;
    let scenarios: Vec<_> = (scenarios.into_iter().map(Scenario::without_report)).collect();
    let changes = before.changes(&Snapshot::take(&admin, &namespaces, &operators).await?);
    ensure!(
        changes.is_empty(),
        "the upgrade from {name} changed:\n  {}",
        changes.join("\n  ")
    );

    for scenario in scenarios {
        let operator = scenario.operator();
        let finish = async {
            // This replaces a Secret, so it must follow the comparison.
            objects.see_work_done(&scenario, "last").await?;
            scenario.finish().await
        };
        let finished = finish.await;
        finished.with_context(|| format!("{operator} misbehaved after the upgrade"))?;
    }
    println!("The upgrade from {name} changed none of these: {before}.");
    Ok(())
}

fn deploy_dir(root: &Path, operator: Operator) -> PathBuf {
    root.join("deploy").join(operator.name())
}

/// Returns the folder of the earlier operators, after building them unless it is `given`.
async fn earlier_binaries(
    root: &Path,
    operators: &[Operator],
    given: Option<PathBuf>,
) -> Result<PathBuf> {
    let dir = if let Some(dir) = given {
        std::path::absolute(dir)?
    } else {
        eprintln!("==> Building the earlier operators");
        // In our own target folder they would replace the binaries of the same names.
        let target = workspace_root().join("target/check-upgrade");
        let mut build = cargo::command(&["build", "--locked", "--bins", "--target-dir"]);
        build.arg(&target).current_dir(root);
        for operator in operators {
            build.args(["--package", &operator.binary_name()]);
        }
        run_visibly(build).await?;
        target.join("debug")
    };
    for operator in operators {
        let name = operator.binary_name();
        ensure!(dir.join(&name).is_file(), "{} lacks {name}", dir.display());
    }
    Ok(dir)
}

/// Runs the earlier operator under its own manifests until it is at rest, and stops it. Returns the
/// namespaces of what it made.
async fn set_up(
    plane: &ControlPlane,
    operator: Operator,
    root: &Path,
    binaries: &Path,
    objects: &Objects,
) -> Result<Vec<String>> {
    let shipped = manifests::kustomize(&deploy_dir(root, operator)).await?;
    let builder = Scenario::builder(operator).on(plane).manifests(shipped);
    let scenario = builder.in_place().build().await?;
    let launch = objects::launch(&scenario).program(binaries.join(operator.binary_name()));
    let replica = launch.start().await?;
    let namespace = objects.create(&scenario).await?;
    wait_for_rest(&scenario, &replica).await?;
    replica.stop().await?;
    let home = scenario.without_report().namespace().to_owned();
    Ok(vec![home, namespace])
}

/// Applies today's manifests, and runs today's operator twice: its first run may leave something
/// that only the next one acts on.
async fn take_over(
    plane: &ControlPlane,
    operator: Operator,
    objects: &Objects,
) -> Result<Scenario> {
    let builder = Scenario::builder(operator).on(plane);
    let scenario = builder.in_place().build().await?;
    let count = objects.count(operator).await?;
    let replica = objects::launch(&scenario).start().await?;
    for run in ["first", "second"] {
        if run == "second" {
            replica.restart().await?;
        }
        // Check that the operator really works, since one that did nothing would pass the
        // comparison too.
        replica.wait_reconciles(count.into()).await?;
        if operator.own_kind().is_some() {
            objects.see_work_done(&scenario, run).await?;
        }
        wait_for_rest(&scenario, &replica).await?;
    }
    Ok(scenario)
}

async fn wait_for_rest(scenario: &Scenario, replica: &Replica) -> Result<()> {
    eventually("the writes to stop", async || {
        let mark = Mark::now();
        tokio::time::sleep(REST).await;
        let metrics = replica.metrics().await?;
        let active = metrics.value("controller_runtime_active_workers", &[]);
        ensure!(active == Some(0.0), "{active:?} reconciles are running");
        let writes = scenario.writes_since(mark)?;
        ensure!(writes.is_empty(), "{writes:#?}");
        Ok(())
    })
    .await
}
