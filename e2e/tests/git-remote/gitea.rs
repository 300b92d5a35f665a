//! A real Git host, with its own HTTP and SSH servers.

use anyhow::Result;
use e2e::gitea::Gitea;
use e2e::sshd::KeyPair;
use e2e::{Port, patience};
use git_remote::{Credential, HostKeys, Ref, Remote};
use serde_json::json;

use crate::fixture::{client, failure, head};

#[tokio::test]
async fn a_private_repository_opens_to_a_password_a_token_and_a_deploy_key() -> Result<()> {
    let (host_key, deploy_key) = (KeyPair::generate(&[]).await?, KeyPair::generate(&[]).await?);
    let (port, private) = (Port::reserve()?, json!({"private": true}));
    let gitea = Gitea::start_with_ssh(&port, &host_key).await?;
    let repository = gitea.create("config").await?;
    repository.edit(&private).await?;
    repository.add_deploy_key(&deploy_key).await?;
    let root = std::path::PathBuf::from(repository.git(&["rev-parse", "--show-toplevel"]).await?);
    std::fs::create_dir(root.join("deploy"))?;
    let mut commits = Vec::new();
    for version in ["1", "2"] {
        for name in ["deploy/a", "x", "y", "z"] {
            std::fs::write(root.join(name), format!("{name} {version}"))?;
        }
        repository.git(&["add", "."]).await?;
        repository.git(&["commit", "--message", version]).await?;
        commits.push((version, repository.git(&["rev-parse", "HEAD"]).await?));
    }
    repository
        .git(&["tag", "--annotate", "--message=One", "v1"])
        .await?;
    repository.git(&["push", "origin", "main", "v1"]).await?;
    let commit = repository.git(&["rev-parse", "HEAD"]).await?;

    let (client, (user, password)) = (client(), gitea.login());
    let http = |url: &str, credential| Remote::new(url).unwrap().with_credential(credential);
    let ssh = |name: &str, key: &KeyPair| {
        Remote::new(&format!("ssh://git@{port}/{user}/{name}.git"))
            .unwrap()
            .with_credential(Credential::ssh_key(&key.private))
            .with_host_keys(HostKeys::Strict(host_key.known_hosts(port.address())))
    };
    let (url, login) = (repository.url(), Credential::basic(user, password));
    let missing = url.replace("config", "missing");

    let wanted = [Ref::branch("main")?, Ref::tag("v1")?, Ref::branch("gone")?];
    for remote in [
        http(&url, login.clone()),
        http(url.trim_end_matches(".git"), login.clone()),
        http(&url, Credential::basic("", gitea.read_token().await?)),
        ssh("config", &deploy_key),
    ] {
        let refs = client.list_refs(&remote, &wanted, patience()).await?;
        assert_eq!(refs.commit(&wanted[0])?.as_str(), commit, "{remote}");
        assert_eq!(refs.commit(&wanted[1])?.as_str(), commit, "{remote}");
        let cache = crate::fetching::Cache::new(1 << 30)?;
        for (version, commit) in &commits {
            assert_eq!(
                cache.read(&remote, commit, "deploy").await?["deploy/a"],
                format!("deploy/a {version}")
            );
        }
        // For each commit itself, two trees and one blob; and two notes.
        assert_eq!(cache.count()?, 10, "{remote}");
        assert_eq!(
            refs.commit(&wanted[2]).unwrap_err().reason(),
            "BranchNotFound"
        );
    }

    gitea.create("other").await?.edit(&private).await?;
    for (remote, reason) in [
        (http(&url, Credential::Anonymous), "AuthenticationRequired"),
        (
            http(&url, Credential::basic(user, "wrong")),
            "AuthenticationFailed",
        ),
        (http(&missing, login.clone()), "RepositoryNotFound"),
        (
            ssh("config", &KeyPair::generate(&[]).await?),
            "AuthenticationFailed",
        ),
        (ssh("missing", &deploy_key), "RepositoryNotFound"),
        (ssh("other", &deploy_key), "Refused"),
    ] {
        let error = failure(&client, &remote).await;
        assert_eq!(error.reason(), reason, "{remote}: {error}");
    }

    repository.edit(&json!({"name": "renamed"})).await?;
    assert_eq!(head(&client, &http(&url, login)).await?, commit);
    Ok(())
}
