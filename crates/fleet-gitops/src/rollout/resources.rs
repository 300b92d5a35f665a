//! Lists each resource once, with its state on every cluster, within a size budget.

use std::collections::BTreeMap;

use super::budget::Budget;
use super::deployment::{Deployment, State};
use crate::api::{Resource, ResourceName, Text};

const READY: &str = "Ready";

/// API version, kind, namespace and name.
type Identity<'a> = [&'a str; 4];

/// One resource on all of its clusters.
struct Spread<'a> {
    name: &'a ResourceName,
    incomplete: bool,
    /// Cluster and state, ordered by cluster.
    states: Vec<(&'a str, &'a str)>,
}

/// The budget goes first to the resources, troubled ones before others, and then to cluster ids.
pub fn list(deployments: &[&Deployment], budget: &mut Budget) -> Vec<Resource> {
    let mut by_cluster = deployments.to_vec();
    by_cluster.sort_by_key(|deployment| &deployment.cluster);

    let mut spreads = BTreeMap::new();
    for deployment in by_cluster {
        for (identity, (name, state)) in states(deployment) {
            let spread = spreads.entry(identity).or_insert_with(|| Spread {
                name,
                incomplete: false,
                states: Vec::new(),
            });
            spread.incomplete |= deployment.report.status.incomplete_state;
            spread.states.push((&deployment.cluster, state));
        }
    }

    let mut listed: Vec<_> = spreads
        .values()
        .map(|spread| (spread.resource(), spread))
        .collect();
    listed.sort_by_key(|(resource, _)| resource.state == READY);
    listed.retain(|(resource, _)| budget.spend_on(resource));
    for (resource, spread) in &mut listed {
        resource.per_cluster_state = Some(spread.clusters_by_state(budget));
    }

    let mut resources: Vec<_> = listed.into_iter().map(|(resource, _)| resource).collect();
    resources.sort_by_cached_key(|resource| {
        (
            format!("{}/{}", resource.type_, resource.id.text()),
            resource.api_version.clone(),
        )
    });
    resources
}

/// The state of each resource of one deployment.
fn states(deployment: &Deployment) -> BTreeMap<Identity<'_>, (&ResourceName, &str)> {
    let status = &deployment.report.status;
    // In these two states the agent lists the troubled resources, so the others are ready unless
    // that list was cut short.
    let usual = match deployment.report.state {
        State::NotReady | State::Modified if status.incomplete_state => "Unknown",
        State::NotReady | State::Modified => READY,
        state => state.as_str(),
    };
    let all = status.resources.iter().flatten().map(|name| (name, usual));
    let non_ready = status.non_ready_status.iter().flatten();
    let non_ready = non_ready.map(|item| (&item.resource, item.summary.state.as_str()));
    let modified = status
        .modified_status
        .iter()
        .flatten()
        .map(|item| match item {
            _ if item.delete => (&item.resource, "Orphaned"),
            _ if item.missing => (&item.resource, "Missing"),
            _ => (&item.resource, "Modified"),
        });

    let mut latest = BTreeMap::new();
    for (name, state) in all.chain(non_ready).chain(modified) {
        let identity = [&name.api_version, &name.kind, &name.namespace, &name.name].map(Text::text);
        latest.insert(identity, (name, state));
    }
    latest
}

impl Spread<'_> {
    fn resource(&self) -> Resource {
        let ResourceName {
            api_version,
            kind,
            namespace,
            name,
        } = self.name.clone();
        let type_ = match api_version.text().split_once('/') {
            Some((group, _)) => format!("{group}.{}", kind.text().to_lowercase()),
            None => kind.text().to_lowercase(),
        };
        let mut states = self.states.iter().map(|(_, state)| *state);
        Resource {
            api_version,
            kind,
            namespace,
            name,
            type_,
            id: Some(self.name.id()),
            state: states.find(|state| *state != READY).unwrap_or(READY).into(),
            incomplete_state: self.incomplete,
            per_cluster_state: Some(BTreeMap::new()),
        }
    }

    fn clusters_by_state(&self, budget: &mut Budget) -> BTreeMap<String, Vec<String>> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for &(cluster, state) in &self.states {
            let Some(field) = field(state) else { continue };
            let heading = if lists.contains_key(field) {
                0
            } else {
                field.len() + r#""":[],"#.len()
            };
            if !budget.spend(heading + cluster.len() + r#""","#.len()) {
                break;
            }
            lists
                .entry(field.to_owned())
                .or_default()
                .push(cluster.to_owned());
        }
        lists
    }
}

/// The field of `perClusterState` that lists clusters in `state`, if there is one.
fn field(state: &str) -> Option<&'static str> {
    Some(match state {
        READY => "ready",
        "WaitApplied" => "waitApplied",
        "Pending" => "pending",
        "Modified" => "modified",
        "Orphaned" => "orphaned",
        "Missing" => "missing",
        "Unknown" => "unknown",
        "NotReady" | "updating" | "error" => "notReady",
        _ => return None,
    })
}
