//! HTTP, HTTPS and SSH through a proxy.

use anyhow::Result;
use e2e::pki::Authority;
use e2e::sshd::Sshd;
use e2e::{ForwardProxy, GitServer, Port};
use git_remote::{HostKeys, Remote};

use crate::fixture::{Served, failure, head, header, ssh_remote};
use crate::proxied::{client_behind, client_through};

/// `git.invalid` on ports 80, 443 and 22, behind a proxy.
struct Site {
    plain: Served,
    secure: Served,
    sshd: Sshd,
}

impl Site {
    async fn behind(proxy: &ForwardProxy, authority: &Authority) -> Result<Self> {
        let secure = GitServer::start_tls(&authority.issue(&["git.invalid"])?).await?;
        let site = Self {
            plain: Served::new().await?,
            secure: Served::on(secure).await?,
            sshd: Sshd::start().await?,
        };
        proxy.route("git.invalid:80", &site.plain.server.url())?;
        proxy.route("git.invalid:443", &site.secure.server.url())?;
        proxy.route("git.invalid:22", &site.sshd.address().to_string())?;
        Ok(site)
    }

    /// A remote for each transport, with the commit that it serves.
    fn remotes(&self) -> Result<[(Remote, &str); 3]> {
        let path = self.plain.repository.bare_dir().display();
        let known_hosts = format!("git.invalid {}", self.sshd.host_key().public);
        let ssh = ssh_remote(
            &self.sshd,
            &format!("{}@git.invalid:{path}", self.sshd.user()),
        );
        Ok([
            (
                Remote::new("http://git.invalid/app.git")?,
                &self.plain.commit,
            ),
            (
                Remote::new("https://git.invalid/app.git")?,
                &self.secure.commit,
            ),
            (
                ssh.with_host_keys(HostKeys::Strict(known_hosts)),
                &self.plain.commit,
            ),
        ])
    }
}

#[tokio::test]
async fn every_transport_passes_a_proxy_that_wants_a_password() -> Result<()> {
    let (proxy, authority) = (ForwardProxy::start().await?, Authority::new()?);
    let site = Site::behind(&proxy, &authority).await?;
    proxy.require("me:p@ss");

    let client = client_through(
        &format!("me:p%40ss@{}", proxy.address),
        &authority.certificate(),
    );
    for (remote, commit) in site.remotes()? {
        assert_eq!(head(&client, &remote).await?, commit);
    }
    let mut connections = proxy.connections();
    connections.retain(|request| !request.starts_with("POST http://git.invalid/"));
    connections.dedup();
    let advertisement = "GET http://git.invalid/app.git/info/refs?service=git-upload-pack";
    assert_eq!(
        connections,
        [
            advertisement,
            "CONNECT git.invalid:443",
            "CONNECT git.invalid:22"
        ]
    );
    let tunnelled = site.secure.server.requests();
    assert!(
        tunnelled
            .iter()
            .all(|request| header(request, "proxy-authorization").is_none())
    );

    let client = client_through(&format!("me:wr0ng@{}", proxy.address), "");
    for (remote, _) in site.remotes()? {
        assert_eq!(
            failure(&client, &remote).await.to_string(),
            format!(
                "proxy {} failed: it rejected the user and password in its URL",
                proxy.address
            )
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_tls_proxy_is_verified_whatever_the_remote_allows() -> Result<()> {
    let authority = Authority::new()?;
    let proxy = ForwardProxy::start_tls(&authority.issue(&["127.0.0.1"])?).await?;
    let site = Site::behind(&proxy, &authority).await?;
    let url = format!("https://{}", proxy.address);

    for (remote, commit) in site.remotes()? {
        let trusting = client_through(&url, &authority.certificate());
        assert_eq!(head(&trusting, &remote).await?, commit);

        let lax = remote.with_insecure_skip_tls_verify(true);
        let error = failure(&client_through(&url, ""), &lax).await;
        assert_eq!(error.reason(), "ProxyFailed");
        assert!(error.to_string().contains("bad certificate"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_proxy_that_is_down_or_refuses_is_named_as_the_fault() -> Result<()> {
    let (proxy, closed) = (ForwardProxy::start().await?, Port::reserve()?);
    let remote = Remote::new("https://git.invalid/app.git")?;
    assert_eq!(
        failure(&client_behind(&proxy), &remote).await.to_string(),
        format!(
            "proxy {} failed: status 502 for a tunnel to git.invalid:443",
            proxy.address
        )
    );
    let error = failure(&client_through(&closed.url(), ""), &remote).await;
    assert_eq!(error.reason(), "ProxyFailed");
    Ok(())
}

#[tokio::test]
async fn loopback_is_reached_directly() -> Result<()> {
    let (proxy, served) = (ForwardProxy::start().await?, Served::new().await?);
    assert_eq!(
        head(&client_behind(&proxy), &served.remote()).await?,
        served.commit
    );
    assert!(proxy.connections().is_empty());
    Ok(())
}

#[tokio::test]
async fn later_lookups_reuse_the_connection_and_see_new_commits() -> Result<()> {
    let (proxy, authority) = (ForwardProxy::start().await?, Authority::new()?);
    let served =
        Served::on(GitServer::start_tls(&authority.issue(&["git.invalid"])?).await?).await?;
    proxy.route("git.invalid:443", &served.server.url())?;
    let client = client_behind(&proxy);
    for _ in 0..5 {
        let commit = served.repository.commit(&[]).await?;
        let remote =
            Remote::new("https://git.invalid/app.git")?.with_ca_bundle(authority.certificate());
        assert_eq!(head(&client, &remote).await?, commit);
    }
    // The first command can start before the advertisement's connection is back in the pool.
    assert!(proxy.connections().len() <= 2, "{:?}", proxy.connections());
    Ok(())
}
