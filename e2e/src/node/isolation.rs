//! Sets up mounts, sysctls and the network in the node's new Linux namespaces. None of it affects
//! the host.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cgroups::Hierarchy;
use super::{ADDRESS, BRIDGE, NAME, SERVICE_RANGE};

/// Machine-wide settings that kubelet requires. Private files with these values are mounted over
/// the real ones.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

pub(super) fn prepare(scratch: &Path) -> Result<()> {
    fs::write("/proc/sys/kernel/hostname", NAME)?;
    mount_folders(scratch)?;
    mount_cgroups()?;
    shield_sysctls(scratch)?;
    // Otherwise kubelet reads the whole machine's kernel log.
    run("mount", &["--bind", "/dev/null", "/dev/kmsg"])?;
    // Volume mounts must propagate between kubelet and containerd. `unshare` has already cut
    // propagation to the host.
    run("mount", &["--make-rshared", "/"])?;
    wire_network()
}

/// Replaces the folders in which kubelet, containerd and the CNI plugins have hard-coded paths.
fn mount_folders(scratch: &Path) -> Result<()> {
    run("mount", &["-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"])?;
    for target in ["/var/lib", "/var/log"] {
        let source = scratch.join(target.trim_start_matches('/'));
        fs::create_dir_all(&source)?;
        run("mount", &["--bind", &source.to_string_lossy(), target])?;
    }
    Ok(())
}

/// Mounted afresh, each hierarchy has the node's own group as its root.
fn mount_cgroups() -> Result<()> {
    run("mount", &["-t", "tmpfs", "tmpfs", "/sys/fs/cgroup"])?;
    for hierarchy in Hierarchy::all()? {
        fs::create_dir(&hierarchy.mount_point)?;
        let target = hierarchy.mount_point.to_string_lossy();
        let options = &hierarchy.mount_options;
        run("mount", &["-t", "cgroup", "-o", options, "cgroup", &target])?;
    }
    Ok(())
}

/// Leaves only `net`, which belongs to the network namespace, writable.
fn shield_sysctls(scratch: &Path) -> Result<()> {
    for entry in fs::read_dir("/proc/sys")? {
        let entry = entry?;
        if entry.file_name() != "net" {
            let dir = entry.path().display().to_string();
            run("mount", &["--bind", "-o", "ro", &dir, &dir])?;
        }
    }
    for (name, value) in KUBELET_SYSCTLS {
        let copy = scratch.join(name.replace('/', "."));
        fs::write(&copy, value)?;
        let target = format!("/proc/sys/{name}");
        run("mount", &["--bind", &copy.to_string_lossy(), &target])?;
    }
    Ok(())
}

/// One bridge, and no default route.
fn wire_network() -> Result<()> {
    for line in [
        "link set lo up".to_owned(),
        // Without a fixed address, the bridge's would change as pods come and go.
        format!("link add {BRIDGE} address 02:00:0a:f4:00:01 type bridge"),
        format!("address add {ADDRESS}/24 dev {BRIDGE}"),
        format!("link set {BRIDGE} up"),
        format!("route add {SERVICE_RANGE} dev {BRIDGE}"),
    ] {
        run("ip", &line.split(' ').collect::<Vec<_>>())?;
    }
    fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
    fs::write("/proc/sys/net/bridge/bridge-nf-call-iptables", "1")
        .context("the kernel lacks br_netfilter: run `modprobe br_netfilter`")
}

fn run(program: &str, args: &[&str]) -> Result<()> {
    let status = Command::new(program).args(args).status();
    let status = status.with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "`{program} {}` failed", args.join(" "));
    Ok(())
}
