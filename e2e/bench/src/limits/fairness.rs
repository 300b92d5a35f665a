//! A healthy push of 100 KiB, alone and beside servers and senders that hang, trickle or flood.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{MIB, add_pictures};
use crate::bundles::{Bench, Project};
use crate::figure::Figure;
use crate::{Options, wire};

/// Tasks that end when this is dropped.
type Load = JoinSet<()>;

pub async fn run(options: &Options) -> Result<Figure> {
    let bench = Bench::start(options).await?;
    let healthy = bench.project(1, 10).await?;
    let alone = pushes(&bench, &healthy, 0).await?;

    let mut load = Load::new();
    slow_servers(&bench, &mut load).await?;
    senders(&bench, &mut load).await?;
    sleep(Duration::from_secs(10)).await;
    let beside = pushes(&bench, &healthy, alone.len()).await?;
    let quickest = alone.into_iter().fold(f64::MAX, f64::min);
    let delays = beside.into_iter().map(|time| time - quickest);
    let worst = delays.fold(0.0, f64::max);
    Ok(Figure::new(
        "Beside slow servers and senders: the longest delay of a push",
        "ms",
        vec![worst],
    )
    .within(5000.0))
}

async fn pushes(bench: &Bench, project: &Project, first: usize) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for round in first..first + 10 {
        // Spread over the 9 seconds after which the stalled senders come again.
        sleep(Duration::from_secs(1)).await;
        times.push(
            bench
                .time_under_load(project, &project.push(round).await?)
                .await?,
        );
    }
    Ok(times)
}

/// Two large trees that wait for a chart host, four fetches on the healthy host, and 16 on others.
async fn slow_servers(bench: &Bench, load: &mut Load) -> Result<()> {
    let settings = format!(
        "helm: {{repo: 'http://{}', chart: web}}",
        trickling_host(load).await?
    );
    for name in ["large-1", "large-2"] {
        let repository = bench.git.create(name).await?;
        add_pictures(&repository, 60, MIB / 10).await?;
        repository.commit(&[("fleet.yaml", &settings)]).await?;
        Bench::follow(&bench.stage, name, repository.url(), &json!({})).await?;
    }
    bench.git.intercept(|request, backend| async move {
        if request.uri().path().starts_with("/slow") {
            std::future::pending::<()>().await;
        }
        backend.answer(request).await
    });
    for index in 0..20 {
        let host = match index {
            ..4 => bench.git.url(),
            _ => format!("http://{}", trickling_host(load).await?),
        };
        // A pinned commit needs no lookup, so each goes straight to its fetch.
        let spec = json!({"branch": null, "revision": "1".repeat(40)});
        Bench::follow(
            &bench.stage,
            &format!("slow-{index}"),
            &format!("{host}/slow-{index}.git"),
            &spec,
        )
        .await?;
    }
    Ok(())
}

/// Answers as a Git server would, and then sends its pack a byte at a time.
async fn trickling_host(load: &mut Load) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    load.spawn(async move {
        let mut answers = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            answers.spawn(trickle(stream));
        }
    });
    Ok(address)
}

async fn trickle(mut stream: TcpStream) -> Result<()> {
    let mut request = [0; 1024];
    let length = stream.read(&mut request).await?;
    let head = |kind| {
        format!(
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: application/x-git-upload-pack-{kind}\r\n\r\n"
        )
    };
    if String::from_utf8_lossy(&request[..length]).contains("/info/refs") {
        let capabilities = head("advertisement") + "000eversion 2\n0012fetch=shallow\n0000";
        return Ok(stream.write_all(capabilities.as_bytes()).await?);
    }
    stream.write_all(head("result").as_bytes()).await?;
    loop {
        stream.write_all(b"0006\x01.").await?;
        sleep(Duration::from_millis(500)).await;
    }
}

/// Wrongly signed pushes whose sender hangs up, 1,024 connections that stay, and 200 bodies that stall.
async fn senders(bench: &Bench, load: &mut Load) -> Result<()> {
    let guarded = bench.git.create("guarded").await?;
    guarded.commit(&[("a.yaml", "")]).await?;
    for name in (0..10).map(|index| format!("guarded-{index}")) {
        bench
            .stage
            .put_secret(&name, &[("github", "the-right-token")])
            .await?;
        Bench::follow(
            &bench.stage,
            &name,
            guarded.url(),
            &json!({"webhookSecret": name}),
        )
        .await?;
    }
    let push = json!({"ref": "refs/heads/main", "after": "1".repeat(40), "repository": {"clone_url": guarded.url()}});
    let push = push.to_string() + &" ".repeat(60 * 1024);
    let headers = [
        "X-GitHub-Event: push",
        &wire::signature_header("wrong", &push),
    ];
    let forged = wire::post("/", &headers, push.len()) + &push;
    let stalled = wire::post("/", &headers, MIB) + &" ".repeat(900 * 1024);
    let probe = "GET / HTTP/1.1\r\nhost: fleet\r\n\r\n".to_owned();

    let address = bench.replica.webhook_address();
    for (request, count, millis, repeats) in [
        (forged, 8, 20, 1),
        (probe, 1024, 3000, 100),
        (stalled, 200, 9000, 1),
    ] {
        for _ in 0..count {
            load.spawn(keep_sending(
                address,
                request.clone(),
                Duration::from_millis(millis),
                repeats,
            ));
        }
    }
    Ok(())
}

/// Sends `request` up to `repeats` times on a connection, with a pause after each, and connects again.
async fn keep_sending(address: SocketAddr, request: String, pause: Duration, repeats: usize) {
    loop {
        let Ok(mut stream) = TcpStream::connect(address).await else {
            sleep(pause).await;
            continue;
        };
        for _ in 0..repeats {
            if stream.write_all(request.as_bytes()).await.is_err() {
                break;
            }
            sleep(pause).await;
        }
    }
}
