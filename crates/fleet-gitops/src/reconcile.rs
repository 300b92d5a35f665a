//! One pass over a GitRepo: find its commit, and see that the commit has one build.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use operator_core::controller::Next;
use operator_core::events::Event;
use operator_core::{Key, finalizers, objects};
use serde_json::json;
use tracing::{Instrument, Span};

use crate::api::{GitRepo, GitRepoSpec, JobState, Text, keys};
use crate::build::HelmOptions;
use crate::context::Context;
use crate::error::Error;
use crate::plan::{Phase, Run, Situation, Step};
use crate::poll::Hint;
use crate::read::{self, Found, Referenced};
use crate::report::{self, Findings, Progress};
use crate::slots::Demand;
use crate::trigger::{Record, Trigger};
use crate::watches::AFTER_RELIST;
use crate::{cleanup, jobs, precedence, validate};

/// What should be deployed, with what it takes to build it.
pub struct Wanted {
    pub trigger: Trigger,
    pub referenced: Referenced,
    pub helm: HelmOptions,
}

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Error> {
    let next = pass(&context, &key).await;
    for waiting in context.precedence.recall() {
        context.queues.lifecycle.add(waiting);
    }
    next
}

async fn pass(context: &Context, key: &Key) -> Result<Next, Error> {
    // A GitRepo that has just come from another shard may have a Job that is not cached yet.
    if !context.watches.share.jobs.is_complete() {
        return Ok(AFTER_RELIST);
    }
    let place = if owes_first_report(context, key) {
        context.precedence.try_give_way(key).await
    } else {
        Ok(None)
    };
    let Ok(_place) = place else {
        let jobs = context.watches.share.jobs.count();
        return Ok(Next::After(precedence::until_next_try(jobs)));
    };
    let mut turn = context.turns.take(key).await;
    let mut repo = match read::gitrepo(context, key, &mut turn).await? {
        Found::GitRepo(repo) => *repo,
        Found::Nothing => {
            context.forget(key);
            return Ok(Next::Wait);
        }
        Found::Undecodable(broken) if broken.metadata.deletion_timestamp.is_some() => {
            return cleanup::run(context, &broken.metadata, None).await;
        }
        Found::Undecodable(broken) => {
            context.forget(key);
            let regarding = GitRepo {
                metadata: broken.metadata.clone(),
                ..GitRepo::new("", GitRepoSpec::default())
            };
            context
                .events
                .publish_once(&regarding.object_ref(&()), Event::failure(&*broken))
                .await;
            return Err(broken.into());
        }
    };

    let mut findings = Findings::default();
    let result = if repo.metadata.deletion_timestamp.is_some() {
        // A refused GitRepo can be deleted, but must not take a namespace with it.
        let admitted = read::admitted(context, &repo).ok();
        match cleanup::run(context, &repo.metadata, admitted.as_ref()).await {
            Ok(next) => return Ok(next),
            Err(error) => Err(error),
        }
    } else {
        advance(context, &mut repo, &mut findings).await
    };

    if let Some(commit) = findings.commit() {
        Span::current().record("vcs.ref.head.revision", commit);
    }
    if findings.may_wait && context.precedence.is_starting_jobs() {
        // The next pass finds the Job and reports it, after the GitRepos that are in line now.
        return result.map(|()| Next::After(Duration::ZERO));
    }
    let reported = report::report(context, &mut repo, &findings, result.as_ref().err()).await;
    result.and(reported)?;
    if findings.is_in_mid_course(context.native.is_some()) {
        turn.leave(repo);
    }
    Ok(Next::Wait)
}

fn owes_first_report(context: &Context, key: &Key) -> bool {
    let listing = context.watches.gitrepos.get(key);
    listing.is_some_and(|repo| {
        repo.job.is_none()
            && repo.metadata.deletion_timestamp.is_none()
            && !context.watches.share.jobs_of(&repo.metadata).is_empty()
    })
}

