//! Why a pass failed.

use std::sync::Arc;
use std::time::Duration;

use operator_core::error::{ApiError, Failure, Retry};
use operator_core::secrets::SecretError;
use operator_core::watch::Undecodable;

/// How often a token that nothing watches is read again.
pub const RECHECK: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("the listener is off; start the operator with --receiver-bind-address")]
    ListenerDisabled,
    #[error("{rival} keeps undoing the status; stop it from reconciling GitReceivers")]
    Contested { rival: String, truce: Duration },
    #[error(transparent)]
    Undecodable(Arc<Undecodable>),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Failure for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::Secret(error) => error.reason(),
            Self::ListenerDisabled => "ListenerDisabled",
            Self::Contested { .. } => "Contested",
            Self::Undecodable(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::Secret(error) => error.retry(),
            Self::ListenerDisabled => Retry::Wait(RECHECK),
            Self::Contested { truce, .. } => Retry::Wait(*truce),
            Self::Undecodable(error) => error.retry(),
            Self::Api(error) => error.retry(),
        }
    }
}
