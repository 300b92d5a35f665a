//! The listener for Git hosts' deliveries. Every replica runs it, for the GitRepos of every shard.

mod announce;
mod refusal;
mod verify;

use std::sync::Arc;
use std::time::Duration;

use git_webhook::{Delivery, Event, Provider};
use http::{Method, StatusCode};
use operator_core::Key;
use operator_core::body::{self, BodyError};
use operator_core::controller::Queue;
use operator_core::http::{Request, Response, Server, text};
use operator_core::process::{self, Process, Readiness};
use tokio::sync::Semaphore;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use self::announce::Announcer;
use self::refusal::Refusal;
use crate::args::Settings;
use crate::watches::Watches;

const SHARED_SECRET: &str = "gitjob-webhook";
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that GitHub sends.
const MAX_BODY_BYTES: usize = 25 << 20;
/// How many bodies beyond an ordinary push's size are held at once.
const LARGE_BODIES: usize = 4;

struct Listener {
    announcer: Announcer,
    readiness: Readiness,
    large_bodies: Semaphore,
}

pub async fn serve(
    process: &mut Process,
    settings: &Settings,
    watches: &Watches,
    queue: &Queue,
) -> Result<(), process::Error> {
    let Some(server) = Server::bind("--listen", &settings.listen).await? else {
        return Ok(());
    };
    let listener = Arc::new(Listener {
        announcer: Announcer {
            client: process.replica_client(),
            watches: watches.clone(),
            queue: queue.clone(),
            shard: settings.shard.clone(),
            shared_secret: Key::new(&settings.namespace, SHARED_SECRET),
            allows_unsigned: settings.allow_unsigned_webhooks,
        },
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
                .announcer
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
