//! The listener for Git hosts' deliveries. Every replica runs it, for the GitRepos of every shard.

mod announce;
mod verify;

use std::sync::Arc;
use std::time::Duration;

use git_webhook::{Delivery, Event, Provider};
use http::{HeaderValue, Method, StatusCode, header};
use kube::Client;
use operator_core::body::{self, BodyError};
use operator_core::http::{Request, Response, Server, text};
use operator_core::process::{self, Process, Readiness};
use tokio::sync::Semaphore;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::context::Context;

const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that GitHub sends.
const MAX_BODY_BYTES: usize = 25 << 20;
/// How many bodies beyond an ordinary push's size are held at once.
const LARGE_BODIES: usize = 4;

/// Why a delivery, or one GitRepo's share of it, was not taken. The last is the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    NotPost,
    NotReady,
    TooLarge,
    Incomplete,
    Malformed,
    /// A webhook Secret is missing, or lacks the key for this host.
    Misconfigured,
    NotAuthentic,
    /// The API server failed, so sending it again may help.
    NotStored,
}

impl Refusal {
    fn response(self) -> Response {
        let status = match self {
            Self::NotPost => StatusCode::METHOD_NOT_ALLOWED,
            Self::NotReady => StatusCode::SERVICE_UNAVAILABLE,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Incomplete => StatusCode::REQUEST_TIMEOUT,
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::NotAuthentic => StatusCode::UNAUTHORIZED,
            Self::Misconfigured | Self::NotStored => StatusCode::INTERNAL_SERVER_ERROR,
        };
        // The sender is a stranger, so the cause goes to the log alone.
        let mut response = text(status, "Webhook processing failed");
        if self == Self::NotPost {
            response
                .headers_mut()
                .insert(header::ALLOW, HeaderValue::from_static("POST"));
        }
        response
    }
}

struct Listener {
    context: Arc<Context>,
    /// Unlike the context's, it writes on a standby too.
    client: Client,
    readiness: Readiness,
    large_bodies: Semaphore,
}

pub async fn serve(process: &mut Process, context: &Arc<Context>) -> Result<(), process::Error> {
    let Some(server) = Server::bind("--listen", &context.settings.listen).await? else {
        return Ok(());
    };
    let listener = Arc::new(Listener {
        context: Arc::clone(context),
        client: process.replica_client(),
        readiness: process.readiness(),
        large_bodies: Semaphore::new(LARGE_BODIES),
    });
    let handler = move |request| Arc::clone(&listener).answer(request);
    let task = server
        .header_timeout(HEADER_TIMEOUT)
        .serve(process.shutdown(), handler);
    process.spawn("webhook listener", task);
    Ok(())
}

impl Listener {
    async fn answer(self: Arc<Self>, request: Request) -> Response {
        // Load balancers probe any path, and expect success.
        let Some(provider) = Provider::detect(request.headers()) else {
            return text(StatusCode::OK, "");
        };
        let span = tracing::info_span!(
            parent: None,
            "delivery",
            otel.kind = "server",
            ?provider,
            http.response.status_code = Empty,
            vcs.ref.head.revision = Empty,
        );
        let work = async move {
            let outcome = self.take(provider, request).await;
            let response =
                outcome.map_or_else(Refusal::response, |answer| text(StatusCode::OK, answer));
            Span::current().record("http.response.status_code", response.status().as_u16());
            response
        };
        // A host that tires of waiting must not leave half of a monorepo's GitRepos untold.
        let finished = tokio::spawn(work.instrument(span)).await;
        finished.unwrap_or_else(|_| Refusal::NotStored.response())
    }

    async fn take(&self, provider: Provider, request: Request) -> Result<&'static str, Refusal> {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err(Refusal::NotPost);
        }
        if !self.readiness.is_ready() {
            return Err(Refusal::NotReady);
        }
        let reserve = |_| async { self.large_bodies.acquire().await.ok() };
        let body = body::read(body, MAX_BODY_BYTES, BODY_TIMEOUT, reserve).await;
        let body = body.map_err(|error| {
            tracing::info!("cannot read a delivery: {error}");
            match error {
                BodyError::TooLarge => Refusal::TooLarge,
                BodyError::Incomplete | BodyError::NoRoom => Refusal::Incomplete,
            }
        })?;
        let delivery = Delivery::new(provider, &head.headers, &body.bytes);
        match delivery.parse() {
            Ok(Event::Push(push)) => self
                .announce(provider, &delivery, &push)
                .await
                .map(|()| "succeeded"),
            Ok(Event::Ping) => Ok("Webhook received successfully"),
            // Some hosts switch a hook off after a few failures, whatever the event.
            Ok(Event::Other) => Ok("ignored: not a push"),
            Err(error) => {
                tracing::info!("cannot read a delivery: {error}");
                Err(Refusal::Malformed)
            }
        }
    }
}