async fn advance(
    context: &Context,
    repo: &mut GitRepo,
    findings: &mut Findings,
) -> Result<(), Error> {
    let has_had_no_job = repo.is_untouched();
    // A GitRepo that cannot go on still has its running Job seen to the end.
    let (wanted, refusal) = match want(context, repo, findings).await {
        Ok(wanted) => (wanted, Ok(())),
        Err(error) => (None, Err(error)),
    };
    let trigger = wanted.as_ref().map(|wanted| &wanted.trigger);
    let record = Record::of(repo);
    let sought = trigger.filter(|_| !has_had_no_job);
    let runs = jobs::read(context, repo, &record, sought).await;
    let runs = runs.inspect_err(|_| {
        findings.has_job = !context.watches.share.jobs_of(&repo.metadata).is_empty();
    })?;

    let situation = Situation {
        wanted: trigger,
        record: &record,
        runs: &runs,
        first_retry_delay: context.settings.job_retry_delay,
        now: Timestamp::now(),
    };
    let plan = situation.plan();
    let progress = async {
        for run in &plan.remove {
            jobs::remove(context, repo, run).await?;
        }
        take_step(context, repo, &record, wanted.as_ref(), plan.step).await
    };
    let progress = progress.await;

    let demand = match &progress {
        Ok((_, Some(demand))) => *demand,
        _ if runs.iter().any(|run| run.phase == Phase::Running) => Demand::Running,
        _ => Demand::Nothing,
    };
    context.settle_slot(&Key::of(repo), demand);
    findings.has_job = matches!(demand, Demand::Running) || !runs.is_empty();
    findings.progress = progress?.0;
    // An older record would mislead later passes. One that finds a Job reports, so none waits twice.
    let is_first_build = repo.is_new() && record == Record::default() && runs.is_empty();
    findings.may_wait = is_first_build && matches!(demand, Demand::Running);
    refusal
}

/// Admits and adopts the GitRepo, and finds what it should deploy. `None` while that is unknown.
async fn want(
    context: &Context,
    repo: &mut GitRepo,
    findings: &mut Findings,
) -> Result<Option<Wanted>, Error> {
    let validated = tracing::info_span!("validate").in_scope(|| {
        let spec = read::admitted(context, repo)?;
        Ok::<_, Error>((validate::interval(&spec)?, spec))
    });
    let (interval, spec) = validated.inspect_err(|_| context.poller.forget(&Key::of(repo)))?;
    adopt(context, repo, &spec).await?;
    let wanted = look_up(context, repo, &spec, interval, findings).await;

    // The finalizer waits while there is nothing to clean up: without a write between them, many new
    // GitRepos join the same lookup.
    let can_wait = findings.awaits_answer
        && repo.is_new()
        && context.watches.share.bundles_of(&Key::of(repo)).is_empty();
    if !can_wait
        && let Some(stored) =
            finalizers::add(&context.client, &repo.metadata, keys::FINALIZER).await?
    {
        *repo = stored;
        context.watches.gitrepos.remember(&repo.clone().into());
    }
    wanted
}

/// Reads what the admitted `spec` refers to, and takes the poller's answer for it.
async fn look_up(
    context: &Context,
    repo: &GitRepo,
    spec: &GitRepoSpec,
    interval: Duration,
    findings: &mut Findings,
) -> Result<Option<Wanted>, Error> {
    let (key, settings) = (Key::of(repo), &context.settings);
    if spec.repo.is_empty() {
        context.poller.forget(&key);
        return Ok(None);
    }

    let referenced = read::referenced(context, repo).await?;
    let source = validate::source(spec, &referenced, settings.job.strict_host_keys);
    let interval = if spec.disable_polling {
        settings.sync_period
    } else {
        interval
    };
    findings.secrets = Some(referenced.hashes.clone());
    findings.answer = context.poller.follow(repo, source, interval);
    findings.awaits_answer = findings.answer.is_none();
    let hint = repo
        .status
        .as_ref()
        .and_then(Hint::of)
        .zip(findings.answer.as_ref());
    findings.hint = hint
        .map(|(hint, answer)| hint.judge(answer, settings.webhook_stale_timeout, Timestamp::now()));

    let helm = validate::helm_options(spec, &referenced)?;
    Ok(findings.commit().map(|commit| Wanted {
        trigger: Trigger {
            commit: commit.to_owned(),
            generation: repo.metadata.generation.unwrap_or_default(),
            force_sync: spec.force_sync_generation,
            secrets: referenced.hashes.clone(),
        },
        referenced,
        helm,
    }))
}

