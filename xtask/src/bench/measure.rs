//! Sampling that a busy machine disturbs as little as possible.

use std::fs;

use anyhow::{Context, Result};

/// The medians of `rounds` samples from each of two sources, which get the round's number.
///
/// They take turns, and swap who goes first, so that drift and warm caches favour neither.
pub fn interleaved(
    rounds: usize,
    mut first: impl FnMut(usize) -> Result<f64>,
    mut second: impl FnMut(usize) -> Result<f64>,
) -> Result<(f64, f64)> {
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        if round.is_multiple_of(2) {
            firsts.push(first(round)?);
            seconds.push(second(round)?);
        } else {
            seconds.push(second(round)?);
            firsts.push(first(round)?);
        }
    }
    Ok((median(firsts)?, median(seconds)?))
}

pub fn median(mut samples: Vec<f64>) -> Result<f64> {
    samples.sort_by(f64::total_cmp);
    samples
        .get(samples.len() / 2)
        .copied()
        .context("no samples")
}

/// A process's resident memory, in MiB.
pub struct Memory {
    pub now: f64,
    pub peak: f64,
}

impl Memory {
    pub fn of(pid: u32) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))
            .context("measuring memory needs Linux")?;
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            let kib =
                value.and_then(|value| value.trim_end_matches("kB").trim().parse::<f64>().ok());
            kib.map(|kib| kib / 1024.0)
                .with_context(|| format!("process {pid} has no {name}"))
        };
        Ok(Self {
            now: field("VmRSS:")?,
            peak: field("VmHWM:")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_gets_its_own_median() {
        let (first, second) = ([1.0, 900.0, 2.0], [30.0, 10.0, 20.0]);
        let medians = interleaved(3, |round| Ok(first[round]), |round| Ok(second[round]));
        assert_eq!(medians.unwrap(), (2.0, 20.0));
    }
}
