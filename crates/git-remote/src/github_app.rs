//! Installation tokens of GitHub Apps, kept until they are about to expire.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tracing::instrument;
use url::Url;

use crate::credential::{GitHubApp, Password, secret_header};
use crate::error::root_cause;
use crate::fingerprint::Fingerprint;
use crate::net::{Endpoint, HttpClient, Trust};
use crate::{Error, pem};

/// A token is replaced this long before it expires.
const RENEWAL_MARGIN: Duration = Duration::from_mins(5);
/// GitHub's tokens last an hour. This caps the lifetime in case the local clock is wrong.
const MAX_LIFETIME: Duration = Duration::from_hours(1);
/// The answer lists the installation's permissions, and can list its repositories.
const MAX_ANSWER_BYTES: usize = 4 * 1024 * 1024;

// The two errors that a host can give when it has no API at the address that was tried.
const NO_TOKEN: &str = "its answer lacks a token or an expiry time";
const NO_INSTALLATION: &str = "the App has no installation with this id";

/// Held while a token is requested, so that concurrent lookups wait for the same one.
type Slot = Arc<tokio::sync::Mutex<Option<Token>>>;

struct Token {
    password: Password,
    renew_at: Instant,
}

impl Token {
    fn is_fresh(&self) -> bool {
        Instant::now() < self.renew_at
    }
}

/// The tokens of all installations.
#[derive(Default)]
pub(crate) struct Tokens(parking_lot::Mutex<HashMap<Fingerprint, Slot>>);

impl Tokens {
    /// The installation that serves `repository`.
    ///
    /// The cache key includes the private key, since the ids alone are public. It also includes
    /// `trust`, since a token from an unverified server may come from an impostor.
    pub(crate) fn installation<'a>(
        &self,
        app: &'a GitHubApp,
        repository: &Url,
        trust: &Trust,
    ) -> Result<Installation<'a>, Error> {
        let (url, other_url) =
            token_urls(repository, number("installation id", &app.installation_id)?)?;
        Ok(self.at(app, (url, other_url), trust))
    }

    /// The installation, for a host whose API is known to be at `api`.
    pub(crate) fn of_api<'a>(
        &self,
        app: &'a GitHubApp,
        api: &Url,
        trust: &Trust,
    ) -> Result<Installation<'a>, Error> {
        let id = number("installation id", &app.installation_id)?;
        let url = api.join(&format!("app/installations/{id}/access_tokens"));
        let url = url.map_err(|error| Error::InvalidUrl(error.to_string()))?;
        Ok(self.at(app, (url, None), trust))
    }

    fn at<'a>(
        &self,
        app: &'a GitHubApp,
        (url, other_url): (Url, Option<Url>),
        trust: &Trust,
    ) -> Installation<'a> {
        let key = Fingerprint::of(&[
            url.as_str().as_bytes(),
            app.fingerprint().as_bytes(),
            trust.fingerprint().as_bytes(),
        ]);
        let mut slots = self.0.lock();
        if !slots.contains_key(&key) {
            slots.retain(|_, slot| is_needed(slot));
        }
        let slot = Arc::clone(slots.entry(key).or_default());
        Installation {
            app,
            url,
            other_url,
            slot,
        }
    }
}

fn is_needed(slot: &Slot) -> bool {
    Arc::strong_count(slot) > 1
        || slot
            .try_lock()
            .is_ok_and(|token| token.as_ref().is_some_and(Token::is_fresh))
}

pub(crate) struct Installation<'a> {
    app: &'a GitHubApp,
    url: Url,
    /// Where to ask if there is no API at `url`.
    other_url: Option<Url>,
    slot: Slot,
}

