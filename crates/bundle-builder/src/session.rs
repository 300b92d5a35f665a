//! Requests to one chart source: its credential, redirects, and limits on size and time.

use std::io;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use build_pool::{Lane, Scratch, Ticket, TransferError};
use fleet_bundle::VersionRange;
use git_remote::{Address, Body, Payload, keeps_credential};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::{Body as _, Incoming};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::cache::Key;
use crate::error::printable;
use crate::limits::REQUEST_TIME;
use crate::shared::Shared;
use crate::{DownloadError, HelmAccess, access};

const NOT_HTTP: DownloadError =
    DownloadError::BadAddress("it leads to something other than HTTP or HTTPS");
const MAX_REDIRECTS: usize = 10;

pub(crate) struct Session<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) ticket: &'a Ticket,
    pub(crate) access: &'a HelmAccess,
    /// The source, without a user or password.
    pub(crate) url: Url,
    pub(crate) credential: Option<HeaderValue>,
    /// The source's address, if the tenant's rules let it be a private one. Other paths on the same
    /// server, such as a registry's API, are then allowed too.
    allowed_source: Option<Address>,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Payload,
    /// The size limit for the answer's body, in bytes.
    pub(crate) limit: usize,
    /// Store the body as it arrives, ignoring its `Content-Encoding`.
    pub(crate) is_raw: bool,
}

impl Request {
    pub(crate) fn get(url: &Url, limit: usize) -> Self {
        Self {
            method: Method::GET,
            url: url.clone(),
            headers: HeaderMap::new(),
            body: "".into(),
            limit,
            is_raw: false,
        }
    }

    /// A GET that accepts gzip, for text such as an index.
    pub(crate) fn get_text(url: &Url, limit: usize) -> Self {
        let mut request = Self::get(url, limit);
        request
            .headers
            .insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        request
    }
}

/// An answer that is not a redirect. Only a 200 has a body.
pub(crate) struct Answer {
    pub(crate) url: Url,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: Arc<Scratch>,
    /// A redirect led to a server that was not given the login.
    was_login_withheld: bool,
}

