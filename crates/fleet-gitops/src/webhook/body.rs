//! Reads a delivery's body within limits of size, time and memory.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Refusal;

/// The most that GitHub sends.
const MAX_BYTES: usize = 25 << 20;
/// An ordinary push fits in this, and never waits. The server's limit on connections bounds those.
const SMALL_BYTES: usize = 64 << 10;
/// How many larger bodies are held at once.
const LARGE_AT_ONCE: usize = 4;
const DEADLINE: Duration = Duration::from_secs(10);

pub struct Bodies {
    large: Arc<Semaphore>,
}

pub struct Buffered {
    pub bytes: Vec<u8>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Default for Bodies {
    fn default() -> Self {
        Self {
            large: Arc::new(Semaphore::new(LARGE_AT_ONCE)),
        }
    }
}

impl Bodies {
    pub async fn read(&self, body: impl Body<Data = Bytes>) -> Result<Buffered, Refusal> {
        if body.size_hint().lower() > MAX_BYTES as u64 {
            return Err(Refusal::TooLarge);
        }
        timeout(DEADLINE, self.buffer(body))
            .await
            .unwrap_or(Err(Refusal::Incomplete))
    }

    async fn buffer(&self, body: impl Body<Data = Bytes>) -> Result<Buffered, Refusal> {
        let (mut body, mut bytes, mut room) = (pin!(body), Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let data = frame
                .or(Err(Refusal::Incomplete))?
                .into_data()
                .unwrap_or_default();
            let length = bytes.len() + data.len();
            if length > MAX_BYTES {
                return Err(Refusal::TooLarge);
            }
            if length > SMALL_BYTES && room.is_none() {
                room = Arc::clone(&self.large).acquire_owned().await.ok();
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Buffered { bytes, _room: room })
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    fn whole(size: usize) -> Full<Bytes> {
        Full::from(vec![0; size])
    }

    #[tokio::test]
    async fn the_limit_holds_for_a_body_of_undeclared_length() {
        let frames =
            [MAX_BYTES, 1].map(|size| Ok::<_, ()>(Frame::data(Bytes::from(vec![0; size]))));
        let bodies = Bodies::default();
        assert_eq!(
            bodies
                .read(StreamBody::new(stream::iter(frames)))
                .await
                .err(),
            Some(Refusal::TooLarge)
        );
        assert!(bodies.read(whole(MAX_BYTES)).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn large_bodies_wait_for_each_other_but_small_ones_never_do() {
        let (bodies, mut held) = (Bodies::default(), Vec::new());
        for _ in 0..LARGE_AT_ONCE {
            held.push(bodies.read(whole(SMALL_BYTES + 1)).await.unwrap());
        }
        assert_eq!(
            bodies.read(whole(SMALL_BYTES + 1)).await.err(),
            Some(Refusal::Incomplete)
        );
        assert!(bodies.read(whole(SMALL_BYTES)).await.is_ok());
        held.pop();
        assert!(bodies.read(whole(SMALL_BYTES + 1)).await.is_ok());
    }
}
