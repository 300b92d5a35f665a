//! Our fields of the Secret.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use tracing::instrument;

use super::read::Published;
use crate::api::{CLUSTER_LABEL, SECRET_TYPE, VALUE};
use crate::credential::Credential;
use crate::error::Error;
use crate::renewal::Grant;

/// Builds the Secret. If the stored kubeconfig has the same content, its bytes are kept, so that
/// formatting alone causes no write.
#[instrument(skip_all)]
pub fn build(
    published: &Published,
    cluster: &str,
    credential: &Credential,
) -> Result<Secret, Error> {
    let value = match (&published.value, &published.credential) {
        (Some(value), Some(stored)) if stored.kubeconfig == credential.kubeconfig => {
            value.to_data()
        }
        _ => ByteString(credential.kubeconfig.to_yaml()?.into()),
    };
    Ok(Secret {
        metadata: ObjectMeta {
            namespace: Some(published.key.namespace.clone()),
            name: Some(published.key.name.clone()),
            labels: Some([(CLUSTER_LABEL.into(), cluster.into())].into()),
            annotations: credential.grant.as_ref().map(Grant::to_annotations),
            ..ObjectMeta::default()
        },
        type_: Some(SECRET_TYPE.into()),
        data: Some([(VALUE.into(), value)].into()),
        ..Secret::default()
    })
}
