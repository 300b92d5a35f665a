//! Notices another controller that keeps undoing our status, so that the two do not spin.

use std::collections::HashMap;
use std::time::Duration;

use kube::api::ObjectMeta;
use operator_core::conditions::{self, READY};
use operator_core::{Key, fingerprint};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::NAME;
use crate::api::GitReceiverStatus;

const MAX_REPAIRS: u32 = 5;
const WINDOW: Duration = Duration::from_mins(1);

/// Our last status was undone.
#[derive(Debug, PartialEq, Eq)]
pub struct Undone {
    /// How long to leave the status alone, if it has been repaired too often.
    pub truce: Option<Duration>,
}

/// The last status that this process stored for each receiver.
#[derive(Default)]
pub struct Rivals(Mutex<HashMap<Key, Stored>>);

struct Stored {
    content: u64,
    repairs: u32,
    window_end: Instant,
}

impl Rivals {
    /// To be asked before writing `status`. Having to write the same again means that it was undone.
    pub fn check(&self, receiver: &ObjectMeta, status: &GitReceiverStatus) -> Option<Undone> {
        let stored = self.0.lock();
        let stored = stored.get(&receiver.into())?;
        let left = stored.window_end.saturating_duration_since(Instant::now());
        (stored.content == content(receiver, status)).then(|| Undone {
            truce: (stored.repairs >= MAX_REPAIRS && !left.is_zero()).then_some(left),
        })
    }

    pub fn record(&self, receiver: &ObjectMeta, status: &GitReceiverStatus) {
        let (content, now) = (content(receiver, status), Instant::now());
        let mut all = self.0.lock();
        match all.get_mut(&receiver.into()) {
            Some(stored) if stored.content == content && now < stored.window_end => {
                stored.repairs += 1;
            }
            _ => {
                let stored = Stored {
                    content,
                    repairs: 0,
                    window_end: now + WINDOW,
                };
                all.insert(receiver.into(), stored);
            }
        }
    }

    pub fn forget(&self, receiver: &Key) {
        self.0.lock().remove(receiver);
    }
}

/// The last field manager to write the status, unless that was one of our own replicas.
pub fn last_rival(receiver: ObjectMeta) -> Option<String> {
    let writers = receiver.managed_fields?.into_iter();
    let (_, is_rival, manager) = writers
        .filter(|writer| writer.subresource.as_deref() == Some("status"))
        // Times are whole seconds, so a prompt rival ties with us.
        .map(|writer| {
            (
                writer.time,
                writer.manager.as_deref() != Some(NAME),
                writer.manager,
            )
        })
        .max()?;
    manager.filter(|_| is_rival)
}

fn content(receiver: &ObjectMeta, status: &GitReceiverStatus) -> u64 {
    let ready =
        conditions::find(&status.conditions, READY).map(|ready| (&ready.reason, &ready.message));
    fingerprint((
        &receiver.uid,
        receiver.generation,
        &status.webhook_path,
        ready,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn repeated_repairs_lead_to_a_truce_that_ends() {
        let (rivals, meta) = (Rivals::default(), ObjectMeta::default());
        let mut status = GitReceiverStatus::default();
        let undone = |truce| Some(Undone { truce });
        assert_eq!(rivals.check(&meta, &status), None, "a takeover is no fight");
        rivals.record(&meta, &status);
        for _ in 0..MAX_REPAIRS {
            assert_eq!(rivals.check(&meta, &status), undone(None));
            rivals.record(&meta, &status);
        }
        assert_eq!(rivals.check(&meta, &status), undone(Some(WINDOW)));
        tokio::time::advance(WINDOW).await;
        assert_eq!(rivals.check(&meta, &status), undone(None));

        status.webhook_path = Some("/moved".into());
        assert_eq!(rivals.check(&meta, &status), None, "nor is a new status");
    }

    #[test]
    fn only_a_writer_of_the_status_who_came_after_us_is_a_rival() {
        let rival = |time| {
            let writers = json!([
                {"manager": "kubectl", "time": "2030-01-01T00:00:09Z"},
                {"manager": "manager", "subresource": "status", "time": time},
                {"manager": NAME, "subresource": "status", "time": "2030-01-01T00:00:05Z"},
            ]);
            last_rival(serde_json::from_value(json!({"managedFields": writers})).unwrap())
        };
        assert_eq!(rival("2030-01-01T00:00:05Z").as_deref(), Some("manager"));
        assert_eq!(rival("2030-01-01T00:00:04Z"), None);
    }
}
