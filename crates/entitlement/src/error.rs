//! What can go wrong at start-up, and in a pass.

use std::path::PathBuf;
use std::time::Duration;

use operator_core::apply::ApplyError;
use operator_core::error::{ApiError, Failure, Retry};
use operator_core::{Key, process};

use crate::vendor::RegisterError;
use crate::vendor::aws::{KeyError, NoRegion};

/// Why the operator could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Fatal(#[from] StartError);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("MARKETPLACE_TYPE=aws needs {0}")]
    MissingSetting(&'static str),
    #[error("--aws-product-code and --aws-public-key-file need MARKETPLACE_TYPE=aws")]
    UnusedSetting,
    #[error("--min-retry-delay must not be longer than --max-retry-delay")]
    RetryDelays,
    #[error("cannot use --aws-public-key-file {}: {cause}", path.display())]
    Key { path: PathBuf, cause: KeyError },
    #[error(transparent)]
    Region(#[from] NoRegion),
    #[error(transparent)]
    Prepare(#[from] Error),
    #[error("cannot prepare the Secret: the API server did not answer within {0:?}")]
    PrepareTimeout(Duration),
    #[error(transparent)]
    Process(#[from] process::Error),
}

/// Why a pass left the Secret without a verified token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "namespace {0} does not exist or is being deleted: create it, or set RUNTIME_NAMESPACE"
    )]
    NamespaceMissing(String),
    #[error("Secret {0} needs repair but is immutable: delete it, and it will be recreated")]
    SecretImmutable(Key),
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
            Self::Registration { cause, .. } => cause.reason(),
            Self::Apply(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            // Both are watched.
            Self::NamespaceMissing(_) | Self::SecretImmutable(_) => Retry::Stall,
            Self::Registration { retry, .. } => *retry,
            Self::Apply(error) => error.retry(),
            Self::Api(error) => error.retry(),
        }
    }
}
