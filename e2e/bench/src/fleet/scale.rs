//! How the cost of a push grows from 100 GitRepos to 1,000, and on to 10,000.

use anyhow::Result;
use e2e::{Port, progress};

use super::Site;
use crate::Options;
use crate::figure::{Figure, Target};
use crate::measure::Memory;

const GROWTH: Target = Target::AtMost(11.0);
const PARTS: [(&str, &str); 3] = [("API requests", ""), ("CPU", "s"), ("peak memory", "MiB")];

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let size = usize::from(options.size);
    let mut steps = Vec::new();
    for count in [size / 10, size, size * 10] {
        let measure = Box::pin(measure(options, count));
        steps.push((
            count,
            progress::step(&format!("{count} GitRepos"), measure).await?,
        ));
    }
    let mut figures = Vec::new();
    for ((fewer, before), (count, now)) in steps.iter().zip(&steps[1..]) {
        for (part, (what, unit)) in PARTS.into_iter().enumerate() {
            let figure = Figure::new(
                format!("A push to {count} GitRepos: {what}"),
                unit,
                now[part].clone(),
            );
            figures.push(figure.against(&format!("to {fewer}"), before[part].clone(), GROWTH));
        }
    }
    Ok(figures)
}

/// The samples for each of [`PARTS`].
async fn measure(options: &Options, count: usize) -> Result<[Vec<f64>; 3]> {
    let (site, port) = (Site::new(options, count).await?, Port::reserve()?);
    site.populate().await?;
    let operator = site
        .stage
        .launch()
        .arg(format!("--listen={port}"))
        .start()
        .await?;
    site.until_built(&operator).await?;
    let (mut requests, mut cpu) = (Vec::new(), Vec::new());
    for version in 1..=usize::from(options.runs) {
        let cost = site
            .cost_of_push(&operator, port.address(), version)
            .await?;
        eprintln!("    {cost:.2?}");
        requests.push(cost.requests);
        cpu.push(cost.cpu);
    }
    Ok([requests, cpu, vec![Memory::of(operator.pid())?.peak]])
}
