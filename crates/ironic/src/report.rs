//! The status of an Ironic, and the Events that go with a change of it.
//!
//! An Event is due only when the stored status changes, so a restart of the operator repeats none.

use jiff::Timestamp;
use kube::Resource;
use kube::api::ObjectMeta;
use operator_core::conditions::{self, Finding, READY};
use operator_core::error::{ApiError, describe};
use operator_core::events::Event;
use operator_core::objects::{self, Kind};
use operator_core::text::truncate;
use operator_core::{Key, status};
use serde::Deserialize;

use crate::api::{Ironic, IronicSpec, IronicStatus, Overrides};
use crate::apply::Progress;
use crate::context::Context;
use crate::error::Error;
use crate::settings::{Gate, Settings};
use crate::version::Version;

/// Leaves room in a message for what follows the list of deferred changes.
const MAX_DEFERRED_BYTES: usize = 700;

/// An Ironic whose spec need not be readable.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Ironic)]
struct StatusOnly {
    metadata: ObjectMeta,
    status: Option<IronicStatus>,
}

/// Something worth knowing that does not keep Ironic from running.
struct Notice {
    reason: &'static str,
    text: String,
}

struct Report {
    old: IronicStatus,
    new: IronicStatus,
    events: Vec<Event>,
}

/// Reports the outcome of a pass, and hands back its error.
#[tracing::instrument(name = "report", skip_all)]
pub async fn pass(
    context: &Context,
    ironic: &Ironic,
    outcome: Result<Progress, Error>,
) -> Result<(), Error> {
    if !outcome.as_ref().is_err_and(Error::is_transient) {
        let report = Report::of_pass(ironic, &outcome, &context.settings, Timestamp::now());
        if let Some(stored) = report.store::<Ironic>(context, &ironic.metadata).await? {
            context.ironics.remember(&stored);
        }
    }
    outcome.map(drop)
}

/// Reports a failure without looking at the spec. Returns the error that decides on a retry.
#[tracing::instrument(name = "report", skip_all)]
pub async fn failure(context: &Context, ironic: &ObjectMeta, error: Error) -> Error {
    if error.is_transient() {
        return error;
    }
    let write = async {
        let Some(live) = objects::get::<StatusOnly>(&context.client, &Key::from(ironic)).await?
        else {
            return Ok(None);
        };
        let mut report = Report::new(live.status);
        if live.metadata.uid == ironic.uid {
            report.conclude(ironic.generation, Err(&error), &[], Timestamp::now());
        }
        report.store::<StatusOnly>(context, &live.metadata).await
    };
    write.await.map_or_else(Error::from, |_| error)
}

impl Report {
    fn new(status: Option<IronicStatus>) -> Self {
        let old = status.unwrap_or_default();
        Self {
            new: old.clone(),
            old,
            events: Vec::new(),
        }
    }

    fn of_pass(
        ironic: &Ironic,
        outcome: &Result<Progress, Error>,
        settings: &Settings,
        now: Timestamp,
    ) -> Self {
        let mut report = Self::new(ironic.status.clone());
        if let Ok(version) = settings.version(&ironic.spec)
            && !matches!(outcome, Err(Error::Downgrade { .. }))
        {
            report.request(version);
        }
        let progress = outcome.as_ref();
        let deferred = progress.map_or(&[][..], |progress| &progress.deferred);
        let notices = notices(&ironic.spec, deferred, settings);
        let waiting_for = progress.map(|progress| progress.waiting_for.as_deref());
        report.conclude(ironic.metadata.generation, waiting_for, &notices, now);
        report
    }

    fn request(&mut self, version: Version) {
        let version = version.to_string();
        if version != self.old.requested_version && version != self.old.installed_version {
            let note = match self.old.installed_version.as_str() {
                "" => format!("installing version {version}"),
                installed => format!("changing from version {installed} to {version}"),
            };
            self.events.push(Event::normal("VersionChange", note));
        }
        self.new.requested_version = version;
    }

