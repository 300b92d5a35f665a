//! What set a GitRepo's change off, which decides its trace.

use jiff::Timestamp;
use kube::ResourceExt;
use operator_core::trace::{self, Change};
use operator_core::{Key, fingerprint};

use super::{PATIENCE, Timeline};
use crate::api::{Condition, GitRepo, GitRepoStatus, JobState, READY, keys};
use crate::source::Sighting;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Push,
    /// The GitRepo is new, or its spec has changed, or its build is tried again.
    Other,
    /// The change began before this process became the leader, so its times are estimates.
    Resumed,
}

#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) cause: Cause,
    /// The name of the root span.
    pub(super) name: &'static str,
    pub(super) root: Change,
    pub(super) at: Timestamp,
    /// The span of whoever made an edit.
    pub(super) author: Option<Change>,
}

/// One version of a GitRepo's spec, at one commit.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) repo: &'a GitRepo,
    pub(super) commit: &'a str,
}

impl Origin {
    pub(super) fn retry(target: Target<'_>) -> Self {
        let at = Timestamp::now();
        let root = Change::derive(&[&target.repo.uid().unwrap_or_default(), &at.to_string()]);
        Self {
            cause: Cause::Other,
            name: "retry",
            author: None,
            root,
            at,
        }
    }
}

impl Target<'_> {
    pub(super) fn fingerprint(self) -> u64 {
        fingerprint((
            &self.repo.metadata.uid,
            self.repo.metadata.generation,
            self.commit,
        ))
    }

    /// `None` if the status shows that there is nothing left to follow.
    pub(super) fn origin(
        self,
        timeline: &Timeline,
        sighting: Option<&Sighting>,
        is_open: impl Fn(Change) -> bool,
    ) -> Option<Origin> {
        let Self { repo, commit } = self;
        let now = Timestamp::now();
        let is_recent = |at: &Timestamp| now.duration_since(*at).unsigned_abs() < PATIENCE;
        let edit = |cause, at| {
            let (uid, generation) = (
                repo.uid().unwrap_or_default(),
                repo.metadata.generation.unwrap_or_default(),
            );
            let root = Change::derive(&[&uid, &generation.to_string(), commit]);
            Origin {
                cause,
                name: "edit",
                author: repo
                    .annotations()
                    .get(trace::ANNOTATION)
                    .and_then(|text| Change::parse(text)),
                root,
                at,
            }
        };
        let seen = sighting.map_or(now, |sighting| sighting.asked_at);
        let Some(status) = repo
            .status
            .as_ref()
            .filter(|status| status.observed_generation == repo.metadata.generation)
        else {
            return Some(edit(Cause::Other, seen));
        };
        let delivered = status.last_webhook_time.as_ref().map(|time| time.0);
        let delivered = delivered.filter(|at| status.webhook_commit == commit && is_recent(at));
        let push = |cause, at| {
            let own = Change::of_commit(commit);
            // Another GitRepo's poll may have found the same commit a little sooner.
            let root = if delivered.is_none() && is_open(own) {
                own
            } else {
                timeline.arrivals.change(commit, at)
            };
            Origin {
                cause,
                name: "push",
                author: None,
                root,
                at,
            }
        };
        if status.commit != commit {
            return Some(push(Cause::Push, delivered.unwrap_or(seen)));
        }

        let since = unready_since(status).filter(is_recent)?;
        Some(match delivered {
            Some(at) => push(Cause::Resumed, at),
            None if self.has_another_commit(timeline) => push(Cause::Resumed, since),
            None => edit(Cause::Resumed, since),
        })
    }

    fn has_another_commit(self, Timeline { children, .. }: &Timeline) -> bool {
        let (key, label) = (Key::of(self.repo), fleet_bundle::commit_label(self.commit));
        let is_other = |own: &String| own != label;
        (children.bundles_of(&key).iter()).any(|bundle| {
            bundle
                .labels()
                .get(keys::BUILT_COMMIT)
                .is_some_and(is_other)
        }) || (children.deployments_of(&key).iter())
            .any(|deployment| is_other(&deployment.report.commit))
    }
}

/// `None` if it is ready, or if a failure has ended its change.
fn unready_since(status: &GitRepoStatus) -> Option<Timestamp> {
    let has_failed =
        JobState::of(status) == JobState::Failed || status.rollout.display.state == "ErrApplied";
    let ready = Condition::find(&status.conditions, READY)
        .filter(|ready| ready.is_false() && !has_failed)?;
    ready.last_update_time.parse().ok()
}
