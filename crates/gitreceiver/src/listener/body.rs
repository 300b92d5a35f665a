//! Reads a request's body within limits of size, time and memory.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use git_webhook::body_buffer;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::answer::Refusal;
use super::limits::Lane;

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30);

/// An ordinary push fits in this. It needs no reservation, so large bodies never hold it up; the
/// server's limit on connections bounds how many there are.
const SMALL_BODY_BYTES: usize = 64 * 1024;

/// A whole body, and the memory reserved for it.
pub struct Buffered {
    pub bytes: Vec<u8>,
    reservation: Option<[OwnedSemaphorePermit; 2]>,
}

impl Buffered {
    pub fn is_large(&self) -> bool {
        self.reservation.is_some()
    }
}

pub async fn read(body: impl Body<Data = Bytes>, lane: &Lane) -> Result<Buffered, Refusal> {
    let buffered = timeout(TRANSFER_TIMEOUT, buffer(body, lane)).await;
    buffered.unwrap_or(Err(Refusal::Incomplete))
}

async fn buffer(body: impl Body<Data = Bytes>, lane: &Lane) -> Result<Buffered, Refusal> {
    let too_large = || Refusal::TooLarge {
        limit: lane.max_body_size,
    };
    let (at_least, at_most) = match body.size_hint().exact().map(usize::try_from) {
        Some(Ok(declared)) if declared <= lane.max_body_size => (declared, declared),
        Some(_) => return Err(too_large()),
        None => (0, lane.max_body_size),
    };

    let mut body = pin!(body);
    let mut bytes = Vec::with_capacity(at_most.min(SMALL_BODY_BYTES));
    let mut reservation = None;
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| Refusal::Incomplete)?.into_data() else {
            continue;
        };
        let length = bytes.len() + data.len();
        if length > at_most {
            return Err(too_large());
        }
        // Reserving all at once means that two half-read bodies cannot wait for each other.
        if length.max(at_least) > SMALL_BODY_BYTES && reservation.is_none() {
            reservation = Some(lane.reserve(at_most).await?);
            let start = std::mem::replace(&mut bytes, body_buffer(at_most));
            bytes.extend_from_slice(&start);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(Buffered { bytes, reservation })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::{Stream, StreamExt, stream};
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;
    use operator_core::Key;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::listener::limits::Limits;

    const LIMIT: usize = 4 * SMALL_BODY_BYTES;

    fn lane() -> Arc<Lane> {
        Limits::new(LIMIT).lane(&Key::new("team", "hook"))
    }

    fn declared(size: usize) -> Full<Bytes> {
        Full::from(vec![b'x'; size])
    }

    fn chunked(sizes: impl Stream<Item = usize>) -> impl Body<Data = Bytes> {
        StreamBody::new(sizes.map(|size| Ok::<_, ()>(Frame::data(vec![b'x'; size].into()))))
    }

    #[tokio::test]
    async fn the_limit_is_inclusive_whether_or_not_the_length_is_declared() {
        let lane = lane();
        let length = |buffered: Result<Buffered, _>| buffered.map(|body| body.bytes.len());
        for (size, expected) in [
            (LIMIT, Ok(LIMIT)),
            (LIMIT + 1, Err(Refusal::TooLarge { limit: LIMIT })),
        ] {
            assert_eq!(length(read(declared(size), &lane).await), expected);
            let parts = chunked(stream::iter([1, size - 1]));
            assert_eq!(length(read(parts, &lane).await), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_held_body_keeps_out_large_ones_only() {
        let lane = lane();
        let held = read(declared(LIMIT), &lane).await.unwrap();
        let large = || read(declared(SMALL_BODY_BYTES + 1), &lane);
        assert_eq!(large().await.err(), Some(Refusal::Busy));
        assert!(read(declared(SMALL_BODY_BYTES), &lane).await.is_ok());
        drop(held);
        assert!(large().await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickling_body_is_given_up_and_frees_its_memory() {
        let lane = lane();
        let trickle = stream::repeat(1).then(async |size| {
            sleep(Duration::from_secs(1)).await;
            size
        });
        let body = chunked(stream::iter([2 * SMALL_BODY_BYTES]).chain(trickle));
        let start = Instant::now();
        assert_eq!(read(body, &lane).await.err(), Some(Refusal::Incomplete));
        assert_eq!(start.elapsed(), TRANSFER_TIMEOUT);
        assert!(read(declared(LIMIT), &lane).await.is_ok());
    }
}
