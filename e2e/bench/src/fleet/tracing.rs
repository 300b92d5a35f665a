//! The CPU that it costs to send every span to Jaeger, while 1,000 GitRepos get their Bundles.

use std::fs;

use anyhow::{Result, bail, ensure};
use e2e::kinds::BUNDLE;
use e2e::{Jaeger, Operator, Protocol, progress};
use tokio::try_join;

use super::Site;
use crate::Options;
use crate::figure::Figure;
use crate::measure::cpu_seconds;
use crate::stage::{LULL, settle};

/// Two control planes can keep Jaeger waiting for longer than the usual 2,048 spans last.
const QUEUED_SPANS: &str = "16384";
/// The default, which is what users run with. The tests shorten it so that they need not wait.
const EXPORT_DELAY_MS: &str = "5000";

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let (mut traced, mut untraced, mut percentages) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..options.runs {
        let pair = Box::pin(pair(options, round % 2 == 0));
        let (on, off) = progress::step("Tracing on and off", pair).await?;
        eprintln!("    {on:.2} s of CPU with tracing, and {off:.2} s without");
        traced.push(on);
        untraced.push(off);
        percentages.push(100.0 * on / off);
    }
    let name = format!(
        "fleet-gitops, {} GitRepos: CPU with tracing on",
        options.size
    );
    Ok(vec![
        Figure::new(name, "s", traced).against("off", untraced, None),
        Figure::new("On as a share of off, pair by pair", "%", percentages).within(110.0),
    ])
}

/// Both run at once: from one run to the next, a machine's speed drifts by more than tracing costs.
async fn pair(options: &Options, traced_goes_first: bool) -> Result<(f64, f64)> {
    let count = usize::from(options.size);
    let (first, second) = (
        Site::new(options, count).await?,
        Site::new(options, count).await?,
    );
    let jaeger = Jaeger::start().await?;
    try_join!(first.populate(), second.populate())?;
    let (one, other) = try_join!(
        cpu_until_rest(&first, traced_goes_first.then_some(&jaeger), count),
        cpu_until_rest(&second, (!traced_goes_first).then_some(&jaeger), count),
    )?;

    let service = Operator::FleetGitops.binary_name();
    let last = format!("app-{}", count - 1);
    let found = jaeger.traces_tagged(&service, &[("name", &last)]).await?;
    ensure!(!found.is_empty(), "Jaeger has no trace of {last}");
    Ok(if traced_goes_first {
        (one, other)
    } else {
        (other, one)
    })
}

async fn cpu_until_rest(site: &Site, jaeger: Option<&Jaeger>, count: usize) -> Result<f64> {
    let launch = match jaeger {
        Some(jaeger) => (site.stage.launch().traced(jaeger, Protocol::Http))
            .env("OTEL_BSP_MAX_QUEUE_SIZE", QUEUED_SPANS)
            .env("OTEL_BSP_SCHEDULE_DELAY", EXPORT_DELAY_MS),
        None => site.stage.launch(),
    };
    let process = &launch.spawn().await?;
    site.stage.wait_count(BUNDLE, count, &[process]).await?;
    // A push's spans end five seconds after its last change, and are sent within five more.
    settle(LULL * 3, process).await?;

    // Spans that were dropped would cost less than those that arrive.
    let logs = process.logs();
    if let Some(complaint) = logs
        .lines()
        .find(|line| line.contains("BatchSpanProcessor"))
    {
        bail!("the exporter lost spans: {complaint}");
    }
    ensure!(
        has_exporter(process.pid())? == jaeger.is_some(),
        "only the traced process may have an exporter, and it must; does --env name a collector?"
    );
    cpu_seconds(process.pid())
}

fn has_exporter(pid: u32) -> Result<bool> {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    Ok(threads.any(|thread| {
        fs::read_to_string(thread.path().join("comm"))
            .is_ok_and(|name| name.starts_with("OpenTelemetry"))
    }))
}
