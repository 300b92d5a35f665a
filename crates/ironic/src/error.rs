//! What can go wrong in a reconcile.

use std::sync::Arc;
use std::time::Duration;

use operator_core::apply::ApplyError;
use operator_core::error::{ApiError, Failure, Retry};
use operator_core::secrets::NoRandomness;
use operator_core::watch::Undecodable;

use crate::htpasswd::Unusable;
use crate::names::CONSENT_LABEL;
use crate::version::Version;
use crate::violations::Violations;

const UPSTREAM_WEBHOOK: &str = "failed calling webhook \"validate-ironic.ironic.metal3.io\"";

/// Why a reconcile failed, and what a person can do about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Undecodable(#[from] Arc<Undecodable>),
    #[error("{0}")]
    Invalid(Violations),
    #[error(
        "the database has been migrated to {from}, so Ironic cannot be downgraded to {to}; set spec.version to {from} or newer"
    )]
    Downgrade { from: Version, to: Version },
    #[error("{kind} {name} does not exist; create it, or change spec.{field}")]
    Missing {
        kind: &'static str,
        name: String,
        field: &'static str,
    },
    #[error(
        "{kind} {name} lacks the label that allows its use; run `kubectl label --overwrite -n {namespace} {} {name} {CONSENT_LABEL}=true`",
        .kind.to_lowercase()
    )]
    Unlabelled {
        kind: &'static str,
        namespace: String,
        name: String,
    },
    #[error("Secret {name} cannot serve as API credentials: {cause}")]
    Credentials { name: String, cause: Unusable },
    #[error("{}", .0.join("; "))]
    Unusable(Vec<String>),
    #[error("Job {job} failed: {cause}; see its pod's log, then delete it to run it again")]
    Migration { job: String, cause: String },
    #[error("{0}")]
    Rollout(String),
    #[error(
        "the cluster has no ServiceMonitor CRD; install the Prometheus operator, or set spec.prometheusExporter.disableServiceMonitor"
    )]
    NoServiceMonitors,
    #[error(
        "the admission webhook of ironic-standalone-operator is still configured but does not answer, which blocks every change to an Ironic; run `kubectl delete validatingwebhookconfiguration ironic-standalone-operator-validating-webhook-configuration`"
    )]
    LeftoverWebhook,
    #[error(transparent)]
    Apply(ApplyError),
    #[error(transparent)]
    Randomness(#[from] NoRandomness),
    #[error("the password check was interrupted")]
    Interrupted(#[from] tokio::task::JoinError),
}

impl From<ApplyError> for Error {
    fn from(error: ApplyError) -> Self {
        match &error {
            ApplyError::Api(api) if api.to_string().contains(UPSTREAM_WEBHOOK) => {
                Self::LeftoverWebhook
            }
            _ => Self::Apply(error),
        }
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        ApplyError::Api(error).into()
    }
}

impl Failure for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::Undecodable(error) => error.reason(),
            Self::Invalid(violations) if violations.concern_the_version() => "VersionError",
            Self::Invalid(_) => "InvalidSpec",
            Self::Downgrade { .. } => "DowngradeRejected",
            Self::Unusable(_)
            | Self::Missing { .. }
            | Self::Unlabelled { .. }
            | Self::Credentials { .. } => "InvalidLinkedResource",
            Self::Migration { .. } => "MigrationFailed",
            Self::Rollout(_) => "RolloutFailed",
            Self::NoServiceMonitors => "ServiceMonitorUnavailable",
            Self::LeftoverWebhook => "LeftoverWebhook",
            Self::Apply(error) => error.reason(),
            Self::Randomness(_) | Self::Interrupted(_) => "InternalError",
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::Apply(error) => error.retry(),
            Self::LeftoverWebhook => Retry::Wait(Duration::from_secs(10)),
            Self::Randomness(_) | Self::Interrupted(_) => Retry::Backoff,
            // Every object that could fix one of these errors is watched, so no retry is needed.
            _ => Retry::Stall,
        }
    }
}
