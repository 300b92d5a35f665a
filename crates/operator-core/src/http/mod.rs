//! A small HTTP/1 server with limits, for probes, metrics and webhooks.

mod tls;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::tls::{BadCertificate, Certificate};
use crate::flags::BindAddress;

/// At this many connections, each new client displaces the least active one.
const MAX_CONNECTIONS: usize = 512;
/// How long a connection has to send its request, and then to get the answer, before a new client
/// may displace it.
const GRACE: Duration = Duration::from_secs(1);
/// Bounds a request's head, and what one connection buffers of a body.
const MAX_BUFFER_BYTES: usize = 64 * 1024;
/// With [`LAST_REQUEST_TIMEOUT`], this ends a client that never reads its answer.
const MAX_CONNECTION_AGE: Duration = Duration::from_mins(5);
const LAST_REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
const LINGER: Duration = Duration::from_secs(2);

/// A request whose body has not been read.
pub type Request = http::Request<Incoming>;
/// A complete response.
pub type Response = http::Response<Full<Bytes>>;

/// A plain-text response.
pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    response
}

/// A listener could not be opened.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({setting})")]
pub struct BindError {
    setting: &'static str,
    address: BindAddress,
    source: std::io::Error,
}

/// A bound listener.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    header_timeout: Duration,
    certificate: Option<Certificate>,
}

impl Server {
    /// Listens on `address`, unless it is off. `setting` is the flag that gave it.
    pub async fn bind(
        setting: &'static str,
        address: &BindAddress,
    ) -> Result<Option<Self>, BindError> {
        let failed = |source| BindError {
            setting,
            address: address.clone(),
            source,
        };
        let Some(listener) = address.bind().await.map_err(failed)? else {
            return Ok(None);
        };
        let address = listener.local_addr().map_err(failed)?;
        tracing::info!(setting, %address, "listening");
        Ok(Some(Self {
            listener,
            header_timeout: Duration::from_secs(10),
            certificate: None,
        }))
    }

    /// How long a connection may take to send the head of its next request; 10 s unless set.
    #[must_use]
    pub fn header_timeout(self, header_timeout: Duration) -> Self {
        Self {
            header_timeout,
            ..self
        }
    }

    /// Speaks TLS, if there is a certificate.
    #[must_use]
    pub fn certificate(self, certificate: Option<Certificate>) -> Self {
        Self {
            certificate,
            ..self
        }
    }

