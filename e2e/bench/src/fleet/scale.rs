//! The memory for ten times the GitRepos, in one process and in four shards.

use anyhow::Result;
use e2e::{Replica, progress};

use super::Site;
use crate::Options;
use crate::figure::{Figure, Target};
use crate::measure::Memory;

const SHARDS: [&str; 4] = ["north", "east", "south", "west"];
/// The last thing that a new GitRepo gets.
const TOTALS: &str = "/status/display/readyBundleDeployments";
const GROWTH: Target = Target::AtMost(12.0);
/// A quarter, and the workers and connections that each process has whatever its share.
const SHARE: Target = Target::AtMost(0.4);

#[derive(Clone, Copy, Debug)]
enum Setup {
    Few,
    Many,
    Sharded,
}

#[derive(Default)]
struct Samples {
    /// Of all processes together.
    memory: Vec<f64>,
}

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let (few, many) = (usize::from(options.size), 10 * usize::from(options.size));
    let [mut small, mut single, mut sharded] = [(); 3].map(|()| Samples::default());
    let (mut largest_shard, mut empty_shard) = (Vec::new(), Vec::new());
    for setup in options.run_order(&[Setup::Few, Setup::Many, Setup::Sharded]) {
        let measure = async {
            let site = Site::new(options).await?;
            match setup {
                Setup::Few => drop(small.take(&site, few, &[]).await?),
                Setup::Many => drop(single.take(&site, many, &[]).await?),
                Setup::Sharded => {
                    let peaks = sharded.take(&site, many, &SHARDS).await?;
                    largest_shard.push(peaks.into_iter().fold(0.0, f64::max));
                    let empty = site.launch().arg("--shard-id=empty").start().await?;
                    empty_shard.push(Memory::of(empty.pid())?.peak);
                    eprintln!("    shards with no share so far: {empty_shard:.1?} MiB");
                }
            }
            anyhow::Ok(())
        };
        progress::step(&format!("Scale: {setup:?}"), Box::pin(measure)).await?;
    }

    let baseline = format!("{few} GitRepos");
    let mut figures = Vec::new();
    for (layout, samples) in [("one process", &single), ("four shards", &sharded)] {
        let name = format!("{many} GitRepos in {layout}: peak memory");
        let figure = Figure::new(name, "MiB", samples.memory.clone());
        figures.push(figure.against(&baseline, small.memory.clone(), GROWTH));
    }
    let index = Figure::new(
        "A shard with only the URL index: peak memory",
        "MiB",
        empty_shard,
    );
    let beyond_index = |peaks: Vec<f64>| {
        peaks
            .iter()
            .map(|peak| peak - index.measured.median)
            .collect()
    };
    let share = Figure::new(
        "The largest of four shards, beyond that",
        "MiB",
        beyond_index(largest_shard),
    )
    .against("one process", beyond_index(single.memory), SHARE);
    figures.extend([index, share]);
    Ok(figures)
}

impl Samples {
    /// Returns each process's peak memory, and ends them.
    async fn take(&mut self, site: &Site, count: usize, shards: &[&str]) -> Result<Vec<f64>> {
        site.populate(count, shards).await?;
        let launches = match shards {
            [] => vec![site.launch()],
            _ => shards
                .iter()
                .map(|shard| site.launch().arg(format!("--shard-id={shard}")))
                .collect(),
        };
        let processes = site.until_jobs(launches, count).await?;
        // Summing up takes memory too.
        site.until_each_has(TOTALS, count, &processes).await?;
        let peak = |process: &Replica| Ok(Memory::of(process.pid())?.peak);
        let peaks: Vec<_> = processes.iter().map(peak).collect::<Result<_>>()?;
        let asked = site.git.requests().len();
        eprintln!("    summed up: {peaks:.1?} MiB, after {asked} Git requests");
        for process in processes {
            process.kill().await?;
        }
        self.memory.push(peaks.iter().sum());
        Ok(peaks)
    }
}
