//! Nothing that the harness starts or writes outlives its owner.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::{Process, Scratch, Signal, eventually, process};

/// Set for a copy of a test that plays the owner. It names the file in which to report.
const REPORT: &str = "QUINTET_TEST_OWNER_REPORT";

/// Starts a child with a child of its own, which writes both ids and the folder to `report`.
fn start_family(scratch: &Scratch, report: &Path) -> Result<Process> {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", r#"sleep 600 & echo "$$,$! $0"; wait"#])
        .arg(scratch.path());
    Process::spawn(&mut shell, report)
}

async fn read_report(report: &Path) -> Result<(String, PathBuf)> {
    eventually("the report", async || {
        let text = std::fs::read_to_string(report)?;
        let line = text
            .strip_suffix('\n')
            .and_then(|line| line.split_once(' '));
        line.map(|(pids, dir)| (pids.to_owned(), dir.into()))
            .context("incomplete")
    })
    .await
}

/// How many of these processes run. A zombie, which only waits for init, does not.
async fn running(pids: &str) -> Result<usize> {
    let mut ps = Command::new("ps");
    ps.args(["-o", "stat=", "-p", pids]);
    let states = String::from_utf8(process::output(ps, &[], e2e::patience()).await?.stdout)?;
    Ok(states
        .split_whitespace()
        .filter(|state| !state.starts_with('Z'))
        .count())
}

async fn all_gone(pids: &str, dir: &Path) -> Result<()> {
    eventually("the clean-up", async || {
        ensure!(running(pids).await? == 0, "one of {pids} runs");
        ensure!(!dir.exists(), "{} exists", dir.display());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn dropping_a_process_ends_its_descendants() -> Result<()> {
    let scratch = Scratch::new()?;
    let report = scratch.unique("report");
    let family = start_family(&scratch, &report)?;
    let (pids, dir) = read_report(&report).await?;
    assert_eq!(running(&pids).await?, 2);
    drop((family, scratch));
    all_gone(&pids, &dir).await
}

#[tokio::test]
async fn an_owner_ended_by_a_signal_leaves_nothing() -> Result<()> {
    if let Some(report) = std::env::var_os(REPORT) {
        let scratch = Scratch::new()?;
        return start_family(&scratch, report.as_ref())?
            .exited()
            .await
            .map(drop);
    }
    let scratch = Scratch::new()?;
    for signal in [Signal::TERM, Signal::KILL] {
        let report = scratch.unique("report");
        let mut copy = Command::new(std::env::current_exe()?);
        copy.arg("an_owner_ended_by_a_signal_leaves_nothing")
            .env(REPORT, &report);
        let owner = Process::spawn(&mut copy, scratch.unique("log"))?;
        let (pids, dir) = read_report(&report).await?;
        assert_eq!(running(&pids).await?, 2);
        owner.signal(signal)?;
        all_gone(&pids, &dir).await?;
    }
    Ok(())
}
