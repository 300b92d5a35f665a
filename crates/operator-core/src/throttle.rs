//! Handles `Retry-After`, which API Priority and Fairness sends with a plain-text body.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Response, StatusCode};
use kube::client::Body;
use serde_json::json;

/// As in client-go.
pub(crate) const MAX_RETRIES: usize = 10;

/// The delay that the server asks for, if it turned the request down with a 429 or a 5xx.
pub(crate) fn asked_delay<B>(answer: &Response<B>) -> Option<Duration> {
    let status = answer.status();
    let seconds = answer
        .headers()
        .get(RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    (status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error())
        .then(|| Duration::from_secs(u32::into(seconds)))
}

/// Replaces a plain-text body with a `Status` that holds the delay, because kube's errors keep the
/// body but not the headers.
pub(crate) fn with_delay_in_body(answer: Response<Body>, delay: Duration) -> Response<Body> {
    if answer
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|own| own == "application/json")
    {
        return answer;
    }
    let status = json!({
        "kind": "Status",
        "status": "Failure",
        "code": answer.status().as_u16(),
        "message": format!("the API server answered {}, and asks to try again later", answer.status()),
        "details": {"retryAfterSeconds": delay.as_secs()},
    });
    answer.map(|_| status.to_string().into_bytes().into())
}
