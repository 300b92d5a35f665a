//! Whether the pods could work with what a linked object holds. No message quotes any of it.

use std::collections::{BTreeMap, BTreeSet};

use rustls::InconsistentKeys;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use super::{Content, Contents, Role};
use crate::api::IronicSpec;
use crate::overlay::overridden_database_fields;

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// What parsing an object's PEM data found, without the data itself.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// The keys that hold whole certificates.
    pub(super) certificates: BTreeSet<String>,
    /// Whether `tls.crt` comes without its issuer.
    pub(super) is_lone_certificate: bool,
    key_fault: Option<&'static str>,
}

impl Inspection {
    pub(super) fn of(data: &BTreeMap<&str, &[u8]>) -> Self {
        let with_certificates = data
            .iter()
            .filter(|(_, text)| !certificates(text).is_empty());
        Self {
            certificates: with_certificates
                .map(|(key, _)| (*key).to_owned())
                .collect(),
            is_lone_certificate: data
                .get(CERTIFICATE)
                .is_some_and(|chain| certificates(chain).len() == 1),
            key_fault: data
                .get(CERTIFICATE)
                .zip(data.get(KEY))
                .and_then(|(chain, key)| key_fault(chain, key)),
        }
    }
}

/// The certificates in `text`. The list is empty if any is damaged, since OpenSSL then refuses the
/// whole file.
fn certificates(text: &[u8]) -> Vec<Vec<u8>> {
    let blocks = pem::parse_many(text).unwrap_or_default().into_iter();
    let found: Vec<_> = blocks
        .filter(|block| block.tag().ends_with("CERTIFICATE"))
        .map(pem::Pem::into_contents)
        .collect();
    if found.iter().all(|der| is_whole(der)) {
        found
    } else {
        Vec::new()
    }
}

/// Whether the DER is as long as its header says. It is not parsed further, because our TLS library
/// refuses some certificates that the pod's accepts.
fn is_whole(der: &[u8]) -> bool {
    match der {
        [0x30, length @ ..=0x7f, rest @ ..] | [0x30, 0x81, length, rest @ ..] => {
            rest.len() >= usize::from(*length)
        }
        [0x30, 0x82, high, low, rest @ ..] => {
            rest.len() >= usize::from(u16::from_be_bytes([*high, *low]))
        }
        _ => false,
    }
}

fn key_fault(chain: &[u8], key: &[u8]) -> Option<&'static str> {
    let key = PrivateKeyDer::from_pem_slice(key)
        .ok()
        .filter(|key| is_whole(key.secret_der()));
    let Some(key) = key else {
        return Some("its tls.key holds no unencrypted private key in PEM");
    };
    let chain = certificates(chain).into_iter().map(Into::into).collect();
    let pair = CertifiedKey::from_der(chain, key, &default_provider());
    matches!(
        pair,
        Err(rustls::Error::InconsistentKeys(
            InconsistentKeys::KeyMismatch
        ))
    )
    .then_some("its tls.key is not the key of the first certificate in tls.crt")
}

/// What is wrong with each object, if anything.
pub fn faults(spec: &IronicSpec, contents: &Contents) -> Vec<String> {
    let faults = contents.iter().filter_map(|(role, content)| {
        let (purpose, fault) = fault(spec, *role, content)?;
        Some(format!(
            "{} {} cannot serve as {purpose}: {fault}",
            content.kind.as_str(),
            content.name
        ))
    });
    faults.collect()
}

fn fault(spec: &IronicSpec, role: Role, content: &Content) -> Option<(&'static str, String)> {
    let Inspection {
        certificates,
        key_fault,
        ..
    } = &content.inspection;
    let lacks = |key: &str| {
        let keys = content
            .keys
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" ");
        (!content.keys.contains(key)).then(|| format!("it lacks the key {key}, and has [{keys}]"))
    };
    let no_certificate = |key: &str| {
        lacks(key).or((!certificates.contains(key))
            .then(|| format!("its {key} holds no whole certificate in PEM")))
    };
    let no_bundle = || {
        certificates
            .is_empty()
            .then(|| "none of its keys holds a whole certificate in PEM".to_owned())
    };
    let is_overridden = |field| overridden_database_fields(&spec.overrides).contains(&field);
    let is_set = |name| {
        let mut variables = spec
            .overrides
            .containers
            .iter()
            .flat_map(|container| container.env.iter().flatten());
        variables.any(|variable| variable.name == name)
    };
    let (purpose, fault) = match role {
        Role::Tls => (
            "the TLS certificate",
            no_certificate(CERTIFICATE)
                .or(lacks(KEY))
                .or(key_fault.map(str::to_owned)),
        ),
        Role::BmcCa => ("the BMCs' CA", no_bundle()),
        Role::TrustedCa => {
            let key = spec
                .tls
                .trusted_key()
                .or(content.keys.first().map(String::as_str));
            ("the trusted CA", key.map_or_else(no_bundle, no_certificate))
        }
        // The user name is optional, since the image defaults to `ironic`. It is required only if a
        // key looks like a misspelling of `username`.
        Role::Database if !is_overridden("credentialsName") && !is_set("MARIADB_PASSWORD") => {
            let is_misnamed = |key: &String| {
                ["user", "login"]
                    .iter()
                    .any(|word| key.to_lowercase().contains(word))
            };
            let needs_name = content.keys.iter().any(is_misnamed) && !is_set("MARIADB_USER");
            (
                "database credentials",
                lacks("password").or(lacks("username").filter(|_| needs_name)),
            )
        }
        Role::DatabaseTls if !is_overridden("tlsCertificateName") => {
            ("the database's CA", no_certificate(CERTIFICATE))
        }
        // The API credentials are checked when they are hashed, and Bare Metal Operator fills the
        // switch Secrets.
        _ => return None,
    };
    Some((purpose, fault?))
}
