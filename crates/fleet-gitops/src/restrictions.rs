//! What a namespace's GitRepoRestrictions and Policies, taken together, allow.

use regex::RegexBuilder;

use crate::{
    api::{GitRepoRestriction, GitRepoSpec, Policy, Text},
    redact::{without_password, without_user_info},
};

/// The most memory that one compiled pattern may take.
const PATTERN_SIZE_LIMIT: usize = 4 << 20;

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
    #[error("serviceAccount is required by Policy but is not set")]
    NoServiceAccount,
}

/// The rules of one namespace.
#[derive(Debug, Default)]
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

#[derive(Debug)]
struct Pattern {
    text: String,
    anchored: bool,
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
        self.add_patterns(from.allowed_repo_patterns, false);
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
        self.add_patterns(git_repo.allowed_repo_patterns, true);
        self.requires_service_account |= from.require_service_account;
    }

    fn add_patterns(&mut self, patterns: Option<Vec<String>>, anchored: bool) {
        let patterns = patterns.into_iter().flatten();
        self.repos
            .extend(patterns.map(|text| Pattern { text, anchored }));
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

    fn check_repo(&self, repo: &str) -> Result<(), Violation> {
        if repo.is_empty() || self.repos.is_empty() {
            return Ok(());
        }
        // A broken pattern allows nothing, but does not cancel the others.
        let mut broken = None;
        for pattern in &self.repos {
            match pattern.matches(repo) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(_) => broken = broken.or(Some(pattern)),
            }
        }
        let repo = without_password(repo, repo);
        Err(match broken {
            Some(pattern) => Violation::BadPattern {
                repo,
                pattern: pattern.shown(),
            },
            None => Violation::NotAllowed {
                field: "repo",
                value: repo,
                allowed: self.repos.iter().map(Pattern::shown).collect(),
            },
        })
    }
}

impl Pattern {
    /// It may be a whole URL. A `?` in it is more likely the pattern's own than a query.
    fn shown(&self) -> String {
        without_user_info(&self.text, &self.text)
    }

