//! Fetches a commit or single objects, in whichever way the server supports, and unpacks them into
//! the store.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use build_pool::{Lane, Ticket};
use gix_hash::{ObjectId, oid};
use tracing::{Instrument, info_span};

use super::store::Store;
use super::unpack::Unpacking;
use crate::error::quote;
use crate::protocol::{Filter, Request, Wants};
use crate::{Client, Error, Remote};

/// The history depths to try in turn when a server refuses to send a commit by its hash. The first
/// is small, because most often a push has only just moved the branch past the commit.
const DEPTHS: [Option<u32>; 4] = [Some(8), Some(128), Some(2048), None];

pub(super) struct Fetch<'a> {
    pub(super) remote: &'a Remote,
    pub(super) store: &'a Store,
    pub(super) revision: &'a str,
    pub(super) client: &'a Client,
    pub(super) ticket: &'a Ticket,
}

impl Fetch<'_> {
    /// Fetches missing objects, with one request for each filter. With [`Filter::Blobs`], a tree
    /// comes with all the trees below it.
    pub(super) async fn objects(&self, missing: &BTreeMap<ObjectId, Filter>) -> Result<(), Error> {
        for filter in [Filter::Blobs, Filter::Trees] {
            let ids = missing.iter().filter(|(_, own)| **own == filter);
            let ids: Vec<_> = ids.map(|(id, _)| *id).collect();
            if ids.is_empty() {
                continue;
            }
            match self.receive(Wants::Objects(&ids), None, filter).await {
                Err(Error::CommitUnavailable { .. }) => {
                    return self.store.stop_filtering().map_err(Error::cache);
                }
                received => received?,
            }
        }
        Ok(())
    }

    pub(super) async fn commit(&self, mut base: Option<&oid>, filter: Filter) -> Result<(), Error> {
        let Self {
            remote, revision, ..
        } = *self;
        if let Ok(id) = ObjectId::from_hex(revision.as_bytes()) {
            // With a base, the server sends only the trees that changed. Taking them all at once is
            // cheap, and saves a request for each directory level.
            let filter = base.map_or(filter, |_| Filter::Blobs);
            match self.receive(Wants::Commit(&id), base, filter).await {
                Err(Error::CommitUnavailable {
                    may_be_in_history: true,
                    ..
                }) => {}
                received => return received.and_then(|()| self.note_base().map(drop)),
            }
        }
        // Only the first attempt names the base. The server leaves out everything older than the
        // base, and the commit may be there.
        for depth in DEPTHS {
            let history = self.receive(Wants::History(depth), base.take(), Filter::Trees);
            match history.await {
                // If the commit is not in the recent history, the hash is probably mistyped. Report
                // that, rather than advise a larger cache.
                Err(Error::CacheTooSmall { .. }) if depth != DEPTHS[0] => break,
                received => received?,
            }
            if self.note_base()? {
                return Ok(());
            }
        }
        Err(Error::CommitUnavailable {
            host: remote.location.endpoint().to_string(),
            commit: revision.to_owned(),
            may_be_in_history: false,
        })
    }

    /// If the commit has arrived, records it as the base for the next fetch. Returns whether it has
    /// arrived.
    fn note_base(&self) -> Result<bool, Error> {
        let commit = self.store.commit(self.revision);
        let Some((commit, _)) = commit.map_err(|error| Error::InvalidCommit(error.to_string()))?
        else {
            return Ok(false);
        };
        let noted = self.store.set_base(&commit);
        noted.map(|()| true).map_err(Error::cache)
    }

    async fn receive(
        &self,
        wants: Wants<'_>,
        base: Option<&oid>,
        filter: Filter,
    ) -> Result<(), Error> {
        let Self {
            store,
            remote,
            revision,
            ..
        } = *self;
        // One repository must leave room for the others.
        let limit = self.ticket.disk().capacity() / 2;
        let (pack, received) = loop {
            let filter = filter.min(store.strongest_filter());
            let request = Request {
                revision,
                wants,
                base,
                filter,
                max_bytes: limit,
            };
            // A server that offers filters may still allow only some, and says so only when asked.
            let weakened = match self.client.fetch(remote, request, self.ticket).await {
                Err(Error::Refused { message, .. })
                    if message.contains("filter") && filter != Filter::None =>
                {
                    match filter {
                        Filter::Trees => store.stop_filtering_trees(),
                        _ => store.stop_filtering(),
                    }
                }
                fetched => break fetched?,
            };
            weakened.map_err(Error::cache)?;
        };
        if received.is_filtered {
            store.set_partial().map_err(Error::cache)?;
        }
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::FileTooLarge => Error::CacheTooSmall { limit },
            ErrorKind::InvalidData
            | ErrorKind::InvalidInput
            | ErrorKind::UnexpectedEof
            | ErrorKind::Other => Error::InvalidCommit(quote(&error.to_string())),
            _ => Error::cache(error),
        };
        let (file, room) = (
            pack.open().map_err(Error::cache)?,
            limit.saturating_sub(pack.size()),
        );
        let mut unpacking =
            Unpacking::new(store.clone(), file, received.hash, room).map_err(failed)?;
        let unpack = async {
            loop {
                let step = self.ticket.compute(Lane::Small, move |allowance| {
                    (unpacking.run(allowance.deadline), unpacking)
                });
                match step.await {
                    (Ok(false), unfinished) => unpacking = unfinished,
                    (ended, _) => return ended.map(drop).map_err(failed),
                }
            }
        };
        unpack.instrument(info_span!("unpack")).await
    }
}
