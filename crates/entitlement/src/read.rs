//! The inputs of a pass. Passes are rare, so they ask the API server and never act on a stale cache.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Client;
use operator_core::{Key, objects};
use tracing::instrument;

use crate::error::Error;

pub struct Inputs {
    pub installation: String,
    pub secret: Option<Secret>,
}

#[instrument(name = "read", skip_all)]
pub async fn inputs(client: &Client, secret: &Key) -> Result<Inputs, Error> {
    Ok(Inputs {
        installation: installation(client, &secret.namespace).await?,
        secret: objects::get(client, secret).await?,
    })
}

/// The UID of the namespace, which is what a token is tied to.
pub async fn installation(client: &Client, namespace: &str) -> Result<String, Error> {
    objects::get::<Namespace>(client, &Key::cluster(namespace))
        .await?
        .filter(|found| found.metadata.deletion_timestamp.is_none())
        .and_then(|found| found.metadata.uid)
        .ok_or_else(|| Error::NamespaceMissing(namespace.into()))
}
