//! Named tasks whose end is noticed.

use std::collections::HashMap;
use std::pin::Pin;
use std::time::Duration;

use tokio::task::{Id, JoinSet};
use tokio::time::timeout;

pub(super) type Task = (String, Pin<Box<dyn Future<Output = ()> + Send>>);

/// A task that should have run for ever did not.
#[derive(Debug, thiserror::Error)]
pub enum TaskEnded {
    #[error("the task {0:?} ended unexpectedly")]
    Returned(String),
    #[error("the task {0:?} panicked")]
    Panicked(String),
}

/// Dropping a group aborts its tasks.
#[derive(Default)]
pub(super) struct Group {
    tasks: JoinSet<()>,
    names: HashMap<Id, String>,
}

impl Group {
    pub(super) fn spawn(tasks: Vec<Task>) -> Self {
        let mut group = Self::default();
        for (name, task) in tasks {
            group.names.insert(group.tasks.spawn(task).id(), name);
        }
        group
    }

    /// Waits until a task ends; for ever, if there is none.
    pub(super) async fn first_end(&mut self) -> TaskEnded {
        let ended = self.tasks.join_next_with_id().await;
        let mut name = |id| self.names.remove(&id).unwrap_or_default();
        match ended {
            Some(Ok((id, ()))) => TaskEnded::Returned(name(id)),
            Some(Err(error)) => TaskEnded::Panicked(name(error.id())),
            None => std::future::pending().await,
        }
    }

    /// Gives the tasks, which have been told to stop, this long to do so.
    pub(super) async fn drain(&mut self, patience: Duration) {
        let all_ended = async {
            while !self.tasks.is_empty() {
                self.first_end().await;
            }
        };
        if timeout(patience, all_ended).await.is_err() {
            tracing::info!(tasks = ?self.names.values(), "not waiting any longer for unfinished work");
        }
    }
}
