//! Caches the capabilities of HTTP servers, so that most lookups take one request instead of two.
//!
//! Over HTTP, version 2 keeps no state between requests, and its advertisement lists only
//! capabilities.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::RemoteId;

/// Capabilities expire after this long, so that a server's new settings are noticed.
const LIFETIME: Duration = Duration::from_mins(10);
/// A larger advertisement is not cached. Real ones are about 150 bytes.
pub(super) const MAX_ADVERTISEMENT_BYTES: usize = 1024;

#[derive(Clone)]
pub(crate) struct KnownCapabilities {
    pub(super) bytes: Bytes,
    heard: Instant,
}

impl KnownCapabilities {
    /// `None` unless `bytes` open a conversation in version 2. An older advertisement lists the
    /// refs.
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
    /// Removes and returns the entry. The caller puts it back on success, so a conversation that
    /// fails or times out leaves no stale entry.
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