    /// Serves until `shutdown`, then finishes the requests in progress.
    ///
    /// A handler reads the body, if at all, through [`crate::body`].
    pub async fn serve<H, F>(self, shutdown: CancellationToken, handler: H)
    where
        H: Fn(Request) -> F + Send + Sync + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let handler = Arc::new(handler);
        let mut connections = JoinSet::new();
        let mut open = HashMap::<Id, (AbortHandle, Arc<Mutex<Activity>>)>::new();
        loop {
            let is_full = open.len() >= MAX_CONNECTIONS;
            let giving_way = is_full.then(|| least_active(&open)).flatten();
            let has_room = !is_full || giving_way.is_some();
            tokio::select! {
                biased;
                Some(ended) = connections.join_next_with_id() => {
                    open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                () = shutdown.cancelled() => break,
                // No connection can be displaced yet, so new clients wait in the kernel's backlog.
                () = sleep(GRACE / 10), if !has_room => {}
                accepted = self.listener.accept(), if has_room => match accepted {
                    Ok((stream, _)) => {
                        // Choose the connection to close again, since accepting may have taken a
                        // while.
                        let old = is_full.then(|| least_active(&open).or(giving_way)).flatten();
                        if let Some((task, _)) = old.and_then(|id| open.remove(&id)) {
                            task.abort();
                        }
                        let activity = Arc::new(Mutex::new(Activity::Asking(Instant::now())));
                        let (handler, own) = (Arc::clone(&handler), Arc::clone(&activity));
                        // A failure here only costs latency.
                        stream.set_nodelay(true).ok();
                        let tls = self.certificate.as_ref().map(Certificate::acceptor);
                        let (patience, shutdown) = (self.header_timeout, shutdown.clone());
                        let task = connections.spawn(async move {
                            let stream: Box<dyn Stream> = match tls {
                                None => Box::new(stream),
                                Some(tls) => match timeout(patience, Box::pin(tls.accept(stream))).await {
                                    Ok(Ok(stream)) => Box::new(stream),
                                    _ => return,
                                },
                            };
                            converse(stream, patience, shutdown, own, handler).await;
                        });
                        open.insert(task.id(), (task, activity));
                    }
                    Err(error) => {
                        // Usually a lack of file descriptors, which trying at once would not cure.
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(self.listener);
        while connections.join_next().await.is_some() {}
    }
}

/// What a connection is doing, and since when. The one that sorts first is closed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    /// It has had its answer.
    Idle(Instant),
    /// It has yet to send a request's head.
    Asking(Instant),
    Handled(Instant),
}

fn least_active(open: &HashMap<Id, (AbortHandle, Arc<Mutex<Activity>>)>) -> Option<Id> {
    let all = open
        .iter()
        .map(|(id, (_, activity))| (*activity.lock(), *id));
    let eligible = all.filter(|(activity, _)| match activity {
        // The response may still be being written to the socket.
        Activity::Idle(since) => since.elapsed() >= GRACE / 10,
        Activity::Asking(since) | Activity::Handled(since) => since.elapsed() >= GRACE,
    });
    eligible
        .min_by_key(|(activity, _)| *activity)
        .map(|(_, id)| id)
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

async fn converse<H, F>(
    mut stream: Box<dyn Stream>,
    header_timeout: Duration,
    shutdown: CancellationToken,
    activity: Arc<Mutex<Activity>>,
    handler: Arc<H>,
) where
    H: Fn(Request) -> F,
    F: Future<Output = Response>,
{
    let service = service_fn(move |request| {
        *activity.lock() = Activity::Handled(Instant::now());
        let (response, activity) = (handler(request), Arc::clone(&activity));
        async move {
            let response = response.await;
            *activity.lock() = Activity::Idle(Instant::now());
            Ok::<_, Infallible>(response)
        }
    });
    let mut connection = Box::pin(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(header_timeout)
            .max_buf_size(MAX_BUFFER_BYTES)
            .serve_connection(TokioIo::new(&mut stream), service),
    );
    // A connection's errors are its client's doing, and not worth a log line.
    let retiring = timeout(MAX_CONNECTION_AGE, shutdown.cancelled());
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        _ = retiring => {
            connection.as_mut().graceful_shutdown();
            timeout(LAST_REQUEST_TIMEOUT, connection.as_mut()).await.ok();
        }
    }
    drop(connection);

    // Closing with input unread resets the connection, and a client that is still sending the body
    // of a refused request would lose the answer.
    timeout(LINGER, stream.shutdown()).await.ok();
    let mut discarded = tokio::io::sink();
    let linger = timeout(LINGER, tokio::io::copy(&mut stream, &mut discarded));
    shutdown.run_until_cancelled(linger).await;
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::sync::mpsc;

    use tokio::net::TcpStream;

    use super::*;

    async fn on_loopback() -> Server {
        Server::bind("--test", &"127.0.0.1:0".parse().unwrap())
            .await
            .unwrap()
            .unwrap()
    }

    #[tokio::test]
    async fn a_request_in_progress_is_answered_after_shutdown() {
        let server = on_loopback().await;
        let mut client = TcpStream::connect(server.listener.local_addr().unwrap())
            .await
            .unwrap();
        let shutdown = CancellationToken::new();
        let (started, mut has_started) = mpsc::unbounded_channel();
        let stopping = shutdown.clone();
        let serving = tokio::spawn(server.serve(shutdown.clone(), move |_| {
            started.send(()).unwrap();
            let stopping = stopping.clone();
            async move {
                stopping.cancelled().await;
                tokio::task::yield_now().await;
                text(StatusCode::OK, "late")
            }
        }));

        client
            .write_all(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
            .await
            .unwrap();
        has_started.recv().await;
        shutdown.cancel();
        let mut answer = String::new();
        client.read_to_string(&mut answer).await.unwrap();
        assert!(
            answer.starts_with("HTTP/1.1 200") && answer.ends_with("late"),
            "{answer}"
        );
        serving.await.unwrap();
    }

    #[tokio::test]
    async fn a_client_that_never_finishes_its_head_is_dropped() {
        let server = on_loopback()
            .await
            .header_timeout(Duration::from_millis(50));
        let mut client = TcpStream::connect(server.listener.local_addr().unwrap())
            .await
            .unwrap();
        tokio::spawn(server.serve(CancellationToken::new(), |_| async {
            text(StatusCode::OK, "")
        }));
        client.write_all(b"GET / HT").await.unwrap();
        let closed = timeout(Duration::from_secs(30), client.read_to_end(&mut Vec::new())).await;
        assert!(closed.is_ok(), "the connection stayed open");
    }

    #[tokio::test]
    async fn a_taken_port_names_the_setting() {
        let taken = on_loopback().await;
        let address = taken
            .listener
            .local_addr()
            .unwrap()
            .to_string()
            .parse()
            .unwrap();
        let error = Server::bind("--listen", &address).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("cannot listen on {address} (--listen)")
        );
    }
}
