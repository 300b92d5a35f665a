//! One delivery to a published path: read the token, receive the body, verify it, wake the targets.

use std::sync::Arc;
use std::time::Duration;

use git_webhook::{Credential, Delivery, Event, Provider, Push, VerifyError};
use http::HeaderMap;
use jiff::Timestamp;
use operator_core::body::{self, BodyError};
use operator_core::error::describe;
use operator_core::http::Request;
use operator_core::secrets::SecretError;
use operator_core::{Key, reconcile, trace};
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span, info_span};

use super::{Listener, Refusal};
use crate::api::GitReceiver;
use crate::limits::{Lane, Limits};
use crate::metrics::Outcome;
use crate::tokens::Tokens;

/// Git hosts give up after 10 s. The time spent receiving the body is not counted against this.
const ANSWER_TIME: Duration = Duration::from_secs(9);
const UPLOAD_TIME: Duration = Duration::from_secs(30);

impl Listener {
    pub(super) async fn deliver(
        &self,
        receiver: &GitReceiver,
        request: Request,
        at: Timestamp,
    ) -> Result<(Outcome, String), Refusal> {
        let arrived = Instant::now();
        let key = Key::of(receiver);
        let lane = self.receivers.limits.lane(&key);
        let _admitted = lane.admit()?;

        let time_left = || ANSWER_TIME.saturating_sub(arrived.elapsed());
        let path = request.uri().path().to_owned();
        let read_tokens = async |time| {
            let _slot = lane.slot().await?;
            let tokens = within(
                time,
                self.tokens(&key, receiver).instrument(info_span!("read")),
            )
            .await;
            *lane.tokens.lock() = tokens.as_ref().ok().cloned();
            tokens.and_then(|tokens| {
                tokens
                    .has_path(&path)
                    .then_some(tokens)
                    .ok_or(Refusal::StalePath)
            })
        };
        // Paths are derived from tokens, so remembered tokens that match the published paths are
        // the only ones that can sign this delivery. No read is needed to refuse it.
        let known = lane.tokens.lock().clone();
        let (was_known, tokens) = match known.filter(|tokens| tokens.are_published_by(receiver)) {
            Some(tokens) => (true, tokens),
            None => (false, read_tokens(time_left()).await?),
        };
        let time_left = time_left();

        let (event, signer) = receive(
            receiver.spec.host.provider(),
            request,
            &tokens,
            &self.receivers.limits,
        )
        .await?;
        let read_at = Instant::now();
        // The signature is good, but the remembered token may since have been changed or removed.
        if was_known && !read_tokens(time_left).await?.has_path(signer) {
            return Err(Refusal::StalePath);
        }
        let time_left = time_left.saturating_sub(read_at.elapsed());

        if let Event::Push(push) = event {
            within(time_left, self.wake(&key, &push, (arrived, at), &lane)).await
        } else {
            tracing::info!(outcome = Outcome::Ignored.name(), "delivery accepted");
            Ok((Outcome::Ignored, "woke nothing: this is not a push".into()))
        }
    }

    /// Reads the current tokens. If the receiver's published paths do not match them, it is
    /// reconciled at once.
    async fn tokens(&self, key: &Key, receiver: &GitReceiver) -> Result<Tokens, Refusal> {
        if let Some(watched) = &self.receivers.secrets {
            let cached = watched
                .get(&receiver.secret_key())
                .await
                .map_err(|error| unavailable(&error))?;
            // If the cached tokens do not match the status, the cache may be stale, so ask the API
            // server.
            if let Ok(tokens) = Tokens::of(receiver, cached.as_deref())
                && tokens.are_published_by(receiver)
            {
                return Ok(tokens);
            }
        }
        match Tokens::read(&self.client, receiver).await {
            Ok(tokens) if tokens.are_published_by(receiver) => Ok(tokens),
            Err(SecretError::Unreadable(error)) => Err(unavailable(&error)),
            other => {
                self.refresh_status(key);
                other.map_err(|_| Refusal::StalePath)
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
    ) -> Result<(Outcome, String), Refusal> {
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
        let answer = plan.answer(&receiver.namespace, push);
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
        Ok((outcome, answer))
    }
}

/// Returns the event, and the path of the token that signed it. The body's memory is then free
/// again.
async fn receive<'a>(
    provider: Provider,
    request: Request,
    tokens: &'a Tokens,
    limits: &Limits,
) -> Result<(Event, &'a str), Refusal> {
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
            .in_scope(|| authentic_event(provider, &head.headers, &body.bytes, tokens))
    };
    if body.bytes.len() > body::SMALL_BYTES {
        // Hashing and parsing megabytes would hold up the other tasks of this worker.
        block_in_place(verify)
    } else {
        verify()
    }
}

fn authentic_event<'a>(
    provider: Provider,
    headers: &HeaderMap,
    body: &[u8],
    tokens: &'a Tokens,
) -> Result<(Event, &'a str), Refusal> {
    let delivery = Delivery::new(provider, headers, body);
    let verdicts = tokens.all().map(|(token, path)| {
        delivery
            .verify(Credential::Token(token.expose()))
            .map(|()| path)
    });
    match verdicts
        .min_by_key(Result::is_err)
        .ok_or(Refusal::StalePath)?
    {
        Ok(signer) => Ok((delivery.parse()?, signer)),
        // Bitbucket Server may not sign its connection test.
        Err(VerifyError::Missing { .. })
            if provider == Provider::BitbucketServer && provider.is_ping(headers) =>
        {
            Ok((Event::Ping, &tokens.path))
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
