//! Where a GitRepo's commit statuses go.

use git_remote::status::{Forge, StatusApi};
use git_remote::{Address, Credential};
use kube::ResourceExt;

use crate::api::{GitRepo, keys};
use crate::credentials::{Credentials, github_app, text};
use crate::restrictions::Rules;

#[derive(Debug, Default)]
pub enum Target {
    /// The reconcile did not get that far.
    #[default]
    Unknown,
    Off,
    Unusable(String),
    Api(Box<StatusApi>),
}

impl Target {
    pub fn of(repo: &GitRepo, credentials: &Credentials, rules: &Rules) -> Self {
        let Some(name) = repo.annotations().get(keys::COMMIT_STATUS) else {
            return Self::Off;
        };
        match api(repo, name, credentials, rules) {
            Ok(api) => Self::Api(api.into()),
            Err(cause) => Self::Unusable(format!(
                "no status can be posted with the Secret {name:?}: {cause}"
            )),
        }
    }
}

fn api(
    repo: &GitRepo,
    name: &str,
    credentials: &Credentials,
    rules: &Rules,
) -> anyhow::Result<StatusApi> {
    rules.admit_status_secret(name)?;
    let Some(secret) = &credentials.commit_status else {
        anyhow::bail!("it does not exist");
    };
    let entry = |key| Some(text(secret, key)?.trim().to_owned()).filter(|value| !value.is_empty());
    let forge = match &*entry("provider").unwrap_or_default().to_lowercase() {
        "github" => Forge::GitHub,
        "gitlab" => Forge::GitLab,
        "gitea" => Forge::Gitea,
        _ => anyhow::bail!("its key provider must be github, gitlab or gitea"),
    };
    let credential = match entry("token") {
        Some(token) => Credential::basic("token", token),
        None if forge == Forge::GitHub && entry("github_app_id").is_some() => github_app(secret)?.0,
        None => anyhow::bail!("it needs the key token, or for GitHub an App's keys"),
    };
    let url = entry("api-url")
        .map(|url| Address::parse(&url))
        .transpose()?;
    let repository = Address::parse(&repo.spec.repo)?;
    // A tenant must not have the operator write to a server of its choosing.
    if let Some((url, tenant)) = url.as_ref().zip(rules.tenant(&repo.spec)?) {
        anyhow::ensure!(
            url.host() == repository.host() || tenant.allows(url),
            "its api-url is on another host, and matches none of allowedRepoPatterns"
        );
    }
    // `insecureSkipTLSVerify` applies only to the repository's own host.
    let is_same_host = url
        .as_ref()
        .is_none_or(|url| url.host() == repository.host());
    let api = StatusApi::new(forge, &repository, url.as_ref(), credential)?;
    Ok(api.with_trust(
        repo.spec.trusted_ca(&credentials.rancher_ca),
        repo.spec.insecure_skip_tls_verify && is_same_host,
    ))
}
