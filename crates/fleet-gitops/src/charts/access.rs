//! The credentials and TLS settings for a GitRepo's chart downloads.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use k8s_openapi::api::core::v1::Secret;
use regex::Regex;

use super::DownloadError;
use crate::api::{GitRepoSpec, Text};
use crate::read;

/// How one GitRepo reaches chart hosts.
#[derive(Clone, Default)]
pub struct HelmAccess {
    /// An `Authorization` header.
    pub(crate) credential: Option<HeaderValue>,
    /// The credential goes only to sources that start with a match.
    pub(crate) url_regex: String,
    pub(crate) ca_bundle: Vec<u8>,
    pub(crate) insecure_skip_tls_verify: bool,
    /// Registries speak HTTP, not HTTPS.
    pub(crate) plain_http: bool,
    /// `helmSecretNameForPaths` is set, which only the Job reads.
    pub(crate) by_path: bool,
}

impl HelmAccess {
    /// `secret` is the one that `helmSecretName` names. Rancher's CA serves if that has none.
    pub fn of(spec: &GitRepoSpec, secret: Option<&Secret>, rancher_ca: &[u8]) -> Self {
        let entry = |key| Some(secret?.data.as_ref()?.get(key)?.0.as_slice());
        let is_on = |key| secret.is_some_and(|secret| read::is_on(secret, key));
        let access = Self {
            credential: None,
            url_regex: spec.helm_repo_url_regex.text().to_owned(),
            ca_bundle: entry("cacerts").unwrap_or(rancher_ca).to_vec(),
            insecure_skip_tls_verify: spec.insecure_skip_tls_verify || is_on("insecureSkipVerify"),
            plain_http: is_on("basicHTTP"),
            by_path: spec.helm_secret_name_for_paths.non_empty().is_some(),
        };
        access.with_login(
            entry("username").unwrap_or_default(),
            entry("password").unwrap_or_default(),
        )
    }

    /// Sets the user name and password. If either is empty there is no credential.
    pub(crate) fn with_login(self, user: &[u8], password: &[u8]) -> Self {
        Self {
            credential: if password.is_empty() {
                None
            } else {
                basic(user, password)
            },
            ..self
        }
    }

    /// Whether the credential may go to `url`.
    pub(super) fn covers(&self, url: &str) -> Result<bool, DownloadError> {
        if self.url_regex.is_empty() {
            return Ok(false);
        }
        let regex = Regex::new(&self.url_regex).map_err(|_| DownloadError::BadRegex)?;
        Ok(regex.find(url).is_some_and(|found| found.start() == 0))
    }
}

/// An `Authorization` header, unless there is no user.
pub(super) fn basic(user: &[u8], password: &[u8]) -> Option<HeaderValue> {
    let encoded = BASE64_STANDARD.encode([user, b":", password].concat());
    sensitive(&format!("Basic {encoded}")).filter(|_| !user.is_empty())
}

pub(super) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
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
    fn the_expression_must_match_the_start_of_the_url() {
        let covers = |regex: &str, url| {
            HelmAccess {
                url_regex: regex.into(),
                ..Default::default()
            }
            .covers(url)
        };
        let regex = r"https://a\.test/|https://b\.test/";
        assert!(covers(regex, "https://b.test/charts").unwrap());
        assert!(!covers(regex, "https://c.test/?https://b.test/").unwrap());
        assert!(!covers("", "https://a.test/").unwrap());
        assert!(covers("(", "https://a.test/").is_err());
    }

    #[test]
    fn the_secret_gives_the_login_and_transport() {
        let entries = [
            ("username", "me"),
            ("password", "pw"),
            ("cacerts", "own"),
            ("basicHTTP", "true"),
        ];
        let access = HelmAccess::of(&GitRepoSpec::default(), Some(&secret(&entries)), b"rancher");
        assert_eq!(access.credential.unwrap(), "Basic bWU6cHc=");
        assert_eq!(access.ca_bundle, b"own");
        assert!(access.plain_http && !access.insecure_skip_tls_verify && !access.by_path);
    }

    #[test]
    fn switches_may_have_space_around_them() {
        let entries = [("basicHTTP", "true\n"), ("insecureSkipVerify", " 1\r\n")];
        let access = HelmAccess::of(&GitRepoSpec::default(), Some(&secret(&entries)), b"");
        assert!(access.plain_http && access.insecure_skip_tls_verify);
    }

    #[test]
    fn without_a_secret_ranchers_ca_is_trusted() {
        let access = HelmAccess::of(&GitRepoSpec::default(), None, b"rancher");
        assert_eq!(
            (access.credential, access.ca_bundle),
            (None, b"rancher".to_vec())
        );
    }
}
