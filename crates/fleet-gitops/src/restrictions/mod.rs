//! What a namespace's GitRepoRestrictions and Policies, taken together, allow.

#[cfg(test)]
mod tests;

use bundle_builder::Tenant;
use fleet_bundle::{Setting, SettingField};
use git_remote::{Address, AddressPattern, Anchoring};

use crate::api::{GitRepoRestriction, GitRepoSpec, Policy, Text};
use crate::credentials::redact::{without_password, without_user_info};
use crate::credentials::{Credentials, is_for_git};

/// Why a GitRepo is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("empty targetNamespace denied, because {0} restriction is present")]
    NoTargetNamespace(&'static str),
    #[error("disallowed {field} {value}: {value} not in allowed set [{}]", allowed.join(" "))]
    NotAllowed {
        field: &'static str,
        value: String,
        allowed: Vec<String>,
    },
    #[error("disallowed repo {repo}: the pattern {pattern:?} is not a valid regular expression")]
    BadPattern { repo: String, pattern: String },
    #[error(
        "disallowed repo {repo}: the pattern {pattern:?} matches only a part of it, which other servers could have too; make it cover the whole host and port"
    )]
    PartialMatch { repo: String, pattern: String },
    #[error("serviceAccount is required by Policy but is not set")]
    NoServiceAccount,
    #[error("disallowed repo: {0}")]
    BadAddress(String),
    #[error("{at}: {cause}")]
    InFleetYaml { at: String, cause: Box<Self> },
    #[error(
        "disallowed {field} {name}: it is a Git credential that is not in allowedClientSecretNames [{}]; {remedy}",
        allowed.join(" ")
    )]
    GitCredential {
        field: &'static str,
        name: String,
        allowed: Vec<String>,
        remedy: &'static str,
    },
}

impl Violation {
    pub const REASON: &str = "PolicyViolation";
}

/// The rules of one namespace.
#[derive(Clone, Debug, Default, Hash)]
pub struct Rules {
    default_service_account: Option<String>,
    default_client_secret: Option<String>,
    service_accounts: Vec<String>,
    client_secrets: Vec<String>,
    target_namespaces: Vec<String>,
    repos: Vec<Pattern>,
    selects_target_namespace: bool,
    requires_service_account: bool,
}

#[derive(Clone, Debug, Hash)]
struct Pattern {
    text: String,
    anchoring: Anchoring,
}

impl Rules {
    /// Unites the lists. The first default by name wins, restrictions before policies.
    pub fn new(mut restrictions: Vec<&GitRepoRestriction>, mut policies: Vec<&Policy>) -> Self {
        restrictions.sort_by_key(|restriction| &restriction.metadata.name);
        policies.sort_by_key(|policy| &policy.metadata.name);

        let mut rules = Self::default();
        for restriction in restrictions {
            rules.add_restriction(restriction.clone());
        }
        for policy in policies {
            rules.add_policy(policy.clone());
        }
        rules
    }

    fn add_restriction(&mut self, from: GitRepoRestriction) {
        fill(
            &mut self.default_service_account,
            &from.default_service_account,
        );
        fill(
            &mut self.default_client_secret,
            &from.default_client_secret_name,
        );
        self.service_accounts
            .extend(from.allowed_service_accounts.unwrap_or_default());
        self.client_secrets
            .extend(from.allowed_client_secret_names.unwrap_or_default());
        self.target_namespaces
            .extend(from.allowed_target_namespaces.unwrap_or_default());
        self.add_patterns(from.allowed_repo_patterns, Anchoring::Anywhere);
        self.selects_target_namespace |= from.allowed_target_namespace_selector.is_some();
    }

    fn add_policy(&mut self, from: Policy) {
        let git_repo = from.git_repo;
        fill(
            &mut self.default_service_account,
            &git_repo.default_service_account,
        );
        fill(
            &mut self.default_client_secret,
            &git_repo.default_client_secret_name,
        );
        self.service_accounts
            .extend(from.allowed_service_accounts.unwrap_or_default());
        self.client_secrets
            .extend(git_repo.allowed_client_secret_names.unwrap_or_default());
        self.add_patterns(git_repo.allowed_repo_patterns, Anchoring::Whole);
        self.requires_service_account |= from.require_service_account;
    }

    fn add_patterns(&mut self, patterns: Option<Vec<String>>, anchoring: Anchoring) {
        let patterns = patterns.into_iter().flatten();
        self.repos
            .extend(patterns.map(|text| Pattern { text, anchoring }));
    }

    /// Returns `spec` with the defaults filled in, if that is allowed.
    pub fn admit(&self, spec: &GitRepoSpec) -> Result<GitRepoSpec, Violation> {
        let mut spec = spec.clone();
        fill(&mut spec.service_account, &self.default_service_account);
        fill(&mut spec.client_secret_name, &self.default_client_secret);

        if spec.target_namespace.non_empty().is_none() {
            if !self.target_namespaces.is_empty() {
                return Err(Violation::NoTargetNamespace("allowedTargetNamespaces"));
            }
            if self.selects_target_namespace {
                return Err(Violation::NoTargetNamespace(
                    "allowedTargetNamespaceSelector",
                ));
            }
        }
        check(
            "targetNamespace",
            spec.target_namespace.text(),
            &self.target_namespaces,
        )?;
        check(
            "serviceAccount",
            spec.service_account.text(),
            &self.service_accounts,
        )?;
        self.check_repo(&spec.repo)?;
        check(
            "clientSecretName",
            spec.client_secret_name.text(),
            &self.client_secrets,
        )?;
        if self.requires_service_account && spec.service_account.non_empty().is_none() {
            return Err(Violation::NoServiceAccount);
        }
        Ok(spec)
    }