    fn matches(&self, repo: &str) -> Result<bool, regex::Error> {
        if self.text == repo {
            return Ok(true);
        }
        let expression = if self.anchored {
            &format!("^(?:{})$", self.text)
        } else {
            &self.text
        };
        let regex = RegexBuilder::new(expression)
            .size_limit(PATTERN_SIZE_LIMIT)
            .build()?;
        Ok(regex.is_match(repo))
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

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    const REPO: &str = "https://git.example/team/app";

    /// Decodes an object from name to fields.
    fn objects<K: DeserializeOwned>(by_name: &Value) -> Vec<K> {
        let decode = |(name, fields): (&String, &Value)| {
            let mut object = fields.clone();
            object["metadata"] = json!({"name": name});
            serde_json::from_value(object).unwrap()
        };
        by_name
            .as_object()
            .unwrap()
            .iter()
            .rev()
            .map(decode)
            .collect()
    }

    fn admit(restrictions: &Value, policies: &Value, spec: Value) -> Result<GitRepoSpec, String> {
        let (restrictions, policies) = (objects(restrictions), objects(policies));
        Rules::new(restrictions.iter().collect(), policies.iter().collect())
            .admit(&serde_json::from_value(spec).unwrap())
            .map_err(|violation| violation.to_string())
    }

    #[test]
    fn each_restriction_names_what_it_refuses() {
        let spec = json!({"repo": REPO, "serviceAccount": "root", "clientSecretName": "key"});
        for (restriction, message) in [
            (
                json!({"allowedTargetNamespaces": ["a"]}),
                "empty targetNamespace denied, because allowedTargetNamespaces restriction is present",
            ),
            (
                json!({"allowedTargetNamespaceSelector": {}}),
                "empty targetNamespace denied, because allowedTargetNamespaceSelector restriction is present",
            ),
            (
                json!({"allowedServiceAccounts": ["a", "b"], "allowedClientSecretNames": ["c"]}),
                "disallowed serviceAccount root: root not in allowed set [a b]",
            ),
            (
                json!({"allowedClientSecretNames": ["c"]}),
                "disallowed clientSecretName key: key not in allowed set [c]",
            ),
            (
                json!({"allowedRepoPatterns": ["other"]}),
                &format!("disallowed repo {REPO}: {REPO} not in allowed set [other]"),
            ),
            (
                json!({"allowedRepoPatterns": ["https?://me:secret@other/.*"]}),
                &format!(
                    "disallowed repo {REPO}: {REPO} not in allowed set [https?://***@other/.*]"
                ),
            ),
        ] {
            let refused = admit(&json!({"r": restriction}), &json!({}), spec.clone());
            assert_eq!(refused.unwrap_err(), message);
        }
    }

    #[test]
    fn lists_are_united() {
        let restrictions = json!({
            "one": {"allowedTargetNamespaces": ["a"], "allowedServiceAccounts": ["x"]},
            "two": {"allowedTargetNamespaces": ["b"], "allowedRepoPatterns": null},
        });
        let policies = json!({"p": {"allowedServiceAccounts": ["y"]}});
        let spec =
            |namespace| json!({"repo": REPO, "targetNamespace": namespace, "serviceAccount": "y"});

        assert!(admit(&restrictions, &policies, spec("b")).is_ok());
        assert_eq!(
            admit(&restrictions, &policies, spec("c")).unwrap_err(),
            "disallowed targetNamespace c: c not in allowed set [a b]"
        );
    }

    #[test]
    fn the_first_default_by_name_wins_and_restrictions_come_first() {
        let restrictions = json!({
            "b": {"defaultServiceAccount": ""},
            "c": {"defaultServiceAccount": "from-c"},
            "d": {"defaultServiceAccount": "from-d"},
        });
        let policies = json!({"a": {"requireServiceAccount": true, "gitRepo": {
            "defaultServiceAccount": "from-a", "defaultClientSecretName": "key",
        }}});

        let filled = admit(&restrictions, &policies, json!({"repo": REPO})).unwrap();
        assert_eq!(filled.service_account.text(), "from-c");
        assert_eq!(filled.client_secret_name.text(), "key");

        let own = json!({"repo": REPO, "serviceAccount": "own"});
        assert_eq!(
            admit(&restrictions, &policies, own)
                .unwrap()
                .service_account
                .text(),
            "own"
        );
    }

    #[test]
    fn a_policy_can_require_a_service_account() {
        let policies = json!({"p": {"requireServiceAccount": true}});
        assert_eq!(
            admit(&json!({}), &policies, json!({"repo": REPO})).unwrap_err(),
            "serviceAccount is required by Policy but is not set"
        );
    }

    #[test]
    fn only_the_patterns_of_a_policy_are_anchored() {
        let allows = |restriction: &[&str], policy: &[&str]| {
            let restrictions = json!({"r": {"allowedRepoPatterns": restriction}});
            let policies = json!({"p": {"gitRepo": {"allowedRepoPatterns": policy}}});
            admit(&restrictions, &policies, json!({"repo": REPO})).is_ok()
        };
        assert!(allows(&["team/"], &[]));
        assert!(!allows(&[], &["team/"]));
        assert!(!allows(&[], &["https://git|nothing"]));
        assert!(allows(&["other"], &[".*/team/.*"]));
        assert!(allows(&["(", "team/"], &[]));
        assert!(!allows(&["("], &[]));
    }

    #[test]
    fn a_literal_address_need_not_be_an_expression() {
        let repo = "https://git.example/c++(old";
        let restrictions = json!({"r": {"allowedRepoPatterns": [repo]}});
        assert!(admit(&restrictions, &json!({}), json!({"repo": repo})).is_ok());
    }

    #[test]
    fn a_refusal_does_not_repeat_the_password_in_an_address() {
        let restrictions = json!({"r": {"allowedRepoPatterns": ["other"]}});
        let spec = json!({"repo": "https://me:hunter2@git.example/app"});
        let message = admit(&restrictions, &json!({}), spec).unwrap_err();
        assert!(
            message.starts_with("disallowed repo https://***@git.example/app:"),
            "{message}"
        );
    }
}
