//! What a GitRepo's Secrets mean to Git and chart hosts, and how they are kept out of messages.

mod charts;
mod git;
pub mod oci;
pub mod redact;

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use operator_core::{Key, fingerprint, flags};

pub use self::charts::helm_access;
pub use self::git::{CloneLogin, LoginMethod, github_app, is_for_git};
use crate::api::{GitRepoSpec, SecretHashes};

/// The Git credential of a GitRepo that names none.
pub const DEFAULT_CLIENT_SECRET: &str = "gitcredential";

/// A Secret is missing or unusable. Where Fleet has a message for the same fault, this starts with
/// it.
#[derive(Debug, thiserror::Error)]
pub enum BadSecret {
    #[error(
        "error validating external secrets: failed to look up {field}, error: Secret {name:?} not found"
    )]
    NoHelmSecret { field: &'static str, name: String },
    #[error("clientSecretName names the Secret {0}, which does not exist; create it")]
    NoClientSecret(Key),
    #[error(
        "missing Github App keys in secret {0}; for a password or an SSH key, give it the type kubernetes.io/basic-auth or kubernetes.io/ssh-auth"
    )]
    UnusableClientSecret(Key),
    #[error("ociRegistrySecret names the Secret {0:?}, which does not exist; create it")]
    NoOciSecret(String),
    #[error("the Secret {secret} {problem}")]
    Malformed { secret: Key, problem: String },
    #[error("{entry} in secret {secret} is not a number")]
    NotANumber { secret: Key, entry: &'static str },
    #[error("no field {entry} found in secret {secret}")]
    NoCertificates { secret: Key, entry: &'static str },
}

/// The Secrets and shared settings that bear on one GitRepo.
#[derive(Default)]
pub struct Credentials {
    /// The one that `clientSecretName` names, or else the namespace's default.
    pub client: Option<Arc<Secret>>,
    /// The Helm Secret in force.
    pub helm: Option<Arc<Secret>>,
    pub hashes: SecretHashes,
    pub known_hosts: String,
    /// Empty outside Rancher.
    pub rancher_ca: Vec<u8>,
    /// The Secret that `ociRegistrySecret` names, or else the namespace's default. It is read only
    /// for the native builder, since a Job reads it itself.
    pub oci: Option<Arc<Secret>>,
    /// The ConfigMaps that must each list a key that signed the commit, by name.
    pub signers: Vec<(String, Option<Arc<ConfigMap>>)>,
    /// The one that commit statuses are posted with.
    pub commit_status: Option<Arc<Secret>>,
}

impl Credentials {
    /// Fails if the spec names a Helm Secret that does not exist.
    pub fn check_helm_secret(&self, spec: &GitRepoSpec) -> Result<(), BadSecret> {
        match (spec.helm_secret(), &self.helm) {
            (Some((field, name)), None) => Err(BadSecret::NoHelmSecret {
                field,
                name: name.to_owned(),
            }),
            _ => Ok(()),
        }
    }

    /// Advice to add to a Job's failure if a user name or password ends in a newline, which the Job
    /// sends as part of it.
    pub fn line_break_advice(&self) -> Option<String> {
        let secrets = [&self.client, &self.helm].into_iter().flatten();
        let mut entries = secrets.flat_map(|secret| [(secret, "username"), (secret, "password")]);
        let (secret, entry) = entries
            .find(|(secret, entry)| text(secret, entry).is_some_and(|text| text.ends_with('\n')))?;
        Some(format!(
            "the {entry} in the Secret {} ends in a newline, which a Job sends as part of it",
            Key::of(&**secret)
        ))
    }

    /// A fingerprint of the inputs that do not affect the Bundles, but whose change may cure a
    /// failed fetch.
    pub fn fingerprint(&self) -> u64 {
        let secrets = [&self.client, &self.oci]
            .map(|secret| secret.as_deref().map(operator_core::secrets::content_hash));
        fingerprint((secrets, &self.known_hosts, &self.rancher_ca))
    }
}

/// A Secret's entry, if it has that key.
pub fn text(secret: &Secret, entry: &str) -> Option<String> {
    let bytes = &secret.data.as_ref()?.get(entry)?.0;
    Some(decode(bytes))
}

/// A file's text. Windows PowerShell writes UTF-16.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Whether a Secret's entry says true. One made from a file often ends in a newline.
pub fn is_on(secret: &Secret, entry: &str) -> bool {
    text(secret, entry).is_some_and(|value| flags::boolean(value.trim()).unwrap_or(false))
}
