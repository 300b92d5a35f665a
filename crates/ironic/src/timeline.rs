//! One trace for an installation or an edit, from its start through the Jobs and the rollout to
//! Ready.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::ResourceExt;
use operator_core::Key;
use operator_core::conditions::{self, READY};
use operator_core::trace::{self, Change, Interval};
use parking_lot::Mutex;

use crate::api::Ironic;

#[derive(Default)]
pub struct Timeline(Mutex<HashMap<Key, Latest>>);

/// An Ironic's latest change.
struct Latest {
    change: Change,
    /// `None` once it has ended.
    open: Option<Open>,
}

struct Open {
    name: &'static str,
    start: Timestamp,
    /// What it waits for, and since when.
    wait: Option<(String, Timestamp)>,
}

/// How far a reconcile got.
pub enum Step<'a> {
    Waiting(&'a str),
    Ready,
    /// With a reason and a message.
    Failed(&'a str, &'a str),
}

impl Timeline {
    /// Makes the current reconcile a part of the Ironic's change, if one is under way.
    pub fn enter(&self, ironic: &Ironic) {
        if !trace::is_on() {
            return;
        }
        let (key, mut all) = (Key::of(ironic), self.0.lock());
        if let Some((change, open)) = begun(ironic, all.get(&key)) {
            let open = Some(open);
            if let Some(mut before) = all.insert(key.clone(), Latest { change, open }) {
                before.end(&key, "Overtaken", None);
            }
        }
        if let Some(latest) = all.get(&key).filter(|latest| latest.open.is_some()) {
            trace::join(latest.change);
        }
    }

    pub fn advance(&self, key: &Key, step: &Step<'_>) {
        let mut all = self.0.lock();
        let Some(latest) = all.get_mut(key) else {
            return;
        };
        match *step {
            Step::Waiting(what) => latest.wait_for(Some(what), None),
            Step::Ready => latest.end(key, "Ready", None),
            Step::Failed(reason, message) => latest.end(key, reason, Some((reason, message))),
        }
    }

    pub fn forget(&self, key: &Key) {
        if let Some(mut latest) = self.0.lock().remove(key) {
            latest.end(key, "Deleted", None);
        }
    }
}

/// The installation or edit that is under way, unless it is the `known` one. Its trace IDs are
/// derived from the object alone, so a restarted operator continues the same trace.
fn begun(ironic: &Ironic, known: Option<&Latest>) -> Option<(Change, Open)> {
    let status = ironic.status.clone().unwrap_or_default();
    let ready = conditions::find(&status.conditions, READY);
    let is_edited =
        ready.is_none_or(|ready| ready.observed_generation != ironic.metadata.generation);
    let is_unfinished = known.is_none()
        && status.installed_version != status.requested_version
        && ready.is_some_and(|ready| ready.reason == "DeploymentInProgress");
    if !is_edited && !is_unfinished {
        return None;
    }
    // Writing the generated credentials' name into the spec changes the generation, so an
    // installation's trace is derived from the UID alone.
    let (uid, generation) = (ironic.uid()?, ironic.metadata.generation?.to_string());
    let installation = Change::derive(&[&uid]);
    let is_first = status.installed_version.is_empty()
        && ready.is_none_or(|ready| ready.reason != "DeploymentFailed")
        && known.is_none_or(|known| known.change == installation && known.open.is_some());
    let (change, name, start) = match (is_first, is_edited) {
        (true, _) => (
            installation,
            "install Ironic",
            ironic.creation_timestamp()?.0,
        ),
        (false, true) => (
            Change::derive(&[&uid, &generation]),
            "update Ironic",
            Timestamp::now(),
        ),
        (false, false) => (
            Change::derive(&[&uid, &generation]),
            "update Ironic",
            ready?.last_transition_time.0,
        ),
    };
    let wait = None;
    known
        .is_none_or(|known| known.change != change)
        .then_some((change, Open { name, start, wait }))
}

impl Latest {
    fn wait_for(&mut self, what: Option<&str>, failure: Option<(&str, &str)>) {
        let Some(Open { wait, .. }) = &mut self.open else {
            return;
        };
        if wait.as_ref().map(|(own, _)| own.as_str()) == what {
            return;
        }
        let now = Timestamp::now();
        if let Some((ended, since)) =
            std::mem::replace(wait, what.map(|what| (what.to_owned(), now)))
        {
            let interval = Interval::new(ended, since, now).failure(failure);
            self.change
                .part(&since.to_string())
                .record(Some(self.change), interval);
        }
    }

    fn end(&mut self, key: &Key, outcome: &str, failure: Option<(&str, &str)>) {
        self.wait_for(None, failure);
        if let Some(Open { name, start, .. }) = self.open.take() {
            let interval = Interval::new(name, start, Timestamp::now()).about("Ironic", key);
            self.change
                .record(None, interval.tag("outcome", outcome).failure(failure));
        }
    }
}
