//! What a process holds when it has nothing to do.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::subject::Subject;
use crate::bench::figure::{Figure, Target};
use crate::bench::measure::{Memory, amount};

/// Longer than an idle thread lingers, and than a watch ever waits after a failure.
const COOLING: Duration = Duration::from_secs(35);
/// A watch that is being reopened, or a Lease being renewed, disturbs only some samples.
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
            // A pool is as large as the busiest moment was, which is chance and no leak.
            subject.proxy.close_idle_connections();
            sleep(SAMPLE_PAUSE).await;
            samples.push(sample(subject).await?);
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
