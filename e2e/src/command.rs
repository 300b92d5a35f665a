//! What the development commands share: how they are interrupted, and how they end.

use std::process::ExitCode;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};

/// Runs `task`, but drops it on Ctrl-C, which ends its processes before this one exits.
pub async fn interruptible(task: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        outcome = Box::pin(task) => outcome,
        outcome = interrupted() => {
            outcome?;
            bail!("interrupted")
        }
    }
}

/// Waits for Ctrl-C or SIGTERM.
pub async fn interrupted() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

/// Prints an error with its causes, and gives the status to exit with.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
