//! Settles the settings that depend on what kind of cluster this is.

use k8s_openapi::api::core::v1::Namespace;
use kube::Client;
use operator_core::backoff::Backoff;
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use tokio::time::sleep;

use crate::api;
use crate::args::{Args, Rotation};
use crate::error::StartError;

/// How the operator will work here.
#[derive(Debug, PartialEq, Eq)]
pub struct Mode {
    pub cluster_operator: Option<String>,
}

impl Mode {
    /// Detects the kind of cluster, retrying for as long as the API server is unavailable.
    pub async fn detect(
        client: &Client,
        args: &Args,
        backoff: Backoff,
    ) -> Result<Self, StartError> {
        let mut failures = 0_u32;
        loop {
            match Self::try_detect(client, args).await {
                Err(StartError::Api(error)) => tracing::warn!("{error}"),
                settled => return settled,
            }
            failures = failures.saturating_add(1);
            sleep(backoff.delay(failures)).await;
        }
    }

    async fn try_detect(client: &Client, args: &Args) -> Result<Self, StartError> {
        let served = client
            .list_api_groups()
            .await
            .map_err(|cause| ApiError::new("list the API groups", cause))?;
        let openshift = served.groups.iter().any(|group| group.name == api::GROUP);
        let mode = Self::choose(args, openshift)?;
        check_namespace(client, &args.namespace).await?;
        tracing::info!(openshift, source = ?args.token_source(), "chose the token source");
        Ok(mode)
    }

    fn choose(args: &Args, openshift: bool) -> Result<Self, StartError> {
        if !openshift && args.cluster_name.is_none() {
            return Err(StartError::NoClusterName);
        }
        if !openshift && args.secret.token_rotation == Rotation::Delete {
            return Err(StartError::DeletionWithoutOpenShift);
        }
        let reports = openshift && !args.cluster_operator.is_empty();
        Ok(Self {
            cluster_operator: reports.then(|| args.cluster_operator.clone()),
        })
    }
}

async fn check_namespace(client: &Client, name: &str) -> Result<(), StartError> {
    match objects::get::<Namespace>(client, &Key::cluster(name)).await {
        Ok(Some(_)) => Ok(()),
        Ok(None) => Err(StartError::NamespaceMissing(name.into())),
        // The Role that allows this request is in that namespace, so a missing namespace gives a
        // 403.
        Err(error) if error.status().is_some_and(|status| status.code == 403) => {
            Err(StartError::NamespaceForbidden(name.into()))
        }
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn choose(flags: &[&str], openshift: bool) -> Result<Mode, StartError> {
        let args = Args::parse_from(["operator"].iter().chain(flags));
        Mode::choose(&args, openshift)
    }

    #[test]
    fn only_openshift_is_reported_to() {
        let reported = |flags, openshift| choose(flags, openshift).unwrap().cluster_operator;
        assert_eq!(reported(&[], true).as_deref(), Some("cluster-api"));
        assert_eq!(reported(&["--cluster-name=a"], false), None);
        assert_eq!(reported(&["--cluster-operator="], true), None);
    }

    #[test]
    fn plain_kubernetes_needs_a_name_and_never_deletes_the_token() {
        assert!(matches!(choose(&[], false), Err(StartError::NoClusterName)));
        assert!(matches!(
            choose(&["--cluster-name=a", "--token-rotation=delete"], false),
            Err(StartError::DeletionWithoutOpenShift)
        ));
    }
}
