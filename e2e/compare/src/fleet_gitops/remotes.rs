//! The loopback Git servers that both operators poll.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::git::Repository;
use e2e::pki::Authority;
use e2e::sshd::Sshd;
use e2e::{GitServer, random_hex};
use serde_json::{Value, json};

pub struct Remotes {
    pub authority: Authority,
    pub sshd: Sshd,
    /// On the branch `moving`.
    public: Repository,
    variables: Vec<(&'static str, String)>,
    _servers: [GitServer; 3],
}

impl Remotes {
    pub async fn start() -> Result<Self> {
        let (authority, sshd, password) =
            (Authority::new()?, Sshd::start().await?, random_hex(16)?);
        let servers = [
            GitServer::start().await?,
            GitServer::start().await?,
            GitServer::start_tls(&authority.issue(&["127.0.0.1"])?).await?,
        ];
        servers[1].require_basic_auth("reader", &password);
        let public = servers[0].create("public").await?;
        let private = servers[1].create("private").await?;
        let secure = servers[2].create("secure").await?;
        private.commit(&[]).await?;
        secure.commit(&[]).await?;

        // Every ref gets a commit of its own, so that following the wrong one shows.
        let commit = public.commit(&[]).await?;
        public.commit(&[]).await?;
        public.tag("annotated").await?;
        public.commit(&[]).await?;
        public
            .git(&["push", "origin", "HEAD:refs/tags/light"])
            .await?;
        public.commit(&[]).await?;
        for branch in ["master", "release/v1", "moving"] {
            public.git(&["switch", "--create", branch]).await?;
            public.commit(&[]).await?;
        }

        let variables = vec![
            ("$COMMIT", commit),
            ("$PRIVATE_URL", private.url().to_owned()),
            ("$PASSWORD", password),
            ("$TLS_URL", secure.url().to_owned()),
            ("$CA", authority.certificate()),
            (
                "$BASE64_CA",
                BASE64_STANDARD.encode(authority.certificate()),
            ),
            ("$SSH_URL", sshd.url(public.bare_dir())),
            ("$SSH_KEY", sshd.private_key().to_owned()),
            ("$KNOWN_HOSTS", sshd.known_hosts()),
        ];
        Ok(Self {
            authority,
            sshd,
            public,
            variables,
            _servers: servers,
        })
    }

    pub fn public_url(&self) -> &str {
        self.public.url()
    }

    /// Adds a commit to the branch `moving`, and returns it.
    pub async fn push(&self) -> Result<String> {
        self.public.commit(&[]).await
    }

    /// Replaces the variables in every string of `document`.
    pub fn fill_in(&self, document: &Value) -> Result<Value> {
        let mut text = document.to_string();
        for (name, value) in &self.variables {
            text = text.replace(name, json!(value).to_string().trim_matches('"'));
        }
        Ok(serde_json::from_str(&text)?)
    }
}
