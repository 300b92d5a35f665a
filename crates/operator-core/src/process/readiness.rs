//! Whether every watch has completed its first list, and what else keeps the process from working.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// A cheap handle that tells when the caches can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Readiness {
    /// What has not synced yet.
    pending: watch::Sender<Vec<String>>,
    /// Problems that a person must fix, keyed by what they concern.
    obstacles: Arc<Mutex<BTreeMap<String, String>>>,
}

impl Readiness {
    /// Whether every cache has been filled.
    pub fn is_ready(&self) -> bool {
        self.pending.borrow().is_empty()
    }

    /// Returns once every cache has been filled.
    pub async fn wait(&self) {
        // It cannot fail: `self` is a sender.
        self.pending.subscribe().wait_for(Vec::is_empty).await.ok();
    }

    /// Why the process is not Ready, if it is not.
    pub(super) fn complaint(&self) -> Option<String> {
        let mut lines: Vec<_> = self.obstacles.lock().values().cloned().collect();
        let pending = self.pending.borrow();
        lines.extend((!pending.is_empty()).then(|| format!("waiting for {}", pending.join(", "))));
        (!lines.is_empty()).then(|| lines.join("\n") + "\n")
    }

    /// Fails the readiness probe with this explanation, until it is `None` again.
    pub(super) fn set_obstacle(&self, subject: &str, explanation: Option<String>) {
        let mut obstacles = self.obstacles.lock();
        match explanation {
            Some(text) if obstacles.get(subject) != Some(&text) => {
                tracing::error!("not ready, because {text}");
                obstacles.insert(subject.to_owned(), text);
            }
            Some(_) => {}
            None => drop(obstacles.remove(subject)),
        }
    }

    /// Holds readiness back until the returned function is first called.
    pub(super) fn expect(&self, what: String) -> impl FnMut() + Send + use<> {
        self.pending
            .send_modify(|pending| pending.push(what.clone()));
        let mut once = Some((self.pending.clone(), what));
        move || {
            if let Some((sender, what)) = once.take() {
                sender.send_modify(|pending| {
                    if let Some(position) = pending.iter().position(|name| *name == what) {
                        pending.remove(position);
                    }
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_watch_syncing_twice_does_not_stand_in_for_another() {
        let readiness = Readiness::default();
        let (mut first, mut second) = (
            readiness.expect("secrets".into()),
            readiness.expect("secrets".into()),
        );
        first();
        first();
        assert!(!readiness.is_ready());
        second();
        assert!(readiness.is_ready());
    }
}
