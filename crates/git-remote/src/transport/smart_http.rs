//! Git's smart HTTP: a GET for the advertisement, then a POST for each command.

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use hyper::body::Incoming;
use url::Url;

use super::capability_cache::MAX_ADVERTISEMENT_BYTES;
use super::{KnownCapabilities, PROTOCOL_VERSION, Transport, redirect};
use crate::Error;
use crate::credential::Password;
use crate::net::{Body, Endpoint, HttpClient};

const MAX_REDIRECTS: usize = 10;
const ADVERTISEMENT_TYPE: &str = "application/x-git-upload-pack-advertisement";
const COMMAND_TYPE: &str = "application/x-git-upload-pack-request";
const ANSWER_TYPE: &str = "application/x-git-upload-pack-result";

pub(crate) struct SmartHttp<'a> {
    http: &'a HttpClient,
    /// Where the advertisement came from, after redirects.
    url: Url,
    server: Endpoint,
    login: Login<'a>,
    answer: Option<Body>,
    /// A remembered advertisement that has yet to be read.
    replay: Option<Bytes>,
    /// The advertisement so far, while it may be worth remembering.
    heard: Option<Vec<u8>>,
    advertisement: &'a mut Option<KnownCapabilities>,
}

enum Login<'a> {
    Anonymous,
    Password(&'a Password),
    /// A redirect led away from this server, to which the credential belongs.
    Withheld(Endpoint),
}

impl<'a> SmartHttp<'a> {
    /// As in Git, only this first request follows redirects, and commands go where it ended.
    ///
    /// If `advertisement` holds cached capabilities, that request is skipped. Otherwise it is
    /// filled with the server's, provided that they can be reused.
    pub(crate) async fn open(
        http: &'a HttpClient,
        repository: &Url,
        password: Option<&'a Password>,
        advertisement: &'a mut Option<KnownCapabilities>,
    ) -> Result<Self, Error> {
        let mut url = repository.clone();
        url.set_path(&format!(
            "{}/info/refs",
            repository.path().trim_end_matches('/')
        ));
        url.set_query(Some("service=git-upload-pack"));
        let mut this = Self {
            http,
            server: Endpoint::of(&url),
            url,
            login: password.map_or(Login::Anonymous, Login::Password),
            answer: None,
            replay: advertisement
                .as_ref()
                .map(|advertisement| advertisement.bytes.clone()),
            heard: None,
            advertisement,
        };
        if this.replay.is_some() {
            return Ok(this);
        }

        for redirects in 0..=MAX_REDIRECTS {
            let response = http
                .send(Method::GET, &this.url, this.headers()?, Bytes::new())
                .await?;
            match response.headers().get(LOCATION) {
                Some(location) if response.status().is_redirection() => this.follow(location)?,
                _ => {
                    this.accept(response, ADVERTISEMENT_TYPE)?;
                    this.heard = (redirects == 0).then(Vec::new);
                    return Ok(this);
                }
            }
        }
        Err(this.bad_redirect(&format!("there are more than {MAX_REDIRECTS} in a row")))
    }

    fn follow(&mut self, location: &HeaderValue) -> Result<(), Error> {
        let to = redirect::target(&self.url, &String::from_utf8_lossy(location.as_bytes()))
            .map_err(|detail| self.bad_redirect(detail))?;
        if !to.path().ends_with("/info/refs") {
            return Err(self.bad_redirect(
                "its target is not a repository; if it is a sign-in page, check the credential",
            ));
        }
        if matches!(self.login, Login::Password(_)) && !redirect::keeps_credential(&self.url, &to) {
            self.login = Login::Withheld(self.server.clone());
        }
        self.server = Endpoint::of(&to);
        self.url = to;
        Ok(())
    }

    fn headers(&self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        headers.insert("git-protocol", HeaderValue::from_static(PROTOCOL_VERSION));
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        if let Login::Password(password) = self.login {
            headers.insert(AUTHORIZATION, password.header()?);
        }
        Ok(headers)
    }

    /// Makes `response` the answer being read, if it is what Git would send.
    ///
    /// The body of any other response is never quoted in an error, since the URL could name any web
    /// server that this process can reach.
    fn accept(&mut self, response: Response<Incoming>, content_type: &str) -> Result<(), Error> {
        if !response.status().is_success() {
            return Err(self.refusal(response.status()));
        }
        let actual = response.headers().get(CONTENT_TYPE);
        if !actual.is_some_and(|actual| actual.as_bytes().starts_with(content_type.as_bytes())) {
            return Err(Error::Protocol {
                host: self.server.to_string(),
                detail: "its answer is not Git's smart HTTP; check the URL".into(),
            });
        }
        self.answer = Some(Body::decoded(response).map_err(|problem| Error::Protocol {
            host: self.server.to_string(),
            detail: format!("its answer {problem}"),
        })?);
        Ok(())
    }

    fn refusal(&self, status: StatusCode) -> Error {
        let host = self.server.to_string();
        match (status.as_u16(), &self.login) {
            (401 | 403 | 404, Login::Withheld(owner)) => Error::Redirect {
                host: owner.to_string(),
                detail: format!(
                    "{host} answered with status {}, and a credential is never passed on to \
                     another host; use the repository's new URL",
                    status.as_u16()
                ),
            },
            (401, Login::Anonymous) => Error::AuthenticationRequired { host },
            (401, _) => Error::AuthenticationFailed {
                host,
                what: "password or token",
            },
            (403, _) => Error::AccessDenied { host },
            (404 | 410, _) => Error::RepositoryNotFound { host },
            (status, _) => Error::HttpStatus { host, status },
        }
    }

    fn bad_redirect(&self, detail: &str) -> Error {
        Error::Redirect {
            host: self.server.to_string(),
            detail: detail.into(),
        }
    }

    /// A connection returns to the pool only once its answer has been read to the end. That should
    /// come next; if more data does, the connection is not worth keeping.
    async fn finish_answer(&mut self) {
        if let Some(mut answer) = self.answer.take() {
            answer.next().await.ok();
        }
    }
}

impl Transport for SmartHttp<'_> {
    fn server(&self) -> &Endpoint {
        &self.server
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(answer) = &mut self.answer else {
            return Ok(self.replay.take());
        };
        let data = answer
            .next()
            .await
            .map_err(|detail| Error::ConnectionLost {
                host: self.server.to_string(),
                detail,
            })?;
        if let Some(data) = &data {
            self.heard
                .take_if(|heard| heard.len() + data.len() > MAX_ADVERTISEMENT_BYTES);
            if let Some(heard) = &mut self.heard {
                heard.extend_from_slice(data);
            }
        }
        Ok(data)
    }

    async fn send(&mut self, command: Bytes) -> Result<(), Error> {
        self.finish_answer().await;
        if let Some(heard) = self.heard.take() {
            *self.advertisement = KnownCapabilities::of_version_2(heard);
        }

        let mut url = self.url.clone();
        let repository = self
            .url
            .path()
            .strip_suffix("/info/refs")
            .unwrap_or_default();
        url.set_path(&format!("{repository}/git-upload-pack"));
        url.set_query(None);
        let mut headers = self.headers()?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(COMMAND_TYPE));
        headers.insert(ACCEPT, HeaderValue::from_static(ANSWER_TYPE));

        let response = self.http.send(Method::POST, &url, headers, command).await?;
        self.accept(response, ANSWER_TYPE)
    }

    async fn close(mut self) {
        self.finish_answer().await;
    }
}
