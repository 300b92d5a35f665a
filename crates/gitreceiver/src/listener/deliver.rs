//! One delivery to a published path: read the token, receive the body, verify it, wake the targets.

use std::sync::Arc;
use std::time::Duration;

use git_webhook::{Credential, Delivery, Event, Provider, Push, VerifyError};
use http::HeaderMap;
use jiff::Timestamp;
use operator_core::body::{self, BodyError};
use operator_core::error::describe;
use operator_core::http::Request;
use operator_core::secrets::{self, SecretError, SecretValue};
use operator_core::{Key, reconcile, trace};
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span, info_span};

use super::{Listener, Refusal};
use crate::api::{GitReceiver, TOKEN_ENTRY};
use crate::limits::{Lane, Limits};
use crate::metrics::Outcome;
use crate::path;

/// Git hosts give up after 10 s. The upload is their own time, and does not count.
const ANSWER_TIME: Duration = Duration::from_secs(9);
const UPLOAD_TIME: Duration = Duration::from_secs(30);

impl Listener {
    pub(super) async fn deliver(
        &self,
        receiver: &GitReceiver,
        request: Request,
        at: Timestamp,
    ) -> Result<Outcome, Refusal> {
        let arrived = Instant::now();
        let key = Key::of(receiver);
        let lane = self.receivers.limits.lane(&key);
        let _admitted = lane.admit()?;

        let time_left = || ANSWER_TIME.saturating_sub(arrived.elapsed());
        let read_token = async |time| {
            let _slot = lane.slot().await?;
            let token = self.token(&key, receiver).instrument(info_span!("read"));
            let token = within(time, token).await;
            *lane.token.lock() = token.as_ref().ok().cloned();
            token
        };
        // The path derives from the token, so no other token can sign a delivery to it.
        let known = lane.token.lock().clone();
        let known =
            known.filter(|token| receiver.published_path() == Some(&path::derive(&key, token)));
        let (was_known, token) = match known {
            Some(token) => (true, token),
            None => (false, read_token(time_left()).await?),
        };
        let time_left = time_left();

        let event = receive(
            receiver.spec.host.provider(),
            request,
            &token,
            &self.receivers.limits,
        )
        .await?;
        let read_at = Instant::now();
        if was_known {
            // It may have been changed or withdrawn since.
            read_token(time_left).await?;
        }
        let time_left = time_left.saturating_sub(read_at.elapsed());

        if let Event::Push(push) = event {
            within(time_left, self.wake(&key, &push, (arrived, at), &lane)).await
        } else {
            tracing::info!(outcome = Outcome::Ignored.name(), "delivery accepted");
            Ok(Outcome::Ignored)
        }
    }

    /// The token from which the published path derives.
    async fn token(&self, key: &Key, receiver: &GitReceiver) -> Result<SecretValue, Refusal> {
        let secret = receiver.secret_key();
        let is_current =
            |token: &SecretValue| receiver.published_path() == Some(&path::derive(key, token));

        if let Some(watched) = &self.receivers.secrets {
            let cached = watched
                .get(&secret)
                .await
                .map_err(|error| unavailable(&error))?;
            let token = cached.and_then(|cached| secrets::value(&cached, TOKEN_ENTRY));
            // Otherwise the cache may be behind the status, and only the API server can tell.
            if let Some(token) = token.filter(is_current) {
                return Ok(token);
            }
        }
        match secrets::read(&self.client, &secret, TOKEN_ENTRY).await {
            Ok(token) if is_current(&token) => Ok(token),
            Err(SecretError::Unreadable(error)) => Err(unavailable(&error)),
            _ => {
                self.refresh_status(key);
                Err(Refusal::StalePath)
            }
        }
    }

    fn refresh_status(&self, key: &Key) {
        let (reconciler, receiver) = (Arc::clone(&self.reconciler), key.clone());
        let refresh = async move {
            if let Err(error) = reconcile::run(&*reconciler, &receiver).await {
                tracing::info!("after a delivery to a stale path: {}", describe(&error));
            }
        };
        drop(
            self.refreshes
                .submit(key.clone(), info_span!("refresh"), refresh),
        );
    }

    async fn wake(
        &self,
        receiver: &Key,
        push: &Push,
        arrived: (Instant, Timestamp),
        lane: &Lane,
    ) -> Result<Outcome, Refusal> {
        if let Some(commit) = push
            .updates
            .iter()
            .find_map(|update| update.commit.as_ref())
        {
            Span::current().record("vcs.ref.head.revision", commit.as_str());
        }
        let plan = self.targets.plan(&receiver.namespace, push);
        if let Some((commit, has_root)) = plan.commit().filter(|_| trace::is_on()) {
            let change = self.arrivals.change(commit.as_str(), arrived.1);
            if has_root {
                trace::join(change);
            } else {
                trace::start(change);
            }
        }
        let (outcome, woken) = (plan.outcome(), plan.wakes.len());
        let stored = self.waker.wake(plan.wakes, arrived, &lane.writes).await;
        stored.map_err(|error| unavailable(&error))?;
        tracing::info!(
            outcome = outcome.name(),
            repository = ?push.repositories,
            first_ref = push.updates.first().map(|update| update.reference.to_string()),
            woken,
            "delivery accepted",
        );
        Ok(outcome)
    }
}

/// The body's memory is free again when this returns.
async fn receive(
    provider: Provider,
    request: Request,
    token: &SecretValue,
    limits: &Limits,
) -> Result<Event, Refusal> {
    let (head, body) = request.into_parts();
    let limit = limits.max_body_size;
    let body = body::read(body, limit, UPLOAD_TIME, &limits.room)
        .instrument(info_span!("receive"))
        .await
        .map_err(|error| match error {
            BodyError::TooLarge => Refusal::TooLarge { limit },
            BodyError::Incomplete => Refusal::Incomplete,
            BodyError::NoRoom => Refusal::Busy,
        })?;
    let verify = || {
        info_span!("verify")
            .in_scope(|| authentic_event(provider, &head.headers, &body.bytes, token))
    };
    if body.bytes.len() > body::SMALL_BYTES {
        // Hashing and parsing megabytes would hold up the other tasks of this worker.
        block_in_place(verify)
    } else {
        verify()
    }
}

fn authentic_event(
    provider: Provider,
    headers: &HeaderMap,
    body: &[u8],
    token: &SecretValue,
) -> Result<Event, Refusal> {
    let delivery = Delivery::new(provider, headers, body);
    match delivery.verify(Credential::Token(token.expose())) {
        Ok(()) => Ok(delivery.parse()?),
        // Bitbucket Server may not sign its connection test.
        Err(VerifyError::Missing { .. })
            if provider == Provider::BitbucketServer && provider.is_ping(headers) =>
        {
            Ok(Event::Ping)
        }
        Err(error) => Err(error.into()),
    }
}

async fn within<T>(
    time: Duration,
    step: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let too_slow =
        |_| Refusal::Unavailable(format!("the API server took more than {ANSWER_TIME:?}"));
    timeout(time, step).await.map_err(too_slow)?
}

fn unavailable(error: &dyn std::error::Error) -> Refusal {
    Refusal::Unavailable(describe(error))
}
