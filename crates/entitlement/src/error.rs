//! What can go wrong at start-up, and in a reconcile.

use std::time::Duration;

use operator_core::apply::ApplyError;
use operator_core::error::{ApiError, Failure, Retry};
use operator_core::{Key, process};

use crate::vendor::{RegisterError, SetupError};

/// Why the operator could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Fatal(#[from] StartError);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("--min-retry-delay must not be longer than --max-retry-delay")]
    RetryDelays,
    #[error("{0:#}")]
    License(anyhow::Error),
    #[error(transparent)]
    Vendor(#[from] SetupError),
    #[error(transparent)]
    Prepare(#[from] Error),
    #[error("cannot prepare the Secret: the API server did not answer within {0:?}")]
    PrepareTimeout(Duration),
    #[error(transparent)]
    Process(#[from] process::Error),
}

/// Why a reconcile left the Secret without a verified token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "namespace {0} does not exist or is being deleted: create it, or set RUNTIME_NAMESPACE"
    )]
    NamespaceMissing(String),
    #[error("Secret {0} needs repair but is immutable: delete it, and it will be recreated")]
    SecretImmutable(Key),
    #[error(
        "Secret {0} holds another vendor's token, which is left alone: set MARKETPLACE_TYPE to \
         that vendor's type to keep using it, or to controlplane to replace it"
    )]
    OtherVendor(Key),
    #[error(
        "Secret {0} needs repair but belongs to {1}: have that owner release it, or set \
         --manager-name to use another Secret"
    )]
    NotOwned(Key, String),
    #[error("{cause}")]
    Registration { cause: RegisterError, retry: Retry },
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Failure for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::NamespaceMissing(_) => "NamespaceMissing",
            Self::SecretImmutable(_) => "SecretImmutable",
            Self::OtherVendor(_) => "OtherVendor",
            Self::NotOwned(..) => "NotOwned",
            Self::Registration { cause, .. } => cause.reason(),
            Self::Apply(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            // The Namespace and the Secret are watched.
            Self::NamespaceMissing(_)
            | Self::SecretImmutable(_)
            | Self::OtherVendor(_)
            | Self::NotOwned(..) => Retry::Stall,
            Self::Registration { retry, .. } => *retry,
            Self::Apply(error) => error.retry(),
            Self::Api(error) => error.retry(),
        }
    }
}
