//! The webhook listener, which runs on every replica.

mod answer;
mod deliver;

use std::sync::Arc;

use http::Method;
use jiff::Timestamp;
use kube::Client;
use operator_core::Key;
use operator_core::http::{Request, Response, Server};
use operator_core::process::{Process, Readiness};
use operator_core::reconcile::ForResource;
use operator_core::trace::{self, Arrivals};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use self::answer::Refusal;
use crate::api::GitReceiver;
use crate::args::Args;
use crate::coalesce::Coalescer;
use crate::context::Context;
use crate::receivers::Receivers;
use crate::targets::{Targets, Waker};
use crate::{path, reconcile};

pub struct Listener {
    client: Client,
    receivers: Receivers,
    targets: Targets,
    waker: Waker,
    /// For reconciles that cannot wait for the leader's timer. Their status write is conditional,
    /// so it is safe on a standby too.
    reconciler: Arc<ForResource<Context>>,
    refreshes: Coalescer<Key, ()>,
    arrivals: Arrivals,
    /// Work that may outlive its request.
    tasks: TaskTracker,
}

impl Listener {
    pub fn new(process: &mut Process, args: &Args, receivers: Receivers) -> Self {
        let (client, tasks) = (process.replica_client(), TaskTracker::new());
        Self {
            targets: Targets::watch(process, args),
            waker: Waker::new(client.clone(), tasks.clone()),
            reconciler: Arc::new(reconcile::reconciler(client.clone(), &receivers, true)),
            refreshes: Coalescer::new(tasks.clone()),
            arrivals: Arrivals::default(),
            client,
            receivers,
            tasks,
        }
    }

    /// Serves until `shutdown`, then finishes the deliveries and wakes in progress.
    pub async fn serve(self, server: Server, readiness: Readiness, shutdown: CancellationToken) {
        // Empty caches would turn good deliveries away, so early clients wait in the backlog.
        if shutdown
            .run_until_cancelled(readiness.wait())
            .await
            .is_none()
        {
            return;
        }
        let tasks = self.tasks.clone();
        let listener = Arc::new(self);
        server
            .serve(shutdown, move |request| {
                Arc::clone(&listener).route(request)
            })
            .await;
        tasks.close();
        tasks.wait().await;
    }

    /// A request for anything but a published path costs one lookup, and leaves no log or trace.
    async fn route(self: Arc<Self>, request: Request) -> Response {
        if !request.uri().path().starts_with(path::PREFIX) {
            return answer::not_found();
        }
        if request.method() != Method::POST {
            return answer::method_not_allowed();
        }
        let Some(receiver) = self.receivers.at(request.uri().path()) else {
            return answer::not_found();
        };
        let at = Timestamp::now();
        let span = info_span!(
            parent: None,
            "delivery",
            otel.kind = "server",
            http.request.method = "POST",
            kind = "GitReceiver",
            namespace = receiver.metadata.namespace,
            name = receiver.metadata.name,
            outcome = Empty,
            http.response.status_code = Empty,
            vcs.ref.head.revision = Empty,
        );
        // A separate task finishes the delivery even if the client disconnects.
        let tasks = self.tasks.clone();
        let answer = async move { self.answer(&receiver, request, at).await };
        let answered = tasks.spawn(answer.instrument(span)).await;
        answered.unwrap_or_else(|error| Refusal::Unavailable(error.to_string()).response())
    }

    async fn answer(&self, receiver: &GitReceiver, request: Request, at: Timestamp) -> Response {
        let span = Span::current();
        trace::link_sender(request.headers());
        let (outcome, response) = match self.deliver(receiver, request, at).await {
            Ok((outcome, text)) => {
                trace::keep();
                (outcome, answer::accepted(&text))
            }
            // Counted but not logged: a flood must not fill the log too.
            Err(refusal @ Refusal::Busy) => (refusal.outcome(), refusal.response()),
            Err(refusal) => {
                tracing::warn!(
                    outcome = refusal.outcome().name(),
                    "delivery refused: {refusal}"
                );
                trace::fail(refusal.outcome().name(), &refusal.to_string());
                (refusal.outcome(), refusal.response())
            }
        };
        span.record("outcome", outcome.name());
        span.record(
            "http.response.status_code",
            i64::from(response.status().as_u16()),
        );
        self.receivers.count(receiver, outcome);
        response
    }
}
