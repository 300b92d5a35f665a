//! Requests to one chart source: its credential, redirects, and limits on size and time.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use fleet_bundle::VersionRange;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use percent_encoding::percent_decode_str;
use tokio::sync::OwnedSemaphorePermit;
use url::Url;

use super::error::printable;
use super::{Bundler, DownloadError, HelmAccess, LARGE_DOWNLOAD_BYTES, access, address};
use crate::cache::Key;

const MAX_REDIRECTS: usize = 10;
const REQUEST_TIME: Duration = Duration::from_mins(2);

pub(super) struct Session<'a> {
    pub(super) bundler: &'a Bundler,
    pub(super) access: &'a HelmAccess,
    /// The source, without a user or password.
    pub(super) url: Url,
    pub(super) credential: Option<HeaderValue>,
}

/// An answer that is not a redirect. Only a success has a body.
pub(super) struct Answer {
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    body: Bytes,
    /// A large body's place among those in memory.
    pub(super) turn: Option<OwnedSemaphorePermit>,
}

impl Answer {
    pub(super) fn into_body(self) -> Result<Bytes, DownloadError> {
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
    pub(super) fn new(
        bundler: &'a Bundler,
        access: &'a HelmAccess,
        source: &str,
    ) -> Result<Self, DownloadError> {
        let mut url = Url::parse(source).map_err(|_| DownloadError::BadAddress("check the URL"))?;
        // `https://trusted.example@other.example` starts like a trusted URL, so one that has a
        // user gets that user's credential and never the GitRepo's.
        let has_login = !url.username().is_empty() || url.password().is_some();
        let credential = if has_login {
            take_login(&mut url)
        } else if access.covers(source)? {
            access.credential.clone()
        } else {
            None
        };
        Ok(Self {
            bundler,
            access,
            url,
            credential,
        })
    }

    /// A session for a URL that this source points to. The credential follows it to the same server.
    pub(super) fn linked(&self, url: &Url) -> Result<Self, DownloadError> {
        let mut session = Self::new(self.bundler, self.access, url.as_str())?;
        if session.credential.is_none() && url.origin() == self.url.origin() {
            session.credential.clone_from(&self.credential);
        }
        Ok(session)
    }

    /// The cache key of `item` from this source, for this credential and these TLS settings only.
    pub(super) fn key(&self, item: &str) -> Key {
        Key::new(&[
            self.credential.as_ref().map_or(&[], HeaderValue::as_bytes),
            &self.access.ca_bundle,
            &[
                u8::from(self.access.insecure_skip_tls_verify),
                u8::from(self.access.plain_http),
            ],
            self.url.as_str().as_bytes(),
            item.as_bytes(),
        ])
    }

    /// Follows redirects. `authorization` stays with the first server.
    pub(super) async fn get(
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
                let (body, turn) = if head.status == StatusCode::OK {
                    self.read(&url, body, limit).await?
                } else {
                    (Bytes::new(), None)
                };
                return Ok(Answer {
                    url,
                    status: head.status,
                    headers: head.headers,
                    body,
                    turn,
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
        let forbidden = || DownloadError::ForbiddenAddress(address::authority(url));
        if !matches!(url.scheme(), "http" | "https") {
            return Err(DownloadError::BadAddress(
                "it leads to something other than HTTP or HTTPS",
            ));
        }
        if !self.bundler.addresses.allows_url(url) {
            return Err(forbidden());
        }
        let HelmAccess {
            ca_bundle,
            insecure_skip_tls_verify,
            ..
        } = self.access;
        match self
            .bundler
            .web
            .get(url, headers, ca_bundle, *insecure_skip_tls_verify)
            .await
        {
            Err(git_remote::Error::ForbiddenAddress { .. }) => Err(forbidden()),
            other => Ok(other?),
        }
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
        let (mut content, mut turn) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| DownloadError::bad_answer(url, "was cut short"))?;
            let data = frame.into_data().unwrap_or_default();
            let size = content.len() + data.len();
            if size > limit {
                return Err(too_large());
            }
            if size > LARGE_DOWNLOAD_BYTES && turn.is_none() {
                let turns = Arc::clone(&self.bundler.large_downloads);
                turn = turns.acquire_owned().await.ok();
            }
            content.extend_from_slice(&data);
        }
        // Without spare capacity, which a cached chart would pin.
        Ok((content.into_boxed_slice().into(), turn))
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

pub(super) fn sha256(content: &[u8]) -> String {
    hex::encode(digest(&SHA256, content))
}

pub(super) fn range(version: &str) -> Result<VersionRange, DownloadError> {
    VersionRange::parse(version).ok_or_else(|| DownloadError::BadRange(version.to_owned()))
}
