//! Where each cluster stands with one commit.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use operator_core::Key;
use operator_core::trace::{self, Change, Interval};

use super::PATIENCE;
use crate::rollout::{Deployment, State};

/// A trace shows this many of the slowest clusters that are ready, and as many of the others.
const MOST_SPANS: usize = 20;

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stand {
    Ready,
    Waiting,
    Failed,
}

pub(super) struct Clusters<'a> {
    stored: Timestamp,
    /// By cluster name: the deployment in the worst state, and among equals the one that reported
    /// last.
    clusters: BTreeMap<&'a str, (Stand, &'a Deployment)>,
}

impl<'a> Clusters<'a> {
    /// `stored` is when the commit's Bundles were stored.
    pub(super) fn of(deployments: &'a [Arc<Deployment>], commit: &str, stored: Timestamp) -> Self {
        let mut clusters = BTreeMap::new();
        for deployment in deployments {
            let stand = match deployment.report.state {
                _ if deployment.report.commit != fleet_bundle::commit_label(commit) => {
                    Stand::Waiting
                }
                State::Ready => Stand::Ready,
                State::ErrApplied => Stand::Failed,
                _ => Stand::Waiting,
            };
            let worst = clusters
                .entry(&*deployment.cluster)
                .or_insert((stand, &**deployment));
            if (stand, deployment.seen_at.get()) > (worst.0, worst.1.seen_at.get()) {
                *worst = (stand, deployment);
            }
        }
        Self { stored, clusters }
    }

    /// When the last cluster became ready or failed, if all have.
    pub(super) fn settled_at(&self) -> Option<Timestamp> {
        self.clusters
            .values()
            .try_fold(self.stored, |latest, (stand, deployment)| {
                (*stand != Stand::Waiting).then(|| latest.max(deployment.seen_at.get()))
            })
    }

    pub(super) fn failure(&self) -> Option<String> {
        let unready = self
            .clusters
            .values()
            .filter(|(stand, _)| *stand != Stand::Ready)
            .count();
        (unready > 0).then(|| {
            format!(
                "{unready} of {} clusters are not ready",
                self.clusters.len()
            )
        })
    }

    /// Records the rollout below `deploy`.
    pub(super) fn record(&self, deploy: Change, gitrepo: &Key, now: Timestamp) {
        if self.clusters.is_empty() || !trace::is_on() {
            return;
        }
        let rollout = deploy.part("rollout");
        let mut all: Vec<_> = self.clusters.values().collect();
        all.sort_by_key(|(stand, deployment)| Reverse((*stand, deployment.seen_at.get())));
        let (unready, ready) =
            all.split_at(all.partition_point(|(stand, _)| *stand != Stand::Ready));
        let shown = [unready, ready]
            .into_iter()
            .flat_map(|some| some.iter().take(MOST_SPANS));
        let is_late = now.duration_since(self.stored).unsigned_abs() >= PATIENCE;
        for (stand, deployment) in shown {
            let Deployment {
                cluster,
                report,
                seen_at,
                ..
            } = deployment;
            let message = match report.message.as_str() {
                "" => "it is not ready at this commit",
                message => message,
            };
            let (end, failure) = match stand {
                Stand::Ready => (seen_at.get(), None),
                Stand::Failed => (seen_at.get(), Some((report.state.as_str(), message))),
                Stand::Waiting => (now, is_late.then_some(("Timeout", message))),
            };
            // A cluster may be quicker than the write of the GitRepo's status.
            let interval = Interval::new(
                format!("cluster {cluster}"),
                self.stored.min(end),
                end.max(self.stored),
            );
            let interval = interval
                .about("GitRepo", gitrepo)
                .tag("k8s.cluster.name", cluster)
                .tag("state", report.state.as_str());
            rollout
                .part(cluster)
                .record(Some(rollout), interval.failure(failure));
        }
        let interval = Interval::new("rollout", self.stored, self.stored).about("GitRepo", gitrepo);
        let interval = interval
            .tag("clusters", all.len().to_string())
            .tag("clusters.ready", ready.len().to_string());
        rollout.record(Some(deploy), interval);
    }
}
