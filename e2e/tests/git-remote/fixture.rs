//! What most tests need.

use anyhow::Result;
use e2e::git::Repository;
use e2e::sshd::Sshd;
use e2e::web::{Bytes, Request};
use e2e::{GitServer, patience};
use git_remote::{Client, Credential, Error, HostKeys, ProxySettings, Ref, Remote};

/// A repository named `app`, with one commit on `main`.
pub struct Served {
    pub server: GitServer,
    pub repository: Repository,
    pub commit: String,
}

impl Served {
    pub async fn new() -> Result<Self> {
        Self::on(GitServer::start().await?).await
    }

    pub async fn on(server: GitServer) -> Result<Self> {
        let repository = server.create("app").await?;
        let commit = repository.commit(&[]).await?;
        Ok(Self {
            server,
            repository,
            commit,
        })
    }

    pub fn remote(&self) -> Remote {
        Remote::new(self.repository.url()).unwrap()
    }

    pub fn over_ssh(&self, sshd: &Sshd) -> Remote {
        ssh_remote(sshd, &sshd.url(self.repository.bare_dir()))
    }
}

/// A remote with a key that `sshd` accepts, and that knows its host key.
pub fn ssh_remote(sshd: &Sshd, url: &str) -> Remote {
    Remote::new(url)
        .unwrap()
        .with_credential(Credential::ssh_key(sshd.private_key()))
        .with_host_keys(HostKeys::Strict(sshd.known_hosts()))
}

/// A client that uses no proxy, whatever the environment says.
pub fn client() -> Client {
    Client::new(&ProxySettings::default()).unwrap()
}

/// The commit of `main`.
pub async fn head(client: &Client, remote: &Remote) -> Result<String, Error> {
    let wanted = [Ref::branch("main")?];
    let refs = client.list_refs(remote, &wanted, patience()).await?;
    Ok(refs.commit(&wanted[0])?.to_string())
}

/// Why `main` cannot be looked up.
pub async fn failure(client: &Client, remote: &Remote) -> Error {
    head(client, remote)
        .await
        .expect_err("the lookup succeeded")
}

pub fn speak_only_version_0(server: &GitServer) {
    server.intercept(|mut request, backend| async move {
        request.headers_mut().remove("git-protocol");
        backend.answer(request).await
    });
}

pub fn header<'a>(request: &'a Request<Bytes>, name: &str) -> Option<&'a str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap())
}
