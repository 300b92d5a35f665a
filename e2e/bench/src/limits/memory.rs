//! The operator's peak memory under costly inputs.

use std::time::{Duration, Instant};

use anyhow::Result;
use e2e::sources::commit;
use e2e::{Operator, progress};

use super::inputs::{Input, Servers, many_targets, small_bundles};
use crate::Options;
use crate::bundles::Bench;
use crate::figure::{Figure, Target};
use crate::measure::Memory;
use crate::stage::{Stage, settle};

/// Three quarters of the shipped limit.
const MOST_MIB: f64 = 384.0;
/// Some inputs would keep it busy for far longer, doing the same again.
const LONGEST_WATCH: Duration = Duration::from_secs(45);

pub async fn many_bundles(options: &Options) -> Result<Vec<Figure>> {
    let bench = Bench::start(options).await?;
    let repository = bench.git.create("app").await?;
    let (mut files, mut kept) = (small_bundles(300), Vec::new());
    for round in 0..15 {
        files[0].1.push('\n');
        let commit = commit(&repository, &files).await?;
        if round == 0 {
            Bench::follow(&bench.stage, "app", repository.url(), &many_targets()).await?;
        }
        bench.deliver(repository.url(), &commit, 0).await?;
        bench.wait_built("app", &commit).await?;
        settle(Duration::from_secs(1), &bench.replica).await?;
        kept.push(Memory::of(bench.replica.pid())?.data);
    }
    let peak = Memory::of(bench.replica.pid())?.peak;
    eprintln!("    MiB of data after each commit: {kept:.2?}; at the peak, {peak:.1} MiB resident");
    Ok(vec![
        Figure::new("300 Bundles with 200 targets: peak", "MiB", vec![peak]).within(96.0),
        // One sample varies with what the allocator has yet to give back.
        Figure::new(
            "Its data after commits 11 to 15",
            "MiB",
            kept[10..].to_vec(),
        )
        .against("after 1 to 5", kept[..5].to_vec(), Target::AtMost(1.1)),
    ])
}

pub async fn costly_inputs(options: &Options) -> Result<Vec<Figure>> {
    let name = "Every input at once";
    let mut figures = progress::step(name, Box::pin(peak(options, name, &Input::ALL, 1))).await?;
    for input in Input::ALL {
        let name = format!("{input:?}, ten times");
        figures.extend(progress::step(&name, Box::pin(peak(options, &name, &[input], 10))).await?);
    }
    Ok(figures)
}

/// The process starts with all the inputs there, as after a kill. A healthy GitRepo is pushed to meanwhile.
async fn peak(
    options: &Options,
    name: &str,
    inputs: &[Input],
    times: usize,
) -> Result<Vec<Figure>> {
    let bench = Bench::start(options).await?;
    let healthy = bench.project(1, 10).await?;
    bench.replica.stop().await?;
    let (tenant, mut servers) = (
        bench.stage.create_namespace("tenant").await?,
        Servers::default(),
    );
    let mut builds = 0;
    for input in inputs {
        builds += input.create(&tenant, times, &mut servers).await?;
    }
    bench.replica.restart().await?;

    let (start, mut pushes) = (Instant::now(), Vec::new());
    let ended = async || {
        let metrics = bench.replica.metrics().await?;
        let count = |name| {
            metrics
                .samples(name, &[("namespace", "tenant")])
                .iter()
                .map(|sample| sample.value)
                .sum::<f64>()
        };
        anyhow::Ok(
            count("fleet_gitjobs_created_success_total")
                + count("fleet_gitjobs_created_failure_total"),
        )
    };
    while pushes.is_empty()
        || (start.elapsed() < LONGEST_WATCH && ended().await? < crate::measure::amount(builds))
    {
        let commit = healthy.push(pushes.len()).await?;
        pushes.push(bench.time_under_load(&healthy, &commit).await?);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    for input in inputs {
        input.wait_processed(&tenant).await?;
    }
    let peak = Memory::of(bench.replica.pid())?.peak;
    let mut figures = vec![
        Figure::new(format!("{name}: peak"), "MiB", vec![peak]).within(MOST_MIB),
        Figure::new(format!("{name}: a healthy push"), "ms", pushes),
    ];
    if inputs == [Input::Statuses] {
        let stage = Stage::on(bench.stage.plane(), options, Operator::GitReceiver).await?;
        let peak = Memory::of(stage.launch().start().await?.pid())?.peak;
        figures.push(
            Figure::new(format!("{name}: gitreceiver's peak"), "MiB", vec![peak])
                .within(MOST_MIB / 2.0),
        );
    }
    Ok(figures)
}
