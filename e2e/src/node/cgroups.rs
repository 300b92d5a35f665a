//! The node's cgroups. They are children of the caller's own, so the caller's limits still hold.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};

use crate::patience;

const ROOT: &str = "/sys/fs/cgroup";
/// By default a cgroup gets the CPU weight of one process, which is too little for a whole cluster.
const CPU_SHARES: &str = "4096";

/// One cgroup v1 hierarchy.
#[derive(Debug, PartialEq)]
pub(super) struct Hierarchy {
    pub(super) mount_point: PathBuf,
    pub(super) mount_options: String,
    /// This process's group.
    pub(super) dir: PathBuf,
}

impl Hierarchy {
    pub(super) fn all() -> Result<Vec<Self>> {
        Self::parse(&fs::read_to_string("/proc/self/cgroup")?)
    }

    fn parse(memberships: &str) -> Result<Vec<Self>> {
        let parse_line = |line: &str| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let (name, mount_options) = match controllers.strip_prefix("name=") {
                Some(name) => (name, format!("none,{controllers}")),
                // The v2 hierarchy lists no controllers.
                None if controllers.is_empty() => return None,
                None => (controllers, controllers.to_owned()),
            };
            let mount_point = Path::new(ROOT).join(name);
            Some(Self {
                dir: mount_point.join(group.trim_start_matches('/')),
                mount_point,
                mount_options,
            })
        };
        let all: Vec<Self> = memberships.lines().filter_map(parse_line).collect();
        ensure!(
            all.iter().any(|one| one.mount_options.contains("memory")),
            "no v1 hierarchy has the memory controller"
        );
        Ok(all)
    }
}

pub(super) fn create(group: &Path) -> Result<()> {
    let create = || {
        fs::create_dir(group)?;
        // A new cpuset has no CPUs, and takes no process until it has some.
        for file in ["cpuset.cpus", "cpuset.mems"] {
            if let Ok(inherited) = fs::read(group.with_file_name(file)) {
                fs::write(group.join(file), inherited)?;
            }
        }
        write_if_present(&group.join("cpu.shares"), CPU_SHARES)
    };
    create().with_context(|| format!("cannot create the cgroup {}", group.display()))
}

pub(super) fn join(group: &Path) -> Result<()> {
    fs::write(group.join("cgroup.procs"), std::process::id().to_string())
        .with_context(|| format!("cannot join the cgroup {}", group.display()))
}

/// Removes these groups and all below them, as soon as their processes have ended.
pub(super) fn remove(groups: &[PathBuf]) -> Result<()> {
    let deadline = Instant::now() + patience();
    loop {
        let failures: Vec<String> = groups
            .iter()
            .filter(|group| group.exists())
            .filter_map(|group| Some(format!("{}: {}", group.display(), prune(group).err()?)))
            .collect();
        if failures.is_empty() {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, failures.join("\n"));
        thread::sleep(Duration::from_millis(50));
    }
}

fn prune(group: &Path) -> io::Result<()> {
    // runc freezes a container for a moment now and then, and a frozen process cannot die.
    write_if_present(&group.join("freezer.state"), "THAWED")?;
    for entry in fs::read_dir(group)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            // A child that is still busy makes this group's own removal fail.
            let _ = prune(&entry.path());
        }
    }
    fs::remove_dir(group)
}

fn write_if_present(file: &Path, content: &str) -> io::Result<()> {
    if file.exists() {
        fs::write(file, content)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_and_shared_hierarchies_are_mounted_as_they_were() {
        let memberships = "3:name=systemd:/\n2:cpu,cpuacct:/\n1:memory:/ci/job\n0::/\n";
        let found = Hierarchy::parse(memberships).unwrap();
        let options: Vec<_> = found.iter().map(|one| &one.mount_options).collect();
        assert_eq!(options, ["none,name=systemd", "cpu,cpuacct", "memory"]);
        assert_eq!(found[0].mount_point, Path::new("/sys/fs/cgroup/systemd"));
        assert_eq!(found[2].dir, Path::new("/sys/fs/cgroup/memory/ci/job"));
    }

    #[test]
    fn a_machine_with_only_cgroup_v2_is_refused() {
        assert!(Hierarchy::parse("0::/user.slice\n").is_err());
    }
}
