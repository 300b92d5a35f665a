//! What a process holds when it has nothing to do.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::eventually_within;
use e2e::proxy::Proxy;
use tokio::time::sleep;

use super::subject::Subject;
use crate::figure::{Figure, Target};
use crate::measure::{Memory, amount};

/// Longer than an idle thread lingers, than a watch waits after a failure, and than the 90 s after
/// which the task that tidies the pool of Git connections finds it empty and ends.
const COOLING: Duration = Duration::from_secs(95);
/// A Lease that is being renewed disturbs only some samples.
const SAMPLES: usize = 9;
const SAMPLE_PAUSE: Duration = Duration::from_millis(300);
/// Their labels come from a short, fixed list, which fills up as rare faults happen.
const BY_OUTCOME: [&str; 2] = [
    "rest_client_requests_total",
    "quintet_reconcile_failures_total",
];

/// The name, the unit and the most growth of each quantity, in the order of [`sample`].
const QUANTITIES: [(&str, &str, f64); 5] = [
    // The allocator keeps some of what the busiest moment took.
    ("memory, less code", "MiB", 1.5),
    ("tasks", "", 0.0),
    ("threads", "", 0.0),
    ("descriptors", "", 0.0),
    ("metric series", "", 0.0),
];

pub struct Holdings([f64; QUANTITIES.len()]);

impl Holdings {
    pub async fn at_rest(subject: &Subject) -> Result<Self> {
        sleep(COOLING).await;
        let mut samples = Vec::new();
        for _ in 0..SAMPLES {
            let what = format!("{} to have all its watches open", subject.name);
            samples.push(
                eventually_within(&what, COOLING, async || calm_sample(subject).await).await?,
            );
        }
        Ok(Self(std::array::from_fn(|quantity| {
            samples.sort_by(|one, other| one[quantity].total_cmp(&other[quantity]));
            samples[SAMPLES / 2][quantity]
        })))
    }

    pub fn against(&self, warm: &Self, process: &str) -> Vec<Figure> {
        let figure = |(index, (name, unit, growth)): (usize, (&str, &'static str, f64))| {
            Figure::new(format!("{process}: {name}"), unit, vec![self.0[index]]).against(
                "after the warm-up",
                vec![warm.0[index]],
                Target::ExceedsByAtMost(growth),
            )
        };
        QUANTITIES.into_iter().enumerate().map(figure).collect()
    }
}

/// Closing connections can fail a watch that is just reopening. Until it is back, tasks are missing.
async fn calm_sample(subject: &Subject) -> Result<[f64; QUANTITIES.len()]> {
    ensure_watching(&subject.proxy)?;
    // A pool is as large as the busiest moment was, which is chance and no leak.
    subject.proxy.close_idle_connections();
    sleep(SAMPLE_PAUSE).await;
    let sample = sample(subject).await?;
    ensure_watching(&subject.proxy)?;
    Ok(sample)
}

fn ensure_watching(proxy: &Proxy) -> Result<()> {
    let exchanges = proxy.exchanges();
    let watches = exchanges.iter().filter(|exchange| exchange.is_watch());
    let distinct = watches.map(|watch| {
        let pairs = watch.query.split('&');
        let selectors = pairs.filter(|pair| pair.contains("Selector="));
        (&watch.path, selectors.collect::<Vec<_>>())
    });
    let (open, all) = (
        proxy.open_watches(),
        distinct.collect::<BTreeSet<_>>().len(),
    );
    ensure!(open >= all, "{open} of {all} are open");
    Ok(())
}

async fn sample(subject: &Subject) -> Result<[f64; QUANTITIES.len()]> {
    let pid = subject.replica.pid();
    let entries = |folder| {
        anyhow::Ok(amount(
            fs::read_dir(format!("/proc/{pid}/{folder}"))?.count(),
        ))
    };
    let (threads, descriptors) = (entries("task")?, entries("fd")?);
    let metrics = subject.replica.metrics().await?;
    let tasks = metrics
        .value("quintet_alive_tasks", &[])
        .context("no count of tasks")?;
    let series = metrics
        .all()
        .iter()
        .filter(|series| !BY_OUTCOME.contains(&series.name.as_str()));
    Ok([
        Memory::of(pid)?.data,
        tasks,
        threads,
        descriptors,
        amount(series.count()),
    ])
}
