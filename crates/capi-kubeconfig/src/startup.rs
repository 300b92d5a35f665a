//! Settles the settings that depend on what kind of cluster this is.

use k8s_openapi::api::core::v1::Namespace;
use kube::Client;
use operator_core::backoff::Backoff;
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use tokio::time::sleep;

use crate::api;
use crate::args::{Args, Rotation, TokenSource};
use crate::error::StartError;

/// How the operator will work here.
#[derive(Debug, PartialEq, Eq)]
pub struct Mode {
    pub source: TokenSource,
    pub cluster_operator: Option<String>,
}

impl Mode {
    /// Waits out an API server that is away, as a watch would.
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
        tracing::info!(openshift, source = ?mode.source, "chose the token source");
        Ok(mode)
    }

    fn choose(args: &Args, openshift: bool) -> Result<Self, StartError> {
        if !openshift && args.cluster_name.is_none() {
            return Err(StartError::NoClusterName);
        }
        if !openshift && args.token_rotation == Rotation::Delete {
            return Err(StartError::DeletionWithoutOpenShift);
        }
        let usual = if openshift {
            TokenSource::Secret
        } else {
            TokenSource::Request
        };
        let reports = openshift && !args.cluster_operator.is_empty();
        Ok(Self {
            source: args.token_source.unwrap_or(usual),
            cluster_operator: reports.then(|| args.cluster_operator.clone()),
        })
    }
}

async fn check_namespace(client: &Client, name: &str) -> Result<(), StartError> {
    match objects::get::<Namespace>(client, &Key::cluster(name)).await {
        Ok(Some(_)) => Ok(()),
        Ok(None) => Err(StartError::NamespaceMissing(name.into())),
        // The Role that allows this request lives in the namespace, and is missing along with it.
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

    fn mode(source: TokenSource, cluster_operator: Option<&str>) -> Mode {
        Mode {
            source,
            cluster_operator: cluster_operator.map(Into::into),
        }
    }

    #[test]
    fn the_cluster_decides_what_no_flag_does() {
        let (request, secret) = (TokenSource::Request, TokenSource::Secret);
        assert_eq!(
            choose(&[], true).unwrap(),
            mode(secret, Some("cluster-api"))
        );
        assert_eq!(
            choose(&["--cluster-name=a"], false).unwrap(),
            mode(request, None)
        );
        let flags = ["--token-source=request", "--cluster-operator="];
        assert_eq!(choose(&flags, true).unwrap(), mode(request, None));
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