    fn conclude(
        &mut self,
        generation: Option<i64>,
        waiting_for: Result<Option<&str>, &Error>,
        notices: &[Notice],
        now: Timestamp,
    ) {
        let (reason, summary) = match waiting_for {
            Ok(None) => {
                self.new
                    .installed_version
                    .clone_from(&self.new.requested_version);
                let summary = format!("Ironic {} is available", self.new.installed_version);
                ("DeploymentAvailable", summary)
            }
            Ok(Some(what)) => ("DeploymentInProgress", what.to_owned()),
            Err(error) => ("DeploymentFailed", describe(error)),
        };
        let ready = matches!(waiting_for, Ok(None));
        let texts = notices.iter().map(|notice| notice.text.as_str());
        let message = [summary.as_str()]
            .into_iter()
            .chain(texts)
            .collect::<Vec<_>>()
            .join(". ");
        let finding = Finding {
            type_: READY,
            status: ready,
            reason,
            message: &message,
        };
        conditions::set(&mut self.new.conditions, finding, generation, now);

        let before = conditions::find(&self.old.conditions, READY);
        let is_news = |text: &str| before.is_none_or(|before| !before.message.contains(text));
        if let Err(error) = waiting_for
            && is_news(&summary)
        {
            self.events.push(Event::failure(error));
        }
        match (conditions::is_true(&self.old.conditions, READY), ready) {
            (false, true) => self.events.push(Event::normal("IronicReady", &summary)),
            (true, false) => self.events.push(Event::warning("IronicNotReady", &summary)),
            _ => {}
        }
        let news = notices.iter().filter(|notice| is_news(&notice.text));
        self.events
            .extend(news.map(|notice| Event::warning(notice.reason, &notice.text)));
    }

    async fn store<K: Kind>(
        self,
        context: &Context,
        ironic: &ObjectMeta,
    ) -> Result<Option<K>, ApiError> {
        let stored = status::write::<K>(&context.client, ironic, &self.old, &self.new).await?;
        if let Some(stored) = &stored {
            for event in self.events {
                context.events.publish(&stored.object_ref(&()), event).await;
            }
        }
        Ok(stored)
    }
}

fn notices(spec: &IronicSpec, deferred: &[String], settings: &Settings) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut add = |reason, text| notices.push(Notice { reason, text });
    if !deferred.is_empty() {
        let changes = truncate(&deferred.join("; "), MAX_DEFERRED_BYTES);
        let text = format!(
            "To spare the adopted pods a restart, these changes wait until the spec next changes: {changes}"
        );
        add("ChangesDeferred", text);
    }
    if spec.overrides != Overrides::default() && !settings.is_on(Gate::Overrides) {
        let text = "The overrides apply although the Overrides feature gate is off; turn it on to confirm them";
        add("OverridesGateOff", text.to_owned());
    }
    if settings.image_is_bypassed(spec) {
        let text = "Setting spec.version selects the stock image, not the operator's --ironic-image; set spec.images.ironic to use another";
        add("StockImageUsed", text.to_owned());
    }
    notices
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::ironic;

    /// Stores the report in `ironic`, and returns it.
    fn report(ironic: &mut Ironic, outcome: &Result<Progress, Error>) -> Report {
        let report = Report::of_pass(ironic, outcome, &Settings::default(), Timestamp::now());
        ironic.status = Some(report.new.clone());
        report
    }

    #[test]
    fn the_same_outcome_twice_is_no_news() {
        let mut ironic = ironic(&json!({"overrides": {"labels": {"a": "b"}}}));
        for outcome in [Ok(Progress::default()), Err(Error::NoServiceMonitors)] {
            assert!(!report(&mut ironic, &outcome).events.is_empty());
            let again = report(&mut ironic, &outcome);
            assert_eq!((again.new, again.events), (again.old, Vec::new()));
        }
    }

    #[test]
    fn a_refused_downgrade_leaves_both_versions() {
        let mut ironic = ironic(&json!({"version": "38.0"}));
        report(&mut ironic, &Ok(Progress::default()));
        ironic.spec.version = "37.0".into();
        let (from, to) = (Version::release(38), Version::release(37));
        let status = report(&mut ironic, &Err(Error::Downgrade { from, to })).new;
        assert_eq!(
            [status.requested_version, status.installed_version],
            ["38.0", "38.0"]
        );
    }
}
