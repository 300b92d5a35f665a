//! Whether a workload runs what its spec asks for.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kube::ResourceExt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rollout {
    Done,
    /// What is being waited for.
    Pending(String),
    /// Why it will not finish by itself.
    Failed(String),
}

pub fn of_deployment(deployment: &Deployment) -> Rollout {
    let name = deployment.name_any();
    let pending = || Rollout::Pending(format!("waiting for Deployment {name} to roll out"));
    let status = deployment.status.as_ref();
    let Some(status) = status.filter(|s| s.observed_generation >= deployment.metadata.generation)
    else {
        return pending();
    };
    let condition = |type_: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|c| c.type_ == type_)
    };
    let holds = |type_| condition(type_).filter(|found| found.status == "True");
    let progress =
        |reason| condition("Progressing").filter(|c| c.reason.as_deref() == Some(reason));

    if let Some(failure) = holds("ReplicaFailure").or(progress("ProgressDeadlineExceeded")) {
        let cause = failure.message.as_deref().unwrap_or(&failure.type_);
        return Rollout::Failed(format!("Deployment {name} cannot roll out: {cause}"));
    }
    // `Available` alone is also true while only the old pod runs, or none is asked for.
    let replaced = status.updated_replicas.unwrap_or(0) >= status.replicas.unwrap_or(0).max(1);
    if holds("Available").is_some() && progress("NewReplicaSetAvailable").is_some() && replaced {
        Rollout::Done
    } else {
        pending()
    }
}

pub fn of_daemon_set(daemon_set: &DaemonSet) -> Rollout {
    let name = daemon_set.name_any();
    let pending = || Rollout::Pending(format!("waiting for DaemonSet {name} to roll out"));
    let status = daemon_set.status.as_ref();
    let Some(status) = status.filter(|s| s.observed_generation >= daemon_set.metadata.generation)
    else {
        return pending();
    };
    if status.desired_number_scheduled == 0 {
        return Rollout::Pending(format!(
            "DaemonSet {name} matches no node: check nodeSelector, and the nodes' taints"
        ));
    }
    let replaced = status.updated_number_scheduled.unwrap_or(0) >= status.desired_number_scheduled;
    if replaced && status.number_unavailable.unwrap_or(0) == 0 {
        Rollout::Done
    } else {
        pending()
    }
}

/// Ironic needs the networking service to answer, not to be up to date.
pub fn of_networking_service(deployment: &Deployment) -> Rollout {
    let ready = deployment.status.as_ref().and_then(|s| s.ready_replicas);
    match of_deployment(deployment) {
        _ if ready.unwrap_or(0) > 0 => Rollout::Done,
        failed @ Rollout::Failed(_) => failed,
        _ => Rollout::Pending(format!(
            "waiting for the networking service, Deployment {}, to have a ready pod",
            deployment.name_any()
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with_status<K: serde::de::DeserializeOwned>(status: &Value) -> K {
        let object = json!({"metadata": {"name": "a", "generation": 2}, "status": status});
        serde_json::from_value(object).unwrap()
    }

    fn deployment(generation: i64, progress: &str, replicas: i32) -> Rollout {
        of_deployment(&with_status(&json!({
            "observedGeneration": generation, "replicas": replicas, "updatedReplicas": 1,
            "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": progress, "message": "too slow"},
            ],
        })))
    }

    fn daemon_set(desired: i32, updated: i32, unavailable: i32) -> Rollout {
        of_daemon_set(&with_status(&json!({
            "observedGeneration": 2, "desiredNumberScheduled": desired,
            "updatedNumberScheduled": updated, "numberUnavailable": unavailable,
        })))
    }

    #[test]
    fn a_deployment_is_done_only_when_the_new_pod_alone_runs() {
        assert_eq!(deployment(2, "NewReplicaSetAvailable", 1), Rollout::Done);
        for rollout in [
            deployment(1, "NewReplicaSetAvailable", 1),
            deployment(2, "NewReplicaSetAvailable", 2),
            deployment(2, "ReplicaSetUpdated", 1),
            deployment(1, "ProgressDeadlineExceeded", 1),
        ] {
            assert!(matches!(rollout, Rollout::Pending(_)), "{rollout:?}");
        }
    }

    #[test]
    fn a_missed_deadline_fails_with_its_cause() {
        let expected = Rollout::Failed("Deployment a cannot roll out: too slow".into());
        assert_eq!(deployment(2, "ProgressDeadlineExceeded", 1), expected);
    }

    #[test]
    fn a_daemon_set_is_done_only_when_some_node_and_every_node_runs_the_new_pod() {
        assert_eq!(daemon_set(3, 3, 0), Rollout::Done);
        for rollout in [
            daemon_set(3, 1, 0),
            daemon_set(3, 3, 1),
            daemon_set(0, 0, 0),
        ] {
            assert!(matches!(rollout, Rollout::Pending(_)), "{rollout:?}");
        }
    }

    #[test]
    fn a_deployment_scaled_to_nothing_is_not_done() {
        let rollout = of_deployment(&with_status(&json!({
            "observedGeneration": 2,
            "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            ],
        })));
        assert!(matches!(rollout, Rollout::Pending(_)), "{rollout:?}");
    }
}
