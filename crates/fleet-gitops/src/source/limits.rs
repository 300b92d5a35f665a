//! Bounds the requests to remotes that are in progress, so that a host that hangs takes only its
//! own share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const PER_HOST: usize = 16;
const IN_ALL: usize = 256;

pub struct Limits {
    per_host: usize,
    all: Arc<Semaphore>,
    hosts: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for Limits {
    fn default() -> Self {
        Self::new(PER_HOST, IN_ALL)
    }
}

impl Limits {
    fn new(per_host: usize, in_all: usize) -> Self {
        Self {
            per_host,
            all: Arc::new(Semaphore::new(in_all)),
            hosts: Mutex::default(),
        }
    }

    /// Waits until a request to `url` may start. The request holds the result.
    pub async fn admit(&self, url: &str) -> [Option<OwnedSemaphorePermit>; 2] {
        // Take the host's permit first, so that requests waiting for one host hold no global
        // permits.
        let of_host = self.semaphore(host(url)).acquire_owned().await;
        let of_all = Arc::clone(&self.all).acquire_owned().await;
        // Neither semaphore is ever closed.
        [of_host.ok(), of_all.ok()]
    }

    fn semaphore(&self, host: &str) -> Arc<Semaphore> {
        let mut hosts = self.hosts.lock();
        hosts.retain(|_, semaphore| semaphore.strong_count() > 0);
        hosts.get(host).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(self.per_host));
            hosts.insert(host.to_owned(), Arc::downgrade(&semaphore));
            semaphore
        })
    }
}

/// The host and port of a URL, or the host of an scp-style address.
fn host(url: &str) -> &str {
    let (rest, end) = url
        .split_once("://")
        .map_or((url, ':'), |(_, rest)| (rest, '/'));
    rest.split(end).next().unwrap_or(rest)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_full_host_holds_up_only_itself() {
        let limits = Limits::default();
        let admit = |url: &str| limits.admit(url).now_or_never();
        let mut held: Vec<_> = (0..PER_HOST)
            .map(|repo| admit(&format!("https://slow/{repo}")).unwrap())
            .collect();

        assert!(admit("https://slow/another").is_none());
        assert!(admit("slow:another").is_none());
        assert!(admit("https://slow:8443/another").is_some());
        held.pop();
        assert!(admit("https://slow/another").is_some());
    }
}
