//! The entry point: one lookup or fetch, from choosing a transport to its deadline.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use build_pool::{Scratch, Ticket};
use tracing::{Instrument, Span, field, info_span};
use url::Url;

use crate::checkout::Trees;
use crate::credential::Password;
use crate::error::quote;
use crate::github_app::Tokens;
use crate::location::Location;
use crate::net::{Dialer, HttpClient, HttpClients};
use crate::protocol::{Conversation, Fetch, ListRefs, Received, Request};
use crate::status::{CommitStatus, StatusApi};
use crate::transport::{CapabilityCache, Daemon, KnownCapabilities, SmartHttp, Ssh};
use crate::{Credential, Error, ProxySettings, Ref, Refs, Remote, RemoteId, WebClient};

/// The deadline for one pack. A download that goes silent is abandoned much sooner.
const FETCH_TIME: Duration = Duration::from_mins(15);

/// Looks up refs and fetches commits on any number of remotes.
///
/// Keep one for the life of the process: it holds idle HTTP connections, servers' capabilities and
/// GitHub App tokens. Clones share them.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    dialer: Arc<Dialer>,
    http_clients: Arc<HttpClients>,
    capabilities: CapabilityCache,
    tokens: Tokens,
    trees: Trees,
    id: u64,
}

impl Client {
    /// Reads the system's CA certificates. Fails if a proxy setting is malformed.
    pub fn new(proxy: &ProxySettings) -> Result<Self, Error> {
        Dialer::new(proxy).map(Self::with_dialer)
    }

