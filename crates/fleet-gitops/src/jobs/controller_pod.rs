//! The pod of Fleet's controller, from which Jobs inherit.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::PodSpec;
use kube::Client;
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::config::FLEET_CONTROLLER;

pub struct ControllerPod {
    deployment: Key,
    latest: Mutex<Option<Read>>,
}

struct Read {
    began: Instant,
    /// `None` if the read failed.
    pod: Option<Arc<PodSpec>>,
}

impl ControllerPod {
    pub fn new(namespace: &str) -> Self {
        Self {
            deployment: Key::new(namespace, FLEET_CONTROLLER),
            latest: Mutex::default(),
        }
    }

    /// Outside a whole installation of Fleet, there is no such pod and nothing to inherit.
    #[tracing::instrument(name = "read Deployment", skip_all)]
    pub async fn read(&self, client: &Client) -> Result<Arc<PodSpec>, ApiError> {
        self.share(async {
            let deployment = objects::get::<Deployment>(client, &self.deployment).await?;
            let pod = deployment.and_then(|deployment| deployment.spec?.template.spec);
            Ok(pod.unwrap_or_default())
        })
        .await
    }

    /// One read serves all who asked before it began, so none gets an answer older than its question.
    async fn share<E>(
        &self,
        read: impl Future<Output = Result<PodSpec, E>>,
    ) -> Result<Arc<PodSpec>, E> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some(shared) = latest.as_ref().filter(|latest| latest.began > asked) {
            if let Some(pod) = &shared.pod {
                return Ok(Arc::clone(pod));
            }
            // In single file, each caller would wait out the deadlines of all before it.
            drop(latest);
            return read.await.map(Arc::new);
        }
        let began = Instant::now();
        let pod = read.await.map(Arc::new);
        *latest = Some(Read {
            began,
            pod: pod.as_ref().ok().cloned(),
        });
        pod
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_read_serves_only_those_who_asked_before_it_began() {
        let shared = ControllerPod::new("fleet");
        // Each read takes ten seconds, and its answer says who made it.
        let ask = async |second: i32| {
            sleep(Duration::from_secs(second.unsigned_abs().into())).await;
            let read = async {
                sleep(Duration::from_secs(10)).await;
                Ok::<_, ()>(PodSpec {
                    priority: Some(second),
                    ..PodSpec::default()
                })
            };
            shared.share(read).await.unwrap().priority.unwrap()
        };
        let answers = futures::future::join_all([0, 1, 2, 9, 11, 60].map(ask)).await;
        assert_eq!(answers, [0, 1, 1, 1, 11, 60]);
    }

    #[tokio::test(start_paused = true)]
    async fn reads_that_time_out_do_not_add_up() {
        let (shared, start) = (ControllerPod::new("fleet"), Instant::now());
        let deadline = Duration::from_secs(30);
        let ask = |_| {
            shared.share(async {
                sleep(deadline).await;
                Err("no answer")
            })
        };
        let answers = futures::future::join_all((0..50).map(ask)).await;
        assert!(answers.iter().all(Result::is_err));
        assert_eq!(start.elapsed(), 3 * deadline);
    }
}
