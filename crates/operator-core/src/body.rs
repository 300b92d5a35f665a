//! Reads a request's body within limits of size, time and memory.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

/// An ordinary delivery fits in this. It needs no reservation, so large bodies never hold it up;
/// the server's limit on connections bounds how many there are.
pub const SMALL_BYTES: usize = 64 * 1024;

/// A whole body.
#[derive(Debug)]
pub struct Buffered<R> {
    /// Its content.
    pub bytes: Vec<u8>,
    /// What was reserved for it, if it is larger than [`SMALL_BYTES`].
    pub reservation: Option<R>,
}

/// Why a body was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    /// It exceeds the limit, or says that it will.
    #[error("the body is too large")]
    TooLarge,
    /// The transfer failed or took too long.
    #[error("the body did not arrive whole")]
    Incomplete,
    /// No memory could be reserved for it.
    #[error("too many large bodies are being read")]
    NoRoom,
}

/// Reads at most `limit` bytes within `deadline`.
///
/// Once a body is known to exceed [`SMALL_BYTES`], `reserve` is asked for all that it may come to, so that two
/// half-read bodies cannot wait for each other.
pub async fn read<R, F>(
    body: impl Body<Data = Bytes>,
    limit: usize,
    deadline: Duration,
    reserve: impl Fn(usize) -> F,
) -> Result<Buffered<R>, BodyError>
where
    F: Future<Output = Option<R>>,
{
    let (at_least, at_most) = match body.size_hint().exact().map(usize::try_from) {
        Some(Ok(declared)) if declared <= limit => (declared, declared),
        Some(_) => return Err(BodyError::TooLarge),
        None => (0, limit),
    };
    let buffer = async move {
        let mut body = pin!(body);
        let mut bytes = Vec::new();
        let mut reservation = None;
        while let Some(frame) = body
            .frame()
            .await
            .map(|frame| frame.map_err(|_| BodyError::Incomplete))
        {
            let data = frame?.into_data().unwrap_or_default();
            let length = bytes.len() + data.len();
            if length > at_most {
                return Err(BodyError::TooLarge);
            }
            if length.max(at_least) > SMALL_BYTES && reservation.is_none() {
                reservation = Some(reserve(at_most).await.ok_or(BodyError::NoRoom)?);
                bytes.reserve_exact(capacity_for(at_most) - bytes.len());
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Buffered { bytes, reservation })
    };
    tokio::time::timeout(deadline, buffer)
        .await
        .unwrap_or(Err(BodyError::Incomplete))
}

/// glibc keeps freed blocks below 32 MiB for reuse, separately for each thread, so a few large
/// bodies would raise the process's size for good. Room that is never written to costs nothing.
fn capacity_for(size: usize) -> usize {
    if size < 1 << 20 {
        size
    } else {
        size.max(32 << 20)
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures::{Stream, StreamExt, stream};
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    const LIMIT: usize = 4 * SMALL_BYTES;
    const DEADLINE: Duration = Duration::from_secs(30);

    fn declared(size: usize) -> Full<Bytes> {
        Full::from(vec![b'x'; size])
    }

    fn chunked(sizes: impl Stream<Item = usize>) -> impl Body<Data = Bytes> {
        StreamBody::new(sizes.map(|size| Ok::<_, ()>(Frame::data(vec![b'x'; size].into()))))
    }

    /// The body's length, and the bytes reserved for it.
    async fn measured(body: impl Body<Data = Bytes>) -> Result<(usize, Option<usize>), BodyError> {
        let buffered = read(body, LIMIT, DEADLINE, |bytes| ready(Some(bytes))).await?;
        Ok((buffered.bytes.len(), buffered.reservation))
    }

    #[tokio::test]
    async fn the_limit_is_inclusive_whether_or_not_the_length_is_declared() {
        for (size, expected) in [
            (LIMIT, Ok((LIMIT, Some(LIMIT)))),
            (LIMIT + 1, Err(BodyError::TooLarge)),
        ] {
            assert_eq!(measured(declared(size)).await, expected);
            assert_eq!(
                measured(chunked(stream::iter([1, size - 1]))).await,
                expected
            );
        }
    }

    #[tokio::test]
    async fn only_a_large_body_needs_room() {
        let without_room = |size| read(declared(size), LIMIT, DEADLINE, |_| ready(None::<()>));
        assert!(without_room(SMALL_BYTES).await.is_ok());
        assert_eq!(
            without_room(SMALL_BYTES + 1).await.unwrap_err(),
            BodyError::NoRoom
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickling_body_is_given_up() {
        let trickle = stream::repeat(1).then(async |size| {
            tokio::time::sleep(Duration::from_secs(1)).await;
            size
        });
        assert_eq!(measured(chunked(trickle)).await, Err(BodyError::Incomplete));
    }
}
