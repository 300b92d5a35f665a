//! Keys that real Git signs with.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::git::Repository;
use crate::{Scratch, process, programs};

/// An SSH key pair.
pub struct SshKey(Scratch);

/// A GPG home directory with its keyring. Its agent exits when the directory is removed.
pub struct Gpg(Scratch);

impl SshKey {
    /// `kind` is `ed25519`, `ecdsa` or `rsa`.
    pub async fn new(kind: &str) -> Result<Self> {
        let key = Self(Scratch::new()?);
        key.keygen(&["-q", "-t", kind, "-N", "", "-f", "key"])
            .await?;
        Ok(key)
    }

    /// Runs `ssh-keygen` beside the files `key` and `key.pub`.
    pub async fn keygen(&self, args: &[&str]) -> Result<String> {
        let mut keygen = programs::SSH_KEYGEN.command().await?;
        keygen.current_dir(self.0.path()).args(args);
        process::run(keygen).await
    }

    /// The path of one of its files.
    pub fn file(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Its line in `allowed_signers`.
    pub fn line(&self, options: &str) -> Result<String> {
        Ok(format!(
            "me@example.com {options} {}",
            fs::read_to_string(self.file("key.pub"))?
        ))
    }

    /// Such as `SHA256:…`.
    pub async fn fingerprint(&self) -> Result<String> {
        let listed = self.keygen(&["-l", "-f", "key.pub"]).await?;
        listed
            .split(' ')
            .nth(1)
            .map(str::to_owned)
            .context("no fingerprint")
    }

    /// Signs each further commit and annotated tag, with `key`, or with a certificate beside it.
    pub async fn sign(&self, repository: &Repository, file: &str) -> Result<()> {
        let program = programs::SSH_KEYGEN.path().await?.display().to_string();
        configure(repository, "ssh", &program, &self.file(file)).await
    }
}

impl Gpg {
    /// An empty one.
    pub async fn new() -> Result<Self> {
        let home = Self(Scratch::new()?);
        fs::set_permissions(home.0.path(), Permissions::from_mode(0o700))?;
        let (gpg, folder) = (programs::GPG.path().await?, home.0.path().display());
        let script = home.0.write(
            "gpg",
            format!(
                "#!/bin/sh\nexec {} --homedir {folder} \"$@\"\n",
                gpg.display()
            ),
        )?;
        fs::set_permissions(script, Permissions::from_mode(0o700))?;
        home.set_time(None)?;
        Ok(home)
    }

    /// Makes `gpg` act as if it were `time`, such as `20200101T000000`. `None` restores the real
    /// time.
    pub fn set_time(&self, time: Option<&str>) -> Result<()> {
        let faked = time
            .map(|time| format!("faked-system-time {time}\n"))
            .unwrap_or_default();
        let settings = "batch\nno-tty\ndisable-dirmngr\npinentry-mode loopback\npassphrase \"\"\n";
        self.0.write("gpg.conf", faked + settings).map(drop)
    }

    /// Runs `gpg`, with `input` as the answers to its questions.
    pub async fn run(&self, args: &[&str], input: &str) -> Result<String> {
        let mut gpg = Command::new("sh");
        gpg.arg(self.program())
            .arg("--command-file")
            .arg(self.0.write("answers", input)?)
            .args(args);
        process::run(gpg).await
    }

    /// The fingerprints of its primary keys and subkeys, oldest first.
    pub async fn fingerprints(&self) -> Result<Vec<String>> {
        let listing = self.run(&["--list-keys", "--with-colons"], "").await?;
        Ok(listing
            .lines()
            .filter_map(|line| line.strip_prefix("fpr"))
            .map(|line| line.replace(':', ""))
            .collect())
    }

    /// Its public keys, armoured.
    pub async fn export(&self) -> Result<String> {
        self.run(&["--export", "--armor"], "").await
    }

    /// Signs each further commit and annotated tag with exactly this key.
    pub async fn sign(&self, repository: &Repository, fingerprint: &str) -> Result<()> {
        configure(
            repository,
            "openpgp",
            &self.program().display().to_string(),
            &format!("{fingerprint}!"),
        )
        .await
    }

    fn program(&self) -> PathBuf {
        self.0.path().join("gpg")
    }
}

async fn configure(repository: &Repository, format: &str, program: &str, key: &str) -> Result<()> {
    for (name, value) in [
        ("gpg.format", format),
        (&format!("gpg.{format}.program"), program),
        ("user.signingKey", key),
        ("commit.gpgSign", "true"),
        ("tag.gpgSign", "true"),
    ] {
        repository.git(&["config", name, value]).await?;
    }
    Ok(())
}
