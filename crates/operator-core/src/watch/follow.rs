//! Keeps one watch going for ever.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::api::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use crate::backoff::Backoff;
use crate::error::ApiError;
use crate::objects::Kind;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// A failure this long after the last one starts a new series. It outlasts a delay plus a timeout.
const CALM: Duration = Duration::from_mins(2);
const ABSENT_KIND_PERIOD: Duration = Duration::from_secs(5);

/// Which objects to watch.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) namespace: Option<String>,
    pub(crate) config: watcher::Config,
    pub(crate) optional: bool,
}

/// Where a watch's events go.
pub(crate) trait Sink<K: Kind>: Send + Sync + 'static {
    fn receive(&self, event: Event<Guarded<K>>);

    /// The server does not know an optional kind.
    fn kind_is_absent(&self) {}
}

/// Feeds `sink`, and calls `synced` whenever it has everything.
pub(crate) async fn follow<K: Kind>(
    client: Client,
    source: Source,
    sink: impl Sink<K>,
    synced: impl FnMut(),
) {
    let api = match &source.namespace {
        Some(namespace) => Api::<Guarded<K>>::namespaced(client, namespace),
        None => Api::all(client),
    };
    let open = move || watcher::watcher(api.clone(), source.config.clone());
    pump(open, source.optional, sink, synced).await;
}

pub(super) async fn pump<K, S>(
    open: impl Fn() -> S,
    optional: bool,
    sink: impl Sink<K>,
    mut synced: impl FnMut(),
) where
    K: Kind,
    S: Stream<Item = watcher::Result<Event<Guarded<K>>>>,
{
    let mut failures = 0_u32;
    let mut last_failure = Instant::now();
    loop {
        let mut events = pin!(open());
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
                Err(error) => explain::<K>(error),
            };
            if optional && error.is_not_found() {
                sink.kind_is_absent();
                synced();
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
            sleep(BACKOFF.delay(failures)).await;
            // After a CRD is reinstalled, the old resource version means nothing.
            if error.is_not_found() {
                break;
            }
        }
        if optional {
            sleep(ABSENT_KIND_PERIOD).await;
        }
    }
}

fn explain<K: Kind>(error: watcher::Error) -> ApiError {
    use watcher::Error::{
        InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed,
    };
    let cause = match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => cause,
        WatchError(status) => kube::Error::Api(status),
        NoResourceVersion => kube::Error::Service(error.into()),
    };
    ApiError::new(format!("watch {}", K::plural(&())), cause)
}

/// kube's decode guard, with two changes: it still asks for metadata only when `K` does, and it
/// calls itself namespaced, so that one code path serves both scopes.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Guarded<K: Kind>(pub(crate) DeserializeGuard<K>);

impl<K: Kind> Resource for Guarded<K> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }
}
