//! Turns a spec and its Secrets into what the poller and the builder work with.

use std::time::Duration;

use git_remote::{CommitId, Credential, HostKeys, Ref, Remote};
use k8s_openapi::api::core::v1::Secret;
use operator_core::{Key, flags};

use crate::api::{GitRepo, GitRepoSpec, Text};
use crate::build::{CloneLogin, HelmOptions, LoginMethod};
use crate::error::Error;
use crate::read::{Referenced, is_on, text};

pub const DEFAULT_BRANCH: &str = "master";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);

/// Where a GitRepo's commit comes from.
#[derive(Debug)]
pub enum Source {
    /// The spec names it.
    Pinned(CommitId),
    /// A ref on a remote does.
    Followed(Box<Remote>, Ref),
}

/// Its error counts as a failed lookup, which is where users of Fleet look for it.
pub fn source(
    spec: &GitRepoSpec,
    referenced: &Referenced,
    strict_host_keys: bool,
) -> Result<Source, git_remote::Error> {
    if let Some(commit) = CommitId::parse(spec.revision.text()) {
        return Ok(Source::Pinned(commit));
    }
    let reference = match spec.revision.non_empty() {
        Some(tag) => Ref::tag(tag)?,
        None => Ref::branch(spec.branch.non_empty().unwrap_or(DEFAULT_BRANCH))?,
    };
    let remote = remote(spec, referenced, strict_host_keys)?;
    Ok(Source::Followed(Box::new(remote), reference))
}

/// The repository, with the credential and the trust that reach it.
pub fn remote(
    spec: &GitRepoSpec,
    referenced: &Referenced,
    strict_host_keys: bool,
) -> Result<Remote, git_remote::Error> {
    // A Secret that is missing or unusable stops the Job, but a public repository is still polled.
    let login = referenced
        .client
        .as_deref()
        .and_then(|secret| login(secret).ok());
    let remote = Remote::new(&spec.repo)?
        .with_credential(login.map_or(Credential::Anonymous, |(credential, _)| credential));
    // Only what applies is set, so that GitRepos which differ in the rest still share a lookup.
    Ok(match (remote.is_ssh(), strict_host_keys) {
        (true, true) => remote.with_host_keys(HostKeys::Strict(referenced.known_hosts.clone())),
        (true, false) => remote.with_host_keys(HostKeys::InsecureAcceptAny),
        (false, _) => remote
            .with_ca_bundle(spec.trusted_ca(&referenced.rancher_ca))
            .with_insecure_skip_tls_verify(spec.insecure_skip_tls_verify),
    })
}

pub fn interval(spec: &GitRepoSpec) -> Result<Duration, Error> {
    let interval = spec
        .polling_interval
        .non_empty()
        .map(flags::duration)
        .transpose();
    let interval = interval.map_err(Error::PollingInterval)?;
    Ok(interval
        .filter(|interval| !interval.is_zero())
        .unwrap_or(DEFAULT_INTERVAL))
}

/// How the Job's clone signs in, if it does.
pub fn clone_login(repo: &GitRepo, referenced: &Referenced) -> Result<Option<CloneLogin>, Error> {
    match (&referenced.client, repo.spec.client_secret_name.non_empty()) {
        (Some(secret), _) => Ok(Some(CloneLogin {
            secret: secret.metadata.name.text().to_owned(),
            method: login(secret)?.1,
        })),
        (None, Some(name)) => Err(Error::NoClientSecret(Key::of(repo).sibling(name))),
        (None, None) => Ok(None),
    }
}

/// One Secret, as a lookup uses it and as a Job does.
fn login(secret: &Secret) -> Result<(Credential, LoginMethod), Error> {
    let entry = |name| text(secret, name).unwrap_or_default();
    match secret.type_.text() {
        "kubernetes.io/basic-auth" => {
            let user = entry("username");
            Ok((
                Credential::basic(&user, entry("password")),
                LoginMethod::Password { user },
            ))
        }
        "kubernetes.io/ssh-auth" => Ok((
            Credential::ssh_key(entry("ssh-privatekey")),
            LoginMethod::SshKey,
        )),
        _ => github_app(secret),
    }
}

