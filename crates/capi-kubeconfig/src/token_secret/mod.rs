//! `--token-source=secret`: the token of a service-account token Secret, rotated by age.

mod rotation;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use operator_core::ownership::{self, Claim};
use operator_core::references::References;
use operator_core::{Key, objects, secrets};
use parking_lot::Mutex;
use serde_json::json;
use tracing::instrument;

use crate::args::{Args, Rotation};
use crate::cluster_operator::Health;
use crate::credential::{Credential, Offer};
use crate::error::Error;
use crate::kubeconfig::{Destination, Kubeconfig};

const SERVICE_ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";
/// Naming the Secret in the settings is consent to rotate it. Its only accepted controller is
/// OpenShift's Cluster Version Operator, which creates such a Secret for this purpose.
const CLAIM: Claim<'static> = Claim::AnyOf(&[Claim::Named, Claim::OwnedByKind("ClusterVersion")]);

pub struct TokenSecret {
    /// In order of preference.
    pub keys: Vec<Key>,
    client: Client,
    secrets: References<Secret>,
    max_age: Duration,
    rotation: Rotation,
    patience: Duration,
    waiting_since: Mutex<Option<Timestamp>>,
}

pub enum Reading {
    /// The Secret holds a token. The last field says why it is never rotated, if that is so.
    Filled(Key, Offer, Option<String>),
    /// It was due, and is now empty or gone.
    Rotated(Key, Wait),
    Unfilled(Wait),
}

/// There is no token, and that is not a failure yet.
pub struct Wait {
    pub message: String,
    /// The time until the wait must show in the shared conditions, or becomes a failure.
    pub recheck_in: Duration,
}

impl TokenSecret {
    pub fn new(client: Client, secrets: References<Secret>, args: &Args) -> Self {
        Self {
            keys: args
                .secret
                .token_secrets()
                .into_iter()
                .map(|name| Key::new(&args.namespace, name))
                .collect(),
            client,
            secrets,
            max_age: args.secret.token_max_age,
            rotation: args.secret.token_rotation,
            patience: args.secret.token_wait,
            waiting_since: Mutex::default(),
        }
    }

    /// Takes over a wait that the previous leader began.
    pub fn resume_waiting(&self, since: Option<Timestamp>) {
        *self.waiting_since.lock() = since;
    }

    pub async fn read_or_rotate(
        &self,
        destination: &Destination,
        cluster: &str,
    ) -> Result<Reading, Error> {
        let Some(secret) = self.find().await? else {
            return self.wait().map(Reading::Unfilled);
        };
        let key = Key::of(&*secret);
        let never_rotated = why_never_rotated(&secret);
        let due_in = never_rotated
            .is_none()
            .then(|| rotation::due_in(&secret.metadata, self.max_age, Timestamp::now()));
        if due_in == Some(Duration::ZERO) {
            let rotated = self.rotate(&secret).await;
            self.secrets.invalidate(&key);
            return rotated
                .and_then(|()| self.wait())
                .map(|wait| Reading::Rotated(key, wait));
        }

        let [Some(token), Some(ca)] = ["token", "ca.crt"].map(|key| secrets::value(&secret, key))
        else {
            return self.wait().map(Reading::Unfilled);
        };
        self.resume_waiting(None);
        let token =
            str::from_utf8(token.expose()).map_err(|_| Error::TokenMalformed(key.clone()))?;
        // A line break from `echo` would make an invalid HTTP header.
        let token = token.trim().into();
        let credential = Credential {
            kubeconfig: Kubeconfig::new(&destination.target(cluster, ca.expose()), &token),
            grant: None,
        };
        Ok(Reading::Filled(
            key,
            Offer {
                credential,
                due_in,
                cause: None,
            },
            never_rotated,
        ))
    }

    async fn find(&self) -> Result<Option<Arc<Secret>>, Error> {
        for key in &self.keys {
            let secret = self.secrets.get(key).await?;
            if let Some(secret) =
                secret.filter(|secret| secret.metadata.deletion_timestamp.is_none())
            {
                return Ok(Some(secret));
            }
        }
        Ok(None)
    }

    #[instrument(skip_all)]
    async fn rotate(&self, secret: &Secret) -> Result<(), Error> {
        match self.rotation {
            Rotation::Clear => {
                let metadata = json!({
                    "resourceVersion": secret.metadata.resource_version,
                    "annotations": {rotation::LAST_REFRESH: format!("{:.0}", Timestamp::now())},
                });
                let patch = json!({"metadata": metadata, "data": null});
                objects::merge::<Secret>(&self.client, &Key::of(secret), &patch).await?;
            }
            Rotation::Delete => {
                ownership::delete::<Secret>(&self.client, &secret.metadata, CLAIM).await?;
            }
        }
        Ok(())
    }

    fn wait(&self) -> Result<Wait, Error> {
        let now = Timestamp::now();
        let since = *self.waiting_since.lock().get_or_insert(now);
        let waited: Duration = now.duration_since(since).try_into().unwrap_or_default();
        let left = self.patience.saturating_sub(waited);
        let names: Vec<_> = self.keys.iter().map(ToString::to_string).collect();
        let message = format!(
            "Secret {} is missing or has no token and ca.crt",
            names.join(" or ")
        );
        if left.is_zero() {
            Err(Error::TokenUnavailable(message))
        } else {
            let recheck_in = if waited < Health::BRIEF_WAIT {
                left.min(Health::BRIEF_WAIT)
            } else {
                left
            };
            Ok(Wait {
                message,
                recheck_in,
            })
        }
    }
}

fn why_never_rotated(secret: &Secret) -> Option<String> {
    if secret.type_.as_deref() != Some(SERVICE_ACCOUNT_TOKEN) {
        Some("it is not a service-account token Secret, so nothing would refill it".into())
    } else if CLAIM.permits(&secret.metadata) {
        None
    } else {
        ownership::owner_name(&secret.metadata).map(|owner| format!("it belongs to {owner}"))
    }
}
