//! SSH signatures, and the `allowed_signers` file that `ssh-keygen` describes.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::ssh_key::{HashAlg, PublicKey, SshSig};
use wildmatch::WildMatch;

use super::Untrusted;

/// The SSH signature namespace that Git uses.
const NAMESPACE: &str = "git";

/// One line of `allowed_signers`.
pub(super) struct Signer {
    principals: String,
    key: KeyData,
    is_authority: bool,
    is_for_git: bool,
    valid_after: i64,
    valid_before: i64,
}

pub(super) fn parse(text: &str) -> Result<Vec<Signer>, String> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            Signer::parse(line).map_err(|problem| format!("has {problem} in line {number}"))
        })
        .collect()
}

pub(super) fn verify(
    signers: &[Signer],
    signature: &[u8],
    payload: &[u8],
    time: i64,
) -> Result<(), Untrusted> {
    let signature = SshSig::from_pem(signature).map_err(|_| Untrusted::Unreadable)?;
    let presented = signature.public_key();
    let own = presented
        .certificate()
        .map_or(presented, |certificate| certificate.public_key());
    let key = own.fingerprint(HashAlg::Sha256).to_string();

    let lines = signers.iter().filter(|signer| signer.covers(presented));
    // `None` sorts first, so one line without an objection is enough.
    match lines.map(|signer| signer.objection(presented, time)).min() {
        None => return Err(Untrusted::NotListed(key)),
        Some(Some(objection)) => return Err(Untrusted::Unfit { key, objection }),
        Some(None) => {}
    }
    SshSig::new(
        own.clone(),
        signature.namespace(),
        signature.hash_alg(),
        signature.signature().clone(),
    )
    .and_then(|plain| PublicKey::from(own.clone()).verify(NAMESPACE, payload, &plain))
    .map_err(|_| Untrusted::Mismatch(key))
}

impl Signer {
    fn parse(line: &str) -> Result<Self, &'static str> {
        let key = |fields: &[&str]| PublicKey::from_openssh(&fields.get(..2)?.join(" ")).ok();
        let fields = split_unquoted(line, char::is_whitespace);
        let (principals, options, key) = match fields.as_slice() {
            [principals, rest @ ..] if let Some(key) = key(rest) => (principals, "", key),
            [principals, options, rest @ ..] if let Some(key) = key(rest) => {
                (principals, *options, key)
            }
            _ => {
                return Err(
                    "no principal followed by a public key, as in `me@example.com ssh-ed25519 AAAA…`,",
                );
            }
        };
        let mut signer = Self {
            principals: principals.trim_matches('"').to_owned(),
            key: key.key_data().clone(),
            is_authority: false,
            is_for_git: true,
            valid_after: i64::MIN,
            valid_before: i64::MAX,
        };
        for option in split_unquoted(options, |character| character == ',') {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = value.trim_matches('"');
            match &*name.to_ascii_lowercase() {
                "cert-authority" => signer.is_authority = true,
                "namespaces" => signer.is_for_git = is_listed(NAMESPACE, value),
                "valid-after" => signer.valid_after = seconds(value)?,
                "valid-before" => signer.valid_before = seconds(value)?,
                _ => return Err("an unknown option"),
            }
        }
        Ok(signer)
    }

    fn covers(&self, presented: &KeyData) -> bool {
        match presented.certificate() {
            Some(certificate) => self.is_authority && *certificate.signature_key() == self.key,
            None => !self.is_authority && *presented == self.key,
        }
    }

    fn objection(&self, presented: &KeyData, time: i64) -> Option<&'static str> {
        if !self.is_for_git {
            return Some("whose namespaces leave out git");
        } else if time < self.valid_after {
            return Some("before its valid-after time");
        } else if time > self.valid_before {
            return Some("after its valid-before time");
        }
        let certificate = presented.certificate()?;
        let authority = self.key.fingerprint(HashAlg::Sha256);
        let mut principals = certificate.valid_principals().iter();
        if certificate
            .validate_at(time.try_into().unwrap_or(0), [&authority])
            .is_err()
        {
            Some("whose certificate was not valid at that time")
        } else if certificate.cert_type() != CertType::User
            || !principals.any(|own| is_listed(own, &self.principals))
        {
            Some("whose certificate is for no listed user")
        } else {
            None
        }
    }
}

fn split_unquoted(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut is_quoted = false;
    let parts = text.split(|character| {
        is_quoted ^= character == '"';
        !is_quoted && is_separator(character)
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// Whether a pattern of the list matches `name`, and none that starts with `!` does.
fn is_listed(name: &str, patterns: &str) -> bool {
    let matches = |pattern| WildMatch::new(pattern).matches(name);
    patterns.split(',').any(matches)
        && !patterns
            .split(',')
            .filter_map(|pattern| pattern.strip_prefix('!'))
            .any(matches)
}

/// Parses a time as UTC. `ssh-keygen` reads a time without a `Z` as local, but a pod's local time
/// is UTC.
fn seconds(text: &str) -> Result<i64, &'static str> {
    let digits = text.trim_end_matches(['Z', 'z']);
    let time = DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).ok();
    time.filter(|_| matches!(digits.len(), 8 | 12 | 14))
        .and_then(|time| Some(Offset::UTC.to_timestamp(time).ok()?.as_second()))
        .ok_or("a time that is not YYYYMMDD[HHMM[SS]][Z]")
}
