//! What must hold for any licence and any file of public keys. A target in `e2e/fuzz` calls this.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use std::time::Duration;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::token::{Keys, License, parse_keys};

const INSTALLATION: &str = "here";
const GRACE: Duration = Duration::from_hours(24);

/// Takes a header, claims and a key file, with `|` between them, and signs the first two. In the key
/// file, `$` stands for the signer's public key in base64.
pub fn license(data: &[u8]) {
    let mut parts = data.splitn(3, |&byte| byte == b'|');
    let [header, claims, file] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let pair = Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap();
    let public = BASE64_STANDARD.encode(pair.public_key().as_der().unwrap().as_ref());
    let encode = |part: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(part);
    let signed = format!("{}.{}", encode(header), encode(claims));
    let signature = encode(pair.sign(signed.as_bytes()).as_ref());
    let token = format!("{signed}.{signature}");

    let own = format!("-----BEGIN PUBLIC KEY-----\n{public}\n-----END PUBLIC KEY-----\n");
    let own = Keys(parse_keys(own.as_bytes()).unwrap());
    let verify = |keys: &Keys, token: &str| keys.verify(token.as_bytes(), Some(INSTALLATION));
    assert!(own.verify(data, None).is_err(), "without being signed");
    let verdict = verify(&own, &token);

    // A file gives the signer's key only where it holds that key.
    let file = String::from_utf8_lossy(file);
    if let Ok(keys) = parse_keys(file.replace('$', &public).as_bytes()) {
        assert!(!keys.is_empty());
        assert!(verify(&Keys(keys), &token).is_err() || (verdict.is_ok() && file.contains('$')));
    }
    let license = match verdict {
        Ok(license) => license,
        Err(refusal) => return assert!(!refusal.to_string().contains(&signature)),
    };
    assert_eq!(
        serde_json::from_slice::<Value>(header).unwrap()["alg"],
        "EdDSA"
    );
    assert_eq!(license.claims["sub"], license.subject);
    assert!(
        license.claims["installation"].is_null() || license.claims["installation"] == INSTALLATION
    );
    assert_eq!(license.claims["exp"].is_null(), license.expiry.is_none());

    let changed = format!(
        "{}.{}.{signature}",
        encode(header),
        encode(&[claims, b" "].concat())
    );
    assert!(verify(&own, &changed).is_err());
    let wrapped = format!("\u{feff}{}\r\n", token.replace('.', "\r\n ."));
    assert_eq!(verify(&own, &wrapped).unwrap().claims, license.claims);
    check_states(&license);
}

/// The state changes only at the times that the operator wakes for, and never goes back.
fn check_states(license: &License) {
    let state = |time| license.state(GRACE, time).ok();
    let mut now = Timestamp::UNIX_EPOCH;
    while let Some(next) = license.next_change(GRACE, now) {
        assert_eq!(state(next - SignedDuration::from_nanos(1)), state(now));
        assert!(next > now && state(next) >= state(now));
        now = next;
    }
    assert_eq!(state(Timestamp::MAX), state(now));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_checks_hold(
            header in r#"\{"alg":"(EdDSA|EdDSA|none)"\}"#,
            claims in r#"\{"sub":"a"(,"(exp|nbf)":-?[1-9][0-9]{0,12}(\.5)?|,"installation":"t?here"){0,3}\}"#,
            file in r"(-----BEGIN PUBLIC KEY-----(\n|\\n| )(\$|AAAA)\n-----END PUBLIC KEY-----\n){0,2}",
        ) {
            super::license([header, claims, file].join("|").as_bytes());
        }
    }
}
