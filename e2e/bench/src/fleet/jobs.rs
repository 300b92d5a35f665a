//! Runs upstream's Jobs: their real commands as processes, without a scheduler or a pod's start.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use e2e::ironic::workloads::job_complete;
use e2e::kinds::JOB;
use e2e::kubelet::Node;
use e2e::{Api, Object};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;

/// Enough to keep two cores busy.
const AT_ONCE: usize = 8;

/// Runs each Job of one namespace, and sets `last_end` as each ends. It returns only if one fails.
pub async fn run_all(api: &Api, fleet: &Path, last_end: &Mutex<Option<Timestamp>>) -> Result<()> {
    let (node, mut started) = (Node::new(api, fleet.to_owned())?, HashSet::new());
    let run = async |job: Value| {
        node.run_job(&job).await?;
        let mut status = job_complete(&job);
        status["succeeded"] = 1.into();
        api.patch_status(JOB, job.name(), status).await?;
        *last_end.lock() = Some(Timestamp::now());
        anyhow::Ok(())
    };
    loop {
        let mut jobs = api.list(JOB).await?;
        jobs.retain(|job| started.insert(job.text("/metadata/uid").to_owned()));
        if jobs.is_empty() {
            sleep(Duration::from_millis(250)).await;
        }
        stream::iter(jobs)
            .map(Ok)
            .try_for_each_concurrent(AT_ONCE, run)
            .await?;
    }
}
