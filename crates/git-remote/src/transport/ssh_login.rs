//! An SSH connection in which both sides have proved who they are.

use std::sync::Arc;

use russh::client::{self, Config, Handle, Handler};
use russh::keys::{
    HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate, decode_secret_key,
};
use russh::{Disconnect, Preferred};
use secrecy::ExposeSecret;
use tokio_util::task::AbortOnDropHandle;

use crate::error::root_cause;
use crate::known_hosts::KnownHost;
use crate::location::SshAddress;
use crate::net::{Dialer, Endpoint};
use crate::{Error, HostKeys, SshKey};

const RELAY_BYTES: usize = 32 * 1024;

pub(super) struct Login {
    pub(super) session: Handle<HostCheck>,
    /// russh runs the session in a task that outlives its handle during a key exchange. So the
    /// socket stays with this relay, whose end also ends that task.
    relay: AbortOnDropHandle<()>,
}

impl Login {
    pub(super) async fn open(
        dialer: &Dialer,
        address: &SshAddress,
        key: &SshKey,
        host_keys: &HostKeys,
    ) -> Result<Self, Error> {
        let server = &address.endpoint;
        let key = parse_key(key)?;
        let known = match host_keys {
            HostKeys::Strict(known_hosts) => Some(KnownHost::find(known_hosts, server)?),
            HostKeys::InsecureAcceptAny => None,
        };
        let config = Config {
            preferred: known.as_ref().map_or(Preferred::DEFAULT, algorithms_for),
            ..Config::default()
        };

        let mut socket = dialer.open(server).await?;
        let (ours, mut relayed) = tokio::io::duplex(RELAY_BYTES);
        let relay = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut socket, &mut relayed)
                .await
                .ok();
        }));
        let mut session = client::connect_stream(Arc::new(config), ours, HostCheck(known))
            .await
            .map_err(|error| match error {
                HandshakeError::HostKey(error) => error,
                HandshakeError::Ssh(error) => failure(server, &error),
            })?;

        match authenticate(&mut session, &address.user, key).await {
            Ok(true) => Ok(Self { session, relay }),
            Ok(false) if !session.is_closed() => Err(Error::AuthenticationFailed {
                host: server.to_string(),
                what: "SSH key",
            }),
            Ok(false) => Err(failure(server, &russh::Error::HUP)),
            Err(error) => Err(failure(server, &error)),
        }
    }

    pub(super) async fn close(self) {
        if self
            .session
            .disconnect(Disconnect::ByApplication, "", "")
            .await
            .is_ok()
        {
            self.relay.await.ok();
        }
    }
}

fn parse_key(key: &SshKey) -> Result<PrivateKey, Error> {
    let text = key.0.expose_secret().trim_start_matches('\u{feff}').trim();
    decode_secret_key(text, None).map_err(|error| {
        let is_encrypted =
            matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED");
        let detail = if is_encrypted {
            "the SSH private key has a passphrase; use one without"
        } else {
            "the SSH private key is not an Ed25519, ECDSA or RSA key in OpenSSH's format or PEM"
        };
        Error::InvalidCredential(detail.into())
    })
}

/// Asks first for the kinds of host key that `known` can vouch for.
fn algorithms_for(known: &KnownHost) -> Preferred {
    let mut preferred = Preferred::DEFAULT;
    preferred
        .key
        .to_mut()
        .sort_by_key(|algorithm| !known.has_key_for(algorithm));
    if known.has_authority() {
        preferred.host_key_certificates = preferred.key.clone();
    }
    preferred
}

async fn authenticate(
    session: &mut Handle<HostCheck>,
    user: &str,
    key: PrivateKey,
) -> Result<bool, russh::Error> {
    let hashes = if key.algorithm().is_rsa() {
        match session.best_supported_rsa_hash().await? {
            Some(hash) => vec![hash],
            // The server has not said. Only an old one needs SHA-1, which is `None`.
            None => vec![Some(HashAlg::Sha256), None],
        }
    } else {
        vec![None]
    };
    let key = Arc::new(key);
    for hash in hashes {
        let key = PrivateKeyWithHashAlg::new(Arc::clone(&key), hash);
        if session.authenticate_publickey(user, key).await?.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn failure(server: &Endpoint, error: &russh::Error) -> Error {
    use russh::Error::{Disconnect, HUP, IO, RecvError, SendError};

    let host = server.to_string();
    match error {
        Disconnect | HUP | IO(_) | RecvError | SendError => Error::ConnectionLost {
            host,
            detail: "the SSH session ended early".into(),
        },
        _ => Error::Protocol {
            host,
            detail: format!("SSH failed: {}", root_cause(error)),
        },
    }
}

/// Judges the server's key. `None` accepts any.
pub(super) struct HostCheck(Option<KnownHost>);

#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error(transparent)]
    HostKey(#[from] Error),
    #[error(transparent)]
    Ssh(#[from] russh::Error),
}

impl Handler for HostCheck {
    type Error = HandshakeError;

    async fn check_server_key(
        &mut self,
        presented: &PublicKeyOrCertificate,
    ) -> Result<bool, HandshakeError> {
        if let Some(known) = &self.0 {
            match presented {
                PublicKeyOrCertificate::PublicKey { key, .. } => known.check_key(key.key_data())?,
                PublicKeyOrCertificate::Certificate(certificate) => {
                    known.check_certificate(certificate)?;
                }
            }
        }
        Ok(true)
    }
}
