//! A real one-node cluster in private namespaces: kubelet, containerd, Services and DNS.
//!
//! It needs root and cgroup v1. No route leads out of it. The program `quintet-node` runs one
//! command beside it, and starts itself again for each step that needs a process of its own:
//!
//! ```text
//! quintet-node      fetches the programs and makes the cgroups
//! ├─ janitor        removes the cgroups once its parent has ended, however that happens
//! └─ enter          joins the cgroups and becomes `unshare`
//!    └─ init        pid 1: mounts, network, reaping. When it ends, the kernel ends all the rest
//!       └─ boot     starts the servers, loads the images and runs the command
//! ```

mod cgroups;
mod isolation;
mod servers;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, WaitOptions};

use self::cgroups::Hierarchy;
use self::servers::Node;
use crate::{Scratch, process, progress, workspace_root};

/// Names the kubeconfig of the cluster on which the node tests may do as they like.
pub const KUBECONFIG_VARIABLE: &str = "QUINTET_NODE_KUBECONFIG";
/// The image that holds the test program `stand-in`. Each pod's sandbox runs it too.
pub const STAND_IN_IMAGE: &str = "stand-in:test";

const STAGE_VARIABLE: &str = "QUINTET_NODE_STAGE";
/// The node's own address, on the bridge that pods are attached to.
const ADDRESS: &str = "10.244.0.1";
const POD_RANGE: &str = "10.244.0.0/24";
const SERVICE_RANGE: &str = "10.96.0.0/16";
const BRIDGE: &str = "cni0";
const NAME: &str = "node1";

/// The whole of `quintet-node IMAGES COMMAND...`, where IMAGES is a folder of OCI archives.
pub fn main() -> Result<()> {
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    let runtime = tokio::runtime::Runtime::new;
    match env::var(STAGE_VARIABLE).as_deref() {
        Ok("janitor") => janitor(&args),
        Ok("enter") => enter(&args),
        Ok("init") => init(&args),
        Ok("boot") => runtime()?.block_on(Box::pin(boot(&args))),
        _ => runtime()?.block_on(Box::pin(supervise(&args))),
    }
}

/// Fails unless this machine can run the node.
pub fn ensure_possible() -> Result<()> {
    let advice = "elsewhere, give `cargo xtask test` a --kubeconfig";
    ensure!(
        rustix::process::geteuid().is_root(),
        "the node needs root; {advice}"
    );
    Hierarchy::all().with_context(|| format!("the node needs cgroup v1; {advice}"))?;
    Ok(())
}

/// The folder of the archives that `cargo xtask test --node` builds.
pub fn images_dir() -> PathBuf {
    workspace_root().join("target/node-images")
}

fn stage(name: &str, args: &[impl AsRef<OsStr>]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(args).env(STAGE_VARIABLE, name);
    Ok(command)
}

async fn supervise(args: &[OsString]) -> Result<()> {
    ensure!(args.len() >= 2, "usage: quintet-node IMAGES COMMAND...");
    ensure_possible()?;
    servers::fetch().await?;

    let scratch = Scratch::new()?;
    let name = scratch.path().file_name().unwrap_or_default();
    let hierarchies = Hierarchy::all()?;
    let groups: Vec<_> = hierarchies.iter().map(|own| own.dir.join(name)).collect();
    // In a process group of its own, it outlives whatever ends this process.
    let mut janitor = stage("janitor", &groups)?
        .process_group(0)
        .stdin(Stdio::piped())
        .spawn()?;

    let outcome = async {
        groups.iter().try_for_each(|group| cgroups::create(group))?;
        let mut enter = stage("enter", args)?;
        // The node's processes are killed without time to clean up, so their temporary files go
        // into the scratch folder.
        enter.env("TMPDIR", scratch.path());
        process::run_visibly(enter).await
    }
    .await;
    // `wait` closes the janitor's standard input, which is its signal to remove the cgroups.
    ensure!(janitor.wait()?.success(), "the node left cgroups behind");
    outcome
}

fn janitor(groups: &[OsString]) -> Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    cgroups::remove(&groups.iter().map(PathBuf::from).collect::<Vec<_>>())
}

fn enter(args: &[OsString]) -> Result<()> {
    let scratch = env::temp_dir();
    for hierarchy in Hierarchy::all()? {
        cgroups::join(&hierarchy.dir.join(scratch.file_name().unwrap_or_default()))?;
    }
    let error = Command::new("unshare")
        .args(["--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid"])
        .args(["--propagation=private", "--fork", "--kill-child"])
        .arg("--mount-proc")
        .arg(env::current_exe()?)
        .args(args)
        .env(STAGE_VARIABLE, "init")
        .exec();
    Err(error).context("cannot start unshare: install util-linux")
}

fn init(args: &[OsString]) -> Result<()> {
    ensure!(std::process::id() == 1, "this is no new pid namespace");
    isolation::prepare(&env::temp_dir())?;
    let boot = Pid::from_child(&stage("boot", args)?.spawn()?);
    // containerd's shims detach, and so become children of this process.
    loop {
        if let Some((ended, status)) = rustix::process::wait(WaitOptions::empty())?
            && ended == boot
        {
            std::process::exit(status.exit_status().unwrap_or(1));
        }
    }
}

async fn boot(args: &[OsString]) -> Result<()> {
    let [images, program, args @ ..] = args else {
        bail!("no command was given");
    };
    let dir = env::temp_dir();
    let run = async {
        let start = Box::pin(Node::start(&dir, Path::new(images)));
        let node = progress::step("Starting the node", start).await?;
        let mut command = Command::new(program);
        command
            .args(args)
            .env_remove(STAGE_VARIABLE)
            .env("KUBECONFIG", node.kubeconfig_file())
            .env("KUBECACHEDIR", dir.join("kubectl-cache"))
            .env(KUBECONFIG_VARIABLE, node.kubeconfig_file());
        let outcome = process::run_visibly(command).await;
        node.ensure_running().and(outcome)
    };
    let outcome = run.await;
    if outcome.is_err() {
        keep_logs(&dir)?;
    }
    outcome
}

fn keep_logs(dir: &Path) -> Result<()> {
    let kept = workspace_root().join("target/e2e-logs/node");
    fs::create_dir_all(&kept)?;
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.path().extension() == Some("log".as_ref()) {
            fs::copy(entry.path(), kept.join(entry.file_name()))?;
        }
    }
    eprintln!("The node's logs are in {}", kept.display());
    Ok(())
}
