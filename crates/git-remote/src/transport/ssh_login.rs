//! An SSH connection in which both sides have proved who they are.

use std::sync::Arc;

use russh::client::{self, Handle, Handler};
use russh::keys::{
    HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate, decode_secret_key,
};
use russh::{AlgorithmKind, Disconnect};
use secrecy::ExposeSecret;

use super::own_thread::OwnThread;
use super::ssh_algorithms;
use crate::error::{quote, root_cause};
use crate::known_hosts::KnownHost;
use crate::location::SshAddress;
use crate::net::{Dialer, Endpoint};
use crate::{Error, HostKeys, SshKey, pem};

pub(super) struct Login {
    pub(super) session: Handle<HostCheck>,
    /// The thread that runs russh's session task, since a key exchange can take a second of CPU.
    /// Dropping the thread also ends that task, which dropping its handle does not.
    _thread: OwnThread,
}

impl Login {
    pub(super) async fn open(
        dialer: &Dialer,
        address: &SshAddress,
        key: &SshKey,
        host_keys: &HostKeys,
    ) -> Result<Self, Error> {
        let (server, user, key) = (address.endpoint.clone(), address.user.clone(), key.clone());
        let no_thread = |error: std::io::Error| Error::Unreachable {
            host: address.endpoint.to_string(),
            detail: format!("no thread for an SSH session: {error}"),
        };
        let thread = OwnThread::start().await.map_err(no_thread)?;
        let key = thread.run(async move { parse_key(&key) });
        let key = key.await.map_err(no_thread)??;
        let known = match host_keys {
            HostKeys::Strict(known_hosts) => Some(KnownHost::find(known_hosts, &server)?),
            HostKeys::InsecureAcceptAny => None,
        };
        let config = Arc::new(ssh_algorithms::config(known.as_ref()));
        let socket = dialer.open(&server).await?;
        let session = thread.run(async move {
            let mut session = client::connect_stream(config, socket, HostCheck(known))
                .await
                .map_err(|error| match error {
                    HandshakeError::HostKey(error) => error,
                    HandshakeError::Ssh(error) => failure(&server, &error),
                })?;
            match authenticate(&mut session, &user, key).await {
                Ok(true) => Ok(session),
                Ok(false) if !session.is_closed() => Err(Error::AuthenticationFailed {
                    host: server.to_string(),
                    what: "SSH key",
                }),
                Ok(false) => Err(failure(&server, &russh::Error::HUP)),
                Err(error) => Err(failure(&server, &error)),
            }
        });
        Ok(Self {
            session: session.await.map_err(no_thread)??,
            _thread: thread,
        })
    }

    pub(super) async fn close(self) {
        let goodbye = self.session.disconnect(Disconnect::ByApplication, "", "");
        if goodbye.await.is_ok() {
            self.session.await.ok();
        }
    }
}

fn parse_key(key: &SshKey) -> Result<PrivateKey, Error> {
    let text = pem::tidy(key.0.expose_secret().as_bytes());
    decode_secret_key(&text, None).map_err(|error| {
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

async fn authenticate(
    session: &mut Handle<HostCheck>,
    user: &str,
    key: PrivateKey,
) -> Result<bool, russh::Error> {
    let hashes = if key.algorithm().is_rsa() {
        match session.best_supported_rsa_hash().await? {
            Some(hash) => vec![hash],
            // The server has not said which RSA hashes it accepts. Try SHA-256, and then SHA-1
            // (`None`) for old servers.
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
        russh::Error::NoCommonAlgo { kind, theirs, .. } => {
            let kind = match kind {
                AlgorithmKind::Kex => "key exchange",
                AlgorithmKind::Key => "host key algorithm",
                AlgorithmKind::Cipher => "cipher",
                AlgorithmKind::Compression => "compression",
                AlgorithmKind::Mac => "MAC",
            };
            let theirs = quote(&theirs.join(", "));
            let detail = format!("it offers no SSH {kind} that is supported here, only {theirs}");
            Error::Protocol { host, detail }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// This is a unit test because no current OpenSSH server can be made to offer DSA.
    #[test]
    fn a_dsa_host_key_is_named() {
        let (kind, ours, theirs) = (AlgorithmKind::Key, Vec::new(), vec!["ssh-dss".into()]);
        let error = failure(
            &Endpoint::new("git.test", 22),
            &russh::Error::NoCommonAlgo { kind, ours, theirs },
        );
        let expected = "no SSH host key algorithm that is supported here, only ssh-dss";
        assert!(error.to_string().ends_with(expected), "{error}");
    }
}
