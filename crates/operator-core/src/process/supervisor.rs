//! The life of a process: sync, lead, stop.

use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::tasks::{Group, Task};
use super::{Cause, Readiness};
use crate::leader::{Election, Fence};

/// Reconciles are safe to repeat, so a slow one is cut short rather than keep the next leader
/// waiting.
const LEADER_PATIENCE: Duration = Duration::from_secs(1);
/// Well within a pod's default 30 s, leaving time to flush traces.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Supervisor {
    /// Watches and admin listeners, which last until the very end.
    pub(super) background: Vec<Task>,
    pub(super) replica: Vec<Task>,
    pub(super) leader: Vec<Task>,
    pub(super) election: Option<Election>,
    pub(super) fence: Fence,
    pub(super) is_leader: Gauge,
    pub(super) readiness: Readiness,
    pub(super) shutdown: CancellationToken,
}

impl Supervisor {
    /// Runs until `stop` resolves, a task ends or the Lease is lost.
    pub(super) async fn run(mut self, stop: impl Future<Output = ()>) -> Result<(), Cause> {
        let mut background = Group::spawn(std::mem::take(&mut self.background));
        let mut replica = Group::spawn(std::mem::take(&mut self.replica));
        let mut leader = Group::default();

        let result = tokio::select! {
            biased;
            () = stop => Ok(()),
            ended = background.first_end() => Err(ended.into()),
            ended = replica.first_end() => Err(ended.into()),
            cause = self.lead(&mut leader) => Err(cause),
        };
        match &result {
            Ok(()) => tracing::info!("shutting down"),
            Err(cause) => tracing::error!("stopping: {cause}"),
        }

        self.shutdown.cancel();
        if matches!(result, Err(Cause::Deposed(_))) {
            // The next leader may start soon, so abort all leader tasks now, even in mid-write.
            leader = Group::default();
        }
        let step_down = timeout(SHUTDOWN_PATIENCE, self.step_down(leader));
        let (stepped_down, ()) = tokio::join!(step_down, replica.drain(SHUTDOWN_PATIENCE));
        if stepped_down.is_err() {
            tracing::warn!("the API server is not answering; leaving the Lease to expire");
        }
        result
    }

    async fn lead(&mut self, leader: &mut Group) -> Cause {
        // A replica that cannot fill its caches must not keep the Lease from one that can.
        self.readiness.wait().await;
        tracing::info!("caches are synced");
        match &mut self.election {
            Some(election) => {
                election
                    .acquire(|why| self.readiness.set_obstacle("Lease", why))
                    .await;
            }
            None => self.fence.open(),
        }
        self.is_leader.set(1);
        *leader = Group::spawn(std::mem::take(&mut self.leader));
        let Some(election) = &mut self.election else {
            return leader.first_end().await.into();
        };
        tokio::select! {
            ended = leader.first_end() => ended.into(),
            deposed = election.hold() => deposed.into(),
        }
    }

    /// Releases the Lease only after the last write has been answered.
    async fn step_down(&mut self, mut leader: Group) {
        leader.drain(LEADER_PATIENCE).await;
        self.fence.shut().await;
        drop(leader);
        self.is_leader.set(0);
        if let Some(election) = &mut self.election
            && let Err(error) = election.release().await
        {
            tracing::warn!(%error, "leaving the Lease to expire");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::sync::oneshot;
    use tokio::time::{Instant, sleep};

    use super::*;

    fn task(future: impl Future<Output = ()> + Send + 'static) -> Vec<Task> {
        vec![("worker".into(), Box::pin(future))]
    }

    #[tokio::test]
    async fn any_task_that_returns_or_panics_ends_the_process() {
        let groups: [fn(&mut Supervisor) -> &mut Vec<Task>; 3] =
            [|s| &mut s.background, |s| &mut s.replica, |s| &mut s.leader];
        for group in groups {
            for (tasks, how) in [
                (task(async {}), "ended unexpectedly"),
                (task(async { panic!("on purpose") }), "panicked"),
            ] {
                let mut supervisor = Supervisor::default();
                *group(&mut supervisor) = tasks;
                let cause = supervisor.run(pending()).await.unwrap_err();
                assert_eq!(cause.to_string(), format!("the task \"worker\" {how}"));
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn leader_tasks_wait_for_the_caches() {
        let (started, mut has_started) = oneshot::channel();
        let supervisor = Supervisor {
            leader: task(async {
                started.send(()).unwrap();
                pending::<()>().await;
            }),
            ..Supervisor::default()
        };
        let mut synced = supervisor.readiness.expect("secrets".into());
        tokio::spawn(supervisor.run(pending()));
        sleep(Duration::from_mins(1)).await;
        assert!(has_started.try_recv().is_err());
        synced();
        has_started.await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn tasks_that_ignore_the_shutdown_delay_it_only_so_long() {
        let supervisor = Supervisor {
            replica: task(pending()),
            leader: task(pending()),
            ..Supervisor::default()
        };
        let started = Instant::now();
        let stop_after = Duration::from_secs(5);
        supervisor.run(sleep(stop_after)).await.unwrap();
        assert_eq!(started.elapsed(), stop_after + SHUTDOWN_PATIENCE);
    }
}
