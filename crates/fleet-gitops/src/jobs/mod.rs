//! Builds Bundles by running Fleet's own Job: finds, starts and removes those Jobs.

mod companions;
mod controller_pod;
mod outcome;

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::api::{DeleteParams, ListParams, ObjectMeta, Preconditions};
use kube::{Api, Resource, ResourceExt};
use operator_core::apply::{ApplyError, Claim};
use operator_core::error::ApiError;
use operator_core::events::Event;
use operator_core::{Key, objects};
use tracing::Instrument;

pub use self::controller_pod::ControllerPod;
pub use self::outcome::phase;
use crate::api::{GitRepo, Text, keys};
use crate::build::{self, Desired, Inputs};
use crate::context::Context;
use crate::error::Error;
use crate::plan::{Phase, Run};
use crate::reconcile::Wanted;
use crate::redact::without_logins;
use crate::trigger::{Record, Trigger};
use crate::{names, read, validate};

/// The GitRepo's Jobs, as the API server has them now.
pub async fn read(
    context: &Context,
    repo: &GitRepo,
    record: &Record,
    wanted: Option<&Trigger>,
) -> Result<Vec<Run>, Error> {
    // The cache may lag, so the names that a Job could have are tried as well.
    let may_have_job =
        (context.native.as_ref()).is_none_or(|native| native.may_have_job(&Key::of(repo), record));
    let triggers = wanted
        .into_iter()
        .chain([&record.trigger])
        .filter(|trigger| may_have_job && !trigger.commit.is_empty());
    let likely =
        triggers.map(|trigger| names::job(&repo.name_any(), &repo.spec.repo, &trigger.commit));
    let jobs = owned(context, &repo.metadata, likely.collect()).await?;
    Ok(jobs
        .iter()
        .map(|job| outcome::run(job, &record.trigger.secrets))
        .collect())
}

/// The Jobs that the GitRepo controls, among those in the cache and those called `names`.
pub async fn owned(
    context: &Context,
    gitrepo: &ObjectMeta,
    mut names: BTreeSet<String>,
) -> Result<Vec<Job>, Error> {
    let key = Key::from(gitrepo);
    let cached = context.watches.share.jobs_of(gitrepo);
    names.extend(cached.iter().map(|job| job.name_any()));
    let mut jobs = Vec::new();
    for name in names {
        let job = objects::get::<Job>(&context.client, &key.sibling(name))
            .await
            .map_err(Error::ReadJob)?;
        jobs.extend(job.filter(|job| claim(gitrepo).covers(&job.metadata)));
    }
    Ok(jobs)
}

fn claim(gitrepo: &ObjectMeta) -> Claim<'_> {
    Claim::ControlledBy(gitrepo.uid.text())
}

/// Starts the Job for `wanted`. A `failed` one keeps its place until everything else is ready.
pub async fn start(
    context: &Context,
    repo: &GitRepo,
    wanted: &Wanted,
    failed: Option<&Run>,
) -> Result<(), Error> {
    let _start = context.precedence.start();
    let started = async {
        let controller_pod = context.controller_pod.read(&context.client).await?;
        let login = validate::clone_login(repo, &wanted.referenced)?;
        let inputs = Inputs {
            settings: &context.settings.job,
            repo,
            trigger: &wanted.trigger,
            retries: failed.map_or(0, |failed| failed.retries.saturating_add(1)),
            login: login.as_ref(),
            known_hosts: &wanted.referenced.known_hosts,
            helm: wanted.helm,
            rancher_ca: &wanted.referenced.rancher_ca,
            controller_pod: &controller_pod,
            now: Timestamp::now(),
        };
        let desired = tracing::info_span!("build").in_scope(|| build::build(&inputs))?;
        let span = tracing::info_span!("apply", vcs.ref.head.revision = wanted.trigger.commit);
        apply(context, repo, &desired, &controller_pod, failed)
            .instrument(span)
            .await
    };
    let result = started.await;
    if !result.as_ref().is_err_and(Error::is_conflict) {
        context.metrics.job_creation(&Key::of(repo), result.is_ok());
    }
    result
}