impl Answer {
    pub(crate) fn into_body(self) -> Result<Arc<Scratch>, DownloadError> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let (url, status) = (printable(self.url.as_str()), self.status);
        Err(match status {
            StatusCode::UNAUTHORIZED if self.was_login_withheld => {
                DownloadError::LoginWithheld { url }
            }
            _ => DownloadError::Status { url, status },
        })
    }

    /// Whether decoding turned a `.tgz` into a plain tar archive. Some servers send a `.tgz` with
    /// `Content-Encoding: gzip`, and it must then be downloaded again without decoding.
    fn is_unpacked_archive(&self) -> bool {
        let is_tar = self.body.size() > 262
            && self
                .body
                .read(257..262)
                .is_ok_and(|magic| magic == b"ustar");
        let extension = self.url.path().rsplit('.').next();
        is_tar && self.headers.contains_key(CONTENT_ENCODING) && extension != Some("tar")
    }
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        ticket: &'a Ticket,
        access: &'a HelmAccess,
        source: &str,
    ) -> Result<Self, DownloadError> {
        // Check the scheme first, because the error from `Address::parse` would suggest Git's
        // schemes.
        if Url::parse(source).is_ok_and(|url| !matches!(url.scheme(), "http" | "https" | "oci")) {
            return Err(NOT_HTTP);
        }
        let address = Address::parse(source)?;
        let mut url = address.url().cloned().ok_or(NOT_HTTP)?;
        let credential = if address.login().is_some() {
            take_login(&mut url)
        } else if access
            .covers(&address)
            .map_err(|_| DownloadError::BadRegex)?
        {
            access.credential.clone()
        } else {
            None
        };
        Ok(Self {
            shared,
            ticket,
            access,
            url,
            credential,
            allowed_source: access.may_be_private(&address).then_some(address),
        })
    }

    /// A session for a URL that this source links to. It inherits the credential only if the URL is
    /// on the same server.
    pub(crate) fn linked(&self, url: &Url) -> Result<Self, DownloadError> {
        let mut session = Self::new(self.shared, self.ticket, self.access, url.as_str())?;
        if session.credential.is_none() && keeps_credential(&self.url, url) {
            session.credential.clone_from(&self.credential);
        }
        session.allowed_source = session
            .allowed_source
            .or_else(|| self.allowed_source.clone());
        Ok(session)
    }

    /// The cache key of `item` from this source, for this credential, these TLS settings and this
    /// tenant's rules only.
    pub(crate) fn key(&self, item: &str) -> Key {
        Key::of(&[
            self.credential.as_ref().map_or(&[], HeaderValue::as_bytes),
            &self.access.ca_bundle,
            &[
                u8::from(self.access.insecure_skip_tls_verify),
                u8::from(self.access.plain_http),
            ],
            self.access.tenant_rules().as_bytes(),
            self.url.as_str().as_bytes(),
            item.as_bytes(),
        ])
    }

    /// Sends a request and follows redirects. `authorization` goes only to the first server, unless
    /// a later one answers 401 and `helmRepoURLRegex` matches that server. It is never passed from
    /// HTTPS to plain HTTP.
    pub(crate) async fn send(
        &self,
        mut request: Request,
        authorization: Option<&HeaderValue>,
    ) -> Result<Answer, DownloadError> {
        let mut answer = self.transfer(request.clone(), authorization).await?;
        if answer.was_login_withheld
            && answer.status == StatusCode::UNAUTHORIZED
            && (answer.url.scheme() == "https" || request.url.scheme() == "http")
            && authorization == self.access.credential.as_ref()
            && Address::parse(answer.url.as_str())
                .is_ok_and(|to| self.access.covers(&to) == Ok(true))
        {
            request.url = answer.url;
            answer = self.transfer(request.clone(), authorization).await?;
        }
        if answer.is_unpacked_archive() {
            request.is_raw = true;
            answer = self.transfer(request, authorization).await?;
        }
        Ok(answer)
    }

    async fn transfer(
        &self,
        mut request: Request,
        authorization: Option<&HeaderValue>,
    ) -> Result<Answer, DownloadError> {
        let login = authorization.map(|value| (AUTHORIZATION, value.clone()));
        request.headers.extend(login);
        let timeout = |after| DownloadError::Timeout {
            url: printable(request.url.as_str()),
            after,
        };
        let exchange =
            |body| tokio::time::timeout(REQUEST_TIME, Box::pin(self.follow(request.clone(), body)));
        let host = &request.url[Position::BeforeHost..Position::AfterPort];
        match self.ticket.transfer(host, exchange).await {
            Ok((_, answer)) => answer.map_err(|_| timeout(REQUEST_TIME))?,
            Err(TransferError::Silence(after)) => Err(timeout(after)),
            Err(TransferError::Disk(cause)) => Err(cause.into()),
        }
    }

    async fn follow(
        &self,
        mut request: Request,
        file: Arc<Scratch>,
    ) -> Result<Answer, DownloadError> {
        let mut was_login_withheld = false;
        for _ in 0..=MAX_REDIRECTS {
            let (head, body) = self.send_once(&request).await?.into_parts();
            let url = request.url.clone();
            let location = head
                .headers
                .get(LOCATION)
                .filter(|_| head.status.is_redirection());
            let Some(location) = location else {
                if head.status == StatusCode::OK {
                    receive(
                        &request,
                        http::Response::from_parts(head.clone(), body),
                        &file,
                    )
                    .await?;
                }
                return Ok(Answer {
                    url,
                    status: head.status,
                    headers: head.headers,
                    body: file,
                    was_login_withheld,
                });
            };
            let next = location
                .to_str()
                .ok()
                .and_then(|location| url.join(location).ok());
            let mut next = next
                .ok_or_else(|| DownloadError::bad_answer(&url, "redirects to a malformed URL"))?;
            if !keeps_credential(&url, &next) {
                was_login_withheld |= request.headers.remove(AUTHORIZATION).is_some();
            }
            request
                .headers
                .extend(take_login(&mut next).map(|login| (AUTHORIZATION, login)));
            request.url = next;
        }
        Err(DownloadError::bad_answer(
            &request.url,
            "redirects too many times",
        ))
    }

    async fn send_once(
        &self,
        request: &Request,
    ) -> Result<http::Response<Incoming>, DownloadError> {
        let Request {
            method,
            url,
            headers,
            body,
            ..
        } = request.clone();
        if !matches!(url.scheme(), "http" | "https") {
            return Err(NOT_HTTP);
        }
        self.shared.api_servers.check_name(&url)?;
        let trust = (
            &*self.access.ca_bundle,
            self.access.insecure_skip_tls_verify,
        );
        let credential = self
            .credential
            .as_ref()
            .map_or(&[][..], HeaderValue::as_bytes);
        let web = self.shared.client(self.may_be_private(&url))?.web();
        Ok(web
            .send((method, &url, headers, body), trust, credential)
            .await?)
    }

    /// A file's SHA-256 in hex.
    pub(crate) async fn sha256(&self, file: &Arc<Scratch>) -> io::Result<String> {
        let file = Payload::File(Arc::clone(file), 0..file.size());
        self.ticket.compute(Lane::Small, |_| sha256(file)).await
    }

    /// The cached chart with this SHA-256, unless its file has been lost or damaged.
    pub(crate) async fn cached_chart(&self, digest: &str) -> Option<Arc<Scratch>> {
        let file = self.shared.charts.get(&self.key(digest))?;
        (self.sha256(&file).await.ok()? == digest).then_some(file)
    }

    /// Caches a chart if its SHA-256 is `digest`. Returns whether the digest matched.
    pub(crate) async fn keep_chart(&self, digest: &str, file: &Arc<Scratch>) -> io::Result<bool> {
        let is_it = self.sha256(file).await? == digest;
        if is_it {
            let cache = &self.shared.charts;
            cache.insert(self.key(digest), Arc::clone(file), file.size());
        }
        Ok(is_it)
    }

    fn may_be_private(&self, url: &Url) -> bool {
        let Ok(address) = Address::parse(url.as_str()) else {
            return self.access.tenant.is_none();
        };
        let is_same_server = |source: &Address| {
            let port = source.url().and_then(Url::port);
            source.host() == address.host()
                && (port == url.port() || port == url.port_or_known_default())
        };
        self.allowed_source.as_ref().is_some_and(is_same_server)
            || self.access.may_be_private(&address)
    }
}

