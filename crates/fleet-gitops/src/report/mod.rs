//! The end of a pass: the status, the annotations that go with it, Events, and the next pass.

mod status;

use std::time::Duration;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use operator_core::error::describe;
use operator_core::events::Event;
use operator_core::{Key, objects};
use serde_json::{Map, json};

use crate::api::{ACCEPTED, Condition, GIT_POLLING, GitRepo, GitRepoStatus, JobState, STALLED};
use crate::context::Context;
use crate::error::Error;
use crate::jobs;
use crate::poll::{Answer, Verdict};
use crate::trigger::{SecretHashes, Trigger};

/// What a pass learned before it ended. What it did not get to stays as it is in the status.
#[derive(Debug, Default)]
pub struct Findings {
    pub secrets: Option<SecretHashes>,
    pub answer: Option<Answer>,
    /// The first lookup is under way, so the pass could not tell what is due.
    pub awaits_answer: bool,
    pub hint: Option<Verdict>,
    pub progress: Option<Progress>,
    /// The pass started a Job, or found one.
    pub has_job: bool,
    /// The pass started the GitRepo's first Job, from which a later pass learns the same.
    pub may_wait: bool,
}

impl Findings {
    /// The commit that the remote shows.
    pub fn commit(&self) -> Option<&str> {
        self.answer.as_ref()?.commit.as_deref().ok()
    }

    /// Whether the next pass will probably follow at once.
    pub fn is_in_mid_course(&self, builds_natively: bool) -> bool {
        let is_building = |progress: &Progress| progress.state != JobState::Failed;
        matches!(self.hint, Some(Verdict::Open(_)))
            || (builds_natively && self.progress.as_ref().is_some_and(is_building))
    }
}

/// Where the build stands.
#[derive(Debug)]
pub struct Progress {
    /// What it is for, once it has a Job.
    pub trigger: Option<Trigger>,
    pub state: JobState,
    pub message: Option<String>,
}

impl Progress {
    pub fn of(trigger: Trigger, state: JobState) -> Self {
        Self {
            trigger: Some(trigger),
            state,
            message: None,
        }
    }

    pub fn queued() -> Self {
        let message = "waiting for other Jobs to finish, because of --max-running-jobs";
        Self {
            trigger: None,
            state: JobState::InProgress,
            message: Some(message.into()),
        }
    }

    pub fn draining() -> Self {
        Self {
            trigger: None,
            state: JobState::Terminating,
            message: None,
        }
    }
}

/// Leaves the stored GitRepo in `repo`.
#[tracing::instrument(skip_all)]
pub async fn report(
    context: &Context,
    repo: &mut GitRepo,
    findings: &Findings,
    error: Option<&Error>,
) -> Result<(), Error> {
    if error.is_some_and(Error::is_conflict) {
        return Ok(());
    }
    let old = repo.status.clone().unwrap_or_default();
    let message = error.map(|error| describe(error));
    let new = status::next(
        &repo.spec,
        &old,
        findings,
        message.as_deref(),
        Timestamp::now(),
    );
    if repo.metadata.deletion_timestamp.is_none() {
        context
            .queues
            .lifecycle
            .add_after(Key::of(repo), next_pass(context, repo, findings));
    }

    annotate(context, repo, findings).await?;
    if let Some(stored) =
        operator_core::status::write(&context.client, &repo.metadata, &old, &new).await?
    {
        *repo = stored;
        for event in events(repo, &old, &new, findings, error) {
            context.events.publish(&repo.object_ref(&()), event).await;
        }
    }
    Ok(())
}

fn next_pass(context: &Context, repo: &GitRepo, findings: &Findings) -> Duration {
    let mut delay = context.settings.sync_period;
    if let Some(Verdict::Open(left)) = findings.hint {
        delay = delay.min(left);
    }
    if !repo.spec.disable_polling {
        delay = delay.min(status::until_refresh(&repo.metadata));
    }
    delay
}

/// Brings the Secrets' hashes up to date, as far as that loses no change that still needs a Job.
async fn annotate(context: &Context, repo: &mut GitRepo, findings: &Findings) -> Result<(), Error> {
    let Some(current) = findings.secrets.clone().filter(|_| !findings.awaits_answer) else {
        return Ok(());
    };
    let recorded = SecretHashes::from_annotations(repo.annotations());
    let of_job = findings
        .progress
        .as_ref()
        .and_then(|progress| progress.trigger.as_ref());
    let built = of_job.map_or(&recorded, |trigger| &trigger.secrets).clone();
    let hashes = SecretHashes {
        client: current.client,
        helm: current.helm.and(built.helm),
        helm_for_paths: current.helm_for_paths.and(built.helm_for_paths),
    };
    if hashes != recorded {
        let annotations: Map<_, _> = hashes
            .annotations()
            .map(|(key, hash)| (key.to_owned(), json!(hash)))
            .into_iter()
            .collect();
        let patch = json!({"metadata": {"resourceVersion": repo.metadata.resource_version, "annotations": annotations}});
        *repo = objects::merge(&context.client, &Key::of(repo), &patch).await?;
    }
    Ok(())
}

/// Events follow changes of the stored status, so neither a retry nor a restart repeats one.
fn events(
    repo: &GitRepo,
    old: &GitRepoStatus,
    new: &GitRepoStatus,
    findings: &Findings,
    error: Option<&Error>,
) -> Vec<Event> {
    let news = |type_| {
        let message = Condition::message_of(&new.conditions, type_);
        (!message.is_empty() && message != Condition::message_of(&old.conditions, type_))
            .then_some(message)
    };

    let mut events = Vec::new();
    let is_first_report = old.conditions.is_empty() && !new.conditions.is_empty();
    if is_first_report && findings.has_job {
        events.push(jobs::created());
    }
    if new.known_commit() != old.known_commit() {
        events.push(Event::normal("GotNewCommit", new.known_commit()).action("GetNewCommit"));
    }
    if let Some(failure) = news(GIT_POLLING) {
        events.push(if repo.spec.disable_polling {
            Event::warning("Failed", failure).action("MonitorLatestCommit")
        } else {
            Event::warning("FailedToCheckCommit", failure).action("CheckCommit")
        });
    }
    if findings.hint == Some(Verdict::Expired) {
        let note = format!(
            "a webhook announced {}, but the remote does not show it",
            old.webhook_commit
        );
        events.push(Event::warning("WebhookCommitNotVisible", note).action("MonitorLatestCommit"));
    }
    if let Some(failure) = news(STALLED).filter(|_| JobState::of(new) == JobState::Failed) {
        events.push(Event::warning("JobFailed", failure).action("RunGitJob"));
    }
    if let Some(error) = error.filter(|_| news(ACCEPTED).is_some()) {
        events.push(Event::failure(error).action(error.action()));
    }
    events
}