impl Installation<'_> {
    /// A token with time left on it, as the password that Git hosts expect.
    pub(crate) async fn token(&self, http: &HttpClient) -> Result<Password, Error> {
        let mut slot = self.slot.lock().await;
        if let Some(token) = slot.as_ref().filter(|token| token.is_fresh()) {
            return Ok(token.password.clone());
        }
        let token = match (self.request(http, &self.url).await, &self.other_url) {
            (Err(error), Some(other)) if !matches!(error, Error::RateLimited { .. }) => self
                .request(http, other)
                .await
                .map_err(|other| clearer(error, other)),
            (answer, _) => answer,
        }?;
        Ok(slot.insert(token).password.clone())
    }

    /// Drops a token that was rejected, unless another lookup has already replaced it.
    pub(crate) async fn forget(&self, rejected: &Password) {
        let mut slot = self.slot.lock().await;
        slot.take_if(|token| token.password.fingerprint() == rejected.fingerprint());
    }

    #[instrument(name = "github.installation_token", skip_all, fields(otel.kind = "client"))]
    async fn request(&self, http: &HttpClient, url: &Url) -> Result<Token, Error> {
        #[derive(Deserialize)]
        struct Answer {
            token: String,
            expires_at: String,
        }

        let jwt = sign(self.app, Timestamp::now())?;
        let headers = HeaderMap::from_iter([
            (
                ACCEPT,
                HeaderValue::from_static("application/vnd.github+json"),
            ),
            (AUTHORIZATION, secret_header(&format!("Bearer {jwt}"))?),
        ]);
        let response = http.send(Method::POST, url, headers, Bytes::new()).await?;
        let host = Endpoint::of(url).to_string();
        // GitHub's API never asks for a password, so this is a Git server or a login page.
        if response.headers().contains_key(WWW_AUTHENTICATE) {
            let status = response.status().as_u16();
            return Err(Error::HttpStatus { host, status });
        }
        if !response.status().is_success() {
            return Err(refusal(host, response.status()));
        }

        let body = match Limited::new(response.into_body(), MAX_ANSWER_BYTES)
            .collect()
            .await
        {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(Error::TooLarge {
                    host,
                    limit: MAX_ANSWER_BYTES,
                });
            }
            Err(error) => {
                return Err(Error::ConnectionLost {
                    host,
                    detail: root_cause(&*error),
                });
            }
        };
        // The parser's own message could quote the token.
        let parsed = serde_json::from_slice::<Answer>(&body)
            .ok()
            .and_then(|answer| Some((answer.token, answer.expires_at.parse().ok()?)));
        let Some((token, expires_at)) = parsed else {
            let detail = NO_TOKEN.into();
            return Err(Error::GitHubApp { host, detail });
        };
        Ok(Token {
            password: Password::new("x-access-token".into(), token),
            renew_at: Instant::now() + usable_for(expires_at, Timestamp::now()),
        })
    }
}

/// Picks the more useful error after both API addresses have failed: the one that came from a real
/// GitHub API.
fn clearer(first: Error, other: Error) -> Error {
    match (&first, &other) {
        (Error::GitHubApp { detail, .. }, _)
            if ![NO_INSTALLATION, NO_TOKEN].contains(&&**detail) =>
        {
            first
        }
        (_, Error::GitHubApp { .. } | Error::RateLimited { .. } | Error::TooLarge { .. }) => other,
        _ => first,
    }
}

fn usable_for(expires_at: Timestamp, now: Timestamp) -> Duration {
    let lifetime = Duration::try_from(expires_at.duration_since(now)).unwrap_or_default();
    lifetime.min(MAX_LIFETIME).saturating_sub(RENEWAL_MARGIN)
}

fn refusal(host: String, status: StatusCode) -> Error {
    let detail = match status {
        StatusCode::UNAUTHORIZED => "it rejected the App's id or private key",
        StatusCode::FORBIDDEN => "the installation is suspended, or over its rate limit",
        StatusCode::NOT_FOUND => NO_INSTALLATION,
        _ => {
            return Error::HttpStatus {
                host,
                status: status.as_u16(),
            };
        }
    };
    Error::GitHubApp {
        host,
        detail: detail.into(),
    }
}

