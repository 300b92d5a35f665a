//! Taking samples: alternately, in parallel, and from the kernel.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow};
use e2e::process;

/// `rounds` samples from each of two sources, which get the round's number.
///
/// They alternate, and swap who goes first, so that drift and warm caches favour neither.
pub fn interleaved(
    rounds: usize,
    mut first: impl FnMut(usize) -> Result<f64>,
    mut second: impl FnMut(usize) -> Result<f64>,
) -> Result<(Vec<f64>, Vec<f64>)> {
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
    Ok((firsts, seconds))
}

/// A count, as a sample.
pub fn amount(count: usize) -> f64 {
    u32::try_from(count).map_or(f64::INFINITY, f64::from)
}

/// Runs `work` on this many threads, each with its number.
pub fn in_parallel<T: Send>(
    threads: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let work = &work;
        let running: Vec<_> = (0..threads)
            .map(|number| scope.spawn(move || work(number)))
            .collect();
        let join = |thread: thread::ScopedJoinHandle<'_, _>| {
            thread.join().map_err(|_| anyhow!("a thread panicked"))?
        };
        running.into_iter().map(join).collect()
    })
}

/// Drops a program from the page cache, so that its next start reads it from disk.
///
/// A file that was just written or copied is cached in large pieces, which the kernel maps whole.
/// Resident memory would then depend on how the file got there.
pub async fn evict(program: &Path) -> Result<()> {
    fs::File::open(program)?.sync_all()?;
    let mut dd = Command::new("dd");
    dd.arg(format!("if={}", program.display()));
    dd.args(["iflag=nocache", "count=0"]);
    process::run(dd).await.map(drop)
}

/// The seconds for which a process has had a processor, in user and kernel mode.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    /// Fixed in Linux's interface, whatever the kernel's own rate.
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The program's name, which may hold spaces, ends at the last bracket.
    let (_, fields) = stat.rsplit_once(") ").context("no name in stat")?;
    let times = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(times.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// A process's resident memory, in MiB.
pub struct Memory {
    pub now: f64,
    pub peak: f64,
    /// The part of `now` that is not code, which the kernel may drop and read again at any time.
    pub data: f64,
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
            data: field("RssAnon:")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_gets_its_own_samples() {
        let (first, second) = ([1.0, 900.0, 2.0], [30.0, 10.0, 20.0]);
        let samples = interleaved(3, |round| Ok(first[round]), |round| Ok(second[round]));
        assert_eq!(samples.unwrap(), (first.into(), second.into()));
    }
}