async fn receive(
    request: &Request,
    answer: http::Response<Incoming>,
    file: &Scratch,
) -> Result<(), DownloadError> {
    let (url, limit) = (&request.url, request.limit);
    let too_large = || DownloadError::TooLarge {
        url: printable(url.as_str()),
        limit,
    };
    if answer.body().size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut body = if request.is_raw {
        Body::raw(answer)
    } else {
        Body::decoded(answer).map_err(|problem| DownloadError::bad_answer(url, &problem))?
    };
    let broken = |cause| DownloadError::bad_answer(url, &format!("was cut short: {cause}"));
    while let Some(piece) = body.next().await.map_err(broken)? {
        if file.append(&piece)?.end > limit as u64 {
            return Err(too_large());
        }
    }
    Ok(())
}

/// Moves a URL's user and password into an `Authorization` header.
fn take_login(url: &mut Url) -> Option<HeaderValue> {
    let decode = |text| percent_decode_str(text).collect::<Vec<_>>();
    let login = access::basic(
        &decode(url.username()),
        &decode(url.password().unwrap_or_default()),
    );
    url.set_username("")
        .and(url.set_password(None))
        .ok()
        .and(login)
}

pub(crate) fn sha256(content: impl Into<Payload>) -> io::Result<String> {
    let mut hash = Context::new(&SHA256);
    for chunk in content.into() {
        hash.update(&chunk?);
    }
    Ok(hex::encode(hash.finish()))
}

pub(crate) fn range(version: &str) -> Result<VersionRange, DownloadError> {
    VersionRange::parse(version).ok_or_else(|| DownloadError::BadRange(version.to_owned()))
}