/// The URL to request a token from, and a fallback. GitHub's own hosts have their API on the `api.`
/// subdomain, and Enterprise Server has it below `/api/v3`. Fleet only tries the subdomain, so some
/// servers have been set up to answer there, which is the fallback.
fn token_urls(repository: &Url, installation_id: u64) -> Result<(Url, Option<Url>), Error> {
    let host = repository.host_str().unwrap_or_default();
    let port = repository.port().map(|port| format!(":{port}"));
    let (port, path) = (
        port.unwrap_or_default(),
        format!("app/installations/{installation_id}/access_tokens"),
    );
    let on_subdomain = repository.domain().and_then(|domain| {
        let domain = domain.strip_prefix("api.").unwrap_or(domain);
        Url::parse(&format!("https://api.{domain}{port}/{path}")).ok()
    });
    let is_githubs = matches!(host, "github.com" | "api.github.com") || host.ends_with(".ghe.com");
    match on_subdomain {
        Some(url) if is_githubs => Ok((url, None)),
        other => Url::parse(&format!("https://{host}{port}/api/v3/{path}"))
            .map(|url| (url, other))
            .map_err(|error| Error::InvalidUrl(error.to_string())),
    }
}

/// The JSON Web Token by which the App proves who it is.
fn sign(app: &GitHubApp, now: Timestamp) -> Result<String, Error> {
    #[derive(Serialize)]
    struct Claims {
        iss: String,
        iat: i64,
        exp: i64,
    }

    // GitHub allows ten minutes. A minute is left at each end for clocks that disagree.
    let claims = Claims {
        iss: number("id", &app.app_id)?.to_string(),
        iat: now.as_second() - 60,
        exp: now.as_second() + 9 * 60,
    };
    EncodingKey::from_rsa_pem(pem::tidy(app.private_key.expose_secret().as_bytes()).as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map_err(|_| {
            Error::InvalidCredential("the GitHub App's private key is not an RSA key in PEM".into())
        })
}

fn number(what: &str, text: &str) -> Result<u64, Error> {
    text.trim()
        .parse()
        .map_err(|_| Error::InvalidCredential(format!("the GitHub App's {what} is not a number")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_come_from_the_hosts_api() {
        for (repository, api) in [
            ("https://github.com/org/r", "https://api.github.com"),
            (
                "http://corp.ghe.com:8443/org/r",
                "https://api.corp.ghe.com:8443",
            ),
            ("https://api.corp.ghe.com/org/r", "https://api.corp.ghe.com"),
            (
                "https://git.corp.test/org/r",
                "https://git.corp.test/api/v3",
            ),
            ("https://127.0.0.1:8443/r", "https://127.0.0.1:8443/api/v3"),
        ] {
            let (url, _) = token_urls(&repository.parse().unwrap(), 7).unwrap();
            assert_eq!(
                url.as_str(),
                format!("{api}/app/installations/7/access_tokens")
            );
        }
    }

    #[test]
    fn a_token_is_used_until_five_minutes_before_it_expires() {
        let now: Timestamp = "2026-01-01T12:00:00Z".parse().unwrap();
        for (expires_at, minutes) in [
            ("2026-01-01T13:00:00Z", 55),
            ("2026-01-01T12:06:00Z", 1),
            ("2026-01-01T12:04:00Z", 0),
            ("2026-01-01T11:00:00Z", 0),
            ("9000-01-01T00:00:00Z", 55),
        ] {
            assert_eq!(
                usable_for(expires_at.parse().unwrap(), now),
                Duration::from_mins(minutes)
            );
        }
    }

    #[test]
    fn installations_without_a_token_are_not_kept() {
        let tokens = Tokens::default();
        let repository = "https://github.com/org/r".parse().unwrap();
        for id in 0..10 {
            let app = GitHubApp {
                app_id: "1".into(),
                installation_id: id.to_string(),
                private_key: "key".into(),
            };
            tokens
                .installation(&app, &repository, &Trust::default())
                .unwrap();
        }
        assert_eq!(tokens.0.lock().len(), 1);
    }
}
