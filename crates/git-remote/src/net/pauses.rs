//! `Retry-After`: who may not ask which server, and until when.

use std::collections::HashMap;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Endpoint;
use crate::Error;
use crate::fingerprint::Fingerprint;

/// A server's mistake must not stop deployments for days.
const MAX_PAUSE: Duration = Duration::from_hours(1);

/// Hosts count requests by credential, so one that is over its limit holds up no other.
#[derive(Default)]
pub(super) struct Pauses(Mutex<HashMap<(Endpoint, Fingerprint), (Instant, Duration)>>);

impl Pauses {
    /// Fails while the server does not want to hear from `caller`.
    pub(super) fn admit(&self, server: &Endpoint, caller: Fingerprint) -> Result<(), Error> {
        match self.0.lock().get(&(server.clone(), caller)) {
            Some((since, pause)) if since.elapsed() < *pause => Err(limited(server, Some(*pause))),
            _ => Ok(()),
        }
    }

    /// Fails if `answer` says to slow down.
    pub(super) fn heed<B>(
        &self,
        server: &Endpoint,
        caller: Fingerprint,
        answer: &Response<B>,
    ) -> Result<(), Error> {
        let asked = answer.headers().get(RETRY_AFTER);
        let pause = asked.and_then(|asked| parse(asked.to_str().ok()?, Timestamp::now()));
        match (answer.status(), pause) {
            // GitHub says it with 403.
            (
                StatusCode::FORBIDDEN
                | StatusCode::TOO_MANY_REQUESTS
                | StatusCode::SERVICE_UNAVAILABLE,
                Some(pause),
            ) => {
                let mut pauses = self.0.lock();
                pauses.retain(|_, (since, pause)| since.elapsed() < *pause);
                pauses.insert((server.clone(), caller), (Instant::now(), pause));
                Err(limited(server, Some(pause)))
            }
            (StatusCode::TOO_MANY_REQUESTS, None) => Err(limited(server, None)),
            _ => Ok(()),
        }
    }
}

fn limited(server: &Endpoint, pause: Option<Duration>) -> Error {
    let host = server.to_string();
    Error::RateLimited { host, pause }
}

/// Seconds, or a date.
fn parse(text: &str, now: Timestamp) -> Option<Duration> {
    let seconds = text.trim().parse().ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text.trim()).ok()?.timestamp();
        u64::try_from(date.as_second() - now.as_second()).ok()
    })?;
    Some(Duration::from_secs(seconds).min(MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date_and_at_most_an_hour() {
        let now = "2026-01-01T12:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("300", Some(300)),
            ("Thu, 01 Jan 2026 12:02:00 GMT", Some(120)),
            ("Thu, 01 Jan 2026 11:00:00 GMT", None),
            ("999999999", Some(3600)),
            ("soon", None),
        ] {
            assert_eq!(parse(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_ends_on_time() {
        let (pauses, server) = (Pauses::default(), Endpoint::new("git.test", 443));
        let answer = Response::builder().status(429).header(RETRY_AFTER, 300);
        let caller = Fingerprint::of(&[]);
        assert!(
            pauses
                .heed(&server, caller, &answer.body(()).unwrap())
                .is_err()
        );
        tokio::time::advance(Duration::from_secs(299)).await;
        assert!(pauses.admit(&server, caller).is_err());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(pauses.admit(&server, caller), Ok(()));
    }
}
