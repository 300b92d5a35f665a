//! Runs the migration Jobs, one at a time.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use super::Writer;
use super::rollout::Rollout;
use crate::error::Error;
use crate::reconcile::build::Jobs;
use crate::reconcile::upgrade::{self, History, Step};

impl Writer<'_> {
    /// Deletes the Jobs of an upgrade that is no longer wanted, or waits for one that has begun.
    pub(super) async fn clear_abandoned_jobs(
        &self,
        wanted: Option<&Jobs>,
        history: History<'_>,
    ) -> Result<Rollout, Error> {
        for job in history.abandoned(wanted) {
            if upgrade::is_migrating(job) {
                return Ok(waiting_for(job));
            }
            self.delete_job(job).await?;
        }
        Ok(Rollout::Done)
    }

    pub(super) async fn migrate_schema(
        &self,
        jobs: &Jobs,
        history: History<'_>,
    ) -> Result<Rollout, Error> {
        // A new image under the same version reuses both Job names. A `post` Job that exists before
        // `pre` is done is from the earlier run, and must not count for this one.
        if history.step(&jobs.pre) != Step::Done
            && let Some(earlier) = history.find(&jobs.post)
        {
            if !upgrade::is_migrating(earlier) {
                self.delete_job(earlier).await?;
            }
            return Ok(waiting_for(earlier));
        }
        self.run_job(&jobs.pre, history).await
    }

    pub(super) async fn run_job(
        &self,
        wanted: &Job,
        history: History<'_>,
    ) -> Result<Rollout, Error> {
        match history.step(wanted) {
            Step::Create => {
                let applier = &self.context.applier;
                let created = applier
                    .create_or_update(wanted, None, self.claim(), |_| ())
                    .await?;
                self.context.jobs.remember(&created.object);
            }
            // The deletion triggers another reconcile, which creates the new Job.
            Step::Replace(outdated) => self.delete_job(outdated).await?,
            Step::Wait => {}
            Step::Failed(cause) => {
                let (job, cause) = (wanted.name_any(), cause.to_owned());
                return Err(Error::Migration { job, cause });
            }
            Step::Done => return Ok(Rollout::Done),
        }
        Ok(waiting_for(wanted))
    }

    async fn delete_job(&self, job: &Job) -> Result<(), Error> {
        self.context.applier.delete(job, self.claim()).await?;
        Ok(())
    }
}

fn waiting_for(job: &Job) -> Rollout {
    Rollout::Pending(format!(
        "waiting for Job {} to migrate the database",
        job.name_any()
    ))
}
