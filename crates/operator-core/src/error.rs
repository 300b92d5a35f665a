//! Errors that say what happens next.

use std::error::Error;
use std::time::Duration;

use kube::core::Status;

/// What the controller does after a failed reconcile. A watched change always starts a reconcile at
/// once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// A write lost a race. That is routine: retry at once, and report nothing.
    Conflict,
    /// The fault may pass by itself: retry with capped, jittered, per-object backoff.
    Backoff,
    /// Something that the message names is missing: look again after this long.
    Wait(Duration),
    /// Retrying cannot help: do nothing until an input changes.
    Stall,
}

/// The error of a reconcile. Its message tells a person what to do.
pub trait Failure: Error + Send + 'static {
    /// A fixed `CamelCase` word: the condition reason, the Event reason and the metric label.
    fn reason(&self) -> &'static str;

    /// When to try again.
    fn retry(&self) -> Retry;
}

/// A ready-made error type for an operator that defines none. This crate's failures convert to it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct AnyFailure {
    message: String,
    reason: &'static str,
    retry: Retry,
}

impl AnyFailure {
    /// Keeps the failure's whole message, its reason and its retry.
    pub fn new(failure: &impl Failure) -> Self {
        Self {
            message: describe(failure),
            reason: failure.reason(),
            retry: failure.retry(),
        }
    }
}

impl Failure for AnyFailure {
    fn reason(&self) -> &'static str {
        self.reason
    }

    fn retry(&self) -> Retry {
        self.retry
    }
}

impl From<ApiError> for AnyFailure {
    fn from(error: ApiError) -> Self {
        Self::new(&error)
    }
}

/// A failed request to the API server, with what it was for.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {}", explain(.cause))]
pub struct ApiError {
    action: String,
    // Not a `source`: kube's own text repeats the whole response.
    cause: Box<kube::Error>,
}

impl ApiError {
    /// `action` completes "cannot …", as in `read Secret team/token`.
    pub fn new(action: impl Into<String>, cause: kube::Error) -> Self {
        Self {
            action: action.into(),
            cause: Box::new(cause),
        }
    }

    /// The API server's answer, if it gave one.
    pub fn status(&self) -> Option<&Status> {
        match &*self.cause {
            kube::Error::Api(status) => Some(status),
            _ => None,
        }
    }

    /// The object, its namespace or its whole kind does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The operator is not allowed to do this.
    pub fn is_forbidden(&self) -> bool {
        matches!(self.code(), Some(401 | 403))
    }

    /// The object changed since it was read, or already exists.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }
}

impl Failure for ApiError {
    fn reason(&self) -> &'static str {
        match self.code() {
            Some(401 | 403) => "Forbidden",
            Some(404) => "NotFound",
            Some(409) => "Conflict",
            Some(400 | 413 | 415 | 422) => "Rejected",
            _ => "ApiUnavailable",
        }
    }

    fn retry(&self) -> Retry {
        if self.is_conflict() {
            return Retry::Conflict;
        }
        let details = self.status().and_then(|status| status.details.as_ref());
        match details.map(|details| details.retry_after_seconds) {
            Some(seconds @ 1..) => Retry::Wait(Duration::from_secs(seconds.min(300).into())),
            _ => Retry::Backoff,
        }
    }
}

fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.trim().to_owned(),
        kube::Error::Service(cause) => describe(cause.as_ref()),
        other => describe(other),
    }
}

/// An error and its causes on one line, each said once.
pub fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answered(status: serde_json::Value) -> ApiError {
        ApiError::new(
            "read Secret a/b",
            kube::Error::Api(serde_json::from_value(status).unwrap()),
        )
    }

    #[test]
    fn an_api_error_names_the_action_and_the_servers_words() {
        let error = answered(json!({"code": 403, "message": "not allowed\n"}));
        assert_eq!(describe(&error), "cannot read Secret a/b: not allowed");
        assert_eq!(
            (error.reason(), error.retry()),
            ("Forbidden", Retry::Backoff)
        );
    }

    #[test]
    fn a_throttled_request_waits_as_long_as_the_server_asks() {
        let error = answered(json!({"code": 429, "details": {"retryAfterSeconds": 7}}));
        assert_eq!(error.retry(), Retry::Wait(Duration::from_secs(7)));
    }

    #[test]
    fn each_cause_is_said_once() {
        #[derive(Debug, thiserror::Error)]
        enum Outer {
            #[error("outer")]
            Silent(#[source] std::io::Error),
            #[error("outer: {0}")]
            Repeating(#[source] std::io::Error),
        }
        for wrap in [Outer::Silent, Outer::Repeating] {
            assert_eq!(
                describe(&wrap(std::io::Error::other("inner"))),
                "outer: inner"
            );
        }
    }
}
