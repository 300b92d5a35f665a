//! Signatures by real Git, `ssh-keygen` and `gpg`. Each verdict must be that of `git verify-commit` too.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use build_pool::{Disk, Pool};
use e2e::signing::{Gpg, SshKey};
use e2e::{GitServer, Scratch};
use git_remote::signature::{Signed, Signers};
use git_remote::{CommitId, Remote};

use crate::fixture::{Served, client};

const GOOD: &str = "good";

impl Served {
    /// For the tag if that counts, and else for the commit.
    async fn verdict(&self, file: (&str, &str), commit: &str, tag: Option<&str>) -> Result<String> {
        let scratch = Scratch::new()?;
        let ticket = Pool::new(Disk::open(scratch.path(), 1 << 30)?, NonZeroUsize::MIN).ticket("");
        let (remote, commit) = (
            Remote::new(self.repository.url())?,
            CommitId::parse(commit).unwrap(),
        );
        let objects = Signed::fetch(&client(), &ticket, &remote, &commit, tag).await?;
        let verdict = Signers::parse([(file.0, file.1.as_bytes())])?
            .verify(&objects[0], jiff::Timestamp::now());
        Ok(verdict.map_or_else(|cause| cause.to_string(), |()| GOOD.into()))
    }

    /// For OpenPGP, Git asks the keyring that signed.
    async fn check(&self, file: (&str, &str), commit: &str, expected: &str) -> Result<()> {
        let (ours, scratch) = (self.verdict(file, commit, None).await?, Scratch::new()?);
        ensure!(ours.contains(expected), "{ours}, not {expected}");
        let allowed = format!(
            "gpg.ssh.allowedSignersFile={}",
            scratch.write("allowed", file.1)?.display()
        );
        let gits = self
            .repository
            .git(&["-c", &allowed, "verify-commit", commit])
            .await;
        ensure!(
            gits.is_ok() == (ours == GOOD),
            "{ours}, but Git says {gits:?}"
        );
        Ok(())
    }

    /// Pushes a copy of the last commit with another message, and the same signature.
    async fn tamper(&self) -> Result<String> {
        let (original, scratch) = (
            self.repository.git(&["cat-file", "commit", "HEAD"]).await?,
            Scratch::new()?,
        );
        let file = scratch.write("commit", original.replace("\nChange", "\nOther") + "\n")?;
        let copy = self
            .repository
            .git(&["hash-object", "-w", "-t", "commit", &file.to_string_lossy()])
            .await?;
        self.repository.git(&["reset", "--hard", &copy]).await?;
        self.repository.push().await.map(|()| copy)
    }
}

