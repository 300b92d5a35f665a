//! A thread for async code that computes too long to share a worker with other tasks.

use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// When it is dropped, every task that was spawned there ends.
pub(super) struct OwnThread {
    runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl OwnThread {
    pub(super) async fn start() -> io::Result<Self> {
        let ((stop, stopped), (announce, announced)) = (oneshot::channel(), oneshot::channel());
        thread::Builder::new().spawn(move || {
            match Builder::new_current_thread().enable_time().build() {
                Ok(runtime) => {
                    announce.send(Ok(runtime.handle().clone())).ok();
                    runtime.block_on(stopped).ok();
                }
                Err(error) => drop(announce.send(Err(error))),
            }
        })?;
        Ok(Self {
            runtime: announced.await.map_err(io::Error::other)??,
            _stop: stop,
        })
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        Ok(self.runtime.spawn(work).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_the_work_spawns_runs_elsewhere_and_ends_with_the_thread() {
        let (own, (alive, ended)) = (OwnThread::start().await.unwrap(), oneshot::channel::<()>());
        let ran_on = own.run(async {
            tokio::spawn(async move {
                let _alive = alive;
                std::future::pending::<()>().await;
            });
            tokio::spawn(async { thread::current().id() }).await
        });
        assert_ne!(ran_on.await.unwrap().unwrap(), thread::current().id());
        drop(own);
        assert!(ended.await.is_err());
    }
}
