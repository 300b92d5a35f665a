//! One commit of one remote: reads its objects, notes those that are missing, and fetches them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::sync::OnceLock;

use build_pool::Ticket;
use gix_hash::{ObjectId, oid};
use gix_object::Kind;
use parking_lot::Mutex;

use super::fetch::Fetch;
use super::store::Store;
use crate::protocol::Filter;
use crate::{Client, Error, Remote, RemoteId};

/// The most objects to ask for in one request. The rest are fetched in a later one.
const MAX_WANTS: usize = 5000;

pub(super) struct Repository {
    pub(super) remote: Remote,
    pub(super) id: RemoteId,
    pub(super) store: Store,
    /// A hash, or the start of one.
    revision: String,
    root: OnceLock<ObjectId>,
    /// The objects that reads have missed, each with the filter to fetch it with.
    missing: Mutex<BTreeMap<ObjectId, Filter>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The filter to fetch the commit with, if a read found it missing.
    lacks_commit: Option<Filter>,
    was_cleared: bool,
    /// A hash of the objects that the latest fetch asked for, and how many fetches in a row before
    /// it asked for the same. This detects a server that never sends them.
    latest: (u64, usize),
}

impl Repository {
    pub(super) fn new(client: &Client, ticket: &Ticket, remote: Remote, revision: String) -> Self {
        let id = remote.id();
        Self {
            id,
            store: Store(ticket.disk().folder(&client.cache_key(id))),
            remote,
            revision,
            root: OnceLock::new(),
            missing: Mutex::default(),
            state: Mutex::default(),
        }
    }

    /// The commit's tree.
    pub(super) fn root(&self, filter: Filter) -> io::Result<ObjectId> {
        if let Some(root) = self.root.get() {
            return Ok(*root);
        }
        let Some((_, root)) = self.store.commit(&self.revision)? else {
            self.state.lock().lacks_commit = Some(filter);
            return Err(ErrorKind::WouldBlock.into());
        };
        Ok(*self.root.get_or_init(|| root))
    }

    /// Fails with `WouldBlock`, and notes the object, if the store lacks it.
    pub(super) fn read(
        &self,
        id: &oid,
        kind: Kind,
        limit: usize,
        filter: Filter,
    ) -> io::Result<Vec<u8>> {
        match self.store.read(id, limit)? {
            Some((found, content)) if found == kind => return Ok(content),
            Some(_) => return Err(io::Error::other(format!("{} is no {kind}", id.to_hex()))),
            None => {}
        }
        let mut missing = self.missing.lock();
        if missing.len() < MAX_WANTS {
            let noted = missing.entry(id.to_owned()).or_insert(filter);
            *noted = filter.min(*noted);
        }
        Err(ErrorKind::WouldBlock.into())
    }

    /// Fetches what reads have missed. Returns whether there was anything.
    pub(super) async fn fetch_missing(
        &self,
        client: &Client,
        ticket: &Ticket,
    ) -> Result<bool, Error> {
        let mut missing = std::mem::take(&mut *self.missing.lock());
        let lacks_commit = std::mem::take(&mut self.state.lock().lacks_commit);
        if missing.is_empty() && lacks_commit.is_none() {
            return Ok(false);
        }
        let repeats = self.count_repeats(&missing);
        let cause = format!("another build's fetch from {}", self.remote);
        let _only_writer = ticket.waiting_for(cause, self.store.0.lock()).await;
        missing.retain(|id, _| self.store.open(id).is_none());
        let has_commit = matches!(self.store.commit(&self.revision), Ok(Some(_)));
        if missing.is_empty() && has_commit {
            return Ok(true);
        }
        if repeats > 2 {
            let what = missing
                .keys()
                .next()
                .map_or(self.revision.clone(), ToString::to_string);
            return Err(Error::InvalidCommit(format!(
                "the server did not send {what}"
            )));
        }

        let fetch = Fetch {
            remote: &self.remote,
            store: &self.store,
            revision: &self.revision,
            client,
            ticket,
        };
        let had_objects = self.store.0.size() > 0;
        if !had_objects {
            // The first fetch is the large one, so ask for the capabilities again, in case filters
            // have just been enabled on the server.
            client.forget_capabilities(self.id);
        }
        let fetched = if has_commit && self.store.is_partial() {
            fetch.objects(&missing).await
        } else {
            // If objects of a stored commit have been lost, name no base, or the server would leave
            // them out again.
            let base = self.store.base().filter(|_| !has_commit && repeats == 0);
            let filter = lacks_commit.unwrap_or(Filter::Trees);
            fetch.commit(base.as_deref(), filter).await
        };
        match fetched {
            Err(error @ Error::CacheTooSmall { .. }) => {
                self.store.0.clear();
                // Earlier commits may have filled the store, so retry once now that it is empty.
                (had_objects && !self.has_been_cleared())
                    .then_some(true)
                    .ok_or(error)
            }
            fetched => fetched.map(|()| true),
        }
    }

    fn has_been_cleared(&self) -> bool {
        std::mem::replace(&mut self.state.lock().was_cleared, true)
    }

    fn count_repeats(&self, missing: &BTreeMap<ObjectId, Filter>) -> usize {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(missing);
        let latest = &mut self.state.lock().latest;
        *latest = (hash, if latest.0 == hash { latest.1 + 1 } else { 0 });
        latest.1
    }
}
