//! The credentials and TLS settings for a GitRepo's chart downloads.

use chart_client::HelmAccess;
use k8s_openapi::api::core::v1::Secret;

use super::is_on;
use crate::api::{GitRepoSpec, Text};

/// `secret` is the one that `helmSecretName` names. Rancher's CA serves if that has none.
pub fn helm_access(spec: &GitRepoSpec, secret: Option<&Secret>, rancher_ca: &[u8]) -> HelmAccess {
    let entry = |key| Some(secret?.data.as_ref()?.get(key)?.0.as_slice());
    let by_path = spec.helm_secret_name_for_paths.non_empty().is_some();
    // A Secret with credentials for each path has these switches inside its file.
    let is_on = |key| !by_path && secret.is_some_and(|secret| is_on(secret, key));
    let access = HelmAccess {
        url_regex: spec.helm_repo_url_regex.text().to_owned(),
        ca_bundle: entry("cacerts").unwrap_or(rancher_ca).to_vec(),
        insecure_skip_tls_verify: spec.insecure_skip_tls_verify || is_on("insecureSkipVerify"),
        plain_http: is_on("basicHTTP"),
        by_path,
        ..HelmAccess::default()
    };
    access.with_login(
        entry("username").unwrap_or_default(),
        entry("password").unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn secret(entries: &[(&str, &str)]) -> Secret {
        let data = entries
            .iter()
            .map(|&(key, value)| (key.into(), ByteString(value.into())));
        Secret {
            data: Some(data.collect()),
            ..Default::default()
        }
    }

    #[test]
    fn the_secret_gives_the_login_and_transport() {
        let entries = [
            ("username", "me"),
            ("password", "pw"),
            ("cacerts", "own"),
            ("basicHTTP", "true"),
        ];
        let access = helm_access(&GitRepoSpec::default(), Some(&secret(&entries)), b"rancher");
        assert_eq!(access.credential.unwrap(), "Basic bWU6cHc=");
        assert_eq!(access.ca_bundle, b"own");
        assert!(access.plain_http && !access.insecure_skip_tls_verify && !access.by_path);
    }

    #[test]
    fn switches_may_have_space_around_them() {
        let entries = [("basicHTTP", "true\n"), ("insecureSkipVerify", " 1\r\n")];
        let access = helm_access(&GitRepoSpec::default(), Some(&secret(&entries)), b"");
        assert!(access.plain_http && access.insecure_skip_tls_verify);
    }

    #[test]
    fn a_secret_by_path_has_no_switches() {
        let spec = GitRepoSpec {
            helm_secret_name_for_paths: Some("logins".into()),
            ..GitRepoSpec::default()
        };
        let access = helm_access(&spec, Some(&secret(&[("basicHTTP", "true")])), b"");
        assert!(access.by_path && !access.plain_http);
    }

    #[test]
    fn without_a_secret_ranchers_ca_is_trusted() {
        let access = helm_access(&GitRepoSpec::default(), None, b"rancher");
        assert_eq!(
            (access.credential, access.ca_bundle),
            (None, b"rancher".to_vec())
        );
    }
}
