//! A server for tests, which needs no connection.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{Conversation, ListRefs};
use crate::net::Endpoint;
use crate::transport::Transport;
use crate::{Error, Ref, Refs};

/// Plays an advertisement, and an answer once it is sent a command, a few bytes at a time.
pub(crate) struct Recording {
    server: Endpoint,
    parts: VecDeque<Bytes>,
    chunk_size: usize,
}

impl Recording {
    pub(crate) fn new(parts: &[impl AsRef<[u8]>], chunk_size: usize) -> Self {
        let parts = parts
            .iter()
            .map(|part| Bytes::copy_from_slice(part.as_ref()));
        Self {
            server: Endpoint::new("host", 1),
            parts: parts.collect(),
            chunk_size,
        }
    }

    pub(crate) fn list_refs(self, wanted: &[Ref]) -> Result<Refs, Error> {
        self.play(ListRefs(wanted))
    }

    #[allow(clippy::unwrap_used, reason = "only tests use it")]
    pub(crate) fn play<C: Conversation>(self, conversation: C) -> Result<C::Output, Error> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().build().unwrap();
        runtime.block_on(conversation.hold(self))
    }
}

impl Transport for Recording {
    fn server(&self) -> &Endpoint {
        &self.server
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, Error> {
        let part = self.parts.front_mut().filter(|part| !part.is_empty());
        Ok(part.map(|part| part.split_to(self.chunk_size.min(part.len()))))
    }

    async fn send(&mut self, _: Bytes) -> Result<(), Error> {
        self.parts.pop_front();
        Ok(())
    }

    async fn close(self) {}
}
