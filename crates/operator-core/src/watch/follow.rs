//! Keeps one watch going for ever.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use kube::api::ApiResource;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::cache::Listing;
use crate::backoff::Backoff;
use crate::error::{ApiError, Failure, Retry};
use crate::objects::Kind;
use crate::raw::{RawObject, Watched};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// A failure this long after the previous one restarts the backoff. It is longer than the longest
/// delay plus a request's timeout.
const CALM: Duration = Duration::from_mins(2);
const ABSENT_KIND_PERIOD: Duration = Duration::from_secs(5);

/// Which objects to watch.
#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) resource: ApiResource,
    pub(super) metadata_only: bool,
    namespace: Option<String>,
    pub(crate) config: watcher::Config,
    pub(super) optional: bool,
    /// The first list waits until this other one is complete.
    pub(super) after: Option<watch::Receiver<Listing>>,
}

impl Query {
    pub(crate) fn of<K: Kind>(namespace: Option<&str>, page_size: u32) -> Self {
        Self {
            resource: ApiResource::erase::<K>(&()),
            metadata_only: K::metadata_api(),
            namespace: namespace.map(str::to_owned),
            config: watcher::Config::default().page_size(page_size),
            optional: false,
            after: None,
        }
    }

    /// The namespace and the name that the watch is limited to. Each is empty if there is no such
    /// limit.
    pub(crate) fn place(&self) -> crate::Key {
        let name = (self.config.field_selector.as_deref())
            .and_then(|fields| fields.strip_prefix("metadata.name="));
        crate::Key::new(
            self.namespace.clone().unwrap_or_default(),
            name.unwrap_or_default(),
        )
    }

    fn open<const METADATA_ONLY: bool>(
        &self,
        client: Client,
    ) -> BoxStream<'static, watcher::Result<Event<RawObject>>> {
        let api: Api<Watched<METADATA_ONLY>> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &self.resource),
            None => Api::all_with(client, &self.resource),
        };
        let events = watcher::watcher(api, self.config.clone()).map_ok(|event| match event {
            Event::Init => Event::Init,
            Event::InitApply(Watched(object)) => Event::InitApply(object),
            Event::InitDone => Event::InitDone,
            Event::Apply(Watched(object)) => Event::Apply(object),
            Event::Delete(Watched(object)) => Event::Delete(object),
        });
        events.boxed()
    }
}

/// Where a watch's events go.
pub(crate) trait Sink: Send + Sync {
    fn receive(&self, event: Event<RawObject>);

    /// The server does not know an optional kind.
    fn kind_is_absent(&self) {}

    /// Resolves when the sink wants every object again.
    fn wants_list(&self) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }
}

/// Feeds `sink`, and calls `synced` whenever it has everything.
pub(crate) async fn follow(
    client: Client,
    mut query: Query,
    sink: Box<dyn Sink>,
    synced: impl FnMut(),
) {
    if let Some(other) = &mut query.after {
        // An error means that there is nothing left to wait for.
        other
            .wait_for(|listing| *listing == Listing::Complete)
            .await
            .ok();
    }
    let open = || {
        if query.metadata_only {
            query.open::<true>(client.clone())
        } else {
            query.open::<false>(client.clone())
        }
    };
    pump(open, &query, &*sink, synced).await;
}

pub(super) async fn pump<S: Stream<Item = watcher::Result<Event<RawObject>>>>(
    open: impl Fn() -> S,
    query: &Query,
    sink: &dyn Sink,
    mut synced: impl FnMut(),
) {
    let mut failures = 0_u32;
    let mut last_failure = Instant::now();
    loop {
        let mut events = pin!(open().take_until(sink.wants_list()));
        while let Some(event) = events.next().await {
            let error = match event {
                Ok(event) => {
                    // Only these prove a working watch: kube announces `Init` before every list,
                    // failing ones too.
                    if matches!(event, Event::Apply(_) | Event::Delete(_)) {
                        failures = 0;
                    }
                    let complete = matches!(event, Event::InitDone);
                    sink.receive(event);
                    if complete {
                        synced();
                    }
                    continue;
                }
                Err(error) => explain(query, error),
            };
            if query.optional && error.is_not_found() {
                sink.kind_is_absent();
                synced();
                sleep(ABSENT_KIND_PERIOD).await;
                break;
            }
            failures = if last_failure.elapsed() > CALM {
                1
            } else {
                failures.saturating_add(1)
            };
            last_failure = Instant::now();
            match error.status().map(|status| status.code) {
                Some(410) => tracing::debug!("{error}"),
                Some(404) => tracing::warn!("{error}; is its CRD installed?"),
                _ => tracing::warn!("{error}"),
            }
            let delay = BACKOFF.delay(failures);
            sleep(match error.retry() {
                Retry::Wait(asked) => delay.max(asked),
                _ => delay,
            })
            .await;
            // After a CRD is reinstalled, the old resource version means nothing.
            if error.is_not_found() {
                break;
            }
        }
    }
}

fn explain(query: &Query, error: watcher::Error) -> ApiError {
    use watcher::Error::{
        InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed,
    };
    let cause = match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => cause,
        WatchError(status) => kube::Error::Api(status),
        NoResourceVersion => kube::Error::Service(error.into()),
    };
    ApiError::new(format!("watch {}", query.resource.plural), cause)
}
