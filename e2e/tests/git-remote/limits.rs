//! Servers that stall, never stop or hang up.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use e2e::patience;
use e2e::sshd::KeyPair;
use git_remote::{Credential, Error, HostKeys, Ref, Remote};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::fixture::{client, failure, head};
use crate::proxied::client_through;

const ADVERTISEMENT_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: application/x-git-upload-pack-advertisement\r\n";

async fn listen() -> Result<TcpListener> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?)
}

fn remote_at(listener: &TcpListener, scheme: &str) -> Result<Remote> {
    Ok(Remote::new(&format!(
        "{scheme}://{}/r",
        listener.local_addr()?
    ))?)
}

/// Accepts a connection, and waits for the client's first words.
async fn accept(listener: &TcpListener) -> TcpStream {
    let (mut stream, _) = listener.accept().await.unwrap();
    assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
    stream
}

/// Answers with `start`, then `part` until the client hangs up.
async fn flood(listener: &TcpListener, start: &str, part: &str) {
    let mut stream = accept(listener).await;
    stream.write_all(start.as_bytes()).await.unwrap();
    for _ in 0..(512 << 20) / part.len() {
        if stream.write_all(part.as_bytes()).await.is_err() {
            return;
        }
    }
    panic!("the client read half a gibibyte");
}

#[tokio::test]
async fn a_stall_at_any_step_times_out_and_frees_the_connection() -> Result<()> {
    let key = Credential::ssh_key(KeyPair::generate(&[]).await?.private);
    let half_an_answer = format!("{ADVERTISEMENT_HEAD}\r\n003f");
    let limit = Duration::from_mins(1);
    for (scheme, last_words) in [
        ("http", ""),
        ("http", &half_an_answer),
        ("https", ""),
        ("git", ""),
        ("ssh", ""),
        ("ssh", "SSH-2.0-Stalling\r\n"),
    ] {
        let listener = listen().await?;
        let mut remote = remote_at(&listener, scheme)?.with_host_keys(HostKeys::InsecureAcceptAny);
        if remote.is_ssh() {
            remote = remote.with_credential(key.clone());
        }
        let (client, wanted) = (client(), [Ref::branch("main")?]);
        let server = async {
            let mut stream = accept(&listener).await;
            stream.write_all(last_words.as_bytes()).await.unwrap();
            // A paused clock jumps to the deadline once the client has nothing left to do.
            tokio::time::pause();
            stream
        };
        let (result, mut stream) = tokio::join!(client.list_refs(&remote, &wanted, limit), server);
        tokio::time::resume();

        let host = listener.local_addr()?.to_string();
        assert_eq!(
            result,
            Err(Error::Timeout { host, after: limit }),
            "{scheme} {last_words:?}"
        );
        let closed = timeout(patience(), stream.read_to_end(&mut Vec::new()))
            .await
            .is_ok();
        assert!(closed, "{scheme} {last_words:?}");
    }
    Ok(())
}

#[tokio::test]
async fn an_endless_listing_stops_at_the_size_limit() -> Result<()> {
    let listener = listen().await?;
    let line = format!("{} refs/heads/{}\n", "a".repeat(40), "x".repeat(60_000));
    let packet = format!("{:04x}{line}", line.len() + 4);
    let (client, remote) = (client(), remote_at(&listener, "http")?);
    let start = format!("{ADVERTISEMENT_HEAD}\r\n");
    let (error, ()) = tokio::join!(failure(&client, &remote), flood(&listener, &start, &packet));
    assert_eq!(error.reason(), "AnswerTooLarge");
    Ok(())
}

#[tokio::test]
async fn endless_headers_are_refused_from_a_server_and_from_a_proxy() -> Result<()> {
    let listener = listen().await?;
    let proxied = client_through(&listener.local_addr()?.to_string(), "");
    for (client, remote, reason) in [
        (client(), remote_at(&listener, "http")?, "ProtocolError"),
        (
            proxied,
            Remote::new("https://git.invalid/r")?,
            "ProxyFailed",
        ),
    ] {
        let padding = "x".repeat(1 << 16);
        let server = flood(&listener, "HTTP/1.1 200 OK\r\npadding: ", &padding);
        let (error, ()) = tokio::join!(failure(&client, &remote), server);
        assert_eq!(error.reason(), reason, "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_request_that_gets_no_answer_is_repeated_once() -> Result<()> {
    let listener = listen().await?;
    let (client, remote) = (client(), remote_at(&listener, "http")?);
    let commit = "a".repeat(40);
    let hang_up_once = async {
        drop(accept(&listener).await);
        let answer = format!("{ADVERTISEMENT_HEAD}\r\n003d{commit} refs/heads/main\n0000");
        accept(&listener)
            .await
            .write_all(answer.as_bytes())
            .await
            .unwrap();
    };
    let (result, ()) = tokio::join!(head(&client, &remote), hang_up_once);
    assert_eq!(result?, commit);

    let hang_up_twice = async {
        drop(accept(&listener).await);
        drop(accept(&listener).await);
    };
    let (error, ()) = tokio::join!(failure(&client, &remote), hang_up_twice);
    assert_eq!(error.reason(), "ConnectionLost");
    Ok(())
}
