//! A licence: a JWT signed with EdDSA, and the states that it passes through.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

use crate::key_file::{self, KeyError, MAX_FILE_SIZE};

/// How long before its expiry a licence is `Expiring`.
const NOTICE: Duration = Duration::from_hours(30 * 24);
/// What comes before the 32 bytes of an Ed25519 key in X.509's form.
const ED25519_PREFIX: [u8; 12] = *b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// The keys whose signatures count.
pub struct Keys(pub(super) Vec<DecodingKey>);

/// A licence whose signature and installation are right.
#[derive(Clone)]
pub struct License {
    pub token: SecretString,
    /// Every claim, including those that this operator does not interpret.
    pub claims: Value,
    pub subject: String,
    pub not_before: Option<Timestamp>,
    pub expiry: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Valid,
    Expiring,
    Grace,
    Expired,
}

/// Why a licence does not count. No variant holds its signature.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is not a whole JWT, which has three parts with dots between")]
    Malformed,
    #[error("it is signed with {0:?}, not EdDSA")]
    WrongAlgorithm(String),
    #[error("its signature matches none of the public keys")]
    WrongKey,
    #[error(
        "its claims need sub as text, and any exp and nbf in seconds, features as a list, limits as an object and installation as text"
    )]
    BadClaims,
    #[error("it is for the installation {licensed}, but this namespace's UID is {actual}")]
    WrongInstallation { licensed: String, actual: String },
    #[error("it is not valid before {0}")]
    NotYetValid(Timestamp),
    #[error("it expired at {0}")]
    Expired(Timestamp),
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: Option<f64>,
    nbf: Option<f64>,
    installation: Option<String>,
    #[serde(rename = "features")]
    _features: Option<Vec<Value>>,
    #[serde(rename = "limits")]
    _limits: Option<serde_json::Map<String, Value>>,
}

impl Keys {
    /// Reads the public keys. Each file may hold several.
    pub fn read(files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut keys = Vec::new();
        for path in files {
            let found = key_file::read(path).and_then(|file| parse_keys(&file));
            keys.extend(
                found.with_context(|| format!("cannot use the public key {}", path.display()))?,
            );
        }
        Ok(Self(keys))
    }

    /// Checks the signature and, if one is given, the `installation`. It does not check the
    /// validity period: `License::state` does.
    pub fn verify(&self, file: &[u8], installation: Option<&str>) -> Result<License, Refusal> {
        // Mail programs wrap long lines.
        let token: String = encoding_rs::UTF_8
            .decode(file)
            .0
            .split_whitespace()
            .collect();
        let ([header, payload, signature], ..=MAX_FILE_SIZE) =
            (&token.split('.').collect::<Vec<_>>()[..], file.len())
        else {
            return Err(Refusal::Malformed);
        };
        let decode =
            |part| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let (fields, claims) = decode(header)
            .zip(decode(payload))
            .ok_or(Refusal::Malformed)?;
        match fields["alg"].as_str() {
            Some("EdDSA") if fields.get("crit").is_none() => {}
            Some("EdDSA") | None => return Err(Refusal::Malformed),
            Some(other) => return Err(Refusal::WrongAlgorithm(format!("{other:.20}"))),
        }
        let signed = format!("{header}.{payload}");
        let is_by = |key| {
            jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, Algorithm::EdDSA)
                .unwrap_or(false)
        };
        if !self.0.iter().any(is_by) {
            return Err(Refusal::WrongKey);
        }

        let known = Claims::deserialize(&claims).map_err(|_| Refusal::BadClaims)?;
        if let Some((licensed, actual)) = known
            .installation
            .zip(installation)
            .filter(|(licensed, actual)| licensed != actual)
        {
            return Err(Refusal::WrongInstallation {
                licensed,
                actual: actual.to_owned(),
            });
        }
        let time = |seconds: f64| {
            let since = Duration::try_from_secs_f64(seconds).ok();
            since
                .and_then(|since| Timestamp::UNIX_EPOCH.checked_add(since).ok())
                .ok_or(Refusal::BadClaims)
        };
        Ok(License {
            not_before: known.nbf.map(time).transpose()?,
            expiry: known.exp.map(time).transpose()?,
            subject: known.sub,
            token: token.into(),
            claims,
        })
    }
}

pub(super) fn parse_keys(file: &[u8]) -> Result<Vec<DecodingKey>, KeyError> {
    let blocks = key_file::blocks(file)?;
    if blocks.is_empty() {
        return Err(KeyError::NotPem);
    }
    let keys = blocks.iter().map(|block| {
        match (block.tag(), block.contents().strip_prefix(&ED25519_PREFIX)) {
            ("PUBLIC KEY", Some(key)) if key.len() == 32 => Ok(DecodingKey::from_ed_der(key)),
            ("PUBLIC KEY", _) => Err(KeyError::NotEd25519),
            (other, _) => Err(KeyError::WrongKind(other.into())),
        }
    });
    keys.collect()
}

impl License {
    pub fn state(&self, grace: Duration, now: Timestamp) -> Result<State, Refusal> {
        if let Some(start) = self.not_before.filter(|start| now < *start) {
            return Err(Refusal::NotYetValid(start));
        }
        let begun = self.stages(grace).filter(|(_, start)| *start <= now);
        Ok(begun.last().map_or(State::Valid, |(state, _)| state))
    }

    /// When its [state](Self::state) next changes.
    pub fn next_change(&self, grace: Duration, now: Timestamp) -> Option<Timestamp> {
        let times = self
            .stages(grace)
            .map(|(_, start)| start)
            .chain(self.not_before);
        times.filter(|time| *time > now).min()
    }

    fn stages(&self, grace: Duration) -> impl Iterator<Item = (State, Timestamp)> {
        self.expiry.into_iter().flat_map(move |expiry| {
            [
                (
                    State::Expiring,
                    expiry.checked_sub(NOTICE).unwrap_or(Timestamp::MIN),
                ),
                (State::Grace, expiry),
                (
                    State::Expired,
                    expiry.checked_add(grace).unwrap_or(Timestamp::MAX),
                ),
            ]
        })
    }
}
