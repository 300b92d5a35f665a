//! What can go wrong at start-up, and in a reconcile.

use std::time::Duration;

use operator_core::apply::ApplyError;
use operator_core::error::{ApiError, Failure, Retry};
use operator_core::{Key, process};

use crate::api::{OVERWRITE, SECRET_TYPE};

/// Why the operator could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Fatal(#[from] StartError);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("--cluster-name is required, because this cluster does not serve config.openshift.io")]
    NoClusterName,
    #[error(
        "--token-rotation=delete needs OpenShift, since nothing else recreates the Secret: use clear"
    )]
    DeletionWithoutOpenShift,
    #[error(
        "this operator's own API server address does not suit a kubeconfig ({0}): set --server"
    )]
    OwnServer(&'static str),
    #[error("namespace {0} does not exist: create it, or set --namespace")]
    NamespaceMissing(String),
    #[error(
        "namespace {0} does not exist, or lacks this operator's Role and RoleBinding: \
         create them, or set --namespace"
    )]
    NamespaceForbidden(String),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Process(#[from] process::Error),
}

/// Why a reconcile published nothing. An existing kubeconfig stays as it is.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Infrastructure cluster does not exist: wait for the installer, or set --cluster-name")]
    InfrastructureMissing,
    #[error("Infrastructure cluster is unusable ({0}): correct it, or set --cluster-name")]
    InfrastructureInvalid(String),
    #[error("ServiceAccount {0} does not exist: create it, or set --service-account")]
    ServiceAccountMissing(Key),
    #[error("ConfigMap {0} does not exist or has no ca.crt: add it, or set --ca-config-map")]
    CaMissing(Key),
    #[error(transparent)]
    TokenRequest(ApiError),
    #[error("the API server answered a TokenRequest without a token or its expiry")]
    EmptyTokenResponse,
    #[error("{0}: it must be a service-account token Secret of an account that exists")]
    TokenUnavailable(String),
    #[error("the token in Secret {0} is not text: empty the Secret, so that it is refilled")]
    TokenMalformed(Key),
    #[error(
        "Secret {secret} belongs to {owner}, and is left alone: set --cluster-name to the Cluster \
         that stands for this operator's own cluster. If it is that one, remove the owner reference"
    )]
    OwnedByAnother { secret: Key, owner: String },
    #[error(
        "Secret {0} holds someone else's kubeconfig, and is left alone: check --cluster-name, or \
         annotate the Secret with {OVERWRITE}=true to have it replaced"
    )]
    WrittenByAnother(Key),
    #[error(
        "Secret {secret} has type {found}, and Cluster API needs {SECRET_TYPE}. A type cannot be \
         changed: keep what you need of it, then run `kubectl -n {} delete secret {}`",
        secret.namespace, secret.name
    )]
    WrongSecretType { secret: Key, found: String },
    #[error(
        "Secret {0} is immutable, so its token cannot be renewed: delete it, and it will be recreated"
    )]
    SecretImmutable(Key),
    #[error("cannot encode the kubeconfig")]
    Encode(#[from] serde_saphyr::SerializeError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Error {
    pub const TOKEN_UNAVAILABLE: &str = "TokenUnavailable";
}

impl Failure for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::InfrastructureMissing => "InfrastructureMissing",
            Self::InfrastructureInvalid(_) => "InfrastructureInvalid",
            Self::ServiceAccountMissing(_) => "ServiceAccountMissing",
            Self::CaMissing(_) => "CAMissing",
            Self::TokenRequest(_) | Self::EmptyTokenResponse => "TokenRequestFailed",
            Self::TokenUnavailable(_) => Self::TOKEN_UNAVAILABLE,
            Self::TokenMalformed(_) | Self::Encode(_) => "TokenMalformed",
            Self::OwnedByAnother { .. } | Self::WrittenByAnother(_) => "NotOwned",
            Self::WrongSecretType { .. } => "WrongSecretType",
            Self::SecretImmutable(_) => "SecretImmutable",
            Self::Apply(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::InfrastructureMissing
            | Self::InfrastructureInvalid(_)
            | Self::ServiceAccountMissing(_)
            | Self::CaMissing(_)
            | Self::TokenUnavailable(_)
            | Self::TokenMalformed(_) => Retry::Wait(Duration::from_mins(1)),
            Self::OwnedByAnother { .. }
            | Self::WrittenByAnother(_)
            | Self::WrongSecretType { .. }
            | Self::SecretImmutable(_)
            | Self::Encode(_) => Retry::Stall,
            Self::EmptyTokenResponse => Retry::Backoff,
            Self::Apply(error) => error.retry(),
            Self::TokenRequest(error) | Self::Api(error) => error.retry(),
        }
    }
}
