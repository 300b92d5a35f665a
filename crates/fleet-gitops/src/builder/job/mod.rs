//! Builds Bundles by running Fleet's own Job: finds, starts and removes those Jobs.

mod companions;
pub(crate) mod manifests;
mod names;
mod outcome;
mod pods;
mod slots;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use git_remote::Address;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::PodSpec;
use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use operator_core::apply::{Applier, ApplyError};
use operator_core::controller::Queue;
use operator_core::error::{ApiError, Failure, Retry};
use operator_core::events::{Event, Events};
use operator_core::ownership::{self, Claim};
use operator_core::{Key, objects};
use parking_lot::{Mutex, MutexGuard};
use tracing::Instrument;

use self::companions::Companions;
use self::manifests::{Desired, HelmOptions, Inputs};
pub use self::names::job as name;
pub use self::slots::Demand;
use self::slots::Slots;
use super::run::{Attempt, Phase, Run};
use crate::api::{GitRepo, Record, Shard, Text, Trigger, keys};
use crate::args::{JobSettings, Settings};
use crate::config::FLEET_CONTROLLER;
use crate::credentials::Credentials;
use crate::error::Error;
use crate::metrics::Metrics;
use crate::watches::Children;

/// The parts of the operator that Jobs are run with.
pub struct Neighbours {
    pub client: Client,
    pub applier: Applier,
    pub events: Events,
    pub metrics: Arc<Metrics>,
    pub children: Children,
    pub queue: Queue,
}

pub struct Jobs {
    with: Neighbours,
    settings: JobSettings,
    shard: Shard,
    /// The Deployment of Fleet's controller, from which each Job inherits its image and placement.
    controller: Key,
    companions: Companions,
    limit: Option<NonZeroUsize>,
    slots: OnceLock<Mutex<Slots>>,
}

impl Jobs {
    pub fn new(settings: &Settings, with: Neighbours) -> Self {
        Self {
            settings: settings.job.clone(),
            shard: settings.shard.clone(),
            controller: Key::new(&settings.namespace, FLEET_CONTROLLER),
            companions: Companions::new(with.client.clone(), with.applier.clone()),
            limit: settings.max_running_jobs,
            slots: OnceLock::new(),
            with,
        }
    }

    /// The Jobs that the GitRepo controls, among those in the cache and those called `names`.
    pub async fn observe(
        &self,
        gitrepo: &ObjectMeta,
        mut names: BTreeSet<String>,
        record: &Record,
    ) -> Result<Vec<Run>, Error> {
        let cached = self.with.children.jobs_of(gitrepo);
        names.extend(cached.iter().map(|job| job.name_any()));
        let mut runs = Vec::new();
        for name in names {
            let key = Key::from(gitrepo).sibling(name);
            let job = objects::get::<Job>(&self.with.client, &key).await;
            let job = job.map_err(Error::ReadJob)?;
            if let Some(job) = job.filter(|job| claim(gitrepo).permits(&job.metadata)) {
                runs.push(outcome::run(&job, &record.trigger.secrets));
                // Cache the Job now. Once the status shows its success, it is no longer looked up
                // by name, but it must still be found to be deleted.
                self.with.children.jobs.remember(&job.into());
            }
        }
        Ok(runs)
    }

    /// Starts a Job. The `failed` Job that it replaces is deleted only when everything else is
    /// ready.
    pub(super) async fn start(
        &self,
        repo: &GitRepo,
        credentials: &Credentials,
        trigger: &Trigger,
        attempt: Attempt,
        failed: Option<&Run>,
    ) -> Result<(), Error> {
        let started = async {
            let address = Address::parse(&repo.spec.repo)?;
            address.check_host()?;
            let login = credentials.clone_login(repo)?;
            let controller_pod = self.controller_pod().await?;
            let inputs = Inputs {
                settings: &self.settings,
                image: self.image(&controller_pod)?,
                repo,
                address: &address,
                trigger,
                attempt,
                login: login.as_ref(),
                known_hosts: &credentials.known_hosts,
                helm: HelmOptions::of(&repo.spec, credentials),
                rancher_ca: &credentials.rancher_ca,
                controller_pod: &controller_pod,
                now: Timestamp::now(),
            };
            let desired = tracing::info_span!("build").in_scope(|| manifests::build(&inputs))?;
            let span = tracing::info_span!("apply", vcs.ref.head.revision = trigger.commit);
            let apply = self.apply(repo, &desired, &controller_pod, failed);
            apply.instrument(span).await
        };
        let result: Result<(), Error> = started.await;
        if !result
            .as_ref()
            .is_err_and(|error| error.retry() == Retry::Conflict)
        {
            self.with
                .metrics
                .job_creation(&Key::of(repo), result.is_ok());
        }
        result
    }

    /// The pod template of Fleet's controller. It is empty if Fleet's controller is not installed.
    #[tracing::instrument(name = "read Deployment", skip_all)]
    async fn controller_pod(&self) -> Result<PodSpec, ApiError> {
        let deployment = objects::get::<Deployment>(&self.with.client, &self.controller).await?;
        let pod = deployment.and_then(|deployment| deployment.spec?.template.spec);
        Ok(pod.unwrap_or_default())
    }

