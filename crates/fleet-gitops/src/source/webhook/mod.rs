//! The listener for Git hosts' deliveries. Every replica runs it, for the GitRepos of every shard.

mod announce;
mod refusal;
mod verify;

use std::sync::Arc;
use std::time::Duration;

use git_webhook::{Delivery, Event, Provider};
use http::{Method, StatusCode};
use jiff::Timestamp;
use operator_core::Key;
use operator_core::body::{self, BodyError, Room};
use operator_core::http::{Request, Response, Server, text};
use operator_core::process::{self, Process, Readiness};
use operator_core::trace::{self, Arrivals};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use self::announce::Announcer;
use self::refusal::Refusal;
use crate::args::Settings;
use crate::watches::{SHARED_WEBHOOK_SECRET, Watches};

const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that GitHub sends.
const MAX_BODY_BYTES: usize = 25 << 20;
const MAX_ANSWER_BYTES: usize = 4096;

struct Listener {
    announcer: Announcer,
    readiness: Readiness,
    room: Room,
}

pub async fn serve(
    process: &mut Process,
    settings: &Settings,
    watches: &Watches,
    arrivals: Arc<Arrivals>,
) -> Result<(), process::Error> {
    let Some(server) = Server::bind("--listen", &settings.listen).await? else {
        return Ok(());
    };
    let listener = Arc::new(Listener {
        announcer: Announcer {
            client: process.replica_client(),
            watches: watches.clone(),
            arrivals,
            shared_secret: Key::new(&settings.namespace, SHARED_WEBHOOK_SECRET),
            allows_unsigned: settings.allow_unsigned_webhooks,
        },
        readiness: process.readiness(),
        room: Room::new(MAX_BODY_BYTES),
    });
    let handler = move |request| Arc::clone(&listener).answer(request);
    let task = server
        .certificate(settings.certificate.clone())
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
        let received = Timestamp::now();
        let span = tracing::info_span!(
            parent: None,
            "delivery",
            otel.kind = "server",
            ?provider,
            kind = Empty,
            namespace = Empty,
            name = Empty,
            http.request.method = request.method().as_str(),
            http.response.status_code = Empty,
            vcs.ref.head.revision = Empty,
        );
        let work = async move {
            trace::link_sender(request.headers());
            let outcome = self.take(provider, request, received).await;
            let response =
                outcome.map_or_else(Refusal::response, |answer| text(StatusCode::OK, answer));
            Span::current().record("http.response.status_code", response.status().as_u16());
            response
        };
        work.instrument(span).await
    }

    async fn take(
        self: Arc<Self>,
        provider: Provider,
        request: Request,
        received: Timestamp,
    ) -> Result<String, Refusal> {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err(Refusal::NotPost);
        }
        if !self.readiness.is_ready() {
            return Err(Refusal::NotReady);
        }
        let body = body::read(body, MAX_BODY_BYTES, BODY_TIMEOUT, &self.room).await;
        let body = body.map_err(|error| {
            tracing::info!("cannot read a delivery: {error}");
            match error {
                BodyError::TooLarge => Refusal::TooLarge,
                BodyError::Incomplete | BodyError::NoRoom => Refusal::Incomplete,
            }
        })?;
        let delivery = Delivery::new(provider, &head.headers, &body.bytes);
        match delivery.parse() {
            Ok(Event::Push(push)) => {
                let verdict = self.announcer.judge(provider, &delivery, &push).await;
                let answer = operator_core::text::lines(
                    &format!("succeeded\n{}", verdict.answer.join("\n")),
                    MAX_ANSWER_BYTES,
                );
                drop(body);
                // Spawned, so that every GitRepo of a monorepo is told even if the Git host hangs
                // up. Only this part outlives the connection, and only an authentic delivery gives
                // it work.
                let announce = async move { self.announcer.announce(verdict, received).await };
                let announced = tokio::spawn(announce.in_current_span()).await;
                announced
                    .unwrap_or(Err(Refusal::NotStored))
                    .map(|()| answer.trim_end().to_owned())
            }
            Ok(Event::Ping) => Ok("Webhook received successfully".into()),
            // Some hosts switch a hook off after a few failures, whatever the event.
            Ok(Event::Other) => Ok("ignored: not a push".into()),
            Err(error) => {
                tracing::info!("cannot read a delivery: {error}");
                Err(Refusal::Malformed)
            }
        }
    }
}
