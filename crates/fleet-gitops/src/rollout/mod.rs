//! The second controller: sums up a GitRepo's Bundles and BundleDeployments in its status.

mod aggregate;
mod deployment;
mod resources;
mod stored;
mod summary;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use operator_core::controller::Next;
use operator_core::{Key, status};
use tracing::Instrument;

use self::aggregate::aggregate;
pub use self::deployment::{Deployment, Reports};
use self::stored::Stored;
use crate::api::JobState;
use crate::context::Context;
use crate::error::Error;
use crate::read;
use crate::watches::{AFTER_RELIST, Listing, Watches};

/// Summing up more deployments than this takes long enough to hold up a probe.
const MANY_DEPLOYMENTS: usize = 1000;

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Error> {
    let Watches {
        gitrepos, share, ..
    } = &context.watches;
    // Its first report brings another pass.
    let is_due =
        |repo: Arc<Listing>| repo.job.is_some() && context.settings.shard.is(repo.shard.as_ref());
    if !gitrepos.get(&key).is_some_and(is_due) {
        return Ok(Next::Wait);
    }
    if !share.is_complete() {
        return Ok(AFTER_RELIST);
    }
    // Before the turn, which the GitRepo's own Job may be waiting for.
    let _place = context.precedence.give_way().await;
    let _turn = context.turns.take(&key).await;
    let Some(mut repo) = stored::read(&context, &key).await? else {
        return Ok(Next::Wait);
    };
    let old = repo.status.take().unwrap_or_default();
    // With nothing deployed a GitRepo reads as ready, which must not be said of one not yet let in.
    let is_let_in = !old.git_job_status.is_empty()
        && (!old.commit.is_empty() || read::admitted(&context, &repo).is_ok());
    if !is_let_in || repo.metadata.deletion_timestamp.is_some() || repo.spec.repo.is_empty() {
        return Ok(Next::Wait);
    }

    // A relist may have begun meanwhile.
    if !share.is_complete() {
        return Ok(AFTER_RELIST);
    }
    let (bundles, deployments) = (share.bundles_of(&key), share.deployments_of(&key));
    let (job, span) = (
        JobState::of(&old),
        tracing::info_span!("build", deployments = deployments.len()),
    );
    let sum_up = || {
        let _entered = span.entered();
        aggregate(
            job,
            bundles.iter().map(Arc::as_ref).collect(),
            deployments.iter().map(Arc::as_ref).collect(),
        )
    };
    // Stepping aside starts another thread, which the usual GitRepo is not worth.
    let (rollout, ready) = if deployments.len() > MANY_DEPLOYMENTS {
        tokio::task::block_in_place(sum_up)
    } else {
        sum_up()
    };

    let mut new = old.clone();
    new.rollout = rollout;
    ready.set(&mut new.conditions, Timestamp::now());
    let write = status::write::<Stored>(&context.client, &repo.metadata, &old, &new);
    write.instrument(tracing::info_span!("report")).await?;

    context.metrics.rollout(&key, &repo.spec, &new.rollout);
    context
        .queues
        .rollout
        .add_after(key, context.settings.sync_period);
    Ok(Next::Wait)
}
