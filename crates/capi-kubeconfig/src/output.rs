//! The Secret that Cluster API looks for.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use operator_core::{Key, secrets};

use crate::error::Error;
use crate::kubeconfig::Kubeconfig;
use crate::token_request::{Cause, Grant};

pub const SECRET_TYPE: &str = "cluster.x-k8s.io/secret";
const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const VALUE: &str = "value";

/// A kubeconfig and, if its token expires, the facts about that.
#[derive(Clone)]
pub struct Credential {
    pub kubeconfig: Kubeconfig,
    pub grant: Option<Grant>,
}

/// What a token source wants published.
pub struct Offer {
    pub credential: Credential,
    /// The time until the token is renewed or rotated, if it ever is.
    pub due_in: Option<Duration>,
    /// Why the published token could not stay, if a new one was requested.
    pub cause: Option<Cause>,
}

/// The Secret as it is now.
pub struct Published {
    key: Key,
    pub secret: Option<Arc<Secret>>,
    pub credential: Option<Credential>,
}

pub fn key(namespace: &str, cluster: &str) -> Key {
    Key::new(namespace, format!("{cluster}-kubeconfig"))
}

impl Published {
    pub fn new(key: Key, secret: Option<Arc<Secret>>) -> Self {
        let credential = secret.as_deref().and_then(|secret| {
            let annotations = secret.metadata.annotations.as_ref();
            Some(Credential {
                kubeconfig: Kubeconfig::parse(secrets::value(secret, VALUE)?.expose())?,
                grant: annotations.and_then(Grant::from_annotations),
            })
        });
        Self {
            key,
            secret,
            credential,
        }
    }

    /// Refuses a Secret that no write could turn into ours. It may be a user's, so it is not deleted.
    pub fn check_writable(&self) -> Result<(), Error> {
        let Some(secret) = &self.secret else {
            return Ok(());
        };
        let found = secret.type_.clone().unwrap_or_default();
        if found != SECRET_TYPE {
            let secret = self.key.clone();
            Err(Error::WrongSecretType { secret, found })
        } else if secret.immutable == Some(true) {
            Err(Error::SecretImmutable(self.key.clone()))
        } else {
            Ok(())
        }
    }

    /// Our fields of the Secret. An equal kubeconfig keeps its bytes, whoever laid them out.
    pub fn desired(&self, cluster: &str, credential: &Credential) -> Result<Secret, Error> {
        let is_equal = self
            .credential
            .as_ref()
            .is_some_and(|c| c.kubeconfig == credential.kubeconfig);
        let stored = self
            .secret
            .as_deref()
            .and_then(|s| secrets::value(s, VALUE));
        let value = match stored {
            Some(stored) if is_equal => stored.to_data(),
            _ => ByteString(credential.kubeconfig.to_yaml()?.into()),
        };
        Ok(Secret {
            metadata: ObjectMeta {
                namespace: Some(self.key.namespace.clone()),
                name: Some(self.key.name.clone()),
                labels: Some([(CLUSTER_LABEL.into(), cluster.into())].into()),
                annotations: credential.grant.as_ref().map(Grant::to_annotations),
                ..ObjectMeta::default()
            },
            type_: Some(SECRET_TYPE.into()),
            data: Some([(VALUE.into(), value)].into()),
            ..Secret::default()
        })
    }
}
