//! Requests to one chart source: its credential, redirects, and limits on size and time.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use fleet_bundle::VersionRange;
use git_remote::Address;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use percent_encoding::percent_decode_str;
use tokio::sync::OwnedSemaphorePermit;
use url::Url;

use crate::cache::Key;
use crate::error::printable;
use crate::limits::LARGE_DOWNLOAD_BYTES;
use crate::shared::Shared;
use crate::{DownloadError, HelmAccess, access};

const NOT_HTTP: DownloadError =
    DownloadError::BadAddress("it leads to something other than HTTP or HTTPS");
const MAX_REDIRECTS: usize = 10;
const REQUEST_TIME: Duration = Duration::from_mins(2);

pub(crate) struct Session<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) access: &'a HelmAccess,
    /// The source, without a user or password.
    pub(crate) url: Url,
    pub(crate) credential: Option<HeaderValue>,
    /// A source that the tenant's patterns allow. Its server may be asked for other paths too,
    /// such as a registry's API.
    allowed_source: Option<Address>,
}

/// An answer that is not a redirect. Only a success has a body.
pub(crate) struct Answer {
    pub(crate) url: Url,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: Bytes,
    /// A large body's place among those in memory.
    pub(crate) permit: Option<OwnedSemaphorePermit>,
}

impl Answer {
    pub(crate) fn into_body(self) -> Result<Bytes, DownloadError> {
        match self.status {
            StatusCode::OK => Ok(self.body),
            status => Err(DownloadError::Status {
                url: printable(self.url.as_str()),
                status,
            }),
        }
    }
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        access: &'a HelmAccess,
        source: &str,
    ) -> Result<Self, DownloadError> {
        // The parser's own advice would name Git's schemes.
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
            access,
            url,
            credential,
            allowed_source: access.may_be_private(&address).then_some(address),
        })
    }

    /// A session for a URL that this source points to. The credential follows it to the same server.
    pub(crate) fn linked(&self, url: &Url) -> Result<Self, DownloadError> {
        let mut session = Self::new(self.shared, self.access, url.as_str())?;
        if session.credential.is_none() && url.origin() == self.url.origin() {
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
        Key::new(&[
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

    /// Follows redirects. `authorization` stays with the first server.
    pub(crate) async fn get(
        &self,
        url: &Url,
        authorization: Option<&HeaderValue>,
        mut headers: HeaderMap,
        limit: usize,
    ) -> Result<Answer, DownloadError> {
        headers.extend(authorization.map(|value| (AUTHORIZATION, value.clone())));
        let exchange = tokio::time::timeout(
            REQUEST_TIME,
            Box::pin(self.follow(url.clone(), headers, limit)),
        );
        exchange.await.map_err(|_| DownloadError::Timeout {
            url: printable(url.as_str()),
            after: REQUEST_TIME,
        })?
    }

    async fn follow(
        &self,
        mut url: Url,
        mut headers: HeaderMap,
        limit: usize,
    ) -> Result<Answer, DownloadError> {
        for _ in 0..=MAX_REDIRECTS {
            let (head, body) = self.send(&url, headers.clone()).await?.into_parts();
            let location = head
                .headers
                .get(LOCATION)
                .filter(|_| head.status.is_redirection());
            let Some(location) = location else {
                let (body, permit) = if head.status == StatusCode::OK {
                    self.read(&url, body, limit).await?
                } else {
                    (Bytes::new(), None)
                };
                return Ok(Answer {
                    url,
                    status: head.status,
                    headers: head.headers,
                    body,
                    permit,
                });
            };
            let next = location
                .to_str()
                .ok()
                .and_then(|location| url.join(location).ok());
            let mut next = next
                .ok_or_else(|| DownloadError::bad_answer(&url, "redirects to a malformed URL"))?;
            if next.origin() != url.origin() {
                headers.remove(AUTHORIZATION);
            }
            headers.extend(take_login(&mut next).map(|login| (AUTHORIZATION, login)));
            url = next;
        }
        Err(DownloadError::bad_answer(&url, "redirects too many times"))
    }

    async fn send(
        &self,
        url: &Url,
        headers: HeaderMap,
    ) -> Result<http::Response<Incoming>, DownloadError> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(NOT_HTTP);
        }
        self.shared.api_servers.check_name(url)?;
        let HelmAccess {
            ca_bundle,
            insecure_skip_tls_verify,
            ..
        } = self.access;
        let web = self.shared.web(self.may_be_private(url))?;
        Ok(web
            .get(url, headers, ca_bundle, *insecure_skip_tls_verify)
            .await?)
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

    async fn read(
        &self,
        url: &Url,
        mut body: Incoming,
        limit: usize,
    ) -> Result<(Bytes, Option<OwnedSemaphorePermit>), DownloadError> {
        let too_large = || DownloadError::TooLarge {
            url: printable(url.as_str()),
            limit,
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let (mut content, mut permit) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| DownloadError::bad_answer(url, "was cut short"))?;
            let data = frame.into_data().unwrap_or_default();
            let size = content.len() + data.len();
            if size > limit {
                return Err(too_large());
            }
            if size > LARGE_DOWNLOAD_BYTES && permit.is_none() {
                let semaphore = Arc::clone(&self.shared.large_downloads);
                permit = semaphore.acquire_owned().await.ok();
            }
            content.extend_from_slice(&data);
        }
        // Without spare capacity, which a cached chart would pin.
        Ok((content.into_boxed_slice().into(), permit))
    }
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

pub(crate) fn sha256(content: &[u8]) -> String {
    hex::encode(digest(&SHA256, content))
}

pub(crate) fn range(version: &str) -> Result<VersionRange, DownloadError> {
    VersionRange::parse(version).ok_or_else(|| DownloadError::BadRange(version.to_owned()))
}