    /// A client for untrusted addresses, such as the chart URLs in a repository.
    ///
    /// `objection` is asked about each of a server's addresses before connecting. If it says what
    /// is wrong with one, such as "a private address", the result is [`Error::ForbiddenAddress`],
    /// as it always is for [a metadata service](crate::ip::is_forbidden).
    ///
    /// A proxy resolves names itself. So behind a proxy, the check covers only the addresses that
    /// this process can resolve too.
    pub fn guarded(
        proxy: &ProxySettings,
        objection: impl Fn(SocketAddr) -> Option<&'static str> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Ok(Self::with_dialer(
            Dialer::new(proxy)?.with_rule(Box::new(objection)),
        ))
    }

    /// A client for plain requests, with the same connections and rule.
    pub fn web(&self) -> WebClient {
        WebClient(Arc::clone(&self.0.http_clients))
    }

    fn with_dialer(dialer: Dialer) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let dialer = Arc::new(dialer);
        Self(Arc::new(Shared {
            http_clients: Arc::new(HttpClients::new(Arc::clone(&dialer))),
            dialer,
            capabilities: CapabilityCache::default(),
            tokens: Tokens::default(),
            trees: Trees::default(),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        }))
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
        self.ask(remote, ListRefs(wanted), timeout, span).await
    }

    /// Sets a commit's status on its host, in one request that follows no redirect.
    pub async fn post_status(
        &self,
        api: &StatusApi,
        status: &CommitStatus<'_>,
    ) -> Result<(), Error> {
        let http = self.0.http_clients.get(&api.trust, api.id())?;
        api.post(&http, &self.0.tokens, status).await
    }

    /// The key of a remote's folder on disk. It includes this client's id, because another client's
    /// rule may forbid the address that this one fetched from.
    pub(crate) fn cache_key(&self, remote: RemoteId) -> Vec<u8> {
        [&self.0.id.to_le_bytes(), remote.as_bytes()].concat()
    }

    pub(crate) fn forget_capabilities(&self, remote: RemoteId) {
        self.0.capabilities.take(remote);
    }

    pub(crate) fn trees(&self) -> &Trees {
        &self.0.trees
    }

    /// Waits for a download slot, and downloads one pack.
    pub(crate) async fn fetch(
        &self,
        remote: &Remote,
        request: Request<'_>,
        ticket: &Ticket,
    ) -> Result<(Arc<Scratch>, Received), Error> {
        let host = remote.location.endpoint().to_string();
        let download = |pack: Arc<Scratch>| async move {
            let span = info_span!(
                "git.fetch",
                otel.kind = "client",
                otel.status_code = field::Empty,
                "error.type" = field::Empty,
                vcs.repository.url.full = %remote,
                "vcs.ref.head.revision" = request.revision,
            );
            let fetch = Fetch {
                request,
                pack: &pack,
            };
            self.ask(remote, fetch, FETCH_TIME, span).await
        };
        match ticket.transfer(&host, download).await {
            Ok((pack, received)) => Ok((pack, received?)),
            Err(error) => Err(Error::of_transfer(host, error)),
        }
    }

    async fn ask<C: Conversation>(
        &self,
        remote: &Remote,
        conversation: C,
        timeout: Duration,
        span: Span,
    ) -> Result<C::Output, Error> {
        // Boxed, because SSH's state would make every caller's future large.
        let exchange = Box::pin(self.connect(remote, conversation)).instrument(span.clone());
        let result = tokio::time::timeout(timeout, exchange)
            .await
            .unwrap_or_else(|_| {
                let host = remote.location.endpoint().to_string();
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

    async fn connect<C: Conversation>(
        &self,
        remote: &Remote,
        conversation: C,
    ) -> Result<C::Output, Error> {
        remote.credential.check_size()?;
        let dialer = &self.0.dialer;
        match &remote.location {
            Location::Http { url, password } => {
                self.connect_by_credential(remote, url, password.as_ref(), conversation)
                    .await
            }
            Location::Ssh(address) => {
                let Credential::SshKey(key) = &remote.credential else {
                    return Err(Error::SshKeyRequired {
                        url: remote.to_string(),
                    });
                };
                let transport = Ssh::open(dialer, address, key, &remote.host_keys).await?;
                conversation.hold(transport).await
            }
            Location::Daemon { endpoint, path } => {
                conversation
                    .hold(Daemon::open(dialer, endpoint, path).await?)
                    .await
            }
        }
    }

    async fn connect_by_credential<C: Conversation>(
        &self,
        remote: &Remote,
        url: &Url,
        password_in_url: Option<&Password>,
        conversation: C,
    ) -> Result<C::Output, Error> {
        let caller = match (&remote.credential, password_in_url) {
            (Credential::Anonymous, Some(password)) => password.fingerprint(),
            (credential, _) => credential.fingerprint(),
        };
        let http = self.0.http_clients.get(&remote.trust, caller)?;
        let converse = |password| self.converse(&http, remote.id(), url, password, conversation);
        match &remote.credential {
            Credential::Anonymous => converse(password_in_url).await,
            Credential::Basic(password) => converse(Some(password)).await,
            Credential::SshKey(_) => Err(Error::InvalidCredential(
                "an SSH key cannot be used with an HTTP(S) URL".into(),
            )),
            Credential::GitHubApp(app) => {
                let installation = self.0.tokens.installation(app, url, &remote.trust)?;
                let token = installation.token(&http).await?;
                let result = self
                    .converse(&http, remote.id(), url, Some(&token), conversation)
                    .await;
                if let Err(Error::AuthenticationFailed { .. }) = result {
                    installation.forget(&token).await;
                }
                result
            }
        }
    }

    /// Runs a conversation over HTTP. It skips the request for the server's capabilities if they
    /// are cached, and retries with that request if the server then fails the command.
    async fn converse<C: Conversation>(
        &self,
        http: &HttpClient,
        remote: RemoteId,
        url: &Url,
        password: Option<&Password>,
        conversation: C,
    ) -> Result<C::Output, Error> {
        let mut advertisement = self.0.capabilities.take(remote);
        loop {
            let was_remembered = advertisement.is_some();
            match over_http(http, url, password, &mut advertisement, conversation).await {
                Err(error) if was_remembered && may_need_an_advertisement(&error) => {
                    advertisement = None;
                }
                result => {
                    if let Some(advertisement) = advertisement.filter(|_| result.is_ok()) {
                        self.0.capabilities.keep(remote, advertisement);
                    }
                    return result;
                }
            }
        }
    }
}

/// Whether the error could come from relying on cached capabilities, because the repository has
/// moved or the server has changed.
fn may_need_an_advertisement(error: &Error) -> bool {
    matches!(
        error,
        Error::AccessDenied { .. }
            | Error::AuthenticationFailed { .. }
            | Error::AuthenticationRequired { .. }
            | Error::ConnectionLost { .. }
            | Error::HttpStatus { .. }
            | Error::Protocol { .. }
            | Error::Refused { .. }
            | Error::RepositoryNotFound { .. }
    )
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

async fn over_http<C: Conversation>(
    http: &HttpClient,
    url: &Url,
    password: Option<&Password>,
    advertisement: &mut Option<KnownCapabilities>,
    conversation: C,
) -> Result<C::Output, Error> {
    let transport = SmartHttp::open(http, url, password, advertisement).await?;
    conversation
        .hold(transport)
        .await
        .map_err(|error| match password {
            Some(password) => rewrite_refusal(error, |message| password.hide_in(message)),
            None => error,
        })
}

/// Applies `rewrite` to the message of `Error::Refused`, the only error that quotes the server.
fn rewrite_refusal(error: Error, rewrite: impl FnOnce(&str) -> String) -> Error {
    match error {
        Error::Refused { host, message } => Error::Refused {
            host,
            message: rewrite(&message),
        },
        other => other,
    }
}
