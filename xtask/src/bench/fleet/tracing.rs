//! The CPU that it costs to send every span to Jaeger, while 1,000 GitRepos get their Jobs.

use anyhow::{Result, ensure};
use e2e::{Jaeger, Launch, Operator, Protocol, progress};
use tokio::try_join;

use super::Site;
use crate::bench::Options;
use crate::bench::figure::{Figure, Target};
use crate::bench::measure::cpu_seconds;
use crate::bench::stage::{LULL, settle};

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let (mut traced, mut untraced) = (Vec::new(), Vec::new());
    for _ in 0..options.runs {
        let (on, off) = progress::step("Tracing on and off", Box::pin(pair(options))).await?;
        eprintln!("    {on:.2} s of CPU with tracing, and {off:.2} s without");
        traced.push(on);
        untraced.push(off);
    }
    let name = format!(
        "fleet-gitops, {} GitRepos: CPU with tracing on",
        options.size
    );
    let figure = Figure::new(name, "s", traced);
    Ok(vec![figure.against("off", untraced, Target::AtMost(1.1))])
}

/// Both run at once: from one turn to the next, a machine's speed drifts by more than tracing costs.
async fn pair(options: &Options) -> Result<(f64, f64)> {
    let count = usize::from(options.size);
    let (on, off) = (Site::new(options).await?, Site::new(options).await?);
    let jaeger = Jaeger::start().await?;
    try_join!(on.populate(count, &[]), off.populate(count, &[]))?;
    let seconds = try_join!(
        cpu_until_rest(&on, on.launch().traced(&jaeger, Protocol::Http), count),
        cpu_until_rest(&off, off.launch(), count),
    )?;

    let service = Operator::FleetGitops.binary_name();
    let last = format!("app-{}", count - 1);
    let found = jaeger.traces_tagged(&service, &[("name", &last)]).await?;
    ensure!(!found.is_empty(), "Jaeger has no trace of {last}");
    Ok(seconds)
}

async fn cpu_until_rest(site: &Site, launch: Launch<'_>, count: usize) -> Result<f64> {
    let (processes, _) = site.until_jobs(vec![launch], count).await?;
    site.until_each_has("/status/commit", count, &processes)
        .await?;
    let process = &processes[0];
    settle(LULL, process).await?;
    // Spans that were dropped would cost less than those that arrive.
    ensure!(
        !process.logs().contains("opentelemetry"),
        "the exporter complained"
    );
    cpu_seconds(process.pid())
}
