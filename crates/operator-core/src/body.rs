//! Reads a request's body within limits of size, time and memory.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// An ordinary webhook delivery fits in this. A body this small takes nothing from the `Room`, so
/// it never waits behind large ones. The server's connection limit bounds their number.
pub const SMALL_BYTES: usize = 64 * 1024;

/// While other bodies wait for memory, a large body must grow by [`SMALL_BYTES`] in this time, or
/// it is dropped.
const STALL_TIME: Duration = Duration::from_secs(1);

/// The memory budget that large bodies share: at most twice the largest allowed body.
///
/// A body draws on it as its bytes arrive, so a large `Content-Length` alone reserves nothing.
#[derive(Debug)]
pub struct Room {
    bytes: Arc<Semaphore>,
    /// Lets one body exceed the budget, so that half-read bodies cannot deadlock waiting for
    /// memory.
    overdraft: Arc<Semaphore>,
    /// Each waiting body holds a clone, so the reference count tells whether any is waiting.
    waiters: Arc<()>,
}

impl Room {
    /// For bodies of up to `largest` bytes.
    pub fn new(largest: usize) -> Self {
        Self {
            bytes: Arc::new(Semaphore::new(largest)),
            overdraft: Arc::new(Semaphore::new(1)),
            waiters: Arc::default(),
        }
    }

    async fn take(&self, bytes: usize, share: &mut Share) {
        let _waiting = Arc::clone(&self.waiters);
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        // Neither semaphore is ever closed.
        tokio::select! {
            biased;
            Ok(more) = Arc::clone(&self.bytes).acquire_many_owned(bytes) => match &mut share.bytes {
                Some(own) => own.merge(more),
                none => *none = Some(more),
            },
            overdraft = Arc::clone(&self.overdraft).acquire_owned() => share.overdraft = overdraft.ok(),
        }
    }
}

#[derive(Debug, Default)]
struct Share {
    bytes: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

/// A whole body, which holds its share of the memory budget until it is dropped.
#[derive(Debug, Default)]
pub struct Buffered {
    /// Its content.
    pub bytes: Vec<u8>,
    share: Share,
}

/// Why a body was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    /// It exceeds the limit, or says that it will.
    #[error("the body is too large")]
    TooLarge,
    /// The transfer failed, took too long, or stalled while others waited.
    #[error("the body did not arrive whole")]
    Incomplete,
    /// No memory became free for it in time.
    #[error("too many large bodies are being read")]
    NoRoom,
}

/// Reads at most `limit` bytes within `time`.
pub async fn read(
    body: impl Body<Data = Bytes>,
    limit: usize,
    time: Duration,
    room: &Room,
) -> Result<Buffered, BodyError> {
    let at_most = match body.size_hint().exact().map(usize::try_from) {
        Some(Ok(declared)) if declared <= limit => declared,
        Some(_) => return Err(BodyError::TooLarge),
        None => limit,
    };
    let (mut body, mut buffered) = (pin!(body), Buffered::default());
    let Buffered { bytes, share } = &mut buffered;
    let deadline = Instant::now() + time;
    let (mut due, mut progressed) = (deadline, 0);
    loop {
        let frame = match timeout_at(due.min(deadline), body.frame()).await {
            Ok(None) => return Ok(buffered),
            Ok(Some(frame)) => frame.map_err(|_| BodyError::Incomplete)?,
            Err(_) if due < deadline && Arc::strong_count(&room.waiters) == 1 => {
                due = Instant::now() + STALL_TIME / 4;
                continue;
            }
            Err(_) => return Err(BodyError::Incomplete),
        };
        let data = frame.into_data().unwrap_or_default();
        let length = bytes.len() + data.len();
        if length > at_most {
            return Err(BodyError::TooLarge);
        }
        if length > SMALL_BYTES {
            let asked = Instant::now();
            let held = share
                .bytes
                .as_ref()
                .map_or(0, OwnedSemaphorePermit::num_permits);
            if share.overdraft.is_none() && length - SMALL_BYTES > held {
                // A body that waits while it holds memory blocks others, and its sender may have
                // stalled unnoticed, so it waits only briefly.
                let limit = if held > 0 {
                    asked + 2 * STALL_TIME
                } else {
                    deadline
                };
                let more = room.take(data.len().max(SMALL_BYTES), share);
                timeout_at(limit.min(deadline), more)
                    .await
                    .map_err(|_| BodyError::NoRoom)?;
            }
            due += asked.elapsed();
            if length >= progressed + SMALL_BYTES {
                (due, progressed) = (Instant::now() + STALL_TIME, length);
            }
            bytes.reserve_exact(capacity_for(at_most) - bytes.len());
        }
        bytes.extend_from_slice(&data);
    }
}

