//! What `cargo xtask bench gitreceiver` compares the operator with. It has the operator's runtime
//! and API client, and is a package of its own so that the tests' dependencies stay out of that build.
//!
//! `yardstick EMPTY_ADDRESS BARE_ADDRESS` serves two listeners. The first answers 404 and does
//! nothing else. The second takes `POST /NAME/COMMIT`, makes the two API requests that a delivery
//! needs, and answers with the nanoseconds that those alone took.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;
use tokio::net::TcpListener;

type Answer = Result<Response<Full<Bytes>>>;

fn main() -> Result<()> {
    let [_, empty, bare] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: yardstick EMPTY_ADDRESS BARE_ADDRESS");
    };
    operator_core::process::block_on(async {
        let client = Client::try_default().await?;
        let bare = serve(bare, move |request| bare_requests(client.clone(), request));
        tokio::try_join!(serve(empty, not_found), bare).map(drop)
    })?
}

async fn serve<F>(
    address: &str,
    handler: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) -> Result<()>
where
    F: Future<Output = Answer> + Send + 'static,
{
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = service_fn(handler.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn not_found(_: Request<Incoming>) -> Answer {
    let response = Response::builder().status(StatusCode::NOT_FOUND);
    Ok(response.body(Full::default())?)
}

async fn bare_requests(client: Client, request: Request<Incoming>) -> Answer {
    let route = request.uri().path().trim_start_matches('/');
    let (name, commit) = route.split_once('/').context("expected /NAME/COMMIT")?;
    let namespace = client.default_namespace();
    let now = format!("{:.0}", Timestamp::now());
    let status = json!({"status": {"webhookCommit": commit, "lastWebhookTime": now}});

    let get =
        Request::get(format!("/api/v1/namespaces/{namespace}/secrets/{name}")).body(Vec::new())?;
    let patch = Request::patch(format!(
        "/apis/fleet.cattle.io/v1alpha1/namespaces/{namespace}/gitrepos/{name}/status"
    ))
    .header("content-type", "application/merge-patch+json")
    .body(status.to_string().into_bytes())?;

    let start = Instant::now();
    client.request_text(get).await?;
    client.request_text(patch).await?;
    Ok(Response::new(start.elapsed().as_nanos().to_string().into()))
}
