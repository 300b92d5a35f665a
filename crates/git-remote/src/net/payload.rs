//! The body of a request.

use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use build_pool::Scratch;
use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

const CHUNK_BYTES: u64 = 64 * 1024;

/// What a request sends. As an iterator, it gives that in chunks.
#[derive(Clone)]
pub enum Payload {
    /// From memory.
    Bytes(Bytes),
    /// A part of a file, which is read as the server takes it.
    File(Arc<Scratch>, Range<u64>),
}

impl Payload {
    /// How many bytes are left to send.
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File(_, range) => range.end - range.start,
        }
    }
}

impl<T: Into<Bytes>> From<T> for Payload {
    fn from(bytes: T) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl Iterator for Payload {
    type Item = io::Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.size() > 0).then(|| match self {
            Self::Bytes(bytes) => Ok(std::mem::take(bytes)),
            Self::File(file, range) => {
                let chunk = range.start..range.end.min(range.start + CHUNK_BYTES);
                range.start = chunk.end;
                file.read(chunk).map(Bytes::from)
            }
        })
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(self.next().map(|chunk| chunk.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.size() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.size())
    }
}
