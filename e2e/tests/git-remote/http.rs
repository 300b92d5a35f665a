//! Passwords and failures over HTTP.

use anyhow::Result;
use e2e::Port;
use e2e::web::{Response, Server, response};
use git_remote::{Credential, Remote};

use crate::fixture::{Served, client, failure, head};

#[tokio::test]
async fn a_right_a_wrong_and_a_missing_password_are_told_apart() -> Result<()> {
    let (served, client) = (Served::new().await?, client());
    served.server.require_basic_auth("me", "pä:ss@word");
    let with = |password| {
        served
            .remote()
            .with_credential(Credential::basic("me", password))
    };

    assert_eq!(head(&client, &with("pä:ss@word")).await?, served.commit);
    // The same client, and so the same connection.
    assert_eq!(
        failure(&client, &with("wrong")).await.reason(),
        "AuthenticationFailed"
    );
    assert_eq!(
        failure(&client, &served.remote()).await.reason(),
        "AuthenticationRequired"
    );
    Ok(())
}

#[tokio::test]
async fn a_password_in_the_url_is_used_unless_there_is_a_credential() -> Result<()> {
    let served = Served::new().await?;
    served.server.require_basic_auth("me", "p@ss");
    let remote = Remote::new(&served.repository.url().replace("://", "://me:p%40ss@"))?;
    assert_eq!(head(&client(), &remote).await?, served.commit);

    let error = failure(
        &client(),
        &remote.with_credential(Credential::basic("me", "other")),
    )
    .await;
    assert_eq!(error.reason(), "AuthenticationFailed");
    Ok(())
}

#[tokio::test]
async fn an_ssh_key_is_refused_before_any_request() -> Result<()> {
    let served = Served::new().await?;
    let remote = served.remote().with_credential(Credential::ssh_key("key"));
    assert_eq!(
        failure(&client(), &remote).await.reason(),
        "InvalidCredential"
    );
    assert!(served.server.requests().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_missing_repository_is_not_found() -> Result<()> {
    let served = Served::new().await?;
    let remote = Remote::new(&format!("{}/other.git", served.server.url()))?;
    assert_eq!(
        failure(&client(), &remote).await.reason(),
        "RepositoryNotFound"
    );
    Ok(())
}

#[tokio::test]
async fn a_closed_port_is_unreachable() -> Result<()> {
    let port = Port::reserve()?;
    for scheme in ["http", "https", "git"] {
        let error = failure(&client(), &Remote::new(&format!("{scheme}://{port}/r"))?).await;
        assert_eq!(error.reason(), "Unreachable");
        let expected = format!("cannot reach {port}: Connection refused");
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn other_answers_have_their_reasons_and_their_bodies_are_not_repeated() -> Result<()> {
    for (status, reason) in [
        (200, "ProtocolError"),
        (403, "AccessDenied"),
        (429, "RateLimited"),
        (503, "UnexpectedStatus"),
    ] {
        let server =
            Server::start(move |_| async move { response(status, "private page") }).await?;
        let error = failure(&client(), &Remote::new(&format!("{}/r", server.url()))?).await;
        assert_eq!(error.reason(), reason);
        assert!(!error.to_string().contains("private"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_password_that_the_server_repeats_is_hidden() -> Result<()> {
    let server = Server::start(|_| async {
        let answer = Response::builder().header(
            "content-type",
            "application/x-git-upload-pack-advertisement",
        );
        answer.body("001aERR s3cret\nhas expired".into()).unwrap()
    })
    .await?;
    let remote = Remote::new(&format!("{}/r", server.url()))?
        .with_credential(Credential::basic("me", "s3cret"));
    assert_eq!(
        failure(&client(), &remote).await.to_string(),
        format!(
            "{} refused the request: [hidden] has expired",
            server.address()
        )
    );
    Ok(())
}

#[tokio::test]
async fn a_host_is_left_alone_for_as_long_as_it_asks_but_only_by_that_credential() -> Result<()> {
    let (served, client) = (Served::new().await?, client());
    served.server.intercept(|_, _| async {
        e2e::charts::with_header(response(429, ""), http::header::RETRY_AFTER, "300")
    });
    let limited = served
        .remote()
        .with_credential(Credential::basic("me", "1"));
    for _ in 0..3 {
        let message = failure(&client, &limited).await.to_string();
        assert!(message.contains("left alone for the 300s"), "{message}");
        served.server.stop_intercepting();
    }
    assert_eq!(served.server.requests().len(), 1);
    assert_eq!(head(&client, &served.remote()).await?, served.commit);
    Ok(())
}
