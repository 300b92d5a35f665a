//! One pass over a GitReceiver. It has no children, so there is nothing to apply.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::core::{PartialObjectMeta, PartialObjectMetaExt};
use kube::{Client, Resource};
use operator_core::controller::Next;
use operator_core::events::{Event, Events};
use operator_core::watch::Cache;
use operator_core::{Key, objects, secrets, status};
use tracing::{Instrument, info_span};

use crate::NAME;
use crate::api::{GitReceiver, TOKEN_ENTRY};
use crate::build::{self, Report};
use crate::error::{Error, RECHECK};
use crate::receivers::Receivers;
use crate::rivals::{Rivals, Undone, last_rival};

pub struct Context {
    client: Client,
    events: Events,
    receivers: Cache<GitReceiver>,
    rivals: Arc<Rivals>,
    is_listening: bool,
}

impl Context {
    pub fn new(client: Client, receivers: &Receivers, is_listening: bool) -> Self {
        Self {
            events: Events::new(client.clone(), NAME),
            client,
            receivers: receivers.cache.clone(),
            rivals: Arc::clone(&receivers.rivals),
            is_listening,
        }
    }
}

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Error> {
    let receiver = match context.receivers.try_get(&key) {
        Ok(Some(receiver)) if receiver.metadata.deletion_timestamp.is_none() => receiver,
        Ok(_) => return Ok(Next::Wait),
        Err(undecodable) => {
            let error = Error::Undecodable(Arc::clone(&undecodable));
            warn(&context, &undecodable.metadata, &error).await;
            return Err(error);
        }
    };

    // Never from a cache: two replicas that disagreed about the token would move the path to and fro.
    let token = secrets::read(&context.client, &receiver.secret_key(), TOKEN_ENTRY)
        .instrument(info_span!("read"))
        .await;

    let (report, outcome) = info_span!("build")
        .in_scope(|| build::report(&receiver, token, context.is_listening, Timestamp::now()));

    if let Some(report) = report {
        store(&context, &receiver, report)
            .instrument(info_span!("report"))
            .await?;
    }
    outcome.map(|()| Next::After(RECHECK))
}

async fn store(context: &Context, receiver: &GitReceiver, mut report: Report) -> Result<(), Error> {
    let (meta, old) = (
        &receiver.metadata,
        receiver.status.clone().unwrap_or_default(),
    );
    if old == report.status {
        return Ok(());
    }
    if let Some(Undone { truce }) = context.rivals.check(meta, &report.status)
        // The cache keeps no managed fields.
        && let Some(live) = objects::get::<GitReceiver>(&context.client, &meta.into()).await?
        && let Some(rival) = last_rival(live.metadata)
    {
        let contested = Error::Contested {
            rival,
            truce: truce.unwrap_or_default(),
        };
        warn(context, meta, &contested).await;
        if truce.is_some() {
            return Err(contested);
        }
        // Putting back what has been reported is no news.
        report.events.clear();
    }
    let Some(stored) = status::write(&context.client, meta, &old, &report.status).await? else {
        return Ok(());
    };
    context.rivals.record(meta, &report.status);
    context.receivers.remember(&stored);
    // Events follow the write, so that of two racing passes only the winner publishes them.
    for event in report.events {
        context.events.publish(&stored.object_ref(&()), event).await;
    }
    Ok(())
}

/// For failures that the status cannot show.
async fn warn(context: &Context, metadata: &ObjectMeta, failure: &Error) {
    let receiver: PartialObjectMeta<GitReceiver> = metadata.clone().into_request_partial();
    let event = Event::failure(failure).action("Reporting");
    context
        .events
        .publish_once(&receiver.object_ref(&()), event)
        .await;
}
