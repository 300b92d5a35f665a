//! Writes the status that a cluster with nodes would.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::is_ready;
use crate::kinds::{DAEMON_SET, DEPLOYMENT, IRONIC, JOB};
use crate::{Api, Object, eventually};

/// The status of a Deployment or DaemonSet whose current pods are ready.
pub fn rolled_out(workload: &Value) -> Value {
    let generation = &workload["metadata"]["generation"];
    if workload["kind"] == DAEMON_SET.kind {
        return json!({
            "observedGeneration": generation, "desiredNumberScheduled": 3,
            "updatedNumberScheduled": 3, "numberUnavailable": 0, "numberAvailable": 3,
        });
    }
    json!({
        "observedGeneration": generation,
        "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        "conditions": [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    })
}

/// The status of a Job whose pod is running.
pub fn job_running(job: &Value) -> Value {
    json!({"startTime": job["metadata"]["creationTimestamp"], "active": 1, "ready": 1})
}

/// The status of a Job that has succeeded.
pub fn job_complete(job: &Value) -> Value {
    let mut status = job_finished(job, ["SuccessCriteriaMet", "Complete"], "");
    status["completionTime"] = status["startTime"].clone();
    status
}

/// The status of a Job that has given up.
pub fn job_failed(job: &Value, cause: &str) -> Value {
    job_finished(job, ["FailureTarget", "Failed"], cause)
}

fn job_finished(job: &Value, conditions: [&str; 2], message: &str) -> Value {
    let time = &job["metadata"]["creationTimestamp"];
    let conditions = conditions.map(|type_| {
        json!({"type": type_, "status": "True", "message": message, "lastTransitionTime": time})
    });
    json!({"startTime": time, "active": 0, "ready": 0, "conditions": conditions})
}

/// Lets every rollout and Job in the namespace succeed.
pub async fn finish_all(api: &Api) -> Result<()> {
    for kind in [DEPLOYMENT, DAEMON_SET] {
        for workload in api.list(kind).await? {
            if workload["status"]["observedGeneration"] != workload["metadata"]["generation"] {
                api.patch_status(kind, workload.name(), rolled_out(&workload))
                    .await?;
            }
        }
    }
    for job in api.list(JOB).await? {
        if job.items("/status/conditions").is_empty() {
            api.patch_status(JOB, job.name(), job_complete(&job))
                .await?;
        }
    }
    Ok(())
}

/// Lets workloads succeed until every Ironic in the namespace is ready.
pub async fn settle(api: &Api) -> Result<()> {
    eventually("every Ironic to be ready", async || {
        finish_all(api).await?;
        for ironic in api.list(IRONIC).await? {
            ensure!(is_ready(&ironic), "{}: {}", ironic.name(), ironic["status"]);
        }
        Ok(())
    })
    .await
}
