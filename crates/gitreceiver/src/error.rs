//! Why a reconcile failed.

use std::sync::Arc;
use std::time::Duration;

use operator_core::error::{ApiError, Failure, Retry};
use operator_core::secrets::SecretError;
use operator_core::watch::Undecodable;

/// How often a receiver's token is read again, since its Secret may not be watched.
pub const RECHECK: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("the listener is off; start the operator with --receiver-bind-address")]
    ListenerDisabled,
    #[error(transparent)]
    Undecodable(#[from] Arc<Undecodable>),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Failure for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::Secret(error) => error.reason(),
            Self::ListenerDisabled => "ListenerDisabled",
            Self::Undecodable(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::Secret(error) => error.retry(),
            Self::ListenerDisabled => Retry::Wait(RECHECK),
            Self::Undecodable(error) => error.retry(),
            Self::Api(error) => error.retry(),
        }
    }
}
