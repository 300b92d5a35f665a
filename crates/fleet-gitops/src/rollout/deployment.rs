//! What one BundleDeployment says about its cluster.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::Key;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::api::{BundleDeployment, BundleDeploymentStatus, Condition, Text, identity, keys};

/// A deployment's state, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Ready,
    NotReady,
    OutOfSync,
    Modified,
    WaitApplied,
    ErrApplied,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::NotReady => "NotReady",
            Self::OutOfSync => "OutOfSync",
            Self::Modified => "Modified",
            Self::WaitApplied => "WaitApplied",
            Self::ErrApplied => "ErrApplied",
        }
    }
}

/// What is cached of a BundleDeployment.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = BundleDeployment)]
#[serde(from = "BundleDeployment")]
pub struct Deployment {
    pub metadata: ObjectMeta,
    /// The cluster's namespace and name.
    pub cluster: String,
    pub report: Arc<Report>,
    pub seen_at: SeenAt,
}

/// When a deployment's report first reached us.
#[derive(Debug)]
pub struct SeenAt(Mutex<Timestamp>);

impl SeenAt {
    pub fn get(&self) -> Timestamp {
        *self.0.lock()
    }

    pub fn keep(&self, earlier: &Self) {
        *self.0.lock() = earlier.get();
    }
}

impl Clone for SeenAt {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.get()))
    }
}

/// The part that is the same on most of a Bundle's clusters.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Report {
    pub gitrepo: Option<Key>,
    /// Its Bundle's commit label, as Fleet last copied it.
    pub commit: String,
    pub state: State,
    /// Whether the version that it should have could not be installed, or has a failed resource.
    pub has_failed: bool,
    /// Whether a newer version is held back from it, as by a pause.
    pub is_held_back: bool,
    /// Whether the agent failed to monitor it, in which case its readiness is still the previous
    /// version's.
    pub is_unmonitored: bool,
    pub message: String,
    /// Its Bundle's `forceSyncGeneration`, as of the version that it should have.
    pub force_sync: i64,
    /// Without its conditions, which the fields above sum up.
    pub status: BundleDeploymentStatus,
}

impl Report {
    /// Whether Helm refused to install an object, because another release still had it.
    pub fn met_another_release(&self) -> bool {
        self.is_applied() && self.message.contains("invalid ownership metadata")
    }

    /// Whether an object that was installed is not on the cluster.
    pub fn lacks_an_object(&self) -> bool {
        let mut modified = self.status.modified_status.iter().flatten();
        self.is_applied() && modified.any(|object| object.missing)
    }

    fn is_applied(&self) -> bool {
        !matches!(self.state, State::WaitApplied | State::ErrApplied)
    }
}

/// Holds equal reports once, so that another cluster costs little more than its name.
#[derive(Default)]
pub struct Reports(Mutex<HashSet<Arc<Report>>>);

impl Reports {
    pub fn share(&self, deployment: &mut Deployment) {
        let mut known = self.0.lock();
        if let Some(equal) = known.get(&deployment.report) {
            deployment.report = Arc::clone(equal);
            return;
        }
        if known.len() == known.capacity() {
            known.retain(|report| Arc::strong_count(report) > 1);
            // Room for as many again, so that sweeps stay rare.
            let in_use = known.len();
            known.shrink_to(2 * in_use);
            known.reserve(in_use);
        }
        known.insert(Arc::clone(&deployment.report));
    }
}

impl From<BundleDeployment> for Deployment {
    fn from(mut object: BundleDeployment) -> Self {
        let mut status = object.status.take().unwrap_or_default();
        let conditions = status.conditions.take().unwrap_or_default();
        let condition = |type_| Condition::find(&conditions, type_);
        let wanted = object.spec.deployment_id.text();
        let is_applied = status.applied_deployment_id.text() == wanted;

        let state = if !is_applied && condition("Deployed").is_some_and(Condition::is_false) {
            State::ErrApplied
        } else if !is_applied {
            State::WaitApplied
        } else if !status.ready {
            State::NotReady
        } else if object.spec.staged_deployment_id.text() != wanted {
            State::OutOfSync
        } else if !status.non_modified {
            State::Modified
        } else {
            State::Ready
        };

        // Until the wanted version is applied, `Installed` is about an older one.
        let installed = condition("Installed").filter(|_| is_applied);
        let has_failed = match state {
            State::ErrApplied => true,
            State::NotReady => {
                installed.is_some_and(Condition::is_false)
                    || status
                        .non_ready_status
                        .iter()
                        .flatten()
                        .any(|resource| resource.summary.error)
            }
            _ => false,
        };
        let speakers = [condition("Deployed"), installed, condition("Monitored")];
        let mut messages = speakers
            .into_iter()
            .flatten()
            .map(|condition| condition.message.as_str());

        let label = |key| object.labels().get(key).map(String::as_str);
        let gitrepo = label(keys::BUNDLE_NAMESPACE).zip(label(keys::REPO_NAME));
        let message = messages.find(|message| !message.is_empty());
        let options = object.spec.options.as_ref();
        Self {
            cluster: [keys::CLUSTER_NAMESPACE, keys::CLUSTER]
                .map(|key| label(key).unwrap_or_default())
                .join("/"),
            report: Arc::new(Report {
                gitrepo: gitrepo.map(|(namespace, name)| Key::new(namespace, name)),
                commit: label(keys::BUILT_COMMIT).unwrap_or_default().to_owned(),
                state,
                has_failed,
                is_held_back: object.spec.staged_deployment_id.text() != wanted,
                is_unmonitored: condition("Monitored").is_some_and(Condition::is_false),
                message: message.unwrap_or_default().to_owned(),
                force_sync: options.map_or(0, |options| options.force_sync_generation),
                status,
            }),
            seen_at: SeenAt(Mutex::new(Timestamp::now())),
            metadata: identity(object.metadata),
        }
    }
}
