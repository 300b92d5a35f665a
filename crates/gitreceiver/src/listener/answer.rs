//! The listener's responses.

use git_webhook::{ParseError, VerifyError};
use http::StatusCode;
use http::header::{ALLOW, CONNECTION, HeaderValue, RETRY_AFTER};
use operator_core::http::{Response, text};
use operator_core::text::one_line;

use crate::limits::Busy;
use crate::metrics::Outcome;

/// Why a delivery to a published path was not accepted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("too many deliveries are in progress; try again")]
    Busy,
    #[error("the token is gone or has changed, so this path is no longer served")]
    StalePath,
    #[error("the body is larger than {limit} bytes (--max-body-size)")]
    TooLarge { limit: usize },
    #[error("the body was cut short, or took too long to arrive")]
    Incomplete,
    #[error(transparent)]
    NotAuthentic(#[from] VerifyError),
    #[error(transparent)]
    Invalid(#[from] ParseError),
    /// The cause is logged but not sent, because it names objects in the cluster.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Busy> for Refusal {
    fn from(_: Busy) -> Self {
        Self::Busy
    }
}

impl Refusal {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::TooLarge { .. } | Self::NotAuthentic(_) => Outcome::Rejected,
            Self::Invalid(_) => Outcome::Invalid,
            Self::Busy => Outcome::Busy,
            Self::StalePath => Outcome::StalePath,
            Self::Incomplete => Outcome::Incomplete,
            Self::Unavailable(_) => Outcome::Unavailable,
        }
    }

    pub fn response(&self) -> Response {
        let explained = |status| text(status, format!("{self}\n"));
        match self {
            Self::StalePath | Self::NotAuthentic(_) => not_found(),
            Self::TooLarge { .. } => explained(StatusCode::PAYLOAD_TOO_LARGE),
            Self::Incomplete | Self::Invalid(_) => explained(StatusCode::BAD_REQUEST),
            Self::Unavailable(_) => text(
                StatusCode::SERVICE_UNAVAILABLE,
                "the Kubernetes API failed; see the operator's log, then deliver again\n",
            ),
            Self::Busy => {
                let mut response = explained(StatusCode::TOO_MANY_REQUESTS);
                let headers = response.headers_mut();
                headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
                // A flood must not keep the connections that other receivers need.
                headers.insert(CONNECTION, HeaderValue::from_static("close"));
                response
            }
        }
    }
}

pub fn accepted(what: &str) -> Response {
    text(StatusCode::ACCEPTED, one_line(what, 4096) + "\n")
}

/// One answer for an unknown path and a wrong signature, so that neither confirms a guess.
pub fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "not found\n")
}

pub fn method_not_allowed() -> Response {
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "only POST is allowed\n");
    let allowed = HeaderValue::from_static("POST");
    response.headers_mut().insert(ALLOW, allowed);
    response
}
