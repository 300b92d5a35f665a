//! Child processes and scratch folders that never outlive the process that made them.
//!
//! Each is guarded by a small shell that blocks on a pipe from this process. However this process
//! ends (Ctrl-C, a panic, SIGKILL), the kernel closes the pipe and the guard cleans up.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustix::process::Pid;
pub use rustix::process::Signal;
use tokio::io::AsyncWriteExt;

use crate::wait;

const TAIL_LINES: usize = 40;

/// A shell, leading a new process group, that runs `action` once its pipe closes.
struct Guard(Child);

impl Guard {
    fn start(action: &str, argument: &Path) -> Result<Self> {
        Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _; {action}"))
            .arg(argument)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
            .context("cannot start /bin/sh")
    }

    /// Puts `command`, and whatever it starts, into a group that dies with the guard.
    fn adopt(command: &mut Command) -> Result<Self> {
        let guard = Self::start("kill -s KILL 0", Path::new("quintet-guard"))?;
        command.process_group(guard.0.id().try_into()?);
        Ok(guard)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // `wait` closes the guard's standard input, which makes it run its action.
        let _ = self.0.wait();
    }
}

/// A temporary folder, removed when dropped or when this process dies.
pub struct Scratch {
    path: PathBuf,
    _guard: Guard,
}

impl Scratch {
    /// Makes an empty folder that only this user can read.
    pub fn new() -> Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let path = tempfile::Builder::new()
            .prefix("quintet-")
            .permissions(private)
            .tempdir()?
            .keep();
        // After a SIGKILL, a child may write one more file before its own guard ends it.
        let guard = Guard::start(r#"rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#, &path)?;
        Ok(Self {
            path,
            _guard: guard,
        })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file, with its parent folders, and returns its full path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A path inside the folder that no other call returns.
    pub fn unique(&self, suffix: &str) -> PathBuf {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        self.path.join(format!("{number}-{suffix}"))
    }
}

/// A running program whose output goes to a file. Dropping it kills it and all its descendants.
pub struct Process {
    name: String,
    log: PathBuf,
    child: Mutex<Child>,
    _guard: Guard,
}

impl Process {
    /// Starts `command`, appending its standard output and error to `log`.
    pub fn spawn(command: &mut Command, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        let file = File::options().create(true).append(true).open(&log)?;
        let guard = Guard::adopt(command)?;
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self {
            name: program_name(command),
            log,
            child: Mutex::new(child),
            _guard: guard,
        })
    }

    /// The program's file name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Everything written so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines written, under a heading.
    pub fn log_tail(&self) -> String {
        format!(
            "--- last output of {} ---\n{}",
            self.name,
            tail(&self.logs())
        )
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Fails, with the last output, if it has ended.
    pub fn ensure_running(&self) -> Result<()> {
        match self.exit_status() {
            Some(status) => bail!("{} ended with {status}\n{}", self.name, self.log_tail()),
            None => Ok(()),
        }
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        // Holding the lock keeps the child unreaped, so its id cannot have been reused.
        let mut child = self.child.lock();
        if child.try_wait()?.is_none() {
            rustix::process::kill_process(Pid::from_child(&child), signal)?;
        }
        Ok(())
    }

    /// Waits for it to end.
    pub async fn exited(&self) -> Result<ExitStatus> {
        let what = format!("{} to exit", self.name);
        wait::eventually(&what, async || self.exit_status().context("still running")).await
    }

    /// Retries `probe` until it succeeds, giving up at once if the process ends.
    pub async fn wait_until<T>(
        &self,
        what: &str,
        mut probe: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let what = format!("{} {what}", self.name);
        let attempt = async || match self.ensure_running() {
            Ok(()) => probe().await.map(Ok),
            Err(ended) => Ok(Err(ended)),
        };
        // Starting is the slowest thing that a program does on a busy machine.
        match wait::eventually_within(&what, 3 * wait::patience(), attempt).await {
            Ok(outcome) => outcome,
            Err(error) => bail!("{error:#}\n{}", self.log_tail()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// Runs a program to its end on `input`, whatever its exit status.
pub async fn output(mut command: Command, input: &[u8], deadline: Duration) -> Result<Output> {
    let name = program_name(&command);
    let _guard = Guard::adopt(&mut command)?;
    let mut child = tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {name}"))?;
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A program may end without reading its input.
            let _ = stdin.write_all(input).await;
        }
    };
    let both = async { tokio::join!(feed, child.wait_with_output()).1 };
    let output = tokio::time::timeout(deadline, both).await;
    Ok(output.with_context(|| format!("{name} did not end within {deadline:?}"))??)
}

/// Runs a short program that must succeed, and returns its standard output.
pub async fn run(command: Command) -> Result<String> {
    run_within(command, 3 * wait::patience()).await
}

/// [`run`], for a program that may take long.
pub async fn run_within(command: Command, deadline: Duration) -> Result<String> {
    let name = program_name(&command);
    let output = output(command, &[], deadline).await?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.success(),
        "{name} ended with {}:\n{}{}",
        output.status,
        tail(&stdout),
        tail(&String::from_utf8_lossy(&output.stderr)),
    );
    Ok(stdout)
}

/// Runs a program that must succeed, with its output on this process's own.
pub async fn run_visibly(mut command: Command) -> Result<()> {
    let name = program_name(&command);
    let _guard = Guard::adopt(&mut command)?;
    let status = tokio::process::Command::from(command)
        .stdin(Stdio::null())
        .status()
        .await
        .with_context(|| format!("cannot start {name}"))?;
    ensure!(status.success(), "{name} ended with {status}");
    Ok(())
}

fn program_name(command: &Command) -> String {
    let program = Path::new(command.get_program());
    let name = program.file_name().unwrap_or(program.as_os_str());
    name.to_string_lossy().into_owned()
}

fn tail(text: &str) -> String {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].concat()
}
