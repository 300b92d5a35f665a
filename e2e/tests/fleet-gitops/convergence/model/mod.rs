//! Random histories of pushes, deliveries, edits and faults. After each, the Bundles must equal a
//! fresh build of the tip.
//!
//! `QUINTET_SEED` is the first seed and `QUINTET_SEEDS` how many to run. A seed fixes the steps and
//! the pauses between them, but not how the operator's work falls among them.

mod oracle;
mod steps;
mod world;

use std::env;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};

use self::world::World;

const SAMPLE: u64 = 4;
/// Many histories can run at once, because each spends most of its time waiting.
const AT_ONCE: usize = 8;

fn setting(variable: &str, default: u64) -> Result<u64> {
    env::var(variable)
        .map_or(Ok(default), |text| text.parse())
        .with_context(|| format!("{variable} must be a whole number"))
}

async fn play(seed: u64) -> Result<()> {
    let history = steps::history(seed);
    let outcome = async {
        let mut world = World::new(&history).await?;
        for (index, (step, pause)) in history.steps.iter().enumerate() {
            let taken = world.take(step).await;
            taken.with_context(|| format!("step {index}"))?;
            tokio::time::sleep(*pause).await;
        }
        world.finish().await
    };
    Box::pin(outcome)
        .await
        .with_context(|| format!("{history:?}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn every_history_ends_at_a_fresh_build_of_the_tip() -> Result<()> {
    let (first, count) = (
        setting("QUINTET_SEED", 1)?,
        setting("QUINTET_SEEDS", SAMPLE)?,
    );
    ensure!(count > 0, "QUINTET_SEEDS must be at least 1");
    let failed: Vec<_> = stream::iter(first..first.saturating_add(count))
        .map(async |seed| {
            let error = play(seed).await.err()?;
            eprintln!("QUINTET_SEED={seed} QUINTET_SEEDS=1 fails: {error:#}\n");
            Some(seed)
        })
        .buffer_unordered(AT_ONCE)
        .filter_map(std::future::ready)
        .collect()
        .await;
    ensure!(
        failed.is_empty(),
        "of {count} seeds, these failed: {failed:?}"
    );
    Ok(())
}