    fn image<'a>(&'a self, controller_pod: &'a PodSpec) -> Result<&'a str, Error> {
        let containers = &controller_pod.containers;
        // A service mesh may have put its own container first.
        let own = containers
            .iter()
            .find(|container| container.name == FLEET_CONTROLLER);
        let inherited = own
            .or(containers.first())
            .and_then(|container| container.image.non_empty());
        let image = self.settings.image.as_deref().or(inherited);
        image.ok_or_else(|| Error::NoJobImage(self.controller.clone()))
    }

    async fn apply(
        &self,
        repo: &GitRepo,
        desired: &Desired,
        controller_pod: &PodSpec,
        failed: Option<&Run>,
    ) -> Result<(), Error> {
        let (client, companions) = (&self.with.client, &self.companions);
        companions.apply(repo, desired).await?;
        companions
            .copy_pull_secrets(repo, controller_pod, &self.controller.namespace)
            .await?;
        if let Some(failed) = failed {
            self.delete(&repo.metadata, failed).await?;
        }

        let key = Key::of(&desired.job);
        let job = match objects::create(client, &desired.job).await {
            Ok(job) => job,
            // If it is ours, the next reconcile will find it.
            Err(error) if error.is_conflict() => {
                return Err(match objects::get::<Job>(client, &key).await? {
                    Some(job) if !claim(&repo.metadata).permits(&job.metadata) => {
                        ApplyError::NotOwned(format!("Job {key}")).into()
                    }
                    _ => error.into(),
                });
            }
            Err(error) => return Err(error.into()),
        };
        self.with.children.jobs.remember(&job.into());

        let user = repo.labels().get(keys::CREATED_BY_USER_ID);
        tracing::info!(job = key.name, userID = user, "started a Job");
        let event = Event::normal("Created", "GitJob was created").action("CreateGitJob");
        self.with.events.publish(&repo.object_ref(&()), event).await;
        Ok(())
    }

    #[tracing::instrument(name = "apply", skip_all, fields(vcs.ref.head.revision = run.trigger.commit))]
    pub(super) async fn remove(&self, repo: &GitRepo, run: &Run) -> Result<(), Error> {
        let is_deleted = self.delete(&repo.metadata, run).await?;
        if let (true, Phase::Succeeded { took }) = (is_deleted, &run.phase) {
            if let Some(took) = took {
                self.with.metrics.job_succeeded(&Key::of(repo), *took);
            }
            let event = Event::normal("JobDeleted", "job deletion triggered because job succeeded");
            let (regarding, event) = (repo.object_ref(&()), event.action("DeleteJob"));
            self.with.events.publish(&regarding, event).await;
        }
        Ok(())
    }

    /// Returns `false` if the Job was already gone, or going.
    ///
    /// A running one stays until its pod has ended, so that its successor cannot start beside that
    /// pod and have its Bundles overwritten with older ones.
    pub async fn delete(&self, gitrepo: &ObjectMeta, run: &Run) -> Result<bool, ApiError> {
        let (client, claim) = (&self.with.client, claim(gitrepo));
        let is_deletable = |job: &&ObjectMeta| claim.permits(job) && !run.is_being_deleted();
        let Some(job) = run.job.as_ref().filter(is_deletable) else {
            return Ok(false);
        };
        if run.phase != Phase::Running {
            return ownership::delete::<Job>(client, job, claim).await;
        }
        let key = Key::from(job);
        let params = DeleteParams::foreground().preconditions(Preconditions {
            uid: job.uid.clone(),
            resource_version: None,
        });
        let api = Api::<Job>::namespaced(client.clone(), &key.namespace);
        let deleted = api.delete(&key.name, &params).await;
        match deleted.map_err(|error| ApiError::new(format!("delete Job {key}"), error)) {
            Ok(_) => Ok(true),
            Err(error) if error.is_not_found() || error.is_conflict() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// What a Job's own newest pod says of its failure, or of what keeps it from running. It may
    /// quote a password.
    pub async fn explain(&self, job: &ObjectMeta, phase: &Phase) -> Result<Option<String>, Error> {
        let pod = pods::newest(&self.with.client, job)
            .await
            .map_err(Error::ReadJob)?;
        Ok(match phase {
            Phase::Failed(fault) => Some(outcome::explain(&fault.summary, pod.as_ref())),
            _ => pod.as_ref().and_then(outcome::obstacle),
        })
    }

    pub(super) fn acquire_slot(&self, key: &Key) -> bool {
        self.slots().acquire(key)
    }

    /// Releases the slot or the place in the queue that `demand` no longer needs, and wakes the
    /// GitRepos that may now start a Job.
    pub fn settle_slot(&self, key: &Key, demand: Demand) {
        let next = self.slots().settle(key, demand);
        for key in next {
            self.with.queue.add(key);
        }
    }

    /// Initialised in the leader's first reconcile, when the cache holds the Jobs that the previous
    /// leader started.
    fn slots(&self) -> MutexGuard<'_, Slots> {
        let inherit = || {
            let running = self.with.children.with_running_jobs(&self.shard);
            Mutex::new(Slots::new(self.limit, running))
        };
        self.slots.get_or_init(inherit).lock()
    }
}

fn claim(gitrepo: &ObjectMeta) -> Claim<'_> {
    Claim::ControlledBy(gitrepo.uid.text())
}