/// Stores the namespace's defaults, and drops a label that names a person.
async fn adopt(context: &Context, repo: &mut GitRepo, admitted: &GitRepoSpec) -> Result<(), Error> {
    if *admitted != repo.spec || repo.labels().contains_key(keys::CREATED_BY_DISPLAY_NAME) {
        let mut patch = json!({"metadata": {
            "resourceVersion": repo.metadata.resource_version,
            "labels": {keys::CREATED_BY_DISPLAY_NAME: null},
        }});
        for (field, value) in [
            ("serviceAccount", &admitted.service_account),
            ("clientSecretName", &admitted.client_secret_name),
        ] {
            if let Some(value) = value.non_empty() {
                patch["spec"][field] = value.into();
            }
        }
        *repo = objects::merge(&context.client, &Key::of(repo), &patch)
            .instrument(tracing::info_span!("adopt"))
            .await?;
    }
    Ok(())
}

/// Returns what there is to report, and the GitRepo's need for a slot if the step changed it.
async fn take_step(
    context: &Context,
    repo: &GitRepo,
    record: &Record,
    wanted: Option<&Wanted>,
    step: Step<'_>,
) -> Result<(Option<Progress>, Option<Demand>), Error> {
    let key = Key::of(repo);
    match (&context.native, step, wanted) {
        (Some(native), Step::Start { failed: None }, Some(wanted)) => {
            if let Some(progress) = native.advance(context, repo, record, wanted).await? {
                return Ok((Some(progress), None));
            }
        }
        _ => context.cancel_build(&key),
    }
    Ok(match (step, wanted) {
        (Step::Start { failed }, Some(wanted)) if context.acquire_slot(&key) => {
            jobs::start(context, repo, wanted, failed).await?;
            let started = Progress::of(wanted.trigger.clone(), JobState::InProgress);
            (Some(started), Some(Demand::Running))
        }
        (Step::Start { failed: Some(run) }, _) => (
            Some(follow(context, repo, record, run).await?),
            Some(Demand::Waiting),
        ),
        (Step::Start { failed: None }, _) => (Some(Progress::queued()), Some(Demand::Waiting)),
        (Step::Follow { run, retry_at }, _) => {
            if let Some(at) = retry_at {
                let delay = at.duration_since(Timestamp::now()).try_into();
                context
                    .queues
                    .lifecycle
                    .add_after(key, delay.unwrap_or(Duration::ZERO));
            }
            (Some(follow(context, repo, record, run).await?), None)
        }
        (Step::Drain, _) => (Some(Progress::draining()), None),
        (Step::Rest, _) => (None, None),
    })
}

async fn follow(
    context: &Context,
    repo: &GitRepo,
    record: &Record,
    run: &Run,
) -> Result<Progress, Error> {
    let mut progress = Progress::of(run.trigger.clone(), run.state());
    // A failure is explained once: its pod may be collected long before the retry.
    let is_explained = record.shows(&run.trigger, JobState::Failed);
    if let (Phase::Failed { summary, .. }, false) = (&run.phase, is_explained) {
        progress.message = Some(jobs::explain(context, repo, run, summary).await?);
    }
    Ok(progress)
}
