//! Limits concurrent downloads, since each holds buffers. A download that stalls gives its slot to
//! one that is waiting.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{Queue, Scratch, Ticket, Turn};

const AT_ONCE: usize = 48;
/// The most downloads from one host that may be in their first `TICK` at once. Older ones no longer
/// count, so slow downloads do not block the host.
const STARTS_PER_HOST: usize = 8;
const TICK: Duration = Duration::from_secs(1);
/// A transfer that moves less than this in one period has stalled.
const LEAST_PROGRESS: u64 = 64 * 1024;
const FIRST_PERIOD: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_mins(2);

pub(crate) struct Transfers {
    all: Queue,
    hosts: Mutex<HashMap<String, Queue>>,
}

impl Default for Transfers {
    fn default() -> Self {
        Self {
            all: Queue::new(AT_ONCE),
            hosts: Mutex::default(),
        }
    }
}

impl Transfers {
    fn of_host(&self, host: &str) -> Queue {
        let mut hosts = self.hosts.lock();
        hosts.retain(|_, queue| !queue.is_unused());
        let queue = hosts.entry(host.to_owned());
        queue.or_insert_with(|| Queue::new(STARTS_PER_HOST)).clone()
    }
}

/// Why a transfer ended without an answer.
#[derive(Debug)]
pub enum TransferError {
    /// Nothing arrived for this long.
    Silence(Duration),
    /// The file for the download could not be created.
    Disk(io::Error),
}

impl Ticket {
    /// Runs `download`, which writes what it receives to the file that it is given.
    ///
    /// If it stalls while others wait, it is dropped, and is started again after them.
    pub async fn transfer<F: Future>(
        &self,
        host: &str,
        download: impl Fn(Arc<Scratch>) -> F,
    ) -> Result<(Arc<Scratch>, F::Output), TransferError> {
        let (transfers, mut period) = (&self.pool.transfers, FIRST_PERIOD);
        loop {
            let turns = async {
                // Wait for the host's slot first. Otherwise downloads that queue for one busy host
                // would hold all the global slots.
                let start = transfers.of_host(host).take(&self.tenant).await;
                (start, transfers.all.take(&self.tenant).await)
            };
            let cause = format!("its turn to download from {host}");
            let (start, _place) = self.waiting_for(cause, turns).await;
            let file = Arc::new(self.disk().scratch().map_err(TransferError::Disk)?);
            let attempt = async {
                tokio::select! {
                    output = download(Arc::clone(&file)) => Ok(Some(output)),
                    stalled = watch(&file, start, period, &transfers.all) => stalled.map(|()| None),
                }
            };
            if let Some(output) = self
                .waiting_for(format!("data from {host}"), attempt)
                .await?
            {
                return Ok((file, output));
            }
            // Allow longer each time, so that a server that is slow to send its first byte
            // eventually gets enough time.
            period *= 2;
        }
    }
}

/// Returns `Ok` once the download has stalled for `period` while others are waiting, and fails if
/// it has been silent for too long.
async fn watch(
    file: &Scratch,
    start: Turn,
    period: Duration,
    queue: &Queue,
) -> Result<(), TransferError> {
    let mut start = Some(start);
    let (mut heard, mut progressed) = ((0, Instant::now()), (0, Instant::now()));
    loop {
        sleep(TICK).await;
        drop(start.take());
        let now = (file.size(), Instant::now());
        if now.0 > heard.0 {
            heard = now;
        }
        if now.0 >= progressed.0 + LEAST_PROGRESS {
            progressed = now;
        }
        if heard.1.elapsed() >= LONGEST_SILENCE {
            return Err(TransferError::Silence(LONGEST_SILENCE));
        }
        if progressed.1.elapsed() >= period && queue.has_waiters() {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn trickle(file: Arc<Scratch>) {
        loop {
            file.append(b".").unwrap();
            sleep(TICK).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn transfers_that_trickle_give_way_on_one_host_and_on_many() {
        for hosts in [1, 1000] {
            let (pool, mut slow) = (crate::test_pool(), tokio::task::JoinSet::new());
            for index in 0..3 * AT_ONCE {
                let (ticket, host) = (pool.ticket("slow"), (index % hosts).to_string());
                slow.spawn(async move { ticket.transfer(&host, trickle).await.is_ok() });
            }
            sleep(7 * TICK).await;
            let (ticket, start) = (pool.ticket("healthy"), Instant::now());
            ticket.transfer("0", async |_| ()).await.unwrap();
            assert!(start.elapsed() <= 2 * FIRST_PERIOD, "{:?}", start.elapsed());
            assert!(slow.try_join_next().is_none());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn alone_a_slow_transfer_goes_on_and_a_silent_one_ends() {
        let ticket = crate::test_pool().ticket("a");
        let slow = |file| tokio::time::timeout(2 * LONGEST_SILENCE, trickle(file));
        let (file, _) = ticket.transfer("host", slow).await.unwrap();
        assert!(file.size() >= 2 * LONGEST_SILENCE.as_secs());

        let silent = ticket.transfer("host", |_| std::future::pending::<()>());
        assert!(matches!(silent.await, Err(TransferError::Silence(_))));
    }
}
