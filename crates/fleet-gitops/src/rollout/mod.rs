//! The second controller: sums up a GitRepo's Bundles and BundleDeployments in its status.

mod aggregate;
mod deployment;
mod resources;
mod summary;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use operator_core::controller::Next;
use operator_core::{Key, status};
use tracing::Instrument;

use self::aggregate::aggregate;
use crate::api::{GitRepo, JobState};
use crate::context::Context;
use crate::error::Error;
use crate::read::{self, Found};

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Error> {
    let _turn = context.take_turn(&key).await;
    let Found::GitRepo(mut repo) = read::gitrepo(&context, &key).await? else {
        return Ok(Next::Wait);
    };
    let old = repo.status.take().unwrap_or_default();
    // With nothing deployed a GitRepo reads as ready, which must not be said of one not yet let in.
    let is_let_in = !old.git_job_status.is_empty()
        && (!old.commit.is_empty() || read::admitted(&context, &repo).is_ok());
    if !is_let_in || repo.metadata.deletion_timestamp.is_some() || repo.spec.repo.is_empty() {
        return Ok(Next::Wait);
    }

    let (bundles, deployments) = (
        context.watches.bundles_of(&key),
        context.watches.deployments_of(&key),
    );
    let (job, span) = (
        JobState::of(&old),
        tracing::info_span!("build", deployments = deployments.len()),
    );
    // A hundred thousand deployments take long enough to hold up a probe.
    let (rollout, ready) = tokio::task::block_in_place(|| {
        let _entered = span.entered();
        aggregate(
            job,
            bundles.iter().map(Arc::as_ref).collect(),
            deployments.iter().map(Arc::as_ref).collect(),
        )
    });

    let mut new = old.clone();
    new.rollout = rollout;
    ready.set(&mut new.conditions, Timestamp::now());
    let write = status::write::<GitRepo>(&context.client, &repo.metadata, &old, &new);
    write.instrument(tracing::info_span!("report")).await?;

    context.metrics.rollout(&key, &repo.spec, &new.rollout);
    context
        .queues
        .rollout
        .add_after(key, context.settings.sync_period);
    Ok(Next::Wait)
}
