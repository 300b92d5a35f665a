//! Why the process or a pass failed.

use std::sync::Arc;

use operator_core::Key;
use operator_core::apply::ApplyError;
use operator_core::error::{ApiError, Failure, Retry};
use operator_core::flags::{InvalidAddress, InvalidDuration, InvalidName};
use operator_core::process;
use operator_core::watch::Undecodable;

use crate::build::NoSeparator;
use crate::config::BadConfig;
use crate::restrictions::Violation;

/// Why the operator could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fatal {
    /// `NAMESPACE` is malformed.
    #[error("invalid NAMESPACE")]
    Namespace(#[source] InvalidName),
    /// `GITOPS_METRICS_BIND_ADDRESS` is malformed.
    #[error("invalid GITOPS_METRICS_BIND_ADDRESS")]
    MetricsAddress(#[source] InvalidAddress),
    /// A proxy variable is malformed.
    #[error(transparent)]
    Proxy(#[from] git_remote::Error),
    /// Fleet's ConfigMap is malformed.
    #[error(transparent)]
    Config(#[from] BadConfig),
    /// The `bundle` command failed.
    #[error(transparent)]
    Bundle(#[from] crate::bundle_command::BundleError),
    /// The process around the controllers failed.
    #[error(transparent)]
    Process(#[from] process::Error),
}

/// Why a pass failed. Where Fleet has a message for the same fault, this starts with it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Undecodable(#[from] Arc<Undecodable>),
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error("the GitRepoRestriction or Policy {name} allows nothing, because {0}", name = Key::from(&.0.metadata))]
    UndecodableRule(Arc<Undecodable>),
    #[error("invalid pollingInterval: {0}")]
    PollingInterval(InvalidDuration),
    #[error(transparent)]
    BundlePaths(#[from] NoSeparator),

    #[error(
        "error validating external secrets: failed to look up {field}, error: Secret {name:?} not found"
    )]
    NoHelmSecret { field: &'static str, name: String },
    #[error("clientSecretName names the Secret {0}, which does not exist; create it")]
    NoClientSecret(Key),
    #[error(
        "missing Github App keys in secret {0}; for a password or an SSH key, give it the type kubernetes.io/basic-auth or kubernetes.io/ssh-auth"
    )]
    UnusableClientSecret(Key),
    #[error("{entry} in secret {secret} is not a number")]
    NotANumber { secret: Key, entry: &'static str },
    #[error("no field {entry} found in secret {secret}")]
    NoCertificates { secret: Key, entry: &'static str },

    #[error(transparent)]
    Remote(git_remote::Error),
    #[error(transparent)]
    Bundle(fleet_bundle::Error),
    #[error("the Bundle {0} is being deleted, and can be written again once it has gone")]
    BundleTerminating(Key),

    #[error(transparent)]
    ReadJob(ApiError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Error {
    /// The action of this failure's Event.
    pub fn action(&self) -> &'static str {
        match self.reason() {
            "PolicyViolation" => "ApplyGitRepoRestrictions",
            "FailedValidatingSecret" => "ValidateSecret",
            "FailedToGetGitJob" => "GetGitJob",
            _ => "Reconcile",
        }
    }

    /// A write lost a race, which the next pass repairs.
    pub fn is_conflict(&self) -> bool {
        self.reason() == ApiError::CONFLICT
    }
}

impl Failure for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::Undecodable(error) => error.reason(),
            Self::Violation(_) | Self::UndecodableRule(_) => "PolicyViolation",
            Self::PollingInterval(_) | Self::BundlePaths(_) => "InvalidSpec",
            Self::NoHelmSecret { .. }
            | Self::NoClientSecret(_)
            | Self::UnusableClientSecret(_)
            | Self::NotANumber { .. }
            | Self::NoCertificates { .. } => "FailedValidatingSecret",
            Self::Remote(error) => error.reason(),
            Self::Bundle(error) => error.reason(),
            Self::BundleTerminating(_) => "BundleTerminating",
            Self::ReadJob(_) => "FailedToGetGitJob",
            Self::Apply(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::ReadJob(error) | Self::Api(error) => error.retry(),
            Self::Apply(error) => error.retry(),
            // The cure for each of the others is a change to something that is watched.
            _ => Retry::Stall,
        }
    }
}
