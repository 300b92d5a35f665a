//! What HTTP servers said of themselves, so that most lookups take one request and not two.
//!
//! Over HTTP, version 2 keeps no state between requests, and its advertisement lists only capabilities.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::RemoteId;

/// A server is asked again after this long, in case it has learned something.
const LIFETIME: Duration = Duration::from_mins(10);
/// Real ones have about 150.
pub(super) const MAX_ADVERTISEMENT_BYTES: usize = 1024;

#[derive(Clone)]
pub(crate) struct KnownCapabilities {
    pub(super) bytes: Bytes,
    heard: Instant,
}

impl KnownCapabilities {
    /// `None` unless `bytes` open a conversation in version 2. An older advertisement lists the refs.
    pub(super) fn of_version_2(bytes: Vec<u8>) -> Option<Self> {
        let rest = bytes.strip_prefix(b"001e# service=git-upload-pack\n0000");
        let is_version_2 = rest.unwrap_or(&bytes).starts_with(b"000eversion 2\n");
        is_version_2.then(|| Self {
            bytes: bytes.into(),
            heard: Instant::now(),
        })
    }

    fn is_current(&self) -> bool {
        self.heard.elapsed() < LIFETIME
    }
}

#[derive(Default)]
pub(crate) struct CapabilityCache(Mutex<HashMap<RemoteId, KnownCapabilities>>);

impl CapabilityCache {
    /// It is taken out, so that a conversation that fails or times out leaves none behind.
    pub(crate) fn take(&self, remote: RemoteId) -> Option<KnownCapabilities> {
        self.0
            .lock()
            .remove(&remote)
            .filter(KnownCapabilities::is_current)
    }

    pub(crate) fn keep(&self, remote: RemoteId, advertisement: KnownCapabilities) {
        let mut capabilities = self.0.lock();
        if capabilities.len() == capabilities.capacity() {
            capabilities.retain(|_, advertisement| advertisement.is_current());
        }
        capabilities.insert(remote, advertisement);
    }
}
