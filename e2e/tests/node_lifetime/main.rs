//! The node seen from outside: however it ends, it leaves nothing. Part of `cargo xtask test --node`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::node::{self, STAND_IN_IMAGE};
use e2e::{Object, Process, Scratch, Signal, eventually, process, programs};
use serde_json::Value;

const NAMESPACES: [&str; 6] = ["cgroup", "ipc", "mnt", "net", "pid", "uts"];
const SYSCTLS: [&str; 6] = [
    "kernel/hostname",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "net/ipv4/ip_forward",
    "vm/overcommit_memory",
];

/// A node with a running pod.
struct Running {
    node: Process,
    /// The command that it runs.
    sleeper: u32,
    /// The name of its temporary folder, and of its cgroups.
    name: String,
    _scratch: Scratch,
}

impl Running {
    async fn start() -> Result<Self> {
        let scratch = Scratch::new()?;
        let images = scratch.path().join("images");
        fs::create_dir(&images)?;
        let stand_in = node::images_dir().join("stand-in.tar");
        fs::copy(stand_in, images.join("stand-in.tar"))?;
        let marker = format!("MARKER={}", scratch.path().display());
        let mut command = Command::new(env!("CARGO_BIN_EXE_quintet-node"));
        command.arg(images).args(["env", &marker, "sleep", "3600"]);
        let node = Process::spawn(&mut command, scratch.unique("log"))?;

        let is_command = |&pid: &u32| environment(pid).contains(&marker);
        let find = async || pids().find(is_command).context("it has not started");
        let sleeper = node.wait_until("to run its command", find).await?;
        let name = variable(sleeper, "TMPDIR")?;
        let running = Self {
            node,
            sleeper,
            name: name.rsplit('/').next().unwrap_or_default().to_owned(),
            _scratch: scratch,
        };

        let kubectl = programs::KUBECTL.path().await?.display().to_string();
        let image = format!("--image={STAND_IN_IMAGE}");
        running.inside(&[&kubectl, "run", "pod", &image]).await?;
        let wait = [
            &kubectl,
            "wait",
            "pod/pod",
            "--for=condition=Ready",
            "--timeout=3m",
        ];
        running.inside(&wait).await?;
        Ok(running)
    }

    async fn inside(&self, args: &[&str]) -> Result<String> {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--net", "--target", &self.sleeper.to_string()]);
        for name in ["KUBECONFIG", "KUBECACHEDIR"] {
            nsenter.env(name, variable(self.sleeper, name)?);
        }
        nsenter.args(args);
        process::run(nsenter).await
    }

    /// Its cgroups, its folder, and the processes in those cgroups or in these namespaces.
    fn traces(&self, namespaces: &[PathBuf]) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for pid in pids() {
            let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
            let is_inside = namespaces_of(pid)
                .iter()
                .any(|own| namespaces.contains(own));
            if groups.contains(&self.name) || is_inside {
                found.push(format!("process {pid}"));
            }
        }
        let mut dirs = vec![std::env::temp_dir().join(&self.name)];
        for line in fs::read_to_string("/proc/self/cgroup")?.lines() {
            if let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] {
                let hierarchy = controllers.trim_start_matches("name=");
                let own = format!("/sys/fs/cgroup/{hierarchy}{group}");
                dirs.push(Path::new(&own).join(&self.name));
            }
        }
        dirs.retain(|dir| dir.exists());
        found.extend(dirs.iter().map(|dir| dir.display().to_string()));
        Ok(found)
    }
}

fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn environment(pid: u32) -> Vec<String> {
    let block = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
    block.split('\0').map(str::to_owned).collect()
}

fn variable(pid: u32, name: &str) -> Result<String> {
    let prefix = format!("{name}=");
    let mut entries = environment(pid).into_iter();
    let value = entries.find_map(|entry| Some(entry.strip_prefix(&prefix)?.to_owned()));
    value.with_context(|| format!("the command has no {name}"))
}

fn namespaces_of(pid: u32) -> Vec<PathBuf> {
    let link = |kind| fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok();
    NAMESPACES.into_iter().filter_map(link).collect()
}

/// What the node must never change.
fn machine() -> Result<Vec<String>> {
    let sysctls = SYSCTLS.map(|name| format!("/proc/sys/{name}"));
    let files = sysctls.iter().map(String::as_str);
    let files = files.chain(["/proc/self/mountinfo", "/proc/net/route"]);
    Ok(files.map(fs::read_to_string).collect::<Result<_, _>>()?)
}

async fn leaves_nothing_after(end: impl FnOnce(&Running) -> Result<()>) -> Result<()> {
    let before = machine()?;
    let running = Running::start().await?;
    ensure!(machine()? == before, "the running node changed the machine");
    let namespaces = namespaces_of(running.sleeper);
    let ours = namespaces_of(std::process::id());
    ensure!(namespaces.iter().all(|one| !ours.contains(one)));
    let traces = running.traces(&namespaces)?;
    let has = |prefix| traces.iter().any(|trace| trace.starts_with(prefix));
    ensure!(has("process") && has("/sys/fs/cgroup/memory"), "{traces:?}");

    let routes: Value = serde_json::from_str(&running.inside(&["ip", "-json", "route"]).await?)?;
    let mut targets: Vec<_> = routes
        .items("")
        .iter()
        .map(|one| one.text("/dst"))
        .collect();
    targets.sort_unstable();
    ensure!(targets == ["10.244.0.0/24", "10.96.0.0/16"], "{routes}");

    end(&running)?;
    eventually("every trace of the node to go", async || {
        let traces = running.traces(&namespaces)?;
        ensure!(traces.is_empty(), "{traces:?}");
        Ok(())
    })
    .await?;
    ensure!(machine()? == before, "the node changed the machine");
    Ok(())
}

#[tokio::test]
async fn nothing_is_left_when_its_command_ends() -> Result<()> {
    leaves_nothing_after(|running| {
        let pid = rustix::process::Pid::from_raw(running.sleeper.try_into()?);
        Ok(rustix::process::kill_process(
            pid.context("no pid")?,
            Signal::TERM,
        )?)
    })
    .await
}

/// The node handles no signal, so this covers Ctrl-C too.
#[tokio::test]
async fn nothing_is_left_when_it_is_killed() -> Result<()> {
    leaves_nothing_after(|running| running.node.signal(Signal::KILL)).await
}
