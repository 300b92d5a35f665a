//! Redirects are followed, and a credential stays with its host.

use anyhow::Result;
use e2e::pki::Authority;
use e2e::web::{Bytes, Response, Server};
use e2e::{ForwardProxy, GitServer};
use git_remote::{Credential, Remote};

use crate::fixture::{Served, client, failure, head, header};
use crate::proxied::client_behind;

fn redirect(location: &str) -> Response<Bytes> {
    Response::builder()
        .status(301)
        .header("location", location)
        .body(Bytes::new())
        .unwrap()
}

fn advertisement_of(repository: &str) -> String {
    format!("{repository}/info/refs?service=git-upload-pack")
}

async fn redirecting_to(location: String) -> Result<Server> {
    Server::start(move |_| std::future::ready(redirect(&location))).await
}

fn with_password(url: &str) -> Remote {
    Remote::new(url)
        .unwrap()
        .with_credential(Credential::basic("me", "password"))
}

#[tokio::test]
async fn a_renamed_repository_still_gets_the_credential() -> Result<()> {
    let served = Served::new().await?;
    served.server.require_basic_auth("me", "password");
    served.server.intercept(|request, backend| async move {
        if request.uri().path().starts_with("/old") {
            return redirect(&advertisement_of("/app.git"));
        }
        backend.answer(request).await
    });
    let remote = with_password(&format!("{}/old.git", served.server.url()));
    assert_eq!(head(&client(), &remote).await?, served.commit);
    Ok(())
}

#[tokio::test]
async fn an_upgrade_to_https_keeps_the_credential() -> Result<()> {
    let (authority, proxy) = (Authority::new()?, ForwardProxy::start().await?);
    let served =
        Served::on(GitServer::start_tls(&authority.issue(&["git.invalid"])?).await?).await?;
    served.server.require_basic_auth("me", "password");
    let plain = redirecting_to(advertisement_of("https://git.invalid/app.git")).await?;
    proxy.route("git.invalid:80", &plain.url())?;
    proxy.route("git.invalid:443", &served.server.url())?;

    let remote =
        with_password("http://git.invalid/app.git").with_ca_bundle(authority.certificate());
    assert_eq!(head(&client_behind(&proxy), &remote).await?, served.commit);
    Ok(())
}

#[tokio::test]
async fn another_server_is_followed_but_never_gets_the_credential() -> Result<()> {
    let served = Served::new().await?;
    let old = redirecting_to(advertisement_of(served.repository.url())).await?;
    let url = format!("{}/app.git", old.url());
    let remotes = [
        with_password(&url),
        Remote::new(&url.replace("://", "://me:password@"))?,
    ];

    for remote in &remotes {
        assert_eq!(head(&client(), remote).await?, served.commit);
    }
    served.server.require_basic_auth("me", "password");
    let error = failure(&client(), &remotes[0]).await;
    assert_eq!(error.reason(), "RedirectFailed");
    assert!(error.to_string().contains("never passed on"), "{error}");

    assert!(
        old.requests()
            .iter()
            .all(|request| header(request, "authorization").is_some())
    );
    let received = served.server.requests();
    assert_eq!(received.len(), 5);
    assert!(
        received
            .iter()
            .all(|request| header(request, "authorization").is_none())
    );
    Ok(())
}

#[tokio::test]
async fn a_redirected_command_is_not_followed() -> Result<()> {
    let (served, elsewhere) = (Served::new().await?, GitServer::start().await?);
    let location = format!("{}/app.git/git-upload-pack", elsewhere.url());
    served.server.intercept(move |request, backend| {
        let moved = redirect(&location);
        async move {
            if request.method() == "POST" {
                moved
            } else {
                backend.answer(request).await
            }
        }
    });
    let error = failure(&client(), &with_password(served.repository.url())).await;
    assert_eq!(error.reason(), "UnexpectedStatus");
    assert!(elsewhere.requests().is_empty());
    Ok(())
}

#[tokio::test]
async fn https_is_never_left_for_plain_http() -> Result<()> {
    let (served, authority) = (Served::new().await?, Authority::new()?);
    let location = advertisement_of(served.repository.url());
    let identity = authority.issue(&["127.0.0.1"])?;
    let secure =
        Server::start_tls(&identity, move |_| std::future::ready(redirect(&location))).await?;

    let remote =
        Remote::new(&format!("{}/r", secure.url()))?.with_ca_bundle(authority.certificate());
    let error = failure(&client(), &remote).await;
    assert!(
        error.to_string().ends_with("from HTTPS to plain HTTP"),
        "{error}"
    );
    assert!(served.server.requests().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_loop_and_a_sign_in_page_end_the_lookup() -> Result<()> {
    for (location, requests, cause) in [
        (advertisement_of("/r"), 11, "more than 10"),
        ("/login".to_owned(), 1, "sign-in page"),
    ] {
        let server = redirecting_to(location).await?;
        let error = failure(&client(), &Remote::new(&format!("{}/r", server.url()))?).await;
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(server.requests().len(), requests);
    }
    Ok(())
}
