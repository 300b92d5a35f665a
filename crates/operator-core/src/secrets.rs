//! Reading, making and hashing Secrets. To follow their changes, see [`crate::references`].

use std::fmt;
use std::time::Duration;

use aws_lc_rs::{constant_time, digest, rand};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use secrecy::{ExposeSecret, SecretSlice};

use crate::error::{ApiError, Failure, Retry};
use crate::{Key, objects};

/// Bytes that never print, compare in constant time and are wiped when dropped.
#[derive(Clone)]
pub struct SecretValue(SecretSlice<u8>);

impl SecretValue {
    /// Wraps `bytes`.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into().into())
    }

    /// `length` characters of `A-Z a-z 0-9 - _` from the system's secure generator.
    pub fn generate(length: usize) -> Result<Self, NoRandomness> {
        // 64 characters divide a byte's range evenly, so none is favoured.
        const ALPHABET: &[u8; 64] =
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        let mut bytes = vec![0; length];
        rand::fill(&mut bytes).map_err(|_| NoRandomness)?;
        for byte in &mut bytes {
            *byte = ALPHABET[usize::from(*byte) % ALPHABET.len()];
        }
        Ok(Self::new(bytes))
    }

    /// The bytes themselves.
    pub fn expose(&self) -> &[u8] {
        self.0.expose_secret()
    }

    /// The value as it goes into a Secret's `data`.
    pub fn to_data(&self) -> ByteString {
        ByteString(self.expose().to_vec())
    }
}

impl PartialEq for SecretValue {
    fn eq(&self, other: &Self) -> bool {
        constant_time::verify_slices_are_equal(self.expose(), other.expose()).is_ok()
    }
}

impl Eq for SecretValue {}

impl fmt::Debug for SecretValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// The system's random generator failed.
#[derive(Debug, thiserror::Error)]
#[error("the system's random generator failed")]
pub struct NoRandomness;

/// Why a Secret gave no value.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    /// The Secret does not exist.
    #[error("Secret {0} does not exist; create it")]
    NotFound(Key),
    /// The Secret lacks the entry, or the entry is empty.
    #[error("Secret {secret} has no value under the key {entry:?}; add one")]
    Malformed {
        /// The Secret.
        secret: Key,
        /// The key within its `data`.
        entry: String,
    },
    /// Nothing is known about the Secret.
    #[error(transparent)]
    Unreadable(#[from] ApiError),
}

impl Failure for SecretError {
    fn reason(&self) -> &'static str {
        match self {
            Self::NotFound(_) => "SecretNotFound",
            Self::Malformed { .. } => "SecretMalformed",
            Self::Unreadable(_) => "SecretUnreadable",
        }
    }

    fn retry(&self) -> Retry {
        match self {
            Self::NotFound(_) | Self::Malformed { .. } => Retry::Wait(Duration::from_secs(30)),
            Self::Unreadable(error) => error.retry(),
        }
    }
}

/// The value under `entry`, unless it is absent or empty.
pub fn value(secret: &Secret, entry: &str) -> Option<SecretValue> {
    let ByteString(bytes) = secret.data.as_ref()?.get(entry)?;
    (!bytes.is_empty()).then(|| SecretValue::new(bytes.as_slice()))
}

/// The value under `entry` of the Secret that was looked up as `key`.
pub fn require(
    secret: Option<&Secret>,
    key: &Key,
    entry: &str,
) -> Result<SecretValue, SecretError> {
    let secret = secret.ok_or_else(|| SecretError::NotFound(key.clone()))?;
    value(secret, entry).ok_or_else(|| SecretError::Malformed {
        secret: key.clone(),
        entry: entry.to_owned(),
    })
}

/// Creates `initial`, which was last seen to be absent, or reads the Secret that has taken its
/// name.
///
/// An existing Secret is never changed, so racing replicas and retried reconciles agree on one
/// content.
pub async fn ensure(client: &Client, initial: &Secret) -> Result<Secret, ApiError> {
    match objects::create(client, initial).await {
        Err(error) if error.is_conflict() => {
            objects::get(client, &Key::of(initial)).await?.ok_or(error)
        }
        other => other,
    }
}

/// A hex SHA-256 that changes exactly when the Secret's data does.
///
/// It covers the entries in key order, each key and value after its length as a little-endian
/// `u64`. Such hashes are stored in annotations, so the format is fixed.
pub fn content_hash(secret: &Secret) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    for (entry, ByteString(value)) in secret.data.iter().flatten() {
        for part in [entry.as_bytes(), value] {
            hash.update(&(part.len() as u64).to_le_bytes());
            hash.update(part);
        }
    }
    hex::encode(hash.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(entries: &[(&str, &str)]) -> Secret {
        let data = entries
            .iter()
            .map(|&(key, value)| (key.into(), ByteString(value.into())));
        Secret {
            data: Some(data.collect()),
            ..Secret::default()
        }
    }

    #[test]
    fn missing_and_malformed_are_told_apart() {
        let key = Key::new("team", "hook");
        let reason = |secret: Option<&Secret>| require(secret, &key, "token").unwrap_err().reason();
        assert_eq!(reason(None), "SecretNotFound");
        assert_eq!(reason(Some(&secret(&[("other", "x")]))), "SecretMalformed");
        assert_eq!(reason(Some(&secret(&[("token", "")]))), "SecretMalformed");
        let found = require(Some(&secret(&[("token", "x\n")])), &key, "token").unwrap();
        assert_eq!(found.expose(), b"x\n");
    }

    #[test]
    fn values_never_print() {
        assert_eq!(format!("{:#?}", SecretValue::new("hunter2")), "<secret>");
    }

    #[test]
    fn generated_values_are_fresh_and_url_safe() {
        let value = SecretValue::generate(32).unwrap();
        assert_eq!(value.expose().len(), 32);
        assert!(
            value
                .expose()
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
        );
        assert_ne!(value, SecretValue::generate(32).unwrap());
    }

    #[test]
    fn the_hash_has_a_fixed_format_that_keeps_keys_and_values_apart() {
        assert_eq!(
            content_hash(&secret(&[("a", "bc")])),
            "9a8acca1b6c6c0befd3fbc756aed625da998c998f7252e738c4ef061906b9b21"
        );
        assert_ne!(
            content_hash(&secret(&[("a", "bc")])),
            content_hash(&secret(&[("ab", "c")]))
        );
    }
}
