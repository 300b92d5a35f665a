//! Reads what a Job was for, and how it went.

use std::collections::BTreeMap;
use std::str::FromStr;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::ResourceExt;
use serde::Deserialize;

use crate::api::{SecretHashes, Text, Trigger, keys};
use crate::builder::run::{Attempt, Fault, Phase, Run};
use crate::watches::job_end;

/// What a container waits for on its way to a normal start.
const ORDINARY_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// `recorded` stands in for the hashes on a Job that has none, such as one made by Fleet.
pub fn run(job: &Job, recorded: &SecretHashes) -> Run {
    let own = SecretHashes::from_annotations(job.annotations());
    Run {
        job: Some(job.metadata.clone()),
        trigger: Trigger {
            commit: parsed(job.annotations(), keys::COMMIT),
            generation: parsed(job.labels(), keys::GENERATION),
            force_sync: parsed(job.labels(), keys::FORCE_SYNC_GENERATION),
            secrets: if own == SecretHashes::default() {
                recorded.clone()
            } else {
                own
            },
        },
        attempt: Attempt {
            retries: parsed(job.annotations(), keys::RETRIES),
            is_protected: parsed(job.annotations(), keys::PROTECTED),
            is_restoring: false,
        },
        started: job
            .creation_timestamp()
            .map(|time| time.0)
            .unwrap_or_default(),
        phase: phase(job),
        inventory: None,
    }
}

fn parsed<T: FromStr + Default>(map: &BTreeMap<String, String>, key: &str) -> T {
    map.get(key)
        .and_then(|text| text.parse().ok())
        .unwrap_or_default()
}

fn phase(job: &Job) -> Phase {
    let Some((end, status)) = job_end(job).zip(job.status.as_ref()) else {
        return Phase::Running;
    };
    if end.type_ == "Complete" {
        let span = status
            .start_time
            .as_ref()
            .zip(status.completion_time.as_ref());
        return Phase::Succeeded {
            took: span.and_then(|(start, end)| end.0.duration_since(start.0).try_into().ok()),
        };
    }
    let at = end
        .last_transition_time
        .clone()
        .or(job.creation_timestamp());
    Phase::Failed(Fault {
        at: at.map(|time| time.0).unwrap_or_default(),
        ..Fault::new(end.message.text().to_owned(), true)
    })
}

/// What keeps a Job's pod from running, if anything does.
pub fn obstacle(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let containers = status.init_container_statuses.iter();
    let mut containers = containers.chain(&status.container_statuses).flatten();
    let waiting = containers.find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let reason = waiting.reason.non_empty()?;
        // The kubelet alternates between the two, and each change would be a status write.
        if matches!(reason, "ErrImagePull" | "ImagePullBackOff") {
            return Some(format!(
                "cannot pull the image {} (ImagePullBackOff)",
                container.image
            ));
        }
        let cause = format!("cannot start: {} ({reason})", waiting.message.text());
        (!ORDINARY_WAITS.contains(&reason)).then_some(cause)
    });
    let unscheduled = || {
        let mut conditions = status.conditions.iter().flatten();
        let condition = conditions.find(|condition| condition.reason.text() == "Unschedulable")?;
        Some(format!("has no node: {}", condition.message.text()))
    };
    let cause = waiting.or_else(unscheduled)?;
    Some(format!("the pod {} {cause}", pod.name_any()))
}

/// Why a Job failed: the errors that Fleet's commands logged, or else the kubelet's report, or else
/// `summary`.
pub fn explain(summary: &str, pod: Option<&Pod>) -> String {
    let status = pod.and_then(|pod| pod.status.as_ref());
    let containers = status.into_iter().flat_map(|status| {
        let main = status.container_statuses.iter().flatten();
        main.chain(status.init_container_statuses.iter().flatten())
    });
    let failed: Vec<_> = containers.filter_map(failure).collect();

    let texts = [summary]
        .into_iter()
        .chain(failed.iter().map(|(_, end)| end.message.text()));
    let mut lines: Vec<_> = texts.flat_map(reported_errors).collect();
    if lines.is_empty() {
        lines.extend(failed.iter().map(|(name, end)| describe(name, end)));
    }
    if lines.is_empty() {
        let of_pod = status.and_then(|status| status.message.non_empty());
        let fallback = of_pod.or(Some(summary).filter(|summary| !summary.is_empty()));
        return fallback.unwrap_or("Unknown error").to_owned();
    }
    lines.join("\n")
}

