//! Client keys and failures over SSH.

use anyhow::Result;
use e2e::sshd::{KeyPair, Sshd};
use e2e::{GitServer, Port};
use git_remote::{Credential, HostKeys};

use crate::fixture::{Served, client, failure, head, ssh_remote};

#[tokio::test]
async fn keys_of_every_usual_type_and_format_log_in() -> Result<()> {
    let (served, sshd) = (Served::new().await?, Sshd::start().await?);
    for options in [
        "-t ed25519",
        "-t ecdsa -b 256",
        "-t ecdsa -b 384 -m PEM",
        "-t ecdsa -b 521 -m PKCS8",
        "-t rsa -b 2048",
        "-t rsa -b 2048 -m PEM",
        "-t rsa -b 2048 -m PKCS8",
    ] {
        let key = KeyPair::generate(&options.split(' ').collect::<Vec<_>>()).await?;
        sshd.authorize(&key)?;
        let as_pasted = format!("\n{}", key.private.trim_end().replace('\n', "\r\n"));
        let remote = served
            .over_ssh(&sshd)
            .with_credential(Credential::ssh_key(as_pasted));
        assert_eq!(
            head(&client(), &remote).await,
            Ok(served.commit.clone()),
            "{options}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_unauthorized_key_or_user_fails_authentication() -> Result<()> {
    let (served, sshd) = (Served::new().await?, Sshd::start().await?);
    let stranger = Credential::ssh_key(KeyPair::generate(&[]).await?.private);
    for remote in [
        served.over_ssh(&sshd).with_credential(stranger),
        ssh_remote(&sshd, &format!("ssh://no-such-user@{}/r", sshd.address())),
    ] {
        assert_eq!(
            failure(&client(), &remote).await.to_string(),
            format!(
                "authentication failed: {} rejected the SSH key",
                sshd.address()
            )
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_unusable_key_is_explained() -> Result<()> {
    let (served, sshd) = (Served::new().await?, Sshd::start().await?);
    let locked = KeyPair::generate(&["-N", "passphrase", "-a", "1"]).await?;
    let locked_pem = KeyPair::generate(&["-N", "passphrase", "-t", "ecdsa", "-m", "PEM"]).await?;
    let required = "SSH private key file is required for SSH/SCP-style URLs: ssh://";
    for (credential, cause) in [
        (Credential::Anonymous, required),
        (Credential::basic("me", "password"), required),
        (Credential::ssh_key(locked.private), "has a passphrase"),
        (Credential::ssh_key(locked_pem.private), "has a passphrase"),
        (
            Credential::ssh_key(locked.public),
            "is not an Ed25519, ECDSA or RSA key",
        ),
        (
            Credential::ssh_key(&sshd.private_key()[..200]),
            "is not an Ed25519, ECDSA or RSA key",
        ),
    ] {
        let error = failure(
            &client(),
            &served.over_ssh(&sshd).with_credential(credential),
        )
        .await;
        assert_eq!(error.reason(), "InvalidCredential");
        assert!(error.to_string().contains(cause), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_repository_a_closed_port_and_a_web_server_are_told_apart() -> Result<()> {
    let (served, sshd, closed) = (Served::new().await?, Sshd::start().await?, Port::reserve()?);
    for (url, reason) in [
        (
            sshd.url(&served.repository.bare_dir().join("missing")),
            "RepositoryNotFound",
        ),
        (format!("ssh://{closed}/r"), "Unreachable"),
        (
            served.repository.url().replace("http:", "ssh:"),
            "ConnectionLost",
        ),
    ] {
        let remote = ssh_remote(&sshd, &url).with_host_keys(HostKeys::InsecureAcceptAny);
        let error = failure(&client(), &remote).await;
        assert_eq!(error.reason(), reason, "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_path_with_quotes_and_spaces_reaches_its_repository() -> Result<()> {
    let (server, sshd) = (GitServer::start().await?, Sshd::start().await?);
    let repository = server.create("it's $HOME; \"ok\"!").await?;
    let commit = repository.commit(&[]).await?;
    let remote = ssh_remote(&sshd, &sshd.url(repository.bare_dir()));
    assert_eq!(head(&client(), &remote).await?, commit);
    Ok(())
}
