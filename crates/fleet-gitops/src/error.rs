//! Why a reconcile failed, and what happens next.

use std::sync::Arc;

use git_remote::signature::{BadSigners, Untrusted};
use operator_core::Key;
use operator_core::apply::ApplyError;
use operator_core::error::{ApiError, Failure, Retry};
use operator_core::flags::InvalidDuration;
use operator_core::watch::Undecodable;

use crate::credentials::BadSecret;
use crate::restrictions::Violation;

/// Where Fleet has a message for the same fault, our message starts with Fleet's words.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Undecodable(#[from] Arc<Undecodable>),
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error("the GitRepoRestriction or Policy {name} allows nothing, because {0}", name = Key::from(&.0.metadata))]
    UndecodableRule(Arc<Undecodable>),
    #[error("repo is empty; set it to the repository's address")]
    NoRepo,
    #[error("invalid pollingInterval: {0}")]
    PollingInterval(InvalidDuration),
    /// `fleet apply` takes a Bundle's two paths as one argument, and every possible separator
    /// occurs in the paths.
    #[error("the paths in spec.bundles use all of {0}; rename them to leave one out")]
    NoSeparator(String),
    #[error(transparent)]
    Secret(#[from] BadSecret),

    #[error(transparent)]
    Remote(#[from] git_remote::Error),
    #[error(transparent)]
    Unverified(#[from] Unverified),
    #[error("the commit {0:?} is not a hash")]
    NoHash(String),
    #[error(transparent)]
    Bundle(#[from] fleet_bundle::Error),
    #[error("cannot read a built Bundle back from the cache directory: {0}")]
    Cache(#[from] std::io::Error),
    #[error("the Bundle {0} is still being deleted; see what holds its finalizers")]
    BundleTerminating(Key),
    #[error("the GitRepo changed while its Bundles were being stored")]
    Outdated,
    #[error("the build was dropped, because the status could not be written first")]
    Unannounced,

    #[error(
        "this build needs Fleet's Job, whose image is unknown: there is no Deployment {0}; set --gitjob-image"
    )]
    NoJobImage(Key),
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
        match self {
            Self::Violation(_) | Self::UndecodableRule(_) => "ApplyGitRepoRestrictions",
            Self::Secret(_) => "ValidateSecret",
            Self::ReadJob(_) => "GetGitJob",
            _ => "Reconcile",
        }
    }
}

impl Failure for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::Undecodable(error) => error.reason(),
            Self::Violation(_) | Self::UndecodableRule(_) => Violation::REASON,
            Self::NoRepo | Self::NoHash(_) | Self::PollingInterval(_) | Self::NoSeparator(_) => {
                "InvalidSpec"
            }
            Self::Secret(_) => "FailedValidatingSecret",
            Self::Remote(error) => error.reason(),
            Self::Unverified(error) => error.reason(),
            Self::Bundle(error) => error.reason(),
            Self::Cache(_) => "CacheUnusable",
            Self::BundleTerminating(_) => "BundleTerminating",
            Self::Outdated => "Conflict",
            Self::Unannounced => "StatusNotWritten",
            Self::NoJobImage(_) => "NoJobImage",
            Self::ReadJob(_) => "FailedToGetGitJob",
            Self::Apply(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::ReadJob(error) | Self::Api(error) => error.retry(),
            Self::Apply(error) => error.retry(),
            Self::Outdated => Retry::Conflict,
            Self::Cache(_)
            | Self::BundleTerminating(_)
            | Self::Unannounced
            | Self::NoJobImage(_) => Retry::Backoff,
            // The other errors last until a watched object changes, and that queues a reconcile.
            _ => Retry::Stall,
        }
    }
}

/// Why a commit is not built.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unverified {
    #[error("the ConfigMap {0:?}, which is to list the signers, does not exist; create it")]
    NoSigners(String),
    #[error("the ConfigMap {0} is no list of signers: {1}")]
    BadSigners(String, BadSigners),
    #[error("{object} {cause}; it needs a signature by a key of the ConfigMap {config_map}")]
    Untrusted {
        object: String,
        cause: Untrusted,
        config_map: String,
    },
    #[error("cannot fetch the commit to verify it: {0}")]
    Remote(#[from] git_remote::Error),
}

impl Unverified {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoSigners(_) | Self::BadSigners(..) => "InvalidSigners",
            Self::Untrusted { .. } => "UntrustedCommit",
            Self::Remote(error) => error.reason(),
        }
    }
}
