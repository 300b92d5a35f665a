//! The end of a reconcile: the status, and the Events that go with its change.

mod status;

use jiff::Timestamp;
use operator_core::events::Event;
use operator_core::{Key, trace};

pub use self::status::until_refresh;
use super::findings::Findings;
use crate::api::{
    ACCEPTED, COMMIT_STATUS, Condition, GIT_POLLING, GitRepo, GitRepoStatus, JobState, READY,
    STALLED,
};
use crate::error::Error;
use crate::source::Verdict;
use crate::watches::Children;

/// Edits `status`, and returns the Events that are due once it is stored. `repo` is `None` if it is
/// undecodable.
pub fn report(
    repo: Option<&GitRepo>,
    findings: &Findings,
    failure: Option<&Error>,
    children: &Children,
    status: &mut GitRepoStatus,
    now: Timestamp,
) -> Vec<Event> {
    let new = status::next(repo, status, findings, failure, now);
    let events = events(repo, status, &new, findings, failure);
    if let Some(repo) = repo.filter(|_| trace::is_on()) {
        trace_failed_lookup(status, &new, findings);
        trace_failed_cluster(&Key::of(repo), status, &new, children);
    }
    *status = new;
    events
}

/// The Event alone would not bring the lookup's spans into the trace.
fn trace_failed_lookup(old: &GitRepoStatus, new: &GitRepoStatus, findings: &Findings) {
    let lookup = |status: &GitRepoStatus| Condition::find(&status.conditions, GIT_POLLING).cloned();
    if let Some((sighting, failed)) = findings
        .sighting
        .as_ref()
        .zip(lookup(new).filter(Condition::is_false))
        && lookup(old).as_ref() != Some(&failed)
    {
        trace::attach(&sighting.work);
        trace::fail("FailedToCheckCommit", &failed.message);
    }
}

/// A cluster that fails gets no Event, and may do so long after its rollout.
fn trace_failed_cluster(key: &Key, old: &GitRepoStatus, new: &GitRepoStatus, children: &Children) {
    let trouble = |status: &GitRepoStatus| {
        let display = &status.rollout.display;
        let message = match &*display.state {
            "ErrApplied" | "Modified" if display.error => &display.message,
            "NotReady" => &Condition::find(&status.conditions, READY)?.message,
            _ => return None,
        };
        Some((display.state.clone(), message.clone()))
    };
    let Some((state, message)) = trouble(new).filter(|new| trouble(old).as_ref() != Some(new))
    else {
        return;
    };
    // Every rollout passes through `NotReady`, so that state alone is no failure.
    if state != "NotReady" || (children.deployments_of(key).iter()).any(|one| one.report.has_failed)
    {
        let span = tracing::info_span!(
            "cluster failure",
            kind = "GitRepo",
            namespace = key.namespace,
            name = key.name
        );
        span.in_scope(|| trace::fail(&state, &message));
        trace::keep();
    }
}

/// Events follow changes of the stored status, so neither a retry nor a restart repeats one.
fn events(
    repo: Option<&GitRepo>,
    old: &GitRepoStatus,
    new: &GitRepoStatus,
    findings: &Findings,
    failure: Option<&Error>,
) -> Vec<Event> {
    let news = |type_| {
        let message = Condition::message_of(&new.conditions, type_);
        (!message.is_empty() && message != Condition::message_of(&old.conditions, type_))
            .then_some(message)
    };

    let mut events = Vec::new();
    if new.known_commit() != old.known_commit() {
        events.push(Event::normal("GotNewCommit", new.known_commit()).action("GetNewCommit"));
    }
    if new.observed_generation != old.observed_generation && !findings.ignored_fields.is_empty() {
        let note = format!(
            "These fields have no effect: {}",
            findings.ignored_fields.join("; ")
        );
        events.push(Event::warning("FieldsIgnored", note).action("Validate"));
    }
    if let Some(cause) = news(GIT_POLLING) {
        events.push(if repo.is_some_and(|repo| repo.spec.disable_polling) {
            Event::warning("Failed", cause).action("MonitorLatestCommit")
        } else {
            Event::warning("FailedToCheckCommit", cause).action("CheckCommit")
        });
    }
    if findings.tip.as_ref().and_then(|tip| tip.hint) == Some(Verdict::Expired) {
        let note = format!(
            "a webhook announced {}, but the remote does not show it",
            old.webhook_commit
        );
        events.push(Event::warning("WebhookCommitNotVisible", note).action("MonitorLatestCommit"));
    }
    if let Some(cause) = news(STALLED).filter(|_| JobState::of(new) == JobState::Failed) {
        events.push(Event::warning("JobFailed", cause).action("RunGitJob"));
    }
    if let Some(cause) = news(COMMIT_STATUS)
        && Condition::find(&new.conditions, COMMIT_STATUS).is_some_and(Condition::is_false)
    {
        events.push(Event::warning("CommitStatusFailed", cause).action("PostCommitStatus"));
    }
    if let Some(failure) = failure.filter(|_| news(ACCEPTED).is_some()) {
        events.push(Event::failure(failure).action(failure.action()));
    }
    events
}
