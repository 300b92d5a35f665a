//! OpenPGP signatures. The `pgp` crate does the cryptography, and this module checks expiry and
//! revocation.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{ExpirationDuration, KeyDetails, Tag};

use super::Untrusted;

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

#[derive(Default)]
pub(super) struct Keyring(Vec<SignedPublicKey>);

impl Keyring {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes any number of armoured blocks, each with any number of keys.
    pub(super) fn add(&mut self, text: &str) -> Result<(), String> {
        let unreadable = || {
            "holds something other than public keys; write it with `gpg --export --armor`"
                .to_owned()
        };
        let blocks: Vec<_> = text
            .match_indices(BEGIN)
            .map(|(start, _)| &text[start..])
            .collect();
        if blocks.is_empty() || blocks.len() != text.matches("-----BEGIN ").count() {
            return Err(unreadable());
        }
        for block in blocks {
            let keys =
                SignedPublicKey::from_string_many(block).and_then(|(keys, _)| keys.collect());
            let keys: Vec<_> = keys.map_err(|_| unreadable())?;
            // A block with only a revocation certificate has no key. Fail, rather than ignore the
            // revocation.
            if keys.is_empty() {
                return Err(unreadable());
            }
            for key in keys {
                self.merge(key);
            }
        }
        Ok(())
    }

    /// Adds a key, merging it with any earlier copy, so that a revocation in one export also
    /// applies to the others.
    fn merge(&mut self, key: SignedPublicKey) {
        let Some(known) = self
            .0
            .iter_mut()
            .find(|known| known.fingerprint() == key.fingerprint())
        else {
            return self.0.push(key);
        };
        known
            .details
            .revocation_signatures
            .extend(key.details.revocation_signatures);
        known
            .details
            .direct_signatures
            .extend(key.details.direct_signatures);
        known.details.users.extend(key.details.users);
        for subkey in key.public_subkeys {
            match known
                .public_subkeys
                .iter_mut()
                .find(|known| known.key == subkey.key)
            {
                Some(known) => known.signatures.extend(subkey.signatures),
                None => known.public_subkeys.push(subkey),
            }
        }
    }

    pub(super) fn verify(
        &self,
        signature: &[u8],
        payload: &[u8],
        now: Timestamp,
    ) -> Result<(), Untrusted> {
        let (DetachedSignature { signature }, _) =
            DetachedSignature::from_armor_single(signature).map_err(|_| Untrusted::Unreadable)?;
        let (now, key) = (
            SystemTime::from(now),
            issuer(&signature).ok_or(Untrusted::Unreadable)?,
        );
        let mut verdict = Err(Untrusted::NotListed(key.clone()));
        for listed in &self.0 {
            let subkey = listed
                .public_subkeys
                .iter()
                .find(|subkey| is_by(&signature, &subkey.key));
            let matches = match subkey {
                Some(subkey) => signature.verify(&subkey.key, payload),
                None if is_by(&signature, &listed.primary_key) => {
                    signature.verify(&listed.primary_key, payload)
                }
                None => continue,
            };
            matches.map_err(|_| Untrusted::Mismatch(key.clone()))?;
            check_signature(&signature, now)
                .and_then(|()| check_primary(listed, subkey.is_none(), now))
                .and_then(|()| subkey.map_or(Ok(()), |subkey| check_subkey(listed, subkey, now)))
                .map_err(|objection| Untrusted::Unfit {
                    key: key.clone(),
                    objection,
                })?;
            verdict = Ok(());
        }
        verdict
    }
}

fn issuer(signature: &Signature) -> Option<String> {
    let fingerprint = signature
        .issuer_fingerprint()
        .first()
        .map(ToString::to_string);
    Some(
        fingerprint
            .or_else(|| signature.issuer_key_id().first().map(ToString::to_string))?
            .to_uppercase(),
    )
}

fn is_by(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn check_signature(signature: &Signature, now: SystemTime) -> Result<(), &'static str> {
    let lifetime = signature
        .signature_expiration_time()
        .and_then(ExpirationDuration::as_secs);
    if !matches!(
        signature.typ(),
        Some(SignatureType::Binary | SignatureType::Text)
    ) {
        Err("with a signature that is not one of a document")
    } else if matches!(
        signature.hash_alg(),
        Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160)
    ) {
        Err("with a hash that is too weak")
    } else if signature
        .created()
        .is_none_or(|created| is_over(created.into(), lifetime, now))
    {
        Err("with a signature that has expired")
    } else {
        Ok(())
    }
}

fn check_primary(
    key: &SignedPublicKey,
    signs_itself: bool,
    now: SystemTime,
) -> Result<(), &'static str> {
    let (primary, details) = (&key.primary_key, &key.details);
    // Revocations are not verified, since whoever supplies the keys is trusted. So one by a
    // designated revoker counts too.
    if !details.revocation_signatures.is_empty() {
        return Err("which is revoked");
    }
    let of_users = details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|signature| {
            signature.typ() != Some(SignatureType::CertRevocation)
                && signature
                    .verify_certification(primary, Tag::UserId, &user.id)
                    .is_ok()
        })
    });
    let direct = details
        .direct_signatures
        .iter()
        .filter(|signature| signature.verify_key(primary).is_ok());
    let statements: Vec<_> = latest(of_users).into_iter().chain(latest(direct)).collect();
    if statements.is_empty() {
        Err("which has no valid self-signature")
    } else if statements
        .iter()
        .any(|statement| has_expired(primary, statement, now))
    {
        Err("which has expired")
    } else if signs_itself
        && !statements
            .iter()
            .any(|statement| statement.key_flags().sign())
    {
        Err("which is not for signing")
    } else {
        Ok(())
    }
}

fn check_subkey(
    key: &SignedPublicKey,
    subkey: &SignedPublicSubKey,
    now: SystemTime,
) -> Result<(), &'static str> {
    let (
        primary,
        SignedPublicSubKey {
            key: own,
            signatures,
        },
    ) = (&key.primary_key, subkey);
    if signatures
        .iter()
        .any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation))
    {
        return Err("which is revoked");
    }
    let bindings = signatures
        .iter()
        .filter(|signature| signature.verify_subkey_binding(primary, own).is_ok());
    let binding = latest(bindings).ok_or("which is not bound to its primary key")?;
    let consent = binding.embedded_signature();
    if !binding.key_flags().sign()
        || consent.is_none_or(|consent| consent.verify_primary_key_binding(own, primary).is_err())
    {
        Err("which is not for signing")
    } else if has_expired(own, binding, now) {
        Err("which has expired")
    } else {
        Ok(())
    }
}

fn latest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(SystemTime::from))
}

fn has_expired(key: &impl KeyDetails, statement: &Signature, now: SystemTime) -> bool {
    is_over(
        key.created_at().into(),
        statement
            .key_expiration_time()
            .and_then(ExpirationDuration::as_secs),
        now,
    )
}

/// A lifetime of 0 means that it never expires.
fn is_over(start: SystemTime, lifetime: Option<u32>, now: SystemTime) -> bool {
    lifetime
        .is_some_and(|seconds| seconds > 0 && start + Duration::from_secs(seconds.into()) <= now)
}
