//! Input that is too large or too slow fails alone.

use std::future::{pending, ready};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{GIT_REPO, SECRET};
use e2e::web::{Server, response};
use e2e::{Kubeconfig, Object, Operator, eventually_within, patience};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::gitrepos;
use crate::subject::{ENTITLEMENT, Subject, probe};

const MIB: usize = 1 << 20;

/// Sends `request`, and returns all that comes back before the listener hangs up.
async fn answer_to(address: SocketAddr, request: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(request.as_bytes()).await?;
    let mut answer = String::new();
    timeout(patience(), stream.read_to_string(&mut answer)).await??;
    Ok(answer)
}

#[tokio::test]
async fn an_api_servers_answer_is_cut_off() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let page = bytes::Bytes::from(vec![0; 8 * MIB + 1]);
    let server = Server::start(move |_| ready(response(200, page.clone()))).await?;
    let kubeconfig = Kubeconfig {
        server: server.url(),
        ..subject.identity().clone()
    };
    let replica = subject.launch().kubeconfig(kubeconfig).spawn().await?;
    replica.wait_log("length limit exceeded").await?;
    let mut requests = server.requests().into_iter();
    ensure!(requests.any(|request| request.uri().to_string().ends_with("&limit=1")));
    ensure!(probe(&replica, "healthz").await? == 200);
    subject.finish().await
}

#[tokio::test]
async fn a_collectors_answer_is_cut_off() -> Result<()> {
    // The SDK's words for any failure of our HTTP client.
    const FAILURE: &str = "network error";
    let subject = Subject::new(Operator::GitReceiver).await?;
    for size in [MIB, MIB + 1] {
        let collector = Server::start(move |_| ready(response(200, vec![0; size]))).await?;
        let launch = subject
            .launch()
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())
            .env("OTEL_BSP_SCHEDULE_DELAY", "10");
        let replica = subject.start_working(launch).await?;
        if size > MIB {
            replica.wait_log(FAILURE).await?;
        }
        subject.see_work_done().await?;
        replica.stop().await?;
        ensure!(!collector.requests().is_empty());
        ensure!(replica.logs().contains(FAILURE) == (size > MIB));
    }
    subject.finish().await
}

#[tokio::test]
async fn a_requests_head_must_end_within_64_kib() -> Result<()> {
    let subject = Subject::new(Operator::FleetGitops).await?;
    let replica = subject.launch().start().await?;
    for (end, status) in [("\r\n\r\n", "HTTP/1.1 200"), ("", "HTTP/1.1 431")] {
        let start = "GET / HTTP/1.1\r\nHost: test\r\nConnection: close\r\nPadding: ";
        let padding = "x".repeat(64 * 1024 - start.len() - end.len());
        let head = format!("{start}{padding}{end}");
        let answer = answer_to(replica.webhook_address(), &head).await?;
        ensure!(answer.starts_with(status), "{answer}");
    }
    subject.finish().await
}

#[tokio::test]
async fn fleet_gitops_drops_a_delivery_whose_head_or_body_never_ends() -> Result<()> {
    let subject = Subject::new(Operator::FleetGitops).await?;
    let address = subject.launch().start().await?.webhook_address();
    let head = "POST / HTTP/1.1\r\nHost: test\r\nX-GitHub-Event: push\r\nContent-Length: 2\r\n";
    let half_a_body = format!("{head}\r\n{{");
    let (_, answer) = tokio::try_join!(answer_to(address, head), answer_to(address, &half_a_body))?;
    ensure!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    subject.finish().await
}

#[tokio::test]
async fn a_tag_with_too_long_a_name_is_not_found() -> Result<()> {
    let subject = Subject::new(Operator::FleetGitops).await?;
    for (name, length) in [("longest", 1024), ("too-long", 1025)] {
        // Git keeps a tag in a file, so each part of its name must be short.
        let tag = "directory/".repeat(100) + &"x".repeat(length - 1000);
        subject.repository.tag(&tag).await?;
        gitrepos::add(&subject, name, json!({"branch": null, "revision": tag})).await?;
    }
    subject.launch().start().await?;
    subject
        .wait_for(GIT_REPO, "longest", |repo| {
            repo.text("/status/commit") == subject.commit
        })
        .await?;
    gitrepos::wait_message(&subject, "too-long", "commit not found for revision").await?;
    subject.finish().await
}

#[tokio::test]
async fn a_pattern_that_compiles_too_large_allows_nothing() -> Result<()> {
    let subject = Subject::new(Operator::FleetGitops).await?;
    gitrepos::add(&subject, "app", json!({})).await?;
    // Each `\w` takes about 17 KiB, so both are within the regex crate's own limit of 10 MiB.
    let restrict = async |words: usize| {
        let restriction = json!({
            "apiVersion": GIT_REPO.api_version, "kind": "GitRepoRestriction", "metadata": {"name": "rule"},
            "allowedRepoPatterns": [format!(r".*/team/app|\w{{{words}}}")],
        });
        subject.apply(restriction).await
    };
    restrict(400).await?;
    subject.launch().start().await?;
    subject
        .wait_condition(GIT_REPO, "app", "Accepted", "False")
        .await?;
    restrict(60).await?;
    subject
        .wait_condition(GIT_REPO, "app", "Accepted", "True")
        .await?;
    subject.finish().await
}

#[tokio::test]
async fn a_silent_marketplace_is_tried_a_few_times_and_then_reported() -> Result<()> {
    let subject = Subject::new(Operator::Entitlement).await?;
    let aws = Server::start(|_| pending()).await?;
    subject
        .launch_with_aws(&aws)?
        .arg("--min-retry-delay=10m")
        .env("AWS_ACCESS_KEY_ID", "dummy-access-key")
        .env("AWS_SECRET_ACCESS_KEY", "dummy-secret-key")
        .env("AWS_MAX_ATTEMPTS", "100")
        .start()
        .await?;
    eventually_within("the call to end", Duration::from_mins(3), async || {
        let events = subject.events(SECRET, ENTITLEMENT).await?;
        let mut reasons = events.iter().map(|event| event.text("/reason"));
        ensure!(reasons.any(|reason| reason == "VendorUnavailable"));
        Ok(())
    })
    .await?;
    // At most four attempts of 10 s start within 40 s.
    let attempts = aws.requests().len();
    ensure!((2..=4).contains(&attempts), "{attempts} attempts");
    subject.finish().await
}