fn failure(container: &ContainerStatus) -> Option<(&str, &ContainerStateTerminated)> {
    let end = container.state.as_ref()?.terminated.as_ref()?;
    (end.exit_code != 0).then_some((&container.name, end))
}

fn describe(container: &str, end: &ContainerStateTerminated) -> String {
    let reason = end.reason.non_empty().unwrap_or("Error");
    let line = format!(
        "container {container} ended with exit code {} ({reason})",
        end.exit_code
    );
    match end.message.text().trim() {
        "" => line,
        output => format!("{line}: {output}"),
    }
}

/// The errors that Fleet's commands wrote as JSON, among whatever else is in the log.
fn reported_errors(log: &str) -> Vec<String> {
    #[derive(Deserialize)]
    struct Report {
        #[serde(rename = "fleetErrorMessage")]
        message: Option<String>,
    }

    let mut errors = Vec::new();
    let mut rest = log;
    while let Some(start) = rest.find('{') {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Report>();
        let length = match values.next() {
            Some(Ok(report)) => {
                errors.extend(report.message.filter(|message| !message.is_empty()));
                values.byte_offset()
            }
            _ => 1,
        };
        rest = &rest[length..];
    }
    errors
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const SUMMARY: &str = "Job has reached the specified backoff limit";

    fn pod(init: &Value, main: &Value) -> Pod {
        let container = |name, end| json!([{"name": name, "state": {"terminated": end}}]);
        let status = json!({
            "initContainerStatuses": container("gitcloner-initializer", init),
            "containerStatuses": container("fleet", main),
        });
        serde_json::from_value(json!({"status": status})).unwrap()
    }

    #[test]
    fn every_reported_error_is_found_whatever_it_contains() {
        let log = concat!(
            "cut off\"} {broken\n",
            r#"{"level":"fatal","fleetErrorMessage":"bad value {{ .x }} in \"a}\""}"#,
            "\nnoise {\"level\":\"info\"} é ",
            r#"{"fleetErrorMessage":"second","nested":{"a":1}}"#,
        );
        let pod = pod(
            &json!({"exitCode": 0}),
            &json!({"exitCode": 1, "message": log}),
        );
        assert_eq!(
            explain(SUMMARY, Some(&pod)),
            "bad value {{ .x }} in \"a}\"\nsecond"
        );
    }

    #[test]
    fn only_an_unusual_wait_is_an_obstacle() {
        let waiting = |reason| {
            let state = json!({"waiting": {"reason": reason, "message": "why"}});
            let container = json!({"name": "fleet", "image": "fleet:1", "state": state});
            let pod =
                json!({"metadata": {"name": "p"}, "status": {"containerStatuses": [container]}});
            obstacle(&serde_json::from_value(pod).unwrap())
        };
        assert_eq!(waiting("PodInitializing"), None);
        assert_eq!(
            waiting("ErrImagePull").unwrap(),
            "the pod p cannot pull the image fleet:1 (ImagePullBackOff)"
        );
        assert_eq!(
            waiting("CreateContainerConfigError").unwrap(),
            "the pod p cannot start: why (CreateContainerConfigError)"
        );
    }

    #[test]
    fn a_failed_clone_is_explained() {
        let log = r#"{"fleetErrorMessage":"authentication required"}"#;
        let pod = pod(&json!({"exitCode": 1, "message": log}), &Value::Null);
        assert_eq!(explain(SUMMARY, Some(&pod)), "authentication required");
    }

    #[test]
    fn a_container_that_reported_nothing_is_described() {
        let pod = pod(
            &json!({"exitCode": 0}),
            &json!({"exitCode": 137, "reason": "OOMKilled"}),
        );
        assert_eq!(
            explain(SUMMARY, Some(&pod)),
            "container fleet ended with exit code 137 (OOMKilled)"
        );
    }

    #[test]
    fn without_a_failed_container_the_pod_or_the_job_speaks() {
        let evicted = json!({"status": {"message": "The node was low on memory"}});
        let evicted = serde_json::from_value(evicted).unwrap();
        assert_eq!(
            explain(SUMMARY, Some(&evicted)),
            "The node was low on memory"
        );
        assert_eq!(explain(SUMMARY, None), SUMMARY);
        assert_eq!(explain("", None), "Unknown error");
    }
}
