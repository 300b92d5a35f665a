//! Strict checks of a real server's host key, with files made by OpenSSH's own tools.

use std::fs;

use anyhow::Result;
use e2e::sshd::{KeyPair, Sshd};
use e2e::{Scratch, process, programs};
use git_remote::HostKeys;

use crate::fixture::{Served, client, failure, head};

async fn verdict(served: &Served, sshd: &Sshd, known_hosts: &str) -> &'static str {
    let remote = served
        .over_ssh(sshd)
        .with_host_keys(HostKeys::Strict(known_hosts.to_owned()));
    head(&client(), &remote)
        .await
        .map_or_else(|error| error.reason(), |_| "Accepted")
}

async fn keygen(args: &[&str]) -> Result<String> {
    let mut command = programs::SSH_KEYGEN.command().await?;
    command.args(args);
    process::run(command).await
}

async fn hashed(known_hosts: &str) -> Result<String> {
    let scratch = Scratch::new()?;
    let file = scratch.write("known_hosts", known_hosts)?;
    keygen(&["-H", "-f", &file.to_string_lossy()]).await?;
    let hashed = fs::read_to_string(file)?;
    assert!(hashed.starts_with("|1|"), "{hashed}");
    Ok(hashed)
}

#[tokio::test]
async fn hashed_names_ports_wildcards_and_revocations_are_honoured() -> Result<()> {
    let (served, sshd) = (Served::new().await?, Sshd::start().await?);
    let (listed, key, port) = (
        sshd.known_hosts(),
        &sshd.host_key().public,
        sshd.address().port(),
    );
    let other_key = KeyPair::generate(&[]).await?;

    for (known_hosts, expected) in [
        (String::new(), "UnknownHostKey"),
        (format!("127.0.0.1 {key}"), "UnknownHostKey"),
        (
            hashed(&format!("[127.0.0.1]:1 {key}\n")).await?,
            "UnknownHostKey",
        ),
        (other_key.known_hosts(sshd.address()), "HostKeyMismatch"),
        (format!("{listed}@revoked * {key}"), "RevokedHostKey"),
    ] {
        assert_eq!(
            verdict(&served, &sshd, &known_hosts).await,
            expected,
            "{known_hosts}"
        );
    }
    assert!(
        !sshd.logs().contains("Accepted publickey"),
        "{}",
        sshd.logs()
    );

    for known_hosts in [
        hashed(&listed).await?,
        format!("[127.0.*.?]:{port} {key}"),
        listed,
    ] {
        assert_eq!(
            verdict(&served, &sshd, &known_hosts).await,
            "Accepted",
            "{known_hosts}"
        );
    }
    assert!(
        sshd.logs().contains("Accepted publickey"),
        "{}",
        sshd.logs()
    );
    Ok(())
}

#[tokio::test]
async fn an_unknown_key_is_shown_as_openssh_shows_it_and_checks_can_be_skipped() -> Result<()> {
    let (served, sshd) = (Served::new().await?, Sshd::start().await?);
    let described = keygen(&["-l", "-f", &sshd.host_key().path().to_string_lossy()]).await?;
    let fingerprint = described.split(' ').nth(1).unwrap();

    let remote = served
        .over_ssh(&sshd)
        .with_host_keys(HostKeys::Strict("# nobody".into()));
    let error = failure(&client(), &remote).await;
    assert!(
        error
            .to_string()
            .contains(&format!("ssh-ed25519 {fingerprint}")),
        "{error}"
    );

    let remote = remote.with_host_keys(HostKeys::InsecureAcceptAny);
    assert_eq!(head(&client(), &remote).await?, served.commit);
    Ok(())
}

#[tokio::test]
async fn knowing_any_one_of_a_servers_keys_is_enough() -> Result<()> {
    let keys = [
        KeyPair::generate(&["-t", "rsa", "-b", "2048"]).await?,
        KeyPair::generate(&["-t", "ecdsa"]).await?,
    ];
    let [rsa, ecdsa] = keys
        .each_ref()
        .map(|key| format!("HostKey {}", key.path().display()));
    let (served, sshd) = (
        Served::new().await?,
        Sshd::start_with(&[&rsa, &ecdsa]).await?,
    );
    for key in &keys {
        assert_eq!(
            verdict(&served, &sshd, &key.known_hosts(sshd.address())).await,
            "Accepted"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_certificate_needs_a_trusted_authority_the_hosts_name_and_valid_dates() -> Result<()> {
    let (served, authority) = (Served::new().await?, KeyPair::generate(&[]).await?);
    let trusted = format!("@cert-authority * {}\n", authority.public);
    let untrusted = format!(
        "@cert-authority * {}\n",
        KeyPair::generate(&[]).await?.public
    );

    for (name, validity, expected) in [
        ("127.0.0.1", "-1h:+1h", "Accepted"),
        ("other.test", "-1h:+1h", "UnknownHostKey"),
        ("127.0.0.1", "-2h:-1h", "UnknownHostKey"),
    ] {
        let key = KeyPair::generate(&[]).await?;
        let [signer, path] = [&authority, &key].map(|key| key.path().display().to_string());
        keygen(&[
            "-h", "-s", &signer, "-I", "host", "-n", name, "-V", validity, &path,
        ])
        .await?;
        let settings = format!("HostKey {path}\nHostCertificate {path}-cert.pub");
        let sshd = Sshd::start_with(&[&settings]).await?;

        assert_eq!(
            verdict(&served, &sshd, &trusted).await,
            expected,
            "{name} {validity}"
        );
        assert_eq!(verdict(&served, &sshd, &untrusted).await, "UnknownHostKey");
        for revoked in [&authority, &key] {
            let known_hosts = format!("{trusted}@revoked * {}", revoked.public);
            assert_eq!(
                verdict(&served, &sshd, &known_hosts).await,
                "RevokedHostKey"
            );
        }
    }
    Ok(())
}
