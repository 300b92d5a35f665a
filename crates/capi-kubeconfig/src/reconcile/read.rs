//! Reads the Secret that Cluster API looks for.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use operator_core::error::ApiError;
use operator_core::references::References;
use operator_core::secrets::SecretValue;
use operator_core::{Key, secrets};
use tracing::instrument;

use crate::api::VALUE;
use crate::context::Tokens;
use crate::credential::Credential;
use crate::kubeconfig::Kubeconfig;
use crate::renewal::Grant;

/// The Secret as it is now.
pub struct Published {
    pub key: Key,
    pub secret: Option<Arc<Secret>>,
    pub value: Option<SecretValue>,
    pub credential: Option<Credential>,
}

impl Published {
    pub fn new(key: Key, secret: Option<Arc<Secret>>) -> Self {
        let value = secret.as_deref().and_then(|s| secrets::value(s, VALUE));
        let credential = secret.as_deref().and_then(|secret| {
            let annotations = secret.metadata.annotations.as_ref();
            Some(Credential {
                kubeconfig: Kubeconfig::parse(value.as_ref()?.expose())?,
                grant: annotations.and_then(Grant::from_annotations),
            })
        });
        Self {
            key,
            secret,
            value,
            credential,
        }
    }
}

/// From now on, a change of this Secret or of the token Secret queues `job`.
#[instrument(skip_all)]
pub async fn read(
    secrets: &References<Secret>,
    tokens: &Tokens,
    job: &Key,
    key: Key,
) -> Result<Published, ApiError> {
    let token_secrets = match tokens {
        Tokens::Request(_) => &[][..],
        Tokens::Secret(source) => &source.keys,
    };
    secrets.track(job, token_secrets.iter().chain([&key]).cloned());
    let secret = secrets.get(&key).await?;
    Ok(Published::new(key, secret))
}
