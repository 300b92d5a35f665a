//! Each host's authentication scheme.

use std::time::{Duration, SystemTime};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Delivery, Provider};

const SIGNING_TOKEN_PREFIX: &[u8] = b"whsec_";
const TIMESTAMP_TOLERANCE: Duration = Duration::from_mins(5);

/// What the sender must prove that it holds. It has no `Debug`, so it cannot reach a log.
#[derive(Clone, Copy)]
pub enum Credential<'a> {
    /// The webhook's secret, byte for byte, checked by the provider's own scheme. For Azure DevOps
    /// it is `user:password`.
    Token(&'a [u8]),
    /// The hook's identifier, which Bitbucket Cloud sends in `X-Hook-UUID`.
    HookUuid(&'a [u8]),
    /// HTTP Basic authentication, as Azure DevOps sends it.
    Basic {
        /// The user name.
        user: &'a [u8],
        /// The password.
        password: &'a [u8],
    },
}

/// Why a delivery is not authentic. No message holds a secret or any text from the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    /// The request carries no credential.
    #[error("the {header} header is missing; set the secret on the Git host's webhook")]
    Missing {
        /// The header that should carry it.
        header: &'static str,
    },
    /// The request carries a credential, but a wrong or malformed one.
    #[error("the {header} header does not match the secret")]
    Wrong {
        /// The header that carries it.
        header: &'static str,
    },
    /// The signature is right, but too old or too new to rule out a replay.
    #[error("the signed timestamp is more than 5 minutes from now; check both clocks")]
    Expired,
    /// Our own secret can verify nothing.
    #[error("the secret is empty, or is a signing token that is not base64")]
    UnusableSecret,
}

pub(crate) fn verify(
    delivery: &Delivery<'_>,
    credential: Credential<'_>,
    now: SystemTime,
) -> Result<(), VerifyError> {
    match credential {
        Credential::Token([])
        | Credential::HookUuid([])
        | Credential::Basic {
            user: [],
            password: [],
        } => Err(VerifyError::UnusableSecret),
        Credential::Token(token) => by_provider(delivery, token, now),
        Credential::HookUuid(uuid) => plain(delivery, "X-Hook-UUID", uuid),
        Credential::Basic { user, password } => basic(delivery, &[user, b":", password].concat()),
    }
}

fn by_provider(delivery: &Delivery<'_>, token: &[u8], now: SystemTime) -> Result<(), VerifyError> {
    let has = |header| delivery.headers.contains_key(header);
    match delivery.provider {
        Provider::GitHub => prefixed_hmac(delivery, "X-Hub-Signature-256", token),
        Provider::BitbucketCloud | Provider::BitbucketServer => {
            prefixed_hmac(delivery, "X-Hub-Signature", token)
        }
        Provider::Generic => prefixed_hmac(delivery, "X-Signature", token),
        Provider::Gitea if has("X-Forgejo-Signature") && !has("X-Gitea-Signature") => {
            bare_hmac(delivery, "X-Forgejo-Signature", token)
        }
        Provider::Gitea => bare_hmac(delivery, "X-Gitea-Signature", token),
        Provider::Gogs => bare_hmac(delivery, "X-Gogs-Signature", token),
        // A webhook may have both a plain token and a signing token, so the form of our secret
        // decides which header to check.
        Provider::GitLab => match token.strip_prefix(SIGNING_TOKEN_PREFIX) {
            Some(key) if has("webhook-signature") => signing_token(delivery, key, now),
            _ => plain(delivery, "X-Gitlab-Token", token),
        },
        Provider::AzureDevOps => basic(delivery, token),
    }
}

/// The header is the secret itself.
fn plain(delivery: &Delivery<'_>, header: &'static str, secret: &[u8]) -> Result<(), VerifyError> {
    check(header, same(required(delivery, header)?, secret))
}

fn basic(delivery: &Delivery<'_>, user_and_password: &[u8]) -> Result<(), VerifyError> {
    let header = "Authorization";
    let sent = required(delivery, header)?
        .split_at_checked("Basic ".len())
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Basic "))
        .and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim_ascii()).ok());
    let matches = sent.is_some_and(|sent| same(&sent, user_and_password));
    check(header, matches)
}

/// `sha256=<hex>`, over the raw body.
fn prefixed_hmac(
    delivery: &Delivery<'_>,
    header: &'static str,
    token: &[u8],
) -> Result<(), VerifyError> {
    let signature = required(delivery, header)?.strip_prefix(b"sha256=");
    let matches = signature.is_some_and(|signature| signs(signature, token, delivery.body));
    check(header, matches)
}

/// `<hex>` alone. These hosts sign a form's decoded `payload`, not the form.
fn bare_hmac(
    delivery: &Delivery<'_>,
    header: &'static str,
    token: &[u8],
) -> Result<(), VerifyError> {
    let signature = required(delivery, header)?;
    let signed = |message| signs(signature, token, message);
    let matches = signed(delivery.body) || delivery.form_payload().is_some_and(signed);
    check(header, matches)
}

/// GitLab's signing tokens, which follow the Standard Webhooks scheme.
fn signing_token(
    delivery: &Delivery<'_>,
    encoded_key: &[u8],
    now: SystemTime,
) -> Result<(), VerifyError> {
    let key = BASE64_STANDARD
        .decode(encoded_key)
        .ok()
        .filter(|key| !key.is_empty())
        .ok_or(VerifyError::UnusableSecret)?;
    let id = required(delivery, "webhook-id")?;
    let timestamp = required(delivery, "webhook-timestamp")?;

    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &key));
    for part in [id, b".", timestamp, b".", delivery.body] {
        context.update(part);
    }
    let expected = context.sign();

    let header = "webhook-signature";
    let matches = required(delivery, header)?
        .split(|&byte| byte == b' ')
        .filter_map(|entry| BASE64_STANDARD.decode(entry.strip_prefix(b"v1,")?).ok())
        .any(|signature| same(&signature, expected.as_ref()));
    check(header, matches)?;

    match distance_from(now, timestamp) {
        Some(distance) if distance <= TIMESTAMP_TOLERANCE => Ok(()),
        _ => Err(VerifyError::Expired),
    }
}

fn distance_from(now: SystemTime, unix_seconds: &[u8]) -> Option<Duration> {
    let sent = Duration::from_secs(str::from_utf8(unix_seconds).ok()?.parse().ok()?);
    let now = now.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(now.abs_diff(sent))
}

/// An empty header counts as missing: that is what Gitea sends for a hook without a secret.
fn required<'a>(delivery: &Delivery<'a>, header: &'static str) -> Result<&'a [u8], VerifyError> {
    match delivery.headers.get(header) {
        Some(value) if !value.is_empty() => Ok(value.as_bytes()),
        _ => Err(VerifyError::Missing { header }),
    }
}

fn check(header: &'static str, matches: bool) -> Result<(), VerifyError> {
    matches.then_some(()).ok_or(VerifyError::Wrong { header })
}

fn signs(hex_signature: &[u8], token: &[u8], message: &[u8]) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, token);
    hex::decode(hex_signature).is_ok_and(|tag| hmac::verify(&key, message, &tag).is_ok())
}

/// Compares digests, so that the time taken does not reveal whether the lengths agree.
fn same(sent: &[u8], secret: &[u8]) -> bool {
    let (sent, secret) = (digest(&SHA256, sent), digest(&SHA256, secret));
    verify_slices_are_equal(sent.as_ref(), secret.as_ref()).is_ok()
}
