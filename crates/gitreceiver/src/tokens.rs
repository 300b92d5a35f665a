//! A receiver's token, and during a rotation the one before it.

use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use operator_core::secrets::{self, SecretError, SecretValue};
use operator_core::{Key, objects};

use crate::api::GitReceiver;
use crate::path;

/// Either token works at either path, so a hook's URL and secret need not change at the same
/// instant.
#[derive(Clone)]
pub struct Tokens {
    pub current: SecretValue,
    previous: Option<SecretValue>,
    pub path: String,
    pub previous_path: Option<String>,
}

impl Tokens {
    pub fn of(receiver: &GitReceiver, secret: Option<&Secret>) -> Result<Self, SecretError> {
        let key = Key::of(receiver);
        let current = secrets::require(secret, &receiver.secret_key(), "token")?;
        let previous = secret.and_then(|secret| secrets::value(secret, "previous-token"));
        Ok(Self {
            path: path::derive(&key, &current),
            previous_path: previous.as_ref().map(|token| path::derive(&key, token)),
            current,
            previous,
        })
    }

    pub async fn read(client: &Client, receiver: &GitReceiver) -> Result<Self, SecretError> {
        let secret = objects::get(client, &receiver.secret_key()).await;
        Self::of(receiver, secret.map_err(SecretError::Unreadable)?.as_ref())
    }

    /// Each token, with its path.
    pub fn all(&self) -> impl Iterator<Item = (&SecretValue, &str)> {
        let previous = self.previous.as_ref().zip(self.previous_path.as_deref());
        [(&self.current, &*self.path)].into_iter().chain(previous)
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.all().any(|(_, own)| own == path)
    }

    pub fn are_published_by(&self, receiver: &GitReceiver) -> bool {
        receiver.published_path() == Some(&self.path)
            && receiver.previous_paths() == self.previous_path.as_slice()
    }
}
