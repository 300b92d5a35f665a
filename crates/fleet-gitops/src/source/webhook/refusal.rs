//! The answers to a delivery that was not taken.

use http::{HeaderValue, StatusCode, header};
use operator_core::http::{Response, text};

/// Why a delivery, or one GitRepo's share of it, was not taken. The last is the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    NotPost,
    NotReady,
    TooLarge,
    Incomplete,
    Malformed,
    /// A webhook Secret is missing, or lacks the key for this host.
    Misconfigured,
    NotAuthentic,
    /// The API server failed, so sending it again may help.
    NotStored,
}

impl Refusal {
    pub fn response(self) -> Response {
        let status = match self {
            Self::NotPost => StatusCode::METHOD_NOT_ALLOWED,
            Self::NotReady => StatusCode::SERVICE_UNAVAILABLE,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Incomplete => StatusCode::REQUEST_TIMEOUT,
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::NotAuthentic => StatusCode::UNAUTHORIZED,
            Self::Misconfigured | Self::NotStored => StatusCode::INTERNAL_SERVER_ERROR,
        };
        // The sender is not authenticated, so the cause goes only to the log.
        let mut response = text(status, "Webhook processing failed");
        if self == Self::NotPost {
            response
                .headers_mut()
                .insert(header::ALLOW, HeaderValue::from_static("POST"));
        }
        response
    }
}
