//! Git's framing: each packet starts with its length, in four hex digits.

use bytes::{Buf, BytesMut};
use gix_packetline::PacketLineRef;
use gix_packetline::decode::{Stream, streaming};

use crate::Error;
use crate::transport::Transport;

/// Ends a section.
pub(crate) const FLUSH: &str = "0000";
/// Separates a command from its arguments.
pub(super) const DELIMITER: &str = "0001";

/// Frames `text`. The limits on URLs and ref names keep it far below a packet's 65,516 bytes.
pub(crate) fn frame(text: &str) -> String {
    format!("{:04x}{text}", text.len() + 4)
}

/// Reads packets as they arrive, holding little more than one at a time.
pub(super) struct Packets<T> {
    pub(super) transport: T,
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

    /// Sends a command, whose answer the following packets are.
    pub(super) async fn request(&mut self, command: String) -> Result<(), Error> {
        self.buffer.clear();
        self.transport.send(command.into()).await
    }

    /// The next line of text, or `None` at the end of a section.
    ///
    /// An answer that stops before that end is an error, so a cut never looks like a missing ref.
    pub(super) async fn line(&mut self) -> Result<Option<String>, Error> {
        loop {
            match streaming(&self.buffer) {
                Ok(Stream::Complete {
                    line,
                    bytes_consumed,
                }) => {
                    let text = self.text_of(line);
                    self.buffer.advance(bytes_consumed);
                    return text;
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

    fn host(&self) -> String {
        self.transport.server().to_string()
    }
}