    /// Refuses a Git credential that the spec reaches by other means than `clientSecretName`.
    pub fn admit_credentials(&self, credentials: &Credentials) -> Result<(), Violation> {
        let helm = credentials.helm.as_deref();
        let used = [
            (
                "default client Secret",
                credentials.client.as_deref(),
                "set clientSecretName, or have this one allowed",
            ),
            (
                "Helm Secret",
                helm.filter(|secret| is_for_git(secret)),
                "use a Secret of the type Opaque, or have this one allowed",
            ),
        ];
        for (field, secret, remedy) in used {
            let name = secret.map_or("", |secret| secret.metadata.name.text());
            check(field, name, &self.client_secrets).map_err(|_| Violation::GitCredential {
                field,
                name: name.to_owned(),
                allowed: self.client_secrets.clone(),
                remedy,
            })?;
        }
        Ok(())
    }

    /// A Secret for commit statuses is sent to the Git host, as a Git credential is.
    pub fn admit_status_secret(&self, name: &str) -> Result<(), Violation> {
        check("commit-status Secret", name, &self.client_secrets)
    }

    /// Whether these rules limit something that a fleet.yaml can set.
    pub fn bind_fleet_yaml(&self) -> bool {
        !self.service_accounts.is_empty() || !self.target_namespaces.is_empty()
    }

    /// Judges an account or a namespace that a fleet.yaml chooses.
    pub fn admit_setting(&self, setting: &Setting) -> Result<(), Violation> {
        let (field, allowed) = match setting.field {
            SettingField::ServiceAccount => ("serviceAccount", &self.service_accounts),
            SettingField::Namespace => ("targetNamespace", &self.target_namespaces),
        };
        check(field, &setting.value, allowed).map_err(|cause| Violation::InFleetYaml {
            at: setting.at.to_string(),
            cause: cause.into(),
        })
    }

    /// Limits which private chart hosts a build may reach. A namespace counts as a tenant's if it
    /// has `allowedRepoPatterns`.
    pub fn tenant(&self, spec: &GitRepoSpec) -> Result<Option<Tenant>, git_remote::Error> {
        if self.repos.is_empty() {
            return Ok(None);
        }
        Ok(Some(Tenant {
            repository: Address::parse(&spec.repo)?,
            patterns: self.repos.iter().filter_map(Pattern::compile).collect(),
        }))
    }

    fn check_repo(&self, repo: &str) -> Result<(), Violation> {
        if repo.is_empty() || self.repos.is_empty() {
            return Ok(());
        }
        let address =
            Address::parse(repo).map_err(|error| Violation::BadAddress(error.to_string()))?;
        // A broken pattern allows nothing but its own text, and does not cancel the others.
        let (mut broken, mut partial) = (None, None);
        for pattern in &self.repos {
            match pattern.compile() {
                _ if pattern.text == repo => return Ok(()),
                Some(pattern) if pattern.matches(&address) => return Ok(()),
                Some(compiled)
                    if pattern.anchoring == Anchoring::Anywhere
                        && compiled.matches_a_part(&address) =>
                {
                    partial = partial.or(Some(pattern));
                }
                Some(_) => {}
                None => broken = broken.or(Some(pattern)),
            }
        }
        let repo = without_password(repo, repo);
        Err(match (broken, partial) {
            (None, Some(pattern)) => Violation::PartialMatch {
                repo,
                pattern: pattern.shown(),
            },
            (Some(pattern), _) => Violation::BadPattern {
                repo,
                pattern: pattern.shown(),
            },
            (None, None) => Violation::NotAllowed {
                field: "repo",
                value: repo,
                allowed: self.repos.iter().map(Pattern::shown).collect(),
            },
        })
    }
}

impl Pattern {
    /// The pattern for a message, without any login. A `?` is kept, since it is more likely regex
    /// syntax than the start of a query.
    fn shown(&self) -> String {
        without_user_info(&self.text, &self.text)
    }

    fn compile(&self) -> Option<AddressPattern> {
        AddressPattern::new(&self.text, self.anchoring).ok()
    }
}

fn fill(field: &mut Option<String>, default: &impl Text) {
    if let (None, Some(default)) = (field.non_empty(), default.non_empty()) {
        *field = Some(default.to_owned());
    }
}

fn check(field: &'static str, value: &str, allowed: &[String]) -> Result<(), Violation> {
    if value.is_empty() || allowed.is_empty() || allowed.iter().any(|item| item == value) {
        return Ok(());
    }
    Err(Violation::NotAllowed {
        field,
        value: value.to_owned(),
        allowed: allowed.to_vec(),
    })
}
