//! One GitRepo's task, which posts no more often than the host allows and a reader needs.

use std::sync::Arc;
use std::time::Duration;

use git_remote::Error;
use git_remote::status::{CommitStatus, State, StatusApi};
use operator_core::Key;
use operator_core::backoff::Backoff;
use operator_core::controller::Queue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::judge::Status;
use crate::api::Condition;

/// The delay between two progress updates. GitHub takes only 1,000 statuses for a commit.
const PROGRESS: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_mins(5));
const RETRIES: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_mins(10));
/// The pause that GitHub recommends after a rate limit whose response names none.
const USUAL_PAUSE: Duration = Duration::from_mins(1);

/// The time at which one credential may next post. Only the holder of the lock posts.
pub(super) type Lane = tokio::sync::Mutex<Instant>;

#[derive(Clone)]
pub(super) struct Order {
    pub api: StatusApi,
    pub lane: Arc<Lane>,
    pub status: Status,
    pub link: Option<String>,
}

pub(super) struct Poster {
    pub git: git_remote::Client,
    pub gitrepo: Key,
    pub queue: Queue,
    pub orders: watch::Receiver<Order>,
    pub outcomes: watch::Sender<Option<Condition>>,
    pub posted: Option<Status>,
}

impl Poster {
    pub(super) async fn run(mut self) {
        let (mut failures, mut updates, mut next_update) = (0, 0, Instant::now());
        loop {
            let order = self.orders.borrow_and_update().clone();
            let Some(status) = due(self.posted.as_ref(), &order.status) else {
                if self.orders.changed().await.is_err() {
                    return;
                }
                continue;
            };
            let is_update = self.posted.as_ref().is_some_and(|posted| {
                (&posted.commit, posted.state) == (&status.commit, status.state)
            });
            if is_update && timeout_at(next_update, self.orders.changed()).await.is_ok() {
                continue;
            }
            match self.post(&order).await {
                Ok(()) => {
                    (failures, updates) = (0, if is_update { updates + 1 } else { 1 });
                    next_update = Instant::now() + PROGRESS.delay(updates);
                }
                Err(error) => {
                    failures += 1;
                    let message = format!("cannot post the commit's status: {error}");
                    self.tell(Status::failure(&message, self.posted.as_ref()));
                    let is_mended = |new: &Order| {
                        new.api != order.api || new.status.commit != order.status.commit
                    };
                    timeout_at(
                        Instant::now() + RETRIES.delay(failures),
                        self.orders.wait_for(is_mended),
                    )
                    .await
                    .ok();
                }
            }
        }
    }

    /// Waits for the credential's turn, and posts what is due by then.
    async fn post(&mut self, Order { api, lane, .. }: &Order) -> Result<(), Error> {
        let mut free_at = lane.lock().await;
        sleep_until(*free_at).await;
        let latest = self.orders.borrow().clone();
        let Some(status) = due(self.posted.as_ref(), &latest.status).filter(|_| latest.api == *api)
        else {
            return Ok(());
        };
        let request = CommitStatus {
            commit: &status.commit,
            context: &format!("fleet/{}", self.gitrepo),
            state: status.state,
            description: &status.description,
            link: latest
                .link
                .as_deref()
                .filter(|_| status.state != State::Overtaken),
        };
        let outcome = self.git.post_status(api, &request).await;
        *free_at = Instant::now() + api.spacing();
        match outcome {
            Err(error @ Error::RateLimited { pause, .. }) => {
                *free_at += pause.unwrap_or(USUAL_PAUSE);
                return Err(error);
            }
            // A forced push may have taken that commit away, which must not hold up its successor.
            Err(Error::Refused { .. } | Error::HttpStatus { status: 422, .. })
                if status.state == State::Overtaken => {}
            outcome => {
                outcome?;
                self.tell(status.condition());
            }
        }
        self.posted = Some(status);
        Ok(())
    }

    fn tell(&self, outcome: Condition) {
        if self.outcomes.send_replace(Some(outcome.clone())) != Some(outcome) {
            self.queue.add(self.gitrepo.clone());
        }
    }
}

/// The status to post next, if any. A success is final, because what happens to a cluster later is
/// not the commit's doing.
fn due(posted: Option<&Status>, wanted: &Status) -> Option<Status> {
    match posted {
        Some(posted) if posted.commit == wanted.commit => {
            (posted != wanted && posted.state != State::Success).then(|| wanted.clone())
        }
        Some(Status {
            commit,
            state: State::Pending,
            ..
        }) => Some(Status {
            commit: commit.clone(),
            state: State::Overtaken,
            description: format!("overtaken by {:.7}", wanted.commit),
        }),
        _ => Some(wanted.clone()),
    }
}
