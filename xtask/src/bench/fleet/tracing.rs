//! The CPU that it costs to send every span to Jaeger, while 1,000 GitRepos get their Jobs.

use anyhow::{Result, ensure};
use e2e::{Jaeger, Operator, Protocol, progress};

use super::Site;
use crate::bench::Options;
use crate::bench::figure::{Figure, Target};
use crate::bench::measure::cpu_seconds;
use crate::bench::stage::{LULL, settle};

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let count = usize::from(options.size);
    let (mut traced, mut untraced) = (Vec::new(), Vec::new());
    for is_traced in options.turns(&[true, false]) {
        let turn = async {
            let (site, jaeger) = (Site::new(options).await?, Jaeger::start().await?);
            site.populate(count, &[]).await?;
            let (launch, samples) = if is_traced {
                (site.launch().traced(&jaeger, Protocol::Http), &mut traced)
            } else {
                (site.launch(), &mut untraced)
            };
            let (processes, _) = site.until_jobs(vec![launch], count).await?;
            site.until_each_has("/status/commit", count, &processes)
                .await?;
            settle(LULL, &processes[0]).await?;
            samples.push(cpu_seconds(processes[0].pid())?);

            // Spans that were dropped would cost less than those that arrive.
            let logs = processes[0].logs();
            ensure!(!logs.contains("opentelemetry"), "the exporter complained");
            let service = Operator::FleetGitops.binary_name();
            let last = format!("app-{}", count - 1);
            let found = jaeger.traces_tagged(&service, &[("name", &last)]).await;
            ensure!(
                found.is_ok_and(|traces| !traces.is_empty()) == is_traced,
                "Jaeger disagrees about {last}"
            );
            Ok(())
        };
        let label = if is_traced {
            "Tracing on"
        } else {
            "Tracing off"
        };
        progress::step(label, Box::pin(turn)).await?;
    }
    let figure = Figure::new(
        format!("fleet-gitops, {count} GitRepos: CPU with tracing on"),
        "s",
        traced,
    );
    Ok(vec![figure.against("off", untraced, Target::AtMost(1.1))])
}
