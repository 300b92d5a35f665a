//! The credentials and TLS settings for a GitRepo's chart downloads.

use std::collections::BTreeMap;

use bundle_builder::HelmAccess;
use git_remote::{Credential, HostKeys};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use operator_core::Key;
use serde::Deserialize;

use super::{BadSecret, Credentials, decode, is_on, text};
use crate::api::{GitRepoSpec, Text};

pub const BY_PATH_FILE: &str = "secrets-path.yaml";

/// What `helmSecretName` holds, or `helmSecretNameForPaths` for one path.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    username: String,
    password: String,
    ca_bundle: Option<ByteString>,
    ssh_private_key: Option<ByteString>,
    ssh_known_hosts: Option<ByteString>,
    insecure_skip_verify: bool,
    #[serde(rename = "basicHTTP")]
    basic_http: bool,
}

/// Rancher's CA, and the host keys for Git, serve where the Helm Secret has none.
pub fn helm_access(
    spec: &GitRepoSpec,
    credentials: &Credentials,
    strict_host_keys: bool,
) -> Result<HelmAccess, BadSecret> {
    let access = |entry: Entry| {
        let text = |bytes: ByteString| decode(&bytes.0);
        let known_hosts = entry.ssh_known_hosts.map(text);
        let access = HelmAccess {
            url_regex: spec.helm_repo_url_regex.text().to_owned(),
            ca_bundle: entry
                .ca_bundle
                .map_or_else(|| credentials.rancher_ca.clone(), |ca| ca.0),
            insecure_skip_tls_verify: spec.insecure_skip_tls_verify || entry.insecure_skip_verify,
            plain_http: entry.basic_http,
            ssh_key: entry.ssh_private_key.map(text).map(Credential::ssh_key),
            host_keys: Some(match known_hosts {
                None if !strict_host_keys => HostKeys::InsecureAcceptAny,
                own => HostKeys::Strict(own.unwrap_or_else(|| credentials.known_hosts.clone())),
            }),
            ..HelmAccess::default()
        };
        access.with_login(&entry.username, &entry.password)
    };
    Ok(match credentials.helm.as_deref() {
        Some(secret) if spec.helm_secret_name_for_paths.non_empty().is_some() => {
            let entries = by_path(secret)?.into_iter();
            HelmAccess {
                by_path: entries.map(|(path, entry)| (path, access(entry))).collect(),
                ..access(Entry::default())
            }
        }
        secret => access(secret.map(for_all_paths).unwrap_or_default()),
    })
}

fn for_all_paths(secret: &Secret) -> Entry {
    let bytes = |key| secret.data.as_ref()?.get(key).cloned();
    Entry {
        username: text(secret, "username").unwrap_or_default(),
        password: text(secret, "password").unwrap_or_default(),
        ca_bundle: bytes("cacerts"),
        ssh_private_key: bytes("ssh-privatekey"),
        ssh_known_hosts: bytes("known_hosts"),
        insecure_skip_verify: is_on(secret, "insecureSkipVerify"),
        basic_http: is_on(secret, "basicHTTP"),
    }
}

fn by_path(secret: &Secret) -> Result<BTreeMap<String, Entry>, BadSecret> {
    let malformed = |problem| BadSecret::Malformed {
        secret: Key::of(secret),
        problem,
    };
    let file = text(secret, BY_PATH_FILE)
        .ok_or_else(|| malformed(format!("needs the key {BY_PATH_FILE}")))?;
    // The parser's own message may quote a password.
    serde_saphyr::from_str(&file).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        malformed(format!(
            "has a mistake in line {line} of {BY_PATH_FILE}, which maps each path to its username, \
             password, and in base64 its caBundle, sshPrivateKey and sshKnownHosts"
        ))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn access(by_path: bool, entries: &[(&str, &str)]) -> Result<HelmAccess, BadSecret> {
        let data = entries
            .iter()
            .map(|(key, value)| ((*key).into(), ByteString((*value).into())));
        let credentials = Credentials {
            helm: Some(Arc::new(Secret {
                data: Some(data.collect()),
                ..Secret::default()
            })),
            rancher_ca: "rancher".into(),
            ..Credentials::default()
        };
        let spec = GitRepoSpec {
            helm_secret_name_for_paths: by_path.then(|| "paths".into()),
            ..GitRepoSpec::default()
        };
        helm_access(&spec, &credentials, true)
    }

    #[test]
    fn a_secret_gives_a_login_its_switches_and_a_ca_in_place_of_ranchers() {
        let entries = [
            ("username", "me"),
            ("password", "pw"),
            ("basicHTTP", "true\n"),
            ("cacerts", "own"),
        ];
        let own = access(false, &entries).unwrap();
        assert!(own.credential.is_some() && own.plain_http && own.ca_bundle == b"own");
        let without = access(false, &entries[..1]).unwrap();
        assert!(without.credential.is_none() && without.ca_bundle == b"rancher");
    }

    #[test]
    fn each_path_has_its_own_and_a_mistake_is_named_without_its_text() {
        let file = "\u{feff}a:\r\n  username: me\r\n  password: 1234\r\n  caBundle: b3du\r\nb/*: {basicHTTP: true}\r\n";
        let all = access(true, &[(BY_PATH_FILE, file), ("basicHTTP", "true")]).unwrap();
        let (a, b) = (&all.by_path["a"], &all.by_path["b/*"]);
        assert!(a.credential.is_some() && a.ca_bundle == b"own" && !a.plain_http);
        assert!(b.credential.is_none() && b.plain_http && !all.plain_http);

        let message = access(true, &[(BY_PATH_FILE, "a: {}\nb: hunter2")])
            .err()
            .unwrap()
            .to_string();
        assert!(
            message.contains("line 2") && !message.contains("hunter2"),
            "{message}"
        );
    }
}
