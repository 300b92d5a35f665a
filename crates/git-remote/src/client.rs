//! The entry point: one lookup, from choosing a transport to its deadline.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tracing::{Instrument, field, info_span};
use url::Url;

use crate::address::Address;
use crate::credential::Password;
use crate::error::quote;
use crate::github_app::Tokens;
use crate::net::{Dialer, HttpClient, HttpClients};
use crate::transport::{Daemon, SmartHttp, Ssh};
use crate::{Credential, Error, ProxySettings, Ref, Refs, Remote, protocol};

/// Looks up refs on any number of remotes.
///
/// Keep one for the life of the process: it holds idle HTTP connections and GitHub App tokens.
/// Clones share them.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    dialer: Arc<Dialer>,
    http_clients: HttpClients,
    tokens: Tokens,
}

impl Client {
    /// Reads the system's CA certificates. Fails if a proxy setting is malformed.
    pub fn new(proxy: &ProxySettings) -> Result<Self, Error> {
        let dialer = Arc::new(Dialer::new(proxy)?);
        Ok(Self(Arc::new(Shared {
            http_clients: HttpClients::new(Arc::clone(&dialer)),
            dialer,
            tokens: Tokens::default(),
        })))
    }

    /// Finds all of `wanted` in one exchange. A ref that the remote lacks fails only its own
    /// [`Refs::commit`].
    ///
    /// `timeout` covers everything, from getting a token to the last byte.
    pub async fn list_refs(
        &self,
        remote: &Remote,
        wanted: &[Ref],
        timeout: Duration,
    ) -> Result<Refs, Error> {
        // To a server, asking for no ref in particular means asking for all of them.
        if wanted.is_empty() {
            return Ok(Refs::default());
        }
        let span = info_span!(
            "git.list_refs",
            otel.kind = "client",
            otel.status_code = field::Empty,
            "error.type" = field::Empty,
            vcs.repository.url.full = %remote,
            git.refs.wanted = wanted.len(),
            git.protocol.version = field::Empty,
        );
        // Boxed, because SSH's state would make every caller's future large.
        let listing = Box::pin(self.list(remote, wanted)).instrument(span.clone());
        let result = tokio::time::timeout(timeout, listing)
            .await
            .unwrap_or_else(|_| {
                let host = remote.address.endpoint().to_string();
                Err(Error::Timeout {
                    host,
                    after: timeout,
                })
            });
        result.map_err(|error| {
            span.record("otel.status_code", "error")
                .record("error.type", error.reason());
            rewrite_refusal(error, quote)
        })
    }

    async fn list(&self, remote: &Remote, wanted: &[Ref]) -> Result<Refs, Error> {
        remote.credential.check_size()?;
        let dialer = &self.0.dialer;
        match &remote.address {
            Address::Http { url, password } => {
                self.list_by_credential(remote, url, password.as_ref(), wanted)
                    .await
            }
            Address::Ssh(address) => {
                let Credential::SshKey(key) = &remote.credential else {
                    return Err(Error::SshKeyRequired {
                        url: remote.to_string(),
                    });
                };
                let transport = Ssh::open(dialer, address, key, &remote.host_keys).await?;
                protocol::list_refs(transport, wanted).await
            }
            Address::Daemon { endpoint, path } => {
                protocol::list_refs(Daemon::open(dialer, endpoint, path).await?, wanted).await
            }
        }
    }

    async fn list_by_credential(
        &self,
        remote: &Remote,
        url: &Url,
        password_in_url: Option<&Password>,
        wanted: &[Ref],
    ) -> Result<Refs, Error> {
        let http = self.0.http_clients.get(&remote.trust)?;
        match &remote.credential {
            Credential::Anonymous => list_over_http(&http, url, password_in_url, wanted).await,
            Credential::Basic(password) => list_over_http(&http, url, Some(password), wanted).await,
            Credential::SshKey(_) => Err(Error::InvalidCredential(
                "an SSH key cannot be used with an HTTP(S) URL".into(),
            )),
            Credential::GitHubApp(app) => {
                let installation = self.0.tokens.installation(app, url, &remote.trust)?;
                let token = installation.token(&http).await?;
                let result = list_over_http(&http, url, Some(&token), wanted).await;
                if let Err(Error::AuthenticationFailed { .. }) = result {
                    installation.forget(&token).await;
                }
                result
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

async fn list_over_http(
    http: &HttpClient,
    url: &Url,
    password: Option<&Password>,
    wanted: &[Ref],
) -> Result<Refs, Error> {
    let transport = SmartHttp::open(http, url, password).await?;
    protocol::list_refs(transport, wanted)
        .await
        .map_err(|error| match password {
            Some(password) => rewrite_refusal(error, |message| password.hide_in(message)),
            None => error,
        })
}

/// A refusal is the one error that carries the server's own words.
fn rewrite_refusal(error: Error, rewrite: impl FnOnce(&str) -> String) -> Error {
    match error {
        Error::Refused { host, message } => Error::Refused {
            host,
            message: rewrite(&message),
        },
        other => other,
    }
}