/// glibc keeps freed blocks below 32 MiB for reuse, separately for each thread, so a few large
/// bodies would raise the process's size for good. A larger block goes back to the system, and
/// capacity that is never written to costs nothing.
fn capacity_for(size: usize) -> usize {
    if size < 1 << 20 {
        size
    } else {
        size.max(32 << 20)
    }
}

#[cfg(test)]
mod tests {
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

    async fn measured(body: impl Body<Data = Bytes>) -> Result<usize, BodyError> {
        Ok(read(body, LIMIT, DEADLINE, &Room::new(LIMIT))
            .await?
            .bytes
            .len())
    }

    #[tokio::test]
    async fn the_limit_is_inclusive_whether_or_not_the_length_is_declared() {
        for (size, expected) in [(LIMIT, Ok(LIMIT)), (LIMIT + 1, Err(BodyError::TooLarge))] {
            assert_eq!(measured(declared(size)).await, expected);
            assert_eq!(
                measured(chunked(stream::iter([1, size - 1]))).await,
                expected
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_large_body_needs_room_and_two_of_the_largest_fill_it() {
        let room = Room::new(LIMIT);
        let read = |size| read(declared(size), LIMIT, DEADLINE, &room);
        let held = (read(LIMIT).await.unwrap(), read(LIMIT).await.unwrap());
        assert!(read(SMALL_BYTES).await.is_ok());
        assert_eq!(read(SMALL_BYTES + 1).await.unwrap_err(), BodyError::NoRoom);
        drop(held);
        assert!(read(LIMIT).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_bodies_give_way_and_half_read_ones_never_wait_for_each_other() {
        let room = Room::new(LIMIT);
        let read = |body| read(body, LIMIT, DEADLINE, &room);
        let slow = |pause, count| {
            let parts = stream::repeat(SMALL_BYTES).take(4).enumerate();
            chunked(parts.then(move |(index, size)| async move {
                tokio::time::sleep(if index < count {
                    STALL_TIME / 10
                } else {
                    pause
                })
                .await;
                size
            }))
        };
        let start = Instant::now();
        let stalled = futures::future::join_all((0..3).map(|_| read(slow(2 * DEADLINE, 3))));
        let whole = (0..8).map(|_| async {
            read(slow(STALL_TIME / 10, 4))
                .await
                .map(|_| start.elapsed())
        });
        let (stalled, whole) = tokio::join!(stalled, futures::future::join_all(whole));
        assert!(stalled.iter().all(Result::is_err));
        assert!(
            whole.iter().all(|took| took.unwrap() < 6 * STALL_TIME),
            "{whole:?}"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn many_bodies_that_fill_the_room_and_stall_give_way_together() {
        let room = Room::new(10 * LIMIT);
        let stalling = |_| {
            let parts = stream::repeat(SMALL_BYTES).take(4).then(async |size| {
                tokio::task::yield_now().await;
                size
            });
            read(
                chunked(parts.chain(stream::pending())),
                LIMIT,
                DEADLINE,
                &room,
            )
        };
        let push = async {
            tokio::time::sleep(STALL_TIME / 2).await;
            let start = Instant::now();
            read(declared(100 << 10), LIMIT, DEADLINE, &room)
                .await
                .map(|_| start.elapsed())
        };
        let (_, took) = tokio::join!(futures::future::join_all((0..40).map(stalling)), push);
        assert!(took.unwrap() <= 3 * STALL_TIME);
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
