//! What must hold for any certificate and any `Retry-After`.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use std::sync::LazyLock;

use jiff::Timestamp;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{ServerName, UnixTime};

use super::certificate::{Roots, Verifier, without_ca_flag};
use super::pauses::{MAX_PAUSE, parse};

static SYSTEM: LazyLock<Roots> = LazyLock::new(Roots::system);

/// Takes a server's certificate, in DER.
pub fn certificate(data: &[u8]) {
    if let Some(copy) = without_ca_flag(data) {
        let changes = data.iter().zip(&copy).filter(|(old, new)| old != new);
        assert_eq!(changes.collect::<Vec<_>>(), [(&0xff, &0)]);
    }
    let verifier = Verifier {
        roots: Some(SYSTEM.clone()),
        algorithms: default_provider().signature_verification_algorithms,
    };
    let name = ServerName::try_from("git.example").unwrap();
    let verdict =
        verifier.verify_server_cert(&data.into(), &[data.into()], &name, &[], UnixTime::now());
    assert!(verdict.is_err(), "it vouched for itself");
}

/// Takes the header's value.
pub fn retry_after(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let pause = parse(&text, Timestamp::UNIX_EPOCH);
    assert!(pause.is_none_or(|pause| pause <= MAX_PAUSE));
    assert_eq!(parse(&format!(" {text} "), Timestamp::UNIX_EPOCH), pause);
}