#[tokio::test]
async fn an_ssh_key_counts_within_its_namespaces_and_times() -> Result<()> {
    let served = Served::new().await?;
    let other = SshKey::new("ed25519").await?.line("")?;
    served
        .check(("allowed_signers", &other), &served.commit, "is not signed")
        .await?;
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let key = SshKey::new(kind).await?;
        key.sign(&served.repository, "key").await?;
        let commit = served.repository.commit(&[]).await?;
        for (text, expected) in [
            (format!("# The team\n\n{other}{}", key.line("")?), GOOD),
            (
                other.clone(),
                &format!("{}, which is not listed", key.fingerprint().await?),
            ),
            (
                key.line(
                    r#"namespaces="file,g*",valid-after="20010203",valid-before="209901020304Z""#,
                )?,
                GOOD,
            ),
            (key.line(r#"namespaces="file""#)?, "leave out git"),
            (key.line(r#"namespaces="*,!git""#)?, "leave out git"),
            (
                key.line(r#"valid-after="20990101""#)?,
                "before its valid-after",
            ),
            (
                key.line(r#"valid-before="20010101000000""#)?,
                "after its valid-before",
            ),
            (key.line("cert-authority")?, "not listed"),
        ] {
            served
                .check(("allowed_signers", &text), &commit, expected)
                .await?;
        }
        let saved = format!("\u{feff}  {}\r\n", key.line("")?.trim());
        assert_eq!(
            served
                .verdict(("allowed_signers", &saved), &commit, None)
                .await?,
            GOOD
        );
        served
            .check(
                ("allowed_signers", &key.line("")?),
                &served.tamper().await?,
                "does not match",
            )
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_ssh_certificate_counts_for_a_listed_user_while_it_is_valid() -> Result<()> {
    let host = GitServer::start().await?;
    let repository = host.create_with("app", &["--object-format=sha256"]).await?;
    let served = Served {
        server: host,
        repository,
        commit: String::new(),
    };
    let (authority, key) = (SshKey::new("ed25519").await?, SshKey::new("ed25519").await?);
    key.sign(&served.repository, "key-cert.pub").await?;
    for (user, validity, expected) in [
        ("me@example.com", "-1d:+1d", GOOD),
        ("you@example.com", "-1d:+1d", "no listed user"),
        ("me@example.com", "-2d:-1d", "not valid at that time"),
    ] {
        key.keygen(&[
            "-q",
            "-s",
            &authority.file("key"),
            "-I",
            "id",
            "-n",
            user,
            "-V",
            validity,
            "key.pub",
        ])
        .await?;
        let commit = served.repository.commit(&[]).await?;
        served
            .check(
                ("allowed_signers", &authority.line("cert-authority")?),
                &commit,
                expected,
            )
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_openpgp_key_counts_until_it_or_its_primary_key_expires_or_is_revoked() -> Result<()> {
    let (served, gpg) = (Served::new().await?, Gpg::new().await?);
    gpg.set_time(Some("20200101T000000"))?;
    gpg.run(
        &[
            "--quick-generate-key",
            "Me <me@example.com>",
            "ed25519",
            "sign",
            "1y",
        ],
        "",
    )
    .await?;
    let primary = gpg.fingerprints().await?.remove(0);
    for (kind, lifetime) in [("rsa2048", "never"), ("nistp256/ecdsa", "1y")] {
        gpg.run(&["--quick-add-key", &primary, kind, "sign", lifetime], "")
            .await?;
    }
    gpg.set_time(Some("20200102T000000"))?;
    let (keys, mut commits) = (gpg.fingerprints().await?, Vec::new());
    for key in &keys {
        gpg.sign(&served.repository, key).await?;
        commits.push(served.repository.commit(&[]).await?);
    }
    gpg.set_time(None)?;
    let check = async |expected: [&str; 3]| {
        let exported = gpg.export().await?;
        for (commit, expected) in commits.iter().zip(expected) {
            served
                .check(("keys.asc", &exported), commit, expected)
                .await?;
        }
        anyhow::Ok(exported)
    };
    check(["has expired"; 3]).await?;

    gpg.run(&["--quick-set-expire", &primary, "2y"], "").await?;
    let unrevoked = check([GOOD, GOOD, &format!("{}, which has expired", keys[2])]).await?;
    gpg.sign(&served.repository, &primary).await?;
    served.repository.commit(&[]).await?;
    served
        .check(
            ("keys.asc", &unrevoked),
            &served.tamper().await?,
            "does not match",
        )
        .await?;

    gpg.run(
        &["--edit-key", &primary],
        "key 1\nrevkey\ny\n0\n\ny\nsave\n",
    )
    .await?;
    check([GOOD, "is revoked", "has expired"]).await?;
    gpg.run(&["--edit-key", &primary], "revkey\ny\n0\n\ny\nsave\n")
        .await?;
    let revoked = check(["is revoked"; 3]).await?;
    let both = format!("{unrevoked}{revoked}").replace('\n', "\r\n");
    assert!(
        served
            .verdict(("keys.asc", &both), &commits[0], None)
            .await?
            .contains("is revoked")
    );

    let stranger = Gpg::new().await?;
    stranger
        .run(
            &["--quick-generate-key", "You <you@example.com>", "ed25519"],
            "",
        )
        .await?;
    let verdict = served
        .verdict(("keys.asc", &stranger.export().await?), &commits[0], None)
        .await?;
    assert!(
        verdict.contains(&format!("{primary}, which is not listed")),
        "{verdict}"
    );
    Ok(())
}

#[tokio::test]
async fn a_signed_tag_vouches_only_under_its_own_name_and_for_its_own_commit() -> Result<()> {
    let (served, key) = (Served::new().await?, SshKey::new("ed25519").await?);
    served.repository.allow_filters().await?;
    let later = served.repository.commit(&[]).await?;
    key.sign(&served.repository, "key").await?;
    served.repository.tag("v1").await?;
    served
        .repository
        .git(&["push", "origin", "v1:refs/tags/v2"])
        .await?;
    for (commit, tag, expected) in [
        (&later, "v1", GOOD),
        (&later, "v2", "is not signed"),
        (&served.commit, "v1", "is not signed"),
    ] {
        assert_eq!(
            served
                .verdict(("allowed_signers", &key.line("")?), commit, Some(tag))
                .await?,
            expected,
            "{tag}"
        );
    }
    Ok(())
}

#[test]
fn what_is_no_list_of_keys_is_refused_and_not_quoted() {
    let block =
        "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nsecret\n-----END PGP PUBLIC KEY BLOCK-----";
    for (name, text, expected) in [
        ("allowed_signers", "# nobody\n", "lists no key"),
        ("allowed_signers", "\nme ssh-ed25519 secret", "line 2"),
        ("allowed-signers", "secret", "is neither"),
        ("a.asc", block, "a.asc holds something other"),
        (
            "a.asc",
            &block.replace("PUBLIC", "PRIVATE"),
            "a.asc holds something other",
        ),
    ] {
        let error = Signers::parse([(name, text.as_bytes())])
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains(expected) && !error.contains("secret"),
            "{error}"
        );
    }
}
