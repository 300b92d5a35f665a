//! A process that a scenario started.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use crate::web::{self, Client, Request};
use crate::{Metrics, Port, Process, Signal, eventually};

pub(super) struct Listeners {
    pub metrics: Port,
    pub probes: Port,
    pub webhook: Port,
}

/// Everything needed to start the same process again.
pub(super) struct Recipe {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub log: PathBuf,
    pub listeners: Listeners,
    pub scrape_token: String,
    pub is_peer: bool,
}

impl Recipe {
    fn spawn(&self) -> Result<Arc<Process>> {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env);
        Process::spawn(&mut command, &self.log).map(Arc::new)
    }
}

/// A handle to a running operator. The process lives as long as its scenario, handle or no handle.
#[derive(Clone)]
pub struct Replica(Arc<State>);

struct State {
    process: Mutex<Arc<Process>>,
    /// Whether the test has read the exit status. If it has, `Scenario::finish` does not check it.
    exit_seen: AtomicBool,
    recipe: Recipe,
}

impl Replica {
    pub(super) fn spawn(recipe: Recipe) -> Result<Self> {
        let process = Mutex::new(recipe.spawn()?);
        Ok(Self(Arc::new(State {
            process,
            exit_seen: AtomicBool::new(false),
            recipe,
        })))
    }

    /// Waits for `/readyz`, failing at once if the process ends.
    pub async fn ready(&self) -> Result<()> {
        let url = format!("{}/readyz", self.probe_url());
        let probe = async || web::get(&url).await?.success().map(drop);
        self.process().wait_until("to be ready", probe).await
    }

    /// Waits until `/readyz` fails and names `cause`, and returns its answer.
    pub async fn wait_not_ready(&self, cause: &str) -> Result<String> {
        let url = format!("{}/readyz", self.probe_url());
        let probe = async || {
            let reply = web::get(&url).await?;
            ensure!(
                reply.status == 503 && reply.text().contains(cause),
                "{reply:?}"
            );
            Ok(reply.text())
        };
        eventually(&format!("/readyz to name {cause:?}"), probe).await
    }

    /// The base URL of `/healthz` and `/readyz`.
    pub fn probe_url(&self) -> String {
        self.0.recipe.listeners.probes.url()
    }

    /// The base URL of `/metrics`.
    pub fn metrics_url(&self) -> String {
        self.0.recipe.listeners.metrics.url()
    }

    /// The base URL of the webhook listener.
    pub fn webhook_url(&self) -> String {
        self.0.recipe.listeners.webhook.url()
    }

    /// The address of the webhook listener.
    pub fn webhook_address(&self) -> SocketAddr {
        self.0.recipe.listeners.webhook.address()
    }

    /// Scrapes `/metrics`, with an administrator's token in case it asks for one.
    pub async fn metrics(&self) -> Result<Metrics> {
        let request = Request::get(format!("{}/metrics", self.metrics_url()))
            .header(
                "authorization",
                format!("Bearer {}", self.0.recipe.scrape_token),
            )
            .body("")?;
        Metrics::parse(&Client::new()?.send(request).await?.success()?.text())
    }

    /// How many reconciles it has finished since it started.
    pub async fn reconciles(&self) -> Result<f64> {
        let metrics = self.metrics().await?;
        let total = metrics.value("controller_runtime_reconcile_total", &[]);
        total.context("no controller has declared its series")
    }

    /// Waits until [`Self::reconciles`] is at least `count`.
    pub async fn wait_reconciles(&self, count: f64) -> Result<()> {
        eventually(&format!("{count} reconciles"), async || {
            let reconciles = self.reconciles().await?;
            ensure!(reconciles >= count, "{reconciles}");
            Ok(())
        })
        .await
    }

    /// Its standard output and error so far, across restarts.
    pub fn logs(&self) -> String {
        self.process().logs()
    }

    /// The file that holds [`Self::logs`].
    pub fn log_file(&self) -> &Path {
        &self.0.recipe.log
    }

    /// Waits for a log line that contains `text`, and returns the first.
    pub async fn wait_log(&self, text: &str) -> Result<String> {
        eventually(&format!("a log line with {text:?}"), async || {
            let logs = self.logs();
            let line = logs.lines().find(|line| line.contains(text));
            line.map(str::to_owned).context("none")
        })
        .await
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.process().pid()
    }

    /// Fails, with its last output, if it has ended.
    pub fn ensure_running(&self) -> Result<()> {
        self.process().ensure_running()
    }

    /// Sends a signal.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.process().signal(signal)
    }

    /// Waits for it to end. Judging the status is then up to the test.
    pub async fn exited(&self) -> Result<ExitStatus> {
        let status = self.process().exited().await?;
        self.0.exit_seen.store(true, Ordering::Relaxed);
        Ok(status)
    }

    /// Sends SIGTERM and waits. Fails unless it was running and exits with 0.
    pub async fn stop(&self) -> Result<()> {
        self.ensure_running()?;
        self.signal(Signal::TERM)?;
        self.signal(Signal::CONT)?;
        let status = self.exited().await?;
        ensure!(
            status.success(),
            "after SIGTERM, {} ended with {status}",
            self.process().name()
        );
        Ok(())
    }

    /// Sends SIGKILL and waits.
    pub async fn kill(&self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.exited().await.map(drop)
    }

    /// Stops it unless the test has ended it already, starts it as before, and waits for `/readyz`.
    pub async fn restart(&self) -> Result<()> {
        self.respawn().await?;
        self.ready().await
    }

    /// [`Self::restart`], without the wait.
    pub async fn respawn(&self) -> Result<()> {
        self.stop_unless_ended().await?;
        *self.0.process.lock() = self.0.recipe.spawn()?;
        self.0.exit_seen.store(false, Ordering::Relaxed);
        Ok(())
    }

    pub(super) async fn stop_unless_ended(&self) -> Result<()> {
        if self.0.exit_seen.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.stop().await
    }

    pub(super) fn is_peer(&self) -> bool {
        self.0.recipe.is_peer
    }

    pub(super) fn process(&self) -> Arc<Process> {
        self.0.process.lock().clone()
    }
}
