//! Why a pod does not run, in words that are safe to publish.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use operator_core::text::one_line;

const MAX_CAUSE_BYTES: usize = 400;
const LAST_LINES: usize = 3;
/// Shorter secrets are not hidden, because they would match ordinary words.
const SHORTEST_SECRET: usize = 4;
const TELLTALES: [&str; 5] = ["passw", "secret", "token", "authorization", "connection"];

#[derive(Debug, PartialEq)]
pub struct Trouble {
    pub summary: String,
    pub crash: Option<Crash>,
}

#[derive(Debug, PartialEq)]
pub struct Crash {
    pub container: String,
    /// Whether its log is that of the run before the current one.
    pub has_restarted: bool,
    /// What it left as its termination message.
    pub message: Option<String>,
}

impl Trouble {
    pub fn of(pod: &Pod) -> Option<Self> {
        let (name, status) = (
            pod.name_any(),
            pod.status
                .as_ref()
                .filter(|_| pod.metadata.deletion_timestamp.is_none())?,
        );
        let mut conditions = status.conditions.iter().flatten();
        if let Some(unscheduled) = conditions
            .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
        {
            let cause = shorten(unscheduled.message.as_deref().unwrap_or_default());
            return Some(Self {
                summary: format!("No node fits pod {name}: {cause}"),
                crash: None,
            });
        }
        let containers = status
            .init_container_statuses
            .iter()
            .chain(&status.container_statuses)
            .flatten();
        containers
            .filter(|container| !container.ready)
            .find_map(|container| Self::of_container(&name, container))
            .or_else(|| {
                // The pod itself may have failed, as when the kubelet rejects it because its host
                // ports are taken.
                let cause = status
                    .message
                    .as_deref()
                    .filter(|_| status.phase.as_deref() == Some("Failed"))?;
                Some(Self {
                    summary: format!("Pod {name} has failed: {}", shorten(cause)),
                    crash: None,
                })
            })
    }

    fn of_container(pod: &str, container: &ContainerStatus) -> Option<Self> {
        let (subject, state) = (
            format!("Container {} of pod {pod}", container.name),
            container.state.as_ref()?,
        );
        if let Some(waiting) = &state.waiting {
            let (reason, cause) = (
                waiting.reason.as_deref().unwrap_or_default(),
                shorten(waiting.message.as_deref().unwrap_or_default()),
            );
            let summary = match reason {
                "" | "ContainerCreating" | "PodInitializing" | "CrashLoopBackOff" => None,
                "ErrImagePull" | "ImagePullBackOff" => Some(format!(
                    "{subject} cannot pull {}: {cause}",
                    container.image
                )),
                _ => Some(format!("{subject} cannot start ({reason}): {cause}")),
            };
            if let Some(summary) = summary {
                return Some(Self {
                    summary,
                    crash: None,
                });
            }
        }
        let ended = state.terminated.as_ref().or(container
            .last_state
            .as_ref()
            .and_then(|last| last.terminated.as_ref()));
        let ended = ended.filter(|ended| ended.exit_code != 0)?;
        Some(Self {
            summary: format!(
                "{subject} exited with {} ({})",
                ended.exit_code,
                ended.reason.as_deref().unwrap_or("Error")
            ),
            crash: Some(Crash {
                container: container.name.clone(),
                has_restarted: state.running.is_some(),
                message: ended.message.clone(),
            }),
        })
    }
}

/// Whether an option of this name is likely to hold a secret.
pub fn is_confidential(name: &str) -> bool {
    TELLTALES
        .iter()
        .any(|word| name.to_ascii_lowercase().contains(word))
}

/// The last lines of a log, with secrets hidden. The image's scripts echo their commands, passwords
/// included.
pub fn last_words(log: &str, secrets: &[String]) -> String {
    let mut secrets: Vec<_> = secrets
        .iter()
        .flat_map(|secret| secret.lines())
        // A log may quote a line of a configuration file, or only its value.
        .flat_map(|line| [line, line.split_once('=').map_or("", |(_, value)| value)])
        .map(str::trim)
        .filter(|line| line.len() >= SHORTEST_SECRET)
        .collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let log = secrets.iter().fold(log.to_owned(), |log, secret| {
        log.replace(secret, "[hidden]")
    });
    let lines = log
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(LAST_LINES);
    let mut lines: Vec<_> = lines
        .map(|line| shorten(&without_assignments(line)))
        .collect();
    lines.reverse();
    lines.join(" | ")
}

/// Hides what follows `password=` and the like, and the credentials in a URL. This catches secrets
/// that we do not know, or that appear encoded.
fn without_assignments(line: &str) -> String {
    let lowercase = line.to_ascii_lowercase();
    let values = TELLTALES
        .iter()
        .flat_map(|word| lowercase.match_indices(word))
        .filter_map(|(start, word)| {
            let rest = lowercase[start..]
                .trim_start_matches(|letter: char| {
                    letter.is_ascii_alphanumeric() || "_-\"'".contains(letter)
                })
                .trim_start();
            let separators: &[char] = if word == "connection" {
                &['=']
            } else {
                &['=', ':']
            };
            Some(line.len() - rest.strip_prefix(separators)?.len())
        });
    let line = values.min().map_or(line.to_owned(), |start| {
        format!("{}[hidden]", &line[..start])
    });
    match (line.find("://"), line.rfind('@')) {
        (Some(start), Some(end)) if start < end => {
            format!("{}://[hidden]{}", &line[..start], &line[end..])
        }
        _ => line,
    }
}

fn shorten(text: &str) -> String {
    one_line(text, MAX_CAUSE_BYTES)
}

#[cfg(test)]
mod tests {
    #[test]
    fn last_words_keep_the_cause_and_no_secret() {
        for (log, expected) in [
            (
                "one\ntwo\n\nthree\nConnectionError: refused\n",
                "two | three | ConnectionError: refused",
            ),
            ("denied for hunter22", "denied for [hidden]"),
            ("+ MARIADB_PASSWORD='a b'", "+ MARIADB_PASSWORD=[hidden]"),
            (r#"{"auth_token": "x"}"#, r#"{"auth_token":[hidden]"#),
            (
                "cannot reach mysql://me:p%40ss@db/ironic",
                "cannot reach mysql://[hidden]@db/ironic",
            ),
        ] {
            assert_eq!(super::last_words(log, &["hunter22\n".into()]), expected);
        }
    }
}
