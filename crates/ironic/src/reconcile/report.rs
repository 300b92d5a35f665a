//! The status of an Ironic, and the Events that go with a change of it.

use jiff::Timestamp;
use operator_core::conditions::{self, Finding, READY};
use operator_core::error::describe;
use operator_core::events::Event;
use operator_core::text::truncate;

use super::apply::Progress;
use super::validate::ignored_fields;
use crate::api::{IronicSpec, IronicStatus};
use crate::digests;
use crate::error::Error;
use crate::linked::Contents;
use crate::settings::{Gate, Settings};
use crate::version::Version;

/// Leaves room in an Event for the sentence around a list.
const MAX_LIST_BYTES: usize = 700;

/// What the steps found, as far as they got.
#[derive(Default)]
pub struct Findings {
    /// The workloads could not be labelled with the spec that they run.
    pub spec_unrecorded: bool,
    /// The version to install, unless it was refused.
    pub requested: Option<Version>,
    pub notices: Vec<Notice>,
    pub progress: Progress,
    /// What is wrong with a pod that is awaited.
    pub trouble: Option<String>,
}

/// Something worth knowing that does not keep Ironic from running.
pub struct Notice {
    reason: &'static str,
    text: String,
}

/// Edits `status`, and returns the Events that go with the change.
pub fn report(
    generation: Option<i64>,
    findings: &Findings,
    failure: Option<&Error>,
    status: &mut IronicStatus,
) -> Vec<Event> {
    let before = conditions::find(&status.conditions, READY).cloned();
    let was_ready = conditions::is_true(&status.conditions, READY);
    let mut events = Vec::from_iter(findings.requested.and_then(|to| request(to, status)));

    let (ready, reason, summary) = match (failure, &findings.progress.waiting_for) {
        (Some(error), _) => (false, "DeploymentFailed", describe(error)),
        (None, Some(what)) => (false, "DeploymentInProgress", what.clone()),
        // Stay Ready: Bare Metal Operator does not use an Ironic that is not Ready, so the busy
        // hosts would never finish.
        (None, None) if let Some(held) = &findings.progress.held_restart => {
            (true, "RestartHeld", held.message.clone())
        }
        (None, None) => {
            status.installed_version = status.requested_version.clone();
            let summary = format!("Ironic {} is available", status.installed_version);
            (true, "DeploymentAvailable", summary)
        }
    };
    let mut waiting = waiting_changes(&findings.progress);
    waiting.splice(
        ..0,
        findings.trouble.clone().map(|text| Notice {
            reason: "PodFailed",
            text,
        }),
    );
    let notices = || waiting.iter().chain(&findings.notices);
    let texts = notices().map(|notice| notice.text.as_str());
    let texts: Vec<_> = [summary.as_str()].into_iter().chain(texts).collect();
    let finding = Finding {
        type_: READY,
        status: ready,
        reason,
        message: &texts.join(". "),
    };
    // Keep the old `observedGeneration` until a label records the running spec. It is the only
    // other sign that the spec has changed.
    let generation = match &before {
        Some(before) if findings.spec_unrecorded => before.observed_generation,
        _ => generation,
    };
    conditions::set(
        &mut status.conditions,
        finding,
        generation,
        Timestamp::now(),
    );

    let is_news = |text: &str| {
        before
            .as_ref()
            .is_none_or(|old| !old.message.contains(text))
    };
    events.extend(failure.filter(|_| is_news(&summary)).map(Event::failure));
    if reason == "RestartHeld" && before.as_ref().is_none_or(|old| old.reason != reason) {
        events.push(Event::normal(reason, &summary));
    }
    match (was_ready, ready) {
        (false, true) => events.push(Event::normal("IronicReady", &summary)),
        (true, false) => events.push(Event::warning("IronicNotReady", &summary)),
        _ => {}
    }
    let news = notices().filter(|notice| is_news(&notice.text));
    events.extend(news.map(|notice| Event::warning(notice.reason, &notice.text)));
    events
}

fn request(version: Version, status: &mut IronicStatus) -> Option<Event> {
    let version = version.to_string();
    let is_new = version != status.requested_version && version != status.installed_version;
    let note = match status.installed_version.as_str() {
        "" => format!("installing version {version}"),
        installed => format!("changing from version {installed} to {version}"),
    };
    status.requested_version = version;
    is_new.then(|| Event::normal("VersionChange", note))
}

fn waiting_changes(progress: &Progress) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut add = |reason, text| notices.push(Notice { reason, text });
    if !progress.deferred.is_empty() {
        let workloads = progress.deferred.iter();
        let changes =
            workloads.map(|(workload, paths)| format!("{workload}: {}", paths.join(", ")));
        let changes = list(&changes.collect::<Vec<_>>());
        let text = format!(
            "To spare the pods a restart, these changes wait until the spec next changes: {changes}"
        );
        add("ChangesDeferred", text);
    }
    if progress.restart_pending {
        let text = "A CA bundle has changed, and a restart is pending for Ironic to read it. A restart erases an Ironic without a database, so run `kubectl rollout restart` on its Deployment when that suits you";
        add("RestartPending", text.to_owned());
    }
    notices
}

fn list(items: &[String]) -> String {
    truncate(&items.join("; "), MAX_LIST_BYTES)
}

pub fn notices(spec: &IronicSpec, contents: &Contents, settings: &Settings) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut add = |reason, text| notices.push(Notice { reason, text });
    if digests::of_overrides(&spec.overrides).is_some() && !settings.is_on(Gate::Overrides) {
        let text = "The Overrides feature gate is off, so containers, initContainers and volumes in spec.overrides can only stay as they run or be removed";
        add("OverridesGateOff", text.to_owned());
    }
    let ignored = ignored_fields(spec, contents);
    if !ignored.is_empty() {
        add(
            "FieldsIgnored",
            format!("These fields have no effect: {}", list(&ignored)),
        );
    }
    if settings.image_is_bypassed(spec) {
        let text = "Setting spec.version selects the stock image, not the operator's --ironic-image; set spec.images.ironic to use another";
        add("StockImageUsed", text.to_owned());
    }
    notices
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requesting(major: u32) -> Findings {
        Findings {
            requested: Some(Version::release(major)),
            ..Findings::default()
        }
    }

    #[test]
    fn the_same_outcome_twice_is_no_news() {
        let (mut findings, mut status) = (requesting(38), IronicStatus::default());
        findings.progress.restart_pending = true;
        for failure in [None, Some(&Error::NoServiceMonitors)] {
            assert!(!report(Some(1), &findings, failure, &mut status).is_empty());
            let before = status.clone();
            assert_eq!(report(Some(1), &findings, failure, &mut status), []);
            assert_eq!(status, before);
        }
    }

    #[test]
    fn a_change_of_spec_is_not_observed_until_it_is_recorded() {
        let (mut findings, mut status) = (requesting(38), IronicStatus::default());
        report(Some(1), &findings, None, &mut status);
        findings.spec_unrecorded = true;
        report(
            Some(2),
            &findings,
            Some(&Error::LeftoverWebhook),
            &mut status,
        );
        let ready = &status.conditions[0];
        assert_eq!(
            (&*ready.status, ready.observed_generation),
            ("False", Some(1))
        );
    }
}
