//! Waiting for a condition, and showing that one holds.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::time::{Instant, sleep, timeout};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// How long any one wait may take: `QUINTET_PATIENCE` seconds, or a minute.
pub fn patience() -> Duration {
    let seconds = std::env::var("QUINTET_PATIENCE").ok();
    Duration::from_secs(seconds.and_then(|text| text.parse().ok()).unwrap_or(60))
}

/// Retries `probe` until it succeeds. On timeout the error holds the probe's last one, so put
/// what was seen into it: `ensure!(jobs.len() == 1, "{jobs:?}")`.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(what, patience(), probe).await
}

/// [`eventually`], with a deadline of your choice.
pub async fn eventually_within<T>(
    what: &str,
    limit: Duration,
    mut probe: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut pause = FIRST_PAUSE;
    loop {
        let last = match timeout(limit, probe()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("the probe did not return"),
        };
        if Instant::now() >= deadline {
            bail!("waited {limit:?} for {what}; last seen: {last:#}");
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Fails as soon as `probe` does, during `period`. For showing that nothing happens.
pub async fn consistently(
    what: &str,
    period: Duration,
    mut probe: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        probe()
            .await
            .with_context(|| format!("after {elapsed:.1?}, no longer true: {what}"))?;
        if elapsed >= period {
            return Ok(());
        }
        sleep(LONGEST_PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_timeout_reports_the_last_value_seen() {
        let mut seen = 0;
        let error = eventually::<()>("a miracle", async || {
            seen += 1;
            bail!("attempt {seen}")
        })
        .await
        .unwrap_err();
        let expected = format!("for a miracle; last seen: attempt {seen}");
        assert!(error.to_string().ends_with(&expected), "{error}");
    }

    #[tokio::test(start_paused = true)]
    async fn consistently_notices_a_change_at_the_very_end() {
        let period = Duration::from_secs(2);
        let start = Instant::now();
        let outcome = consistently("it is early", period, async || {
            ensure!(start.elapsed() < period);
            Ok(())
        });
        assert!(outcome.await.is_err());
    }
}
