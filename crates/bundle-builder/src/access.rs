//! The credentials and TLS settings for a GitRepo's chart downloads.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use git_remote::{Address, AddressPattern, Anchoring, Credential, HostKeys, InvalidPattern};
use http::HeaderValue;

/// How one GitRepo reaches chart hosts.
#[derive(Clone, Default)]
pub struct HelmAccess {
    /// An `Authorization` header.
    pub credential: Option<HeaderValue>,
    /// `helmRepoURLRegex`. The credential is sent only to a source that this matches from its start
    /// to at least the end of its host and port.
    pub url_regex: String,
    /// PEM certificates to trust beside the system's.
    pub ca_bundle: Vec<u8>,
    /// Any TLS certificate is accepted.
    pub insecure_skip_tls_verify: bool,
    /// Registries speak HTTP, not HTTPS.
    pub plain_http: bool,
    /// The user and password of `credential`, in the form needed for a Git chart over HTTP(S).
    pub git_login: Option<Credential>,
    /// The key for a Git chart over SSH. `url_regex` restricts it as it does the login.
    pub ssh_key: Option<Credential>,
    /// Which keys an SSH server may present.
    pub host_keys: Option<HostKeys>,
    /// The settings that replace these for the Bundles at a path, from `helmSecretNameForPaths`.
    pub by_path: BTreeMap<String, HelmAccess>,
    /// Set in a namespace that limits which repositories it may use.
    pub tenant: Option<Tenant>,
}

/// The private and loopback hosts that a tenant's charts may come from. All others are refused,
/// since a tenant could use them to read from the operator's network.
#[derive(Clone)]
pub struct Tenant {
    /// The GitRepo's repository, whose host may serve charts on any port.
    pub repository: Address,
    /// The namespace's `allowedRepoPatterns`.
    pub patterns: Vec<AddressPattern>,
}

impl Tenant {
    /// Whether one of the patterns matches `address`.
    pub fn allows(&self, address: &Address) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(address))
    }
}

impl HelmAccess {
    /// Sets the user name and password. If either is empty there is no credential. A final line
    /// break, as from a file, is left out.
    #[must_use]
    pub fn with_login(self, user: &str, password: &str) -> Self {
        let [user, password] = [user, password].map(|text| text.trim_end_matches(['\r', '\n']));
        let credential =
            basic(user.as_bytes(), password.as_bytes()).filter(|_| !password.is_empty());
        Self {
            git_login: credential
                .as_ref()
                .map(|_| Credential::basic(user, password)),
            credential,
            ..self
        }
    }

    pub(crate) fn at(&self, path: Option<&String>) -> &Self {
        path.and_then(|path| self.by_path.get(path)).unwrap_or(self)
    }

    /// Whether the credential may go to `address`.
    pub(crate) fn covers(&self, address: &Address) -> Result<bool, InvalidPattern> {
        // Fleet matches a Git chart as it is written, with this prefix.
        let regex = self.url_regex.replace("git::", "");
        Ok(AddressPattern::new(&regex, Anchoring::Start)?.matches(address))
    }

    /// Whether the host of `address` may be a private one.
    pub(crate) fn may_be_private(&self, address: &Address) -> bool {
        self.tenant.as_ref().is_none_or(|tenant| {
            tenant.repository.host() == address.host() || tenant.allows(address)
        })
    }

    /// The tenant's rules as part of a cache key. Two GitRepos get the same text only if they may
    /// reach the same private hosts.
    pub(crate) fn tenant_rules(&self) -> String {
        let rules = self.tenant.as_ref().map(|tenant| {
            let patterns: Vec<_> = tenant
                .patterns
                .iter()
                .map(AddressPattern::identity)
                .collect();
            (tenant.repository.host(), patterns)
        });
        format!("{rules:?}")
    }
}

/// An `Authorization` header, unless there is no user.
pub(crate) fn basic(user: &[u8], password: &[u8]) -> Option<HeaderValue> {
    let encoded = BASE64_STANDARD.encode([user, b":", password].concat());
    sensitive(&format!("Basic {encoded}")).filter(|_| !user.is_empty())
}

pub(crate) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expression_must_match_from_the_start_to_the_end_of_the_host_and_port() {
        let covers = |regex: &str, url| {
            HelmAccess {
                url_regex: regex.into(),
                ..Default::default()
            }
            .covers(&Address::parse(url).unwrap())
        };
        let regex = r"https://a\.test/|https://b\.test";
        assert_eq!(covers(regex, "https://b.test/charts"), Ok(true));
        for other in [
            "https://c.test/?https://b.test/",
            "https://b.test.other.net/charts",
            "https://b.test:8443/charts",
        ] {
            assert_eq!(covers(regex, other), Ok(false), "{other}");
        }
        assert_eq!(covers("", "https://a.test/"), Ok(false));
        assert_eq!(covers("(", "https://a.test/"), Err(InvalidPattern));
    }
}
