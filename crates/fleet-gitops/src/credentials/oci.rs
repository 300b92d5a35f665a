//! A Secret that says where Bundles' files are stored in an OCI registry.

use std::collections::BTreeMap;

use bundle_builder::{HelmAccess, OciStorage};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use operator_core::Key;

use super::{BadSecret, is_on, text};
use crate::api::Text;

pub const SECRET_TYPE: &str = "fleet.cattle.io/bundle-oci-storage/v1alpha1";

pub fn storage(secret: &Secret) -> Result<OciStorage, BadSecret> {
    let malformed = |problem| BadSecret::Malformed {
        secret: Key::of(secret),
        problem,
    };
    if secret.type_.text() != SECRET_TYPE {
        return Err(malformed(format!("needs the type {SECRET_TYPE}")));
    }
    let entry = |key| text(secret, key).unwrap_or_default();
    let reference = entry("reference").trim().to_owned();
    if reference.is_empty() || reference.contains("://") {
        return Err(malformed(
            "needs a reference such as registry.example.com/fleet".into(),
        ));
    }
    // Fleet once called the switch `insecure`.
    let switch = text(secret, "insecureSkipTLS").map_or("insecure", |_| "insecureSkipTLS");
    let access = HelmAccess {
        ca_bundle: entry("cacerts").into(),
        insecure_skip_tls_verify: is_on(secret, switch),
        plain_http: is_on(secret, "basicHTTP"),
        ..HelmAccess::default()
    };
    let access = access.with_login(&entry("username"), &entry("password"));
    Ok(OciStorage { reference, access })
}

/// What Fleet's controller and agent are given to find an artifact that was stored by `secret`.
pub fn data_for_fleet(secret: &Secret, storage: &OciStorage) -> BTreeMap<String, ByteString> {
    let OciStorage { reference, access } = storage;
    let logins = ["username", "password", "agentUsername", "agentPassword"];
    let logins = logins.map(|key| {
        (
            key,
            text(secret, key)
                .unwrap_or_default()
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
        )
    });
    let settings = [
        ("reference", reference.clone()),
        ("basicHTTP", access.plain_http.to_string()),
        (
            "insecureSkipTLS",
            access.insecure_skip_tls_verify.to_string(),
        ),
    ];
    let ca = text(secret, "cacerts").filter(|ca| !ca.is_empty());
    let entries = logins
        .into_iter()
        .chain(settings)
        .chain(ca.map(|ca| ("cacerts", ca)));
    entries
        .map(|(key, value)| (key.into(), ByteString(value.into())))
        .collect()
}
