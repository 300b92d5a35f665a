//! Honours `Retry-After`, by holding back further requests to that server with that credential.

use std::collections::HashMap;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use url::Url;

use super::Endpoint;
use crate::Error;
use crate::fingerprint::Fingerprint;

/// The longest pause that is honoured, so that a wrong header cannot stop deployments for days.
pub(super) const MAX_PAUSE: Duration = Duration::from_hours(1);

/// The pauses in force. They are kept per credential, as hosts count requests, so that one
/// credential over its limit does not block the others.
#[derive(Default)]
pub(super) struct Pauses(Mutex<HashMap<Fingerprint, (Instant, Duration)>>);

impl Pauses {
    /// Fails while a pause is in force for `caller` at this server or repository.
    pub(super) fn admit(&self, url: &Url, caller: Fingerprint) -> Result<(), Error> {
        let pauses = self.0.lock();
        if pauses.is_empty() {
            return Ok(());
        }
        let mut found = scopes(url, caller)
            .into_iter()
            .filter_map(|scope| pauses.get(&scope));
        let running = found.find(|(since, pause)| since.elapsed() < *pause);
        running.map_or(Ok(()), |(_, pause)| Err(limited(url, Some(*pause))))
    }

    /// If `answer` reports a rate limit, records the pause that it asks for and fails.
    pub(super) fn heed<B>(
        &self,
        url: &Url,
        caller: Fingerprint,
        answer: &Response<B>,
    ) -> Result<(), Error> {
        let asked = answer.headers().get(RETRY_AFTER);
        let pause = asked.and_then(|asked| parse(asked.to_str().ok()?, Timestamp::now()));
        let scope = match (answer.status(), pause) {
            (StatusCode::TOO_MANY_REQUESTS, _) => scopes(url, caller)[0],
            // GitHub reports rate limits with 403. A 403 or a 503 may concern only one repository,
            // so only that repository is paused.
            (StatusCode::FORBIDDEN | StatusCode::SERVICE_UNAVAILABLE, Some(_)) => {
                scopes(url, caller)[1]
            }
            _ => return Ok(()),
        };
        let mut pauses = self.0.lock();
        pauses.retain(|_, (since, pause)| since.elapsed() < *pause);
        pauses.extend(pause.map(|pause| (scope, (Instant::now(), pause))));
        Err(limited(url, pause))
    }
}

/// The two keys under which `caller` can be paused: for the whole server, and for this repository.
fn scopes(url: &Url, caller: Fingerprint) -> [Fingerprint; 2] {
    let server = Endpoint::of(url).to_string();
    let repository = url
        .path()
        .trim_end_matches("/info/refs")
        .trim_end_matches("/git-upload-pack");
    ["*", repository]
        .map(|path| Fingerprint::of(&[server.as_bytes(), caller.as_bytes(), path.as_bytes()]))
}

fn limited(url: &Url, pause: Option<Duration>) -> Error {
    let host = Endpoint::of(url).to_string();
    Error::RateLimited { host, pause }
}

/// Seconds, or a date.
pub(super) fn parse(text: &str, now: Timestamp) -> Option<Duration> {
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
    async fn a_pause_ends_on_time_and_only_a_429_covers_other_repositories() {
        let url = |path| Url::parse(&format!("https://git.test/{path}")).unwrap();
        for status in [429, 503] {
            let (pauses, caller) = (Pauses::default(), Fingerprint::of(&[]));
            let answer = Response::builder().status(status).header(RETRY_AFTER, 300);
            assert!(
                pauses
                    .heed(&url("a/git-upload-pack"), caller, &answer.body(()).unwrap())
                    .is_err()
            );
            tokio::time::advance(Duration::from_secs(299)).await;
            assert!(pauses.admit(&url("a/info/refs"), caller).is_err());
            assert_eq!(
                pauses.admit(&url("b/info/refs"), caller).is_err(),
                status == 429
            );
            tokio::time::advance(Duration::from_secs(1)).await;
            assert_eq!(pauses.admit(&url("a/info/refs"), caller), Ok(()));
        }
    }
}
