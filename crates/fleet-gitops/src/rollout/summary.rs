//! Counts deployments by state, and says in one line what keeps them from being ready.

use operator_core::text;

use super::deployment::{Deployment, State};
use crate::api::{ModifiedStatus, NonReadyDeployment, NonReadyStatus, ResourceName, Summary, Text};

pub const MAX_MESSAGE_BYTES: usize = 4096;
/// Bounds each patch, and each message of a resource.
const MAX_DETAIL_BYTES: usize = 1024;
/// How many deployments are listed, and how many resources of each.
const MAX_LISTED: usize = 10;
/// How many resources of each kind of trouble the message names, and how many of their messages.
const MAX_NAMED: usize = 4;

pub fn summarise(deployments: &[&Deployment]) -> Summary {
    let mut summary = Summary::default();
    for deployment in deployments {
        summary.desired_ready += 1;
        *match deployment.report.state {
            State::Ready => &mut summary.ready,
            State::NotReady => &mut summary.not_ready,
            State::OutOfSync => &mut summary.out_of_sync,
            State::Modified => &mut summary.modified,
            State::WaitApplied => &mut summary.wait_applied,
            State::ErrApplied => &mut summary.err_applied,
        } += 1;
    }
    let non_ready = deployments
        .iter()
        .filter(|deployment| deployment.report.state != State::Ready);
    summary.non_ready_resources = listed(non_ready.copied().map(entry));
    summary
}

fn listed<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.take(MAX_LISTED).collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

fn entry(deployment: &Deployment) -> NonReadyDeployment {
    let shorten = |detail: &str| text::lines(detail, MAX_DETAIL_BYTES);
    let modified = deployment
        .report
        .status
        .modified_status
        .iter()
        .flatten()
        .cloned();
    let non_ready = deployment
        .report
        .status
        .non_ready_status
        .iter()
        .flatten()
        .cloned();
    NonReadyDeployment {
        name: deployment.metadata.name.clone(),
        bundle_state: Some(deployment.report.state.as_str().into()),
        message: Some(text::lines(&deployment.report.message, MAX_MESSAGE_BYTES)),
        modified_status: listed(modified.map(|mut item| {
            item.patch = item.patch.as_deref().map(shorten);
            item
        })),
        non_ready_status: listed(non_ready.map(|mut item| {
            let messages = item.summary.message.iter().take(MAX_NAMED);
            item.summary.message = messages.map(|message| shorten(message)).collect();
            item
        })),
    }
}

/// Describes the first deployment in each troubled state. Empty if all are ready.
pub fn trouble(deployments: &[&Deployment]) -> String {
    let mut in_order: Vec<_> = deployments
        .iter()
        .filter(|deployment| deployment.report.state != State::Ready)
        .collect();
    in_order.sort_by_key(|deployment| deployment.report.state);

    let mut parts = Vec::new();
    for alike in in_order.chunk_by(|one, other| one.report.state == other.report.state) {
        let first = entry(alike[0]);
        let (state, name) = (first.bundle_state.text(), first.name.text());
        parts.push(match first.message.text() {
            "" => format!("{state}({}) [Bundle {name}]", alike.len()),
            message => format!("{state}({}) [Bundle {name}: {message}]", alike.len()),
        });
        parts.extend(
            first
                .modified_status
                .iter()
                .flatten()
                .take(MAX_NAMED)
                .map(describe_modified),
        );
        parts.extend(
            first
                .non_ready_status
                .iter()
                .flatten()
                .take(MAX_NAMED)
                .map(describe_non_ready),
        );
    }
    parts.sort();
    parts.join("; ")
}

fn describe_modified(item: &ModifiedStatus) -> String {
    let resource = describe(&item.resource);
    match item {
        ModifiedStatus {
            missing: true,
            exist: true,
            ..
        } => format!("{resource} is not owned by us"),
        ModifiedStatus { missing: true, .. } => format!("{resource} missing"),
        ModifiedStatus { delete: true, .. } => format!("{resource} extra"),
        _ => format!("{resource} modified {}", item.patch.text()),
    }
}

fn describe_non_ready(item: &NonReadyStatus) -> String {
    let (resource, summary) = (describe(&item.resource), &item.summary);
    // The lone bracket is Fleet's, and people's alerts match on it.
    let progress = match (summary.transitioning, summary.error) {
        (false, false) => return format!("{resource} {}", summary.state),
        (true, false) => "[progressing]",
        (true, true) => "[progressing,error]",
        (false, true) => "error]",
    };
    match summary.message.as_slice() {
        [] => format!("{resource} {progress}"),
        messages => format!("{resource} {progress} {}", messages.join(", ")),
    }
}

fn describe(resource: &ResourceName) -> String {
    let kind = resource.kind.text().to_lowercase();
    match resource.api_version.text().split('/').next() {
        None | Some("") => format!("{kind} {}", resource.id()),
        Some(group) => format!("{kind}.{group} {}", resource.id()),
    }
}
