//! Carries requests to the API server and answers back, as a [`Fault`] allows.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::stream;
use http::{Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Exchange, Fault, Shared, Upset};

type Body = UnsyncBoxBody<Bytes, hyper::Error>;

pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let mut close_idle = shared.close_idle.subscribe();
        let shared = Arc::clone(&shared);
        let service = service_fn(move |request| relay(Arc::clone(&shared), request));
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            let mut connection = pin!(connection);
            tokio::select! {
                ended = &mut connection => return anyhow::Ok(ended?),
                _ = close_idle.changed() => connection.as_mut().graceful_shutdown(),
            }
            Ok(connection.await?)
        });
    }
}

/// An error closes the client's connection.
async fn relay(shared: Arc<Shared>, request: Request<Incoming>) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let mut exchange = Exchange {
        method: head.method.clone(),
        path: head.uri.path().to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        headers: head.headers.clone(),
        body: body.clone(),
        at: Instant::now(),
        fault: None,
        answer: None,
    };
    let upsets = exchange.is_watch().then(|| shared.upsets.subscribe());
    let fault = shared.rule.lock().as_mut().and_then(|rule| rule(&exchange));
    exchange.fault = fault;
    let index = {
        let mut exchanges = shared.exchanges.lock();
        exchanges.push(exchange);
        exchanges.len() - 1
    };

    match fault {
        Some(Fault::Refuse(code)) => return answer(code, &failure(code)),
        Some(Fault::Throttle(seconds)) => {
            return Ok(Response::builder()
                .status(429)
                .header(header::CONTENT_TYPE, "text/plain; charset=utf-8")
                .header(header::RETRY_AFTER, seconds)
                .body(whole("Too many requests, please try again later.\n".into()))?);
        }
        Some(Fault::Expire) => {
            return answer(200, &json!({"type": "ERROR", "object": failure(410)}));
        }
        Some(Fault::Hang) => return pending().await,
        _ => {}
    }

    head.headers.remove(header::HOST);
    head.uri = format!("{}{}", shared.upstream, head.uri).parse()?;
    let response = shared.client.open(Request::from_parts(head, body)).await?;
    shared.exchanges.lock()[index].answer = Some(response.status().as_u16());
    match fault {
        Some(Fault::WithholdReply) => pending().await,
        Some(Fault::LoseReply) => bail!("the reply is lost on purpose"),
        Some(Fault::Truncate) => {
            let (mut head, body) = response.into_parts();
            head.headers.remove(header::CONTENT_LENGTH);
            let body = body.collect().await?.to_bytes();
            let kept = body.trim_ascii_end().len().saturating_sub(1);
            Ok(Response::from_parts(head, whole(body.slice(..kept))))
        }
        Some(Fault::Delay(delay)) => Ok(response.map(|body| forward(body, upsets, delay))),
        _ => Ok(response.map(|body| forward(body, upsets, Duration::ZERO))),
    }
}

fn forward(body: Incoming, upsets: Option<watch::Receiver<Upset>>, delay: Duration) -> Body {
    let frames = stream::unfold((body, upsets), move |(mut body, mut upsets)| async move {
        let frame = tokio::select! {
            biased;
            Some(upset) = next_upset(upsets.as_mut()) => match upset {
                Upset::Cut => return None,
                Upset::Frozen => pending().await,
            },
            frame = body.frame() => frame?,
        };
        if !delay.is_zero() {
            sleep(delay).await;
        }
        Some((frame, (body, upsets)))
    });
    StreamBody::new(frames).boxed_unsync()
}

async fn next_upset(upsets: Option<&mut watch::Receiver<Upset>>) -> Option<Upset> {
    let upsets = upsets?;
    upsets.changed().await.ok()?;
    Some(*upsets.borrow())
}

fn failure(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        409 => "Conflict",
        410 => "Expired",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason, "message": format!("injected fault {code}"),
    })
}

fn answer(code: u16, body: &Value) -> Result<Response<Body>> {
    Ok(Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .body(whole(format!("{body}\n").into()))?)
}

fn whole(body: Bytes) -> Body {
    Full::new(body)
        .map_err(|never| match never {})
        .boxed_unsync()
}
