//! Starts, observes and cancels builds, as Fleet's Job or inside the operator.
//!
//! It decides nothing: when to start, retry or cancel is the plan's business. A native build only
//! computes, and the reconcile stores its result.

pub(crate) mod job;
mod native;
mod options;
mod run;

use std::collections::BTreeSet;

use kube::ResourceExt;
use operator_core::Key;

pub use self::job::{Demand, Jobs, Neighbours};
pub use self::native::{Native, Product, Storage, Workshop};
pub use self::options::options;
pub use self::run::{Attempt, Fault, Phase, Run, Wanted};
use crate::api::{GitRepo, JobState, Record, Trigger};
use crate::args::BundleBuilder;
use crate::error::Error;

pub struct Builder {
    pub mode: BundleBuilder,
    pub jobs: Jobs,
    pub native: Native,
}

/// What came of starting a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    Native,
    Job,
    /// Its Job waits for a slot, and the GitRepo is woken when there is one.
    Queued,
}

impl Builder {
    /// The GitRepo's runs: its Jobs as the API server has them now, and its native build.
    pub async fn observe(
        &self,
        repo: &GitRepo,
        record: &Record,
        wanted: Option<&Wanted>,
    ) -> Result<Vec<Run>, Error> {
        let native = self.native.observe(repo, wanted);

        // The cache may lack a Job that another process has just started, so its name is tried too.
        let trigger = wanted.map(|wanted| &wanted.trigger);
        let is_due = trigger.is_some_and(|trigger| !record.shows(trigger, JobState::Current));
        let may_have_job = native.is_none()
            && (record.state != JobState::Current || (is_due && self.mode == BundleBuilder::Job));
        let likely: BTreeSet<_> = (trigger.into_iter().chain([&record.trigger]))
            .filter(|trigger| may_have_job && !trigger.commit.is_empty())
            .map(|trigger| job::name(&repo.name_any(), &repo.spec.repo, &trigger.commit))
            .collect();

        let mut runs = self.jobs.observe(&repo.metadata, likely, record).await?;
        runs.extend(native);
        Ok(runs)
    }

    /// Starts a run for `wanted`, in place of a `failed` one if this is a retry.
    pub async fn start(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        attempt: Attempt,
        failed: Option<&Run>,
    ) -> Result<Started, Error> {
        let failed_job = failed.filter(|run| run.job.is_some());
        let is_for_job = self.mode == BundleBuilder::Job;
        // A Job knows nothing of restrictions, so fleet.yaml is checked here before it starts.
        if is_for_job && !wanted.rules.bind_fleet_yaml() {
            return self
                .start_job(repo, wanted, &wanted.trigger, attempt, failed_job)
                .await;
        }
        if let Some(failed) = failed_job {
            self.jobs.remove(repo, failed).await?;
        }
        self.native.start(repo, wanted, attempt, is_for_job)?;
        Ok(Started::Native)
    }

    /// Starts the Job for a commit that has been [checked](Phase::Checked).
    pub async fn start_checked(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        run: &Run,
    ) -> Result<Started, Error> {
        self.start_job(repo, wanted, &run.trigger, run.attempt, None)
            .await
    }

    async fn start_job(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        trigger: &Trigger,
        attempt: Attempt,
        failed: Option<&Run>,
    ) -> Result<Started, Error> {
        if !self.jobs.acquire_slot(&Key::of(repo)) {
            return Ok(Started::Queued);
        }
        self.jobs
            .start(repo, &wanted.credentials, trigger, attempt, failed)
            .await?;
        self.native.cancel(&Key::of(repo));
        Ok(Started::Job)
    }

    /// Removes a run that has served its purpose or been overtaken.
    pub async fn cancel(&self, repo: &GitRepo, run: &Run) -> Result<(), Error> {
        if run.job.is_some() {
            return self.jobs.remove(repo, run).await;
        }
        self.native.cancel(&Key::of(repo));
        Ok(())
    }

    /// Drops all that is held for a GitRepo.
    pub fn forget(&self, key: &Key) {
        self.native.cancel(key);
        self.jobs.settle_slot(key, Demand::Nothing);
    }
}
