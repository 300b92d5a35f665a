//! Tells the Git host what became of each commit.
//!
//! A reconcile only says what the status should be. A task for each GitRepo posts the latest of
//! that when the host allows, and the condition `CommitStatus` remembers it across restarts.

mod judge;
mod poster;
mod target;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use git_remote::Fingerprint;
use git_remote::status::{State, StatusApi};
use jiff::Timestamp;
use operator_core::Key;
use operator_core::controller::Queue;
use operator_core::trace::Change;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::judge::FAILURE_TIME;
pub use self::judge::{Fleet, Status};
use self::poster::{Lane, Order, Poster};
pub use self::target::Target;
use crate::api::{Condition, GitRepo};

pub struct Reporter {
    git: git_remote::Client,
    trace_url: Option<String>,
    queue: Queue,
    posters: Mutex<HashMap<Key, Handle>>,
    lanes: Mutex<HashMap<Fingerprint, Weak<Lane>>>,
}

struct Handle {
    uid: Option<String>,
    order: watch::Sender<Order>,
    outcome: watch::Receiver<Option<Condition>>,
    _task: AbortOnDropHandle<()>,
}

impl Reporter {
    pub fn new(git: git_remote::Client, trace_url: Option<String>, queue: Queue) -> Self {
        Self {
            git,
            trace_url,
            queue,
            posters: Mutex::default(),
            lanes: Mutex::default(),
        }
    }

    /// Queues a post of the commit status that follows from the stored GitRepo. `change` is the
    /// trace of its commit.
    pub fn show(&self, repo: &GitRepo, api: &StatusApi, fleet: &Fleet, change: Option<Change>) {
        let Some(status) = Status::of(repo, fleet, Timestamp::now()) else {
            return;
        };
        let (key, mut posters) = (Key::of(repo), self.posters.lock());
        if status.state == State::Pending
            && fleet
                .deployments
                .iter()
                .any(|deployment| deployment.report.has_failed)
        {
            self.queue.add_after(key.clone(), FAILURE_TIME);
        }
        let link = self.trace_url.as_ref().map(|url| {
            format!(
                "{url}/trace/{}",
                change
                    .unwrap_or(Change::of_commit(&status.commit))
                    .trace_id()
            )
        });
        let mut order = Order {
            lane: self.lane(api),
            api: api.clone(),
            status,
            link,
        };
        if let Some(handle) = posters
            .get(&key)
            .filter(|handle| handle.uid == repo.metadata.uid)
        {
            handle.order.send_if_modified(|old| {
                // Keep the commit's first link, because its trace has ended by the time of the last
                // status.
                if old.status.commit == order.status.commit {
                    order.link.clone_from(&old.link);
                }
                let is_news = old.status != order.status || old.api != order.api;
                *old = order;
                is_news
            });
            return;
        }
        let ((order, orders), (outcomes, outcome)) = (watch::channel(order), watch::channel(None));
        let poster = Poster {
            git: self.git.clone(),
            gitrepo: key.clone(),
            queue: self.queue.clone(),
            orders,
            outcomes,
            posted: repo.status.as_ref().and_then(Status::last_posted),
        };
        let handle = Handle {
            uid: repo.metadata.uid.clone(),
            order,
            outcome,
            _task: AbortOnDropHandle::new(tokio::spawn(poster.run())),
        };
        posters.insert(key, handle);
    }

    /// How the latest post went, if this process has made one.
    pub fn outcome(&self, key: &Key) -> Option<Condition> {
        self.posters.lock().get(key)?.outcome.borrow().clone()
    }

    pub fn forget(&self, key: &Key) {
        self.posters.lock().remove(key);
    }

    fn lane(&self, api: &StatusApi) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        lanes
            .get(&api.id())
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let lane = Arc::new(Lane::new(Instant::now()));
                lanes.retain(|_, lane| lane.strong_count() > 0);
                lanes.insert(api.id(), Arc::downgrade(&lane));
                lane
            })
    }
}