async fn apply(
    context: &Context,
    repo: &GitRepo,
    desired: &Desired,
    controller_pod: &PodSpec,
    failed: Option<&Run>,
) -> Result<(), Error> {
    companions::apply(context, repo, desired).await?;
    companions::copy_pull_secrets(context, repo, controller_pod).await?;
    if let Some(failed) = failed {
        delete(context, &failed.meta, &failed.phase).await?;
    }

    let key = Key::of(&desired.job);
    let job = match objects::create(&context.client, &desired.job).await {
        Ok(job) => job,
        // If it is ours, the next pass will find it.
        Err(error) if error.is_conflict() => {
            return Err(match objects::get::<Job>(&context.client, &key).await? {
                Some(job) if !claim(&repo.metadata).covers(&job.metadata) => {
                    ApplyError::NotOwned(format!("Job {key}")).into()
                }
                _ => error.into(),
            });
        }
        Err(error) => return Err(error.into()),
    };
    context.watches.share.jobs.remember(&job.into());

    tracing::info!(
        job = key.name,
        userID = repo.labels().get(keys::CREATED_BY_USER_ID),
        "started a Job"
    );
    // Otherwise it goes with the first report, which gives way to other Jobs.
    if !repo.is_new() {
        let regarding = repo.object_ref(&());
        context.events.publish(&regarding, created()).await;
    }
    Ok(())
}

pub fn created() -> Event {
    Event::normal("Created", "GitJob was created").action("CreateGitJob")
}

/// Removes a Job that has served its purpose or been overtaken.
#[tracing::instrument(name = "apply", skip_all, fields(vcs.ref.head.revision = run.trigger.commit))]
pub async fn remove(context: &Context, repo: &GitRepo, run: &Run) -> Result<(), Error> {
    let is_deleted = delete(context, &run.meta, &run.phase).await?;
    if let (true, Phase::Succeeded { took }) = (is_deleted, &run.phase) {
        if let Some(took) = took {
            context.metrics.job_succeeded(&Key::of(repo), *took);
        }
        let event = Event::normal("JobDeleted", "job deletion triggered because job succeeded");
        context
            .events
            .publish(&repo.object_ref(&()), event.action("DeleteJob"))
            .await;
    }
    Ok(())
}

/// Returns `false` if the Job was already gone.
///
/// A running one stays until its pod has ended, so that its successor cannot start beside that pod
/// and have its Bundles overwritten with older ones.
pub async fn delete(context: &Context, job: &ObjectMeta, phase: &Phase) -> Result<bool, ApiError> {
    if *phase != Phase::Running {
        return objects::delete::<Job>(&context.client, job).await;
    }
    let key = Key::from(job);
    let preconditions = Preconditions {
        uid: job.uid.clone(),
        resource_version: None,
    };
    let params = DeleteParams::foreground().preconditions(preconditions);
    let deleted = Api::<Job>::namespaced(context.client.clone(), &key.namespace)
        .delete(&key.name, &params)
        .await;
    match deleted.map_err(|error| ApiError::new(format!("delete Job {key}"), error)) {
        Ok(_) => Ok(true),
        Err(error) if error.is_not_found() || error.is_conflict() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Why a Job failed, from its own newest pod.
#[tracing::instrument(name = "read pods", skip_all)]
pub async fn explain(
    context: &Context,
    repo: &GitRepo,
    run: &Run,
    summary: &str,
) -> Result<String, Error> {
    let key = Key::of(repo).sibling(run.meta.name.text());
    let params = ListParams::default().labels(&format!("job-name={}", key.name));
    let pods = Api::<Pod>::namespaced(context.client.clone(), &key.namespace)
        .list(&params)
        .await;
    let pods = pods.map_err(|error| {
        Error::ReadJob(ApiError::new(format!("list the pods of Job {key}"), error))
    })?;
    // An earlier attempt had the same name, and its pod may still be there.
    let own = pods
        .iter()
        .filter(|pod| claim(&run.meta).covers(&pod.metadata));
    let pod = own.max_by_key(|pod| &pod.metadata.creation_timestamp);
    let referenced = read::referenced(context, repo).await?;
    let output = outcome::explain(summary, pod);
    Ok(without_logins(&output, &repo.spec, &referenced))
}
