//! What to say of a GitRepo's commit. It may be public, so it quotes no message and names no
//! cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use git_remote::status::State;
use jiff::Timestamp;

use crate::api::{
    ACCEPTED, Bundle, COMMIT_STATUS, Condition, GitRepo, GitRepoStatus, JobState, READY, STALLED,
};
use crate::rollout::{self, Deployment};

/// A cluster's failure is posted only after this long, since it may be left over from the previous
/// commit.
pub const FAILURE_TIME: Duration = Duration::from_secs(10);
const LAST_POSTED: &str = "; last posted: ";
const STATES: [(State, &str); 4] = [
    (State::Pending, "Pending"),
    (State::Success, "Success"),
    (State::Failure, "Failure"),
    (State::Overtaken, "Overtaken"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub commit: String,
    pub state: State,
    pub description: String,
}

/// What the caches hold of a GitRepo's rollout.
pub struct Fleet {
    /// `None` until the cache holds exactly the Bundles that the build stored.
    pub bundles: Option<Vec<Arc<Bundle>>>,
    pub deployments: Vec<Arc<Deployment>>,
}

impl Status {
    /// `None` while there is no commit.
    pub fn of(repo: &GitRepo, fleet: &Fleet, now: Timestamp) -> Option<Self> {
        let status = repo.status.as_ref()?;
        let commit = Some(status.known_commit()).filter(|commit| !commit.is_empty())?;
        let (state, description) =
            build(status).unwrap_or_else(|| fleet.rollout(commit, repo.spec.paused, now));
        Some(Self {
            commit: commit.to_owned(),
            state,
            description,
        })
    }

    /// The condition that records that this status was posted.
    pub fn condition(&self) -> Condition {
        let reason = STATES
            .iter()
            .find(|(state, _)| *state == self.state)
            .map_or("", |(_, name)| name);
        Condition::new(COMMIT_STATUS, true)
            .because(reason, &format!("{}: {}", self.commit, self.description))
    }

    /// The condition that records a failure to post. It includes the last status that was `posted`,
    /// so that a restarted operator can continue from there.
    pub fn failure(cause: &str, posted: Option<&Self>) -> Condition {
        let record = posted
            .map(Self::condition)
            .map(|record| format!("{LAST_POSTED}{} {}", record.reason, record.message));
        Condition::unless(
            COMMIT_STATUS,
            Some(&format!("{cause}{}", record.unwrap_or_default())),
        )
    }

    pub fn last_posted(status: &GitRepoStatus) -> Option<Self> {
        let condition = Condition::find(&status.conditions, COMMIT_STATUS)?;
        let (reason, message) = if condition.is_false() {
            condition
                .message
                .split_once(LAST_POSTED)?
                .1
                .split_once(' ')?
        } else {
            (&*condition.reason, &*condition.message)
        };
        let (state, _) = *STATES.iter().find(|(_, name)| *name == reason)?;
        let (commit, description) = message.split_once(": ")?;
        let commit = git_remote::CommitId::parse(commit)?.to_string();
        Some(Self {
            commit,
            state,
            description: description.to_owned(),
        })
    }
}

/// `None` once the commit's Bundles are stored.
fn build(status: &GitRepoStatus) -> Option<(State, String)> {
    let stalled =
        Condition::find(&status.conditions, STALLED).filter(|stalled| !stalled.is_false());
    let is_refused = Condition::find(&status.conditions, ACCEPTED).is_some_and(Condition::is_false);
    let job = (status.commit == status.known_commit()).then(|| JobState::of(status));
    Some(match (job, stalled) {
        (Some(JobState::Current), _) => return None,
        (Some(JobState::Failed), Some(stalled)) if stalled.reason == "Paused" => {
            (State::Pending, "paused".into())
        }
        (_, Some(stalled)) if is_refused || job == Some(JobState::Failed) => {
            let description = match (place(&stalled.message), &*stalled.reason) {
                (Some(place), _) => format!("the build failed at {place}"),
                (None, STALLED) => "the build failed".into(),
                (None, reason) => format!("not deployed: {reason}"),
            };
            (State::Failure, description)
        }
        _ => (State::Pending, "building".into()),
    })
}

/// The file and line with which a build's error starts, if it does.
fn place(message: &str) -> Option<&str> {
    let (place, _) = message.split_once(": ")?;
    let file = place.rsplit_once(':').map_or(place, |(file, _)| file);
    let extension = file.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_file = matches!(
        extension,
        "yaml" | "yml" | "json" | "lock" | "tgz" | "fleetignore"
    );
    (is_file && !file.contains([':', '\n', '"'])).then_some(place)
}

impl Fleet {
    fn rollout(&self, commit: &str, is_paused: bool, now: Timestamp) -> (State, String) {
        let is_targeted = |bundle: &Arc<Bundle>| {
            bundle
                .status
                .as_ref()
                .is_some_and(|status| status.observed_generation >= bundle.metadata.generation)
        };
        let Some(bundles) = &self.bundles else {
            return (State::Pending, "building".into());
        };
        let (mut clusters, mut deployed) = (BTreeMap::new(), BTreeMap::new());
        for Deployment {
            metadata,
            cluster,
            report,
            seen_at,
        } in self.deployments.iter().map(Arc::as_ref)
        {
            let is_at_commit =
                report.commit == fleet_bundle::commit_label(commit) && !report.is_held_back;
            let (is_ready, has_failed) = clusters.entry(cluster).or_insert((true, false));
            *is_ready &=
                is_at_commit && report.state == rollout::State::Ready && !report.is_unmonitored;
            *has_failed |= is_at_commit
                && report.has_failed
                && now.duration_since(seen_at.get()).unsigned_abs() >= FAILURE_TIME;
            *deployed.entry(&metadata.name).or_insert(0) += 1;
        }
        let all = bundles
            .iter()
            .map(|bundle| bundle.clusters())
            .fold(clusters.len(), usize::max);
        let ready = clusters.values().filter(|(is_ready, _)| *is_ready).count();
        let failed = clusters
            .values()
            .filter(|(_, has_failed)| *has_failed)
            .count();
        // Fleet makes a new Bundle's deployments in its own time, and none if it cannot target it.
        let is_complete = bundles.iter().all(|bundle| {
            let conditions = bundle
                .status
                .as_ref()
                .and_then(|status| status.conditions.as_deref());
            let has_error = Condition::find(conditions.unwrap_or_default(), READY)
                .is_some_and(|ready| ready.is_false() && ready.reason == "Error");
            is_targeted(bundle)
                && !has_error
                && deployed.get(&bundle.metadata.name).unwrap_or(&0) >= &bundle.clusters()
        });
        let progress = format!("{ready}/{all} clusters ready");
        match (failed, is_complete) {
            (1.., _) => (State::Failure, format!("{failed} of {all} clusters failed")),
            (0, true) if all == 0 => (State::Pending, "built, but no cluster is targeted".into()),
            (0, true) if ready == all => (State::Success, progress),
            _ if is_paused => (State::Pending, format!("paused, {progress}")),
            (0, false) if ready == all => (
                State::Pending,
                "built, and waiting for Fleet to deploy it".into(),
            ),
            (0, _) => (State::Pending, progress),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_posted_outlasts_a_failure_to_post() {
        let posted = Status {
            commit: "a".repeat(40),
            state: State::Pending,
            description: "paused, 1/2 clusters ready".into(),
        };
        for condition in [
            posted.condition(),
            Status::failure("it said: 503", Some(&posted)),
        ] {
            let status = GitRepoStatus {
                conditions: vec![condition],
                ..GitRepoStatus::default()
            };
            assert_eq!(Status::last_posted(&status).as_ref(), Some(&posted));
        }
    }

    #[test]
    fn a_cluster_counts_only_for_the_version_that_it_has_been_seen_with() {
        let judge = |staged: &str, status: serde_json::Value| {
            let labels = serde_json::json!({"fleet.cattle.io/commit": "new"});
            let spec = serde_json::json!({"deploymentID": "1", "stagedDeploymentID": staged});
            let object =
                serde_json::json!({"metadata": {"labels": labels}, "spec": spec, "status": status});
            let fleet = Fleet {
                bundles: Some(Vec::new()),
                deployments: vec![Arc::new(serde_json::from_value(object).unwrap())],
            };
            fleet
                .rollout("new", false, Timestamp::now() + 2 * FAILURE_TIME)
                .0
        };
        let report = |applied: &str, type_: &str, status: &str| {
            serde_json::json!({
                "appliedDeploymentID": applied, "ready": true, "nonModified": true,
                "conditions": [{"type": type_, "status": status}],
            })
        };
        assert_eq!(judge("1", report("1", "Monitored", "True")), State::Success);
        assert_eq!(
            judge("1", report("1", "Monitored", "False")),
            State::Pending
        );
        assert_eq!(judge("1", report("0", "Deployed", "False")), State::Failure);
        assert_eq!(judge("2", report("0", "Deployed", "False")), State::Pending);
    }

    #[test]
    fn only_a_file_is_taken_from_a_message() {
        for (message, expected) in [
            ("my web/fleet.yaml:3: a secret", Some("my web/fleet.yaml:3")),
            ("Chart.lock: is stale", Some("Chart.lock")),
            ("10.0.0.1:443: refused", None),
            ("cannot get https://internal/index.yaml: 404", None),
        ] {
            assert_eq!(place(message), expected);
        }
    }
}
