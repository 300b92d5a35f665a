//! Reads Git's packets from a transport.

use std::time::Duration;

use build_pool::Scratch;
use bytes::{Buf, BytesMut};
use gix_packetline::PacketLineRef;
use gix_packetline::decode::{Stream, streaming};

use crate::Error;
use crate::transport::Transport;

/// Separates a command from its arguments.
pub(super) const DELIMITER: &str = "0001";
/// How long to wait for a clean close. It is short, since the answer has already arrived.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Reads packets as they arrive, holding little more than one at a time.
pub(super) struct Packets<T> {
    transport: T,
    buffer: BytesMut,
    received: usize,
    limit: usize,
}

impl<T: Transport> Packets<T> {
    /// Fails once the server has sent more than `limit` bytes.
    pub(super) fn new(transport: T, limit: usize) -> Self {
        Self {
            transport,
            buffer: BytesMut::new(),
            received: 0,
            limit,
        }
    }

    /// Sends a command. The packets that are read next are its answer.
    pub(super) async fn request(&mut self, command: String) -> Result<(), Error> {
        self.buffer.clear();
        self.transport.send(command.into()).await
    }

    /// The next line of text, or `None` at the end of a section.
    ///
    /// An answer that stops in the middle of a section is an error, so that a truncated listing is
    /// never mistaken for a missing ref.
    pub(super) async fn line(&mut self) -> Result<Option<String>, Error> {
        self.next(Self::text_of).await
    }

    /// Skips the sections before a pack, and writes the pack, which comes on side band 1.
    pub(super) async fn pack(&mut self, pack: &Scratch, limit: u64) -> Result<(), Error> {
        // Add the pack's limit to the existing one, which leaves room for framing, progress
        // messages and read-ahead.
        self.limit = self
            .limit
            .saturating_add(limit.try_into().unwrap_or(usize::MAX));
        loop {
            let step = |this: &Self, packet: PacketLineRef<'_>| match packet {
                PacketLineRef::Data([1, data @ ..]) if pack.size() + data.len() as u64 > limit => {
                    Err(Error::CacheTooSmall { limit })
                }
                PacketLineRef::Data([1, data @ ..]) => {
                    pack.append(data).map(|_| false).map_err(Error::cache)
                }
                PacketLineRef::Data([3, message @ ..]) => Err(Error::Refused {
                    host: this.host(),
                    message: String::from_utf8_lossy(message).into(),
                }),
                PacketLineRef::Data(_) => this.text_of(packet).map(|_| false),
                PacketLineRef::Flush => Ok(pack.size() > 0),
                PacketLineRef::Delimiter | PacketLineRef::ResponseEnd => Ok(false),
            };
            if self.next(step).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn close(self) {
        if tokio::time::timeout(CLOSE_TIMEOUT, self.transport.close())
            .await
            .is_err()
        {
            tracing::debug!("the server was slow to end the conversation");
        }
    }

    async fn next<V>(
        &mut self,
        read: impl FnOnce(&Self, PacketLineRef<'_>) -> Result<V, Error>,
    ) -> Result<V, Error> {
        loop {
            match streaming(&self.buffer) {
                Ok(Stream::Complete {
                    line,
                    bytes_consumed,
                }) => {
                    let value = read(self, line);
                    self.buffer.advance(bytes_consumed);
                    return value;
                }
                Ok(Stream::Incomplete { .. }) => self.receive().await?,
                Err(_) => return Err(self.malformed("its answer is not in Git's protocol")),
            }
        }
    }

    pub(super) fn malformed(&self, detail: &str) -> Error {
        Error::Protocol {
            host: self.host(),
            detail: detail.into(),
        }
    }

    fn text_of(&self, packet: PacketLineRef<'_>) -> Result<Option<String>, Error> {
        let data = match packet {
            PacketLineRef::Data(data) => data.strip_suffix(b"\n").unwrap_or(data),
            PacketLineRef::Flush => return Ok(None),
            PacketLineRef::Delimiter | PacketLineRef::ResponseEnd => {
                return Err(self.malformed("its answer has a separator in the wrong place"));
            }
        };
        // Ref names need not be UTF-8, and somebody else's odd branch must not fail the lookup.
        let text = String::from_utf8_lossy(data);
        match text.strip_prefix("ERR ") {
            Some(message) => Err(Error::Refused {
                host: self.host(),
                message: message.into(),
            }),
            None => Ok(Some(text.into_owned())),
        }
    }

    async fn receive(&mut self) -> Result<(), Error> {
        let Some(chunk) = self.transport.receive().await? else {
            let detail = "its answer ended early".into();
            return Err(Error::ConnectionLost {
                host: self.host(),
                detail,
            });
        };
        self.received += chunk.len();
        if self.received > self.limit {
            return Err(Error::TooLarge {
                host: self.host(),
                limit: self.limit,
            });
        }
        self.buffer.extend_from_slice(&chunk);
        Ok(())
    }

    pub(super) fn host(&self) -> String {
        self.transport.server().to_string()
    }
}
