//! Private repositories, and the ways into them: a password, a token, and a key over SSH.

use std::fs;
use std::os::unix::fs::chown;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Gitea, Installation, Repository, USER};
use crate::sshd::KeyPair;
use crate::{Object, Port, Scratch, random_hex};

impl Gitea {
    /// Starts Gitea with its own SSH server on `ssh_port`, for the user `git`.
    pub async fn start_with_ssh(ssh_port: &Port, host_key: &KeyPair) -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let installation = Installation::new(&scratch, &port).await?;

        let key_file = scratch.write("host_key", &host_key.private)?;
        chown(&key_file, installation.user, installation.user)?;
        let ssh = format!(
            "START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = {}
SSH_SERVER_HOST_KEYS = {}",
            ssh_port.number(),
            key_file.display()
        );
        let configuration = fs::read_to_string(scratch.path().join("app.ini"))?;
        scratch.write("app.ini", configuration.replace("DISABLE_SSH = true", &ssh))?;

        Self::launch(&installation, port, scratch).await
    }

    /// The name and password of the user who owns every repository.
    pub fn login(&self) -> (&str, &str) {
        (USER, &self.password)
    }

    /// A new access token that can read repositories.
    pub async fn read_token(&self) -> Result<String> {
        self.token("read:repository").await
    }

    /// A new access token with one scope.
    pub async fn token(&self, scope: &str) -> Result<String> {
        let token = json!({"name": random_hex(8)?, "scopes": [scope]});
        let created = self
            .call("POST", &format!("users/{USER}/tokens"), &token)
            .await?;
        Ok(created.text("/sha1").to_owned())
    }
}

impl Repository<'_> {
    /// Commits one file and pushes it. Returns the commit.
    pub async fn push_file(&self, name: &str, content: &str) -> Result<String> {
        self.work_tree.write(name, content)?;
        self.git(&["add", "--all"]).await?;
        self.git(&["commit", "--allow-empty", "--message", &random_hex(8)?])
            .await?;
        self.git(&["push", "origin", "main"]).await?;
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// A commit's statuses, oldest first.
    pub async fn statuses(&self, commit: &str) -> Result<Vec<Value>> {
        let path = format!("repos/{USER}/{}/statuses/{commit}", self.name);
        let mut statuses = self
            .gitea
            .call("GET", &path, &Value::Null)
            .await?
            .items("")
            .to_vec();
        statuses.sort_by_key(|status| status["id"].as_u64());
        Ok(statuses)
    }

    /// Waits until a commit's latest status, as `state: description`, is `expected`.
    pub async fn wait_status(&self, commit: &str, expected: &str) -> Result<Value> {
        crate::eventually(expected, async || {
            let latest = self.statuses(commit).await?.pop().unwrap_or_default();
            let found = format!(
                "{}: {}",
                latest.text("/status"),
                latest.text("/description")
            );
            anyhow::ensure!(found == expected, "{found}");
            Ok(latest)
        })
        .await
    }

    /// Changes settings, such as `private` or `name`.
    pub async fn edit(&self, settings: &Value) -> Result<()> {
        let path = format!("repos/{USER}/{}", self.name);
        self.gitea.call("PATCH", &path, settings).await.map(drop)
    }

    /// Lets `key` read this repository alone.
    pub async fn add_deploy_key(&self, key: &KeyPair) -> Result<()> {
        let key = json!({"title": "deploy", "read_only": true, "key": key.public});
        let path = format!("repos/{USER}/{}/keys", self.name);
        self.gitea.call("POST", &path, &key).await.map(drop)
    }
}