fn github_app(secret: &Secret) -> Result<(Credential, LoginMethod), Error> {
    let required =
        |entry| text(secret, entry).ok_or_else(|| Error::UnusableClientSecret(Key::of(secret)));
    let number = |entry| {
        let secret = Key::of(secret);
        required(entry)?
            .trim()
            .parse::<u64>()
            .or(Err(Error::NotANumber { secret, entry }))
    };
    let key = required("github_app_private_key")?;
    let (app, installation) = (
        number("github_app_id")?,
        number("github_app_installation_id")?,
    );
    let credential = Credential::github_app(app.to_string(), installation.to_string(), key);
    Ok((credential, LoginMethod::GitHubApp { app, installation }))
}

pub fn helm_options(spec: &GitRepoSpec, referenced: &Referenced) -> Result<HelmOptions, Error> {
    let Some((field, name)) = spec.helm_secret() else {
        return Ok(HelmOptions::default());
    };
    let secret = referenced.helm.as_deref();
    let secret = secret.ok_or_else(|| Error::NoHelmSecret {
        field,
        name: name.to_owned(),
    })?;
    // A Secret with credentials for each path has these switches inside its file.
    let has_switches = spec.helm_secret_name_for_paths.non_empty().is_none();
    let switch = |entry| has_switches && is_on(secret, entry);
    Ok(HelmOptions {
        has_ca: text(secret, "cacerts").is_some(),
        insecure: switch("insecureSkipVerify"),
        plain_http: switch("basicHTTP"),
    })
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

    fn secret(entries: &[(&str, &str)]) -> Referenced {
        let mut secret: Secret =
            serde_json::from_value(json!({"metadata": {"name": "git", "namespace": "team"}}))
                .unwrap();
        let entry = |&(key, value): &(&str, &str)| (key.to_owned(), ByteString(value.into()));
        secret.data = Some(entries.iter().map(entry).collect());
        let secret = Some(Arc::new(secret));
        Referenced {
            client: secret.clone(),
            helm: secret,
            ..Referenced::default()
        }
    }

    #[test]
    fn a_revision_wins_over_a_branch_which_defaults_to_master() {
        let followed = |spec| match source(&repo(spec).spec, &Referenced::default(), true).unwrap()
        {
            Source::Pinned(commit) => commit.to_string(),
            Source::Followed(_, reference) => reference.to_string(),
        };
        assert_eq!(
            followed(json!({"branch": "", "revision": null})),
            "refs/heads/master"
        );
        assert_eq!(
            followed(json!({"branch": "main", "revision": "v1"})),
            "refs/tags/v1"
        );
        assert_eq!(
            followed(json!({"branch": "main", "revision": "a".repeat(40)})),
            "a".repeat(40)
        );
    }

    #[test]
    fn an_interval_of_zero_is_the_default() {
        let seconds = |text| {
            interval(&repo(json!({"pollingInterval": text})).spec)
                .map(|interval| interval.as_secs())
        };
        assert_eq!(seconds("0s").unwrap(), 15);
        assert_eq!(seconds("1h0m0s").unwrap(), 3600);
        assert!(
            seconds("1d")
                .unwrap_err()
                .to_string()
                .starts_with("invalid pollingInterval: expected")
        );
    }

    #[test]
    fn an_untyped_secret_must_be_a_github_app() {
        let method = |id, key| {
            let entries = [
                ("github_app_id", id),
                ("github_app_installation_id", "2"),
                (key, "PEM"),
            ];
            let login = clone_login(&repo(json!({})), &secret(&entries));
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

    #[test]
    fn only_the_plain_helm_secret_has_switches() {
        let referenced = secret(&[
            ("cacerts", "PEM"),
            ("insecureSkipVerify", "true"),
            ("basicHTTP", "maybe"),
        ]);
        let options =
            |field: &str| helm_options(&repo(json!({field: "git"})).spec, &referenced).unwrap();
        let with_ca = HelmOptions {
            has_ca: true,
            ..HelmOptions::default()
        };
        assert_eq!(
            options("helmSecretName"),
            HelmOptions {
                insecure: true,
                ..with_ca
            }
        );
        assert_eq!(options("helmSecretNameForPaths"), with_ca);
    }
}
