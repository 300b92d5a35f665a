//! The Git credential, as a lookup or a fetch uses it and as a Job does.

use git_remote::{Credential, HostKeys, Remote};
use k8s_openapi::api::core::v1::Secret;
use operator_core::Key;

use super::{BadSecret, Credentials, DEFAULT_CLIENT_SECRET, text};
use crate::api::{GitRepo, GitRepoSpec, Text};

/// How a Job's clone signs in. The secret parts stay in the Secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloneLogin {
    pub secret: String,
    pub method: LoginMethod,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoginMethod {
    Password { has_user: bool },
    SshKey,
    GitHubApp { app: u64, installation: u64 },
}

impl Credentials {
    /// The repository, with the credential and the trust that reach it.
    pub fn remote(
        &self,
        spec: &GitRepoSpec,
        strict_host_keys: bool,
    ) -> Result<Remote, git_remote::Error> {
        // A Secret that is missing or unusable stops the build, but a public repository is still
        // polled.
        let login = self.client.as_deref().and_then(|secret| login(secret).ok());
        let remote = Remote::new(&spec.repo)?
            .with_credential(login.map_or(Credential::Anonymous, |(credential, _)| credential));
        // Only what applies is set, so that GitRepos which differ in the rest still share a lookup.
        Ok(match (remote.is_ssh(), strict_host_keys) {
            (true, true) => remote.with_host_keys(HostKeys::Strict(self.known_hosts.clone())),
            (true, false) => remote.with_host_keys(HostKeys::InsecureAcceptAny),
            (false, _) => remote
                .with_ca_bundle(spec.trusted_ca(&self.rancher_ca))
                .with_insecure_skip_tls_verify(spec.insecure_skip_tls_verify),
        })
    }

    /// How a Job's clone signs in, if it does.
    pub fn clone_login(&self, repo: &GitRepo) -> Result<Option<CloneLogin>, BadSecret> {
        match (&self.client, repo.spec.client_secret_name.non_empty()) {
            (Some(secret), _) => Ok(Some(CloneLogin {
                secret: secret.metadata.name.text().to_owned(),
                method: login(secret)?.1,
            })),
            (None, Some(name)) => Err(BadSecret::NoClientSecret(Key::of(repo).sibling(name))),
            (None, None) => Ok(None),
        }
    }
}

/// Whether a Secret is, or could be, some GitRepo's Git credential.
pub fn is_for_git(secret: &Secret) -> bool {
    secret.metadata.name.text() == DEFAULT_CLIENT_SECRET || login(secret).is_ok()
}

fn login(secret: &Secret) -> Result<(Credential, LoginMethod), BadSecret> {
    let entry = |name| text(secret, name).unwrap_or_default();
    match secret.type_.text() {
        "kubernetes.io/basic-auth" => {
            let user = entry("username");
            let has_user = !user.is_empty();
            Ok((
                Credential::basic(user, entry("password")),
                LoginMethod::Password { has_user },
            ))
        }
        "kubernetes.io/ssh-auth" => Ok((
            Credential::ssh_key(entry("ssh-privatekey")),
            LoginMethod::SshKey,
        )),
        _ => github_app(secret),
    }
}

pub fn github_app(secret: &Secret) -> Result<(Credential, LoginMethod), BadSecret> {
    let required =
        |entry| text(secret, entry).ok_or_else(|| BadSecret::UnusableClientSecret(Key::of(secret)));
    let number = |entry| {
        let secret = Key::of(secret);
        required(entry)?
            .trim()
            .parse::<u64>()
            .or(Err(BadSecret::NotANumber { secret, entry }))
    };
    let key = required("github_app_private_key")?;
    let (app, installation) = (
        number("github_app_id")?,
        number("github_app_installation_id")?,
    );
    let credential = Credential::github_app(app.to_string(), installation.to_string(), key);
    Ok((credential, LoginMethod::GitHubApp { app, installation }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use k8s_openapi::ByteString;
    use serde_json::{Value, json};

    use super::*;

    fn repo(mut spec: Value) -> GitRepo {
        spec["repo"] = json!("http://127.0.0.1/app.git");
        serde_json::from_value(
            json!({"metadata": {"name": "app", "namespace": "team"}, "spec": spec}),
        )
        .unwrap()
    }

    fn secret(entries: &[(&str, &str)]) -> Credentials {
        let mut secret: Secret =
            serde_json::from_value(json!({"metadata": {"name": "git", "namespace": "team"}}))
                .unwrap();
        let entry = |&(key, value): &(&str, &str)| (key.to_owned(), ByteString(value.into()));
        secret.data = Some(entries.iter().map(entry).collect());
        Credentials {
            client: Some(Arc::new(secret)),
            ..Credentials::default()
        }
    }

    #[test]
    fn an_untyped_secret_must_be_a_github_app() {
        let method = |id, key| {
            let entries = [
                ("github_app_id", id),
                ("github_app_installation_id", "2"),
                (key, "PEM"),
            ];
            let login = secret(&entries).clone_login(&repo(json!({})));
            login
                .map(|login| login.unwrap().method)
                .map_err(|error| error.to_string())
        };
        assert_eq!(
            method("1\n", "github_app_private_key"),
            Ok(LoginMethod::GitHubApp {
                app: 1,
                installation: 2
            })
        );
        assert_eq!(
            method("one", "github_app_private_key").unwrap_err(),
            "github_app_id in secret team/git is not a number"
        );
        assert!(
            method("1", "password")
                .unwrap_err()
                .starts_with("missing Github App keys in secret team/git")
        );
    }
}
