//! From Bundles and BundleDeployments to the status that sums them up. No client or clock.

use std::collections::BTreeMap;

use operator_core::text;

use super::budget::{Budget, size};
use super::deployment::{Deployment, State};
use super::summary::MAX_MESSAGE_BYTES;
use super::{resources, summary};
use crate::api::{Bundle, Condition, Display, READY, ResourceCounts, Rollout};

/// etcd refuses objects over 1.5 MiB. The rest is left for the spec, metadata and conditions.
const MAX_ROLLOUT_BYTES: usize = 1280 << 10;
const MAX_CONDITION_BYTES: usize = 32 << 10;

/// The rollout fields and what the clusters contribute to the `Ready` condition.
pub fn aggregate(
    mut bundles: Vec<&Bundle>,
    mut deployments: Vec<&Deployment>,
) -> (Rollout, Condition) {
    // Wherever the first of several is shown, it must be the same one every time.
    bundles.sort_by_key(|bundle| &bundle.metadata.uid);
    deployments.sort_by_key(|deployment| &deployment.metadata.uid);

    let mut total = ResourceCounts::default();
    let mut clusters = BTreeMap::new();
    for deployment in &deployments {
        let counts = deployment.report.status.resource_counts.unwrap_or_default();
        let (is_ready, of_cluster) = clusters
            .entry(&deployment.cluster)
            .or_insert((true, ResourceCounts::default()));
        *is_ready &= deployment.report.state == State::Ready;
        of_cluster.include(&counts);
        total.include(&counts);
    }

    let mut rollout = Rollout {
        ready_clusters: Some(
            clusters
                .values()
                .map(|(is_ready, _)| i64::from(*is_ready))
                .sum(),
        ),
        desired_ready_clusters: clusters.len().try_into().ok(),
        summary: Some(summary::summarise(&deployments)),
        display: display(&deployments),
        resource_counts: Some(total),
        ..Rollout::default()
    };

    // The totals above are always exact. The details get what room is left.
    let mut budget = Budget(MAX_ROLLOUT_BYTES.saturating_sub(size(&rollout)));
    let per_cluster = clusters
        .into_iter()
        .map(|(id, (_, counts))| (id.clone(), counts));
    // The API server repeats every key of a map in `managedFields`, at about one and a half times
    // the size.
    rollout.per_cluster_resource_counts = per_cluster
        .take_while(|entry| budget.spend(size(entry) * 5 / 2))
        .collect();
    rollout.resources = resources::list(&deployments, &mut budget);

    (rollout, ready(&bundles, &deployments))
}

fn display(deployments: &[&Deployment]) -> Display {
    let troubled = || {
        deployments
            .iter()
            .filter(|deployment| deployment.report.state != State::Ready)
    };
    // `max_by_key` returns the last of equal elements, so reverse to get the first.
    let worst = troubled()
        .rev()
        .max_by_key(|deployment| deployment.report.state);
    let message = worst.map_or("", |worst| &worst.report.message);
    let state = worst.map_or("", |worst| worst.report.state.as_str());
    Display {
        ready_bundle_deployments: format!(
            "{}/{}",
            deployments.len() - troubled().count(),
            deployments.len()
        ),
        state: state.into(),
        message: text::lines(message, MAX_MESSAGE_BYTES),
        error: !message.is_empty(),
    }
}

/// A Bundle's own failure takes precedence, since it may have failed before it had any deployment.
fn ready(bundles: &[&Bundle], deployments: &[&Deployment]) -> Condition {
    let mut of_bundles = bundles.iter().filter_map(|bundle| {
        Condition::find(bundle.status.as_ref()?.conditions.as_deref()?, READY)
    });
    let (reason, message) = match of_bundles.find(|condition| condition.is_false()) {
        Some(condition) => (condition.reason.as_str(), condition.message.clone()),
        None => match summary::trouble(deployments) {
            trouble if trouble.is_empty() => return Condition::new(READY, true),
            trouble => ("", trouble),
        },
    };
    Condition::new(READY, false).because(reason, &text::lines(&message, MAX_CONDITION_BYTES))
}
