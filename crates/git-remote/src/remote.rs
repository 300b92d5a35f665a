//! A repository, with all that is needed to reach it.

use std::fmt;
use std::sync::Arc;

use crate::credential::Password;
use crate::fingerprint::Fingerprint;
use crate::location::Location;
use crate::net::Trust;
use crate::{Address, Credential, Error};

/// A repository's URL, its credential, and the settings for verifying its server.
///
/// It displays as its URL, less any password or token.
#[derive(Clone)]
pub struct Remote {
    /// As written, without a login.
    pub(crate) address: String,
    pub(crate) location: Location,
    pub(crate) credential: Credential,
    pub(crate) trust: Trust,
    pub(crate) host_keys: HostKeys,
}

/// Which keys an SSH server may present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostKeys {
    /// Those that this text, in the format of OpenSSH's `known_hosts`, allows for the host.
    Strict(String),
    /// Any key, so anyone on the network path can pose as the server.
    InsecureAcceptAny,
}

/// Identifies the remotes that may share a lookup: those with the same URL, credential and settings
/// for verifying the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RemoteId(Fingerprint);

impl RemoteId {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Remote {
    /// Takes an `https://`, `http://`, `ssh://` or `git://` URL, or `[user@]host:path`.
    ///
    /// The remote starts out anonymous, trusting the system's CAs and no SSH host key.
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::at(&Address::parse(url)?)
    }

    /// The same as [`Self::new`], for an address that is parsed already.
    pub fn at(address: &Address) -> Result<Self, Error> {
        Ok(Self {
            address: address.without_login(),
            location: Location::of(address)?,
            credential: Credential::Anonymous,
            trust: Trust::default(),
            host_keys: HostKeys::Strict(String::new()),
        })
    }

    /// Sets the credential, which wins over a user and password in the URL.
    #[must_use]
    pub fn with_credential(mut self, credential: Credential) -> Self {
        self.credential = credential;
        self
    }

    /// Trusts these PEM certificates as well as the system's. An empty bundle adds none.
    #[must_use]
    pub fn with_ca_bundle(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.trust.ca_bundle = Arc::from(pem.into());
        self
    }

    /// Accepts any TLS certificate, so anyone on the network path can pose as the server.
    #[must_use]
    pub fn with_insecure_skip_tls_verify(mut self, skip: bool) -> Self {
        self.trust.skip_verify = skip;
        self
    }

    /// Sets which keys an SSH server may present.
    #[must_use]
    pub fn with_host_keys(mut self, host_keys: HostKeys) -> Self {
        self.host_keys = host_keys;
        self
    }

    /// Whether the URL is an SSH one, to which host keys matter and CAs do not.
    pub fn is_ssh(&self) -> bool {
        matches!(self.location, Location::Ssh(_))
    }

    /// `text` without the password in the URL, or the one in the credential.
    pub fn hide_in(&self, text: &str) -> String {
        let text = self.credential.hide_in(text);
        match &self.location {
            Location::Http {
                password: Some(password),
                ..
            } => password.hide_in(&text),
            _ => text,
        }
    }

    /// The key under which to share lookups. Settings that the URL's transport ignores are left
    /// out. Each call computes a hash, so keep the result.
    pub fn id(&self) -> RemoteId {
        let transport = match (&self.location, &self.host_keys) {
            (Location::Http { password, .. }, _) => {
                let password = password.as_ref().map(Password::fingerprint);
                Fingerprint::of(&[
                    self.trust.fingerprint().as_bytes(),
                    password.as_ref().map_or(&[], Fingerprint::as_bytes),
                ])
            }
            (Location::Ssh(ssh), host_keys) => {
                let known_hosts = match host_keys {
                    HostKeys::Strict(text) => Some(text.as_bytes()),
                    HostKeys::InsecureAcceptAny => None,
                };
                // Hash the user and the path separately too. They can contain the URL's separators,
                // so two remotes could display as the same URL.
                Fingerprint::of(&[
                    ssh.user.as_bytes(),
                    ssh.path.as_bytes(),
                    &[u8::from(known_hosts.is_some())],
                    known_hosts.unwrap_or_default(),
                ])
            }
            (Location::Daemon { .. }, _) => Fingerprint::of(&[]),
        };
        RemoteId(Fingerprint::of(&[
            self.location.to_string().as_bytes(),
            self.credential.fingerprint().as_bytes(),
            transport.as_bytes(),
        ]))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({self})")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn https() -> Remote {
        Remote::new("https://example.com/r").unwrap()
    }

    fn ssh() -> Remote {
        Remote::new("git@example.com:r").unwrap()
    }

    #[test]
    fn any_difference_that_matters_gives_another_id() {
        let urls = [
            "https://example.com/r",
            "https://example.com/R",
            "https://example.com/r.git",
            "https://example.com:8443/r",
            "http://example.com/r",
            "https://a@example.com/r",
            "https://a:b@example.com/r",
            "https://a:c@example.com/r",
            "git@example.com:r",
            "git@example.com:/r",
            "git@example.com:2222:r",
            "me@example.com:r",
            "git://example.com/r",
        ];
        let mut remotes: Vec<Remote> = urls.iter().map(|url| Remote::new(url).unwrap()).collect();
        remotes.extend([
            https().with_credential(Credential::basic("ab", "c")),
            https().with_credential(Credential::basic("a", "bc")),
            https().with_credential(Credential::basic("a", "bd")),
            https().with_credential(Credential::github_app("1", "2", "key")),
            https().with_credential(Credential::github_app("1", "2", "other key")),
            https().with_credential(Credential::github_app("1", "3", "key")),
            https().with_credential(Credential::github_app("4", "2", "key")),
            https().with_ca_bundle("one"),
            https().with_ca_bundle("two"),
            https().with_insecure_skip_tls_verify(true),
            ssh().with_credential(Credential::ssh_key("one")),
            ssh().with_credential(Credential::ssh_key("two")),
            ssh().with_host_keys(HostKeys::Strict("one".into())),
            ssh().with_host_keys(HostKeys::Strict("two".into())),
            ssh().with_host_keys(HostKeys::InsecureAcceptAny),
        ]);
        let ids: HashSet<RemoteId> = remotes.iter().map(Remote::id).collect();
        assert_eq!(ids.len(), remotes.len());
    }

    #[test]
    fn spelling_and_unused_settings_do_not_change_the_id() {
        assert_eq!(
            Remote::new("https://EXAMPLE.com:443/r/").unwrap().id(),
            https().id()
        );
        assert_eq!(
            https().with_host_keys(HostKeys::InsecureAcceptAny).id(),
            https().id()
        );
        assert_eq!(ssh().with_ca_bundle("unused").id(), ssh().id());
    }

    #[test]
    fn neither_a_remote_nor_its_id_prints_anything_secret() {
        let remote = Remote::new("https://me:s3cret@example.com/r").unwrap();
        assert_eq!(format!("{remote:?}"), "Remote(https://example.com/r)");
        assert_eq!(format!("{:?}", remote.id()), "RemoteId(..)");
    }
}
