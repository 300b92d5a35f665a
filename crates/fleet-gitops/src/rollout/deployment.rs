//! What one BundleDeployment says about its cluster.

use std::sync::LazyLock;

use kube::ResourceExt;

use crate::api::{BundleDeployment, BundleDeploymentStatus, Condition, Text, keys};

/// A deployment's state, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

pub struct Deployment<'a> {
    pub name: &'a str,
    /// The cluster's namespace and name.
    pub cluster: String,
    pub state: State,
    pub message: &'a str,
    pub status: &'a BundleDeploymentStatus,
}

impl<'a> Deployment<'a> {
    pub fn new(object: &'a BundleDeployment) -> Self {
        static UNREPORTED: LazyLock<BundleDeploymentStatus> = LazyLock::new(Default::default);

        let status = object.status.as_ref().unwrap_or(&UNREPORTED);
        let condition =
            |type_| Condition::find(status.conditions.as_deref().unwrap_or_default(), type_);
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
        let speakers = [condition("Deployed"), installed, condition("Monitored")];
        let mut messages = speakers
            .into_iter()
            .flatten()
            .map(|condition| condition.message.as_str());

        let label = |key| object.labels().get(key).map_or("", String::as_str);
        Self {
            name: object.metadata.name.text(),
            cluster: format!(
                "{}/{}",
                label(keys::CLUSTER_NAMESPACE),
                label(keys::CLUSTER)
            ),
            state,
            message: messages
                .find(|message| !message.is_empty())
                .unwrap_or_default(),
            status,
        }
    }
}
