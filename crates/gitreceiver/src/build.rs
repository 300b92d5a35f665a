//! From a receiver and its token to its status and Events.

use jiff::Timestamp;
use operator_core::Key;
use operator_core::conditions::{self, Finding, READY, RECONCILING, STALLED};
use operator_core::error::{Failure, describe};
use operator_core::events::Event;
use operator_core::secrets::{SecretError, SecretValue};

use crate::api::{GitReceiver, GitReceiverStatus, Host};
use crate::error::Error;
use crate::path;

const PATH_CHANGED: &str =
    "the token changed and status.webhookPath with it; give the Git host the new path and token";

/// A status, and the Events that are due once it is stored.
pub struct Report {
    pub status: GitReceiverStatus,
    pub events: Vec<Event>,
}

/// What to report, if anything is known, and how the pass ends.
pub fn report(
    receiver: &GitReceiver,
    token: Result<SecretValue, SecretError>,
    is_listening: bool,
    now: Timestamp,
) -> (Option<Report>, Result<(), Error>) {
    let old_path = receiver.published_path();
    let new_path = match &token {
        Ok(token) => Some(path::derive(&Key::of(receiver), token)),
        Err(SecretError::NotFound(_) | SecretError::Malformed { .. }) => None,
        // The hook that the Git host holds may well still be right.
        Err(SecretError::Unreadable(error)) if error.reason() == "Forbidden" => {
            old_path.map(str::to_owned)
        }
        // A passing fault of the API server says nothing about this receiver.
        Err(SecretError::Unreadable(_)) => return (None, token.map(drop).map_err(Error::from)),
    };
    let doubt = token
        .as_ref()
        .ok()
        .and_then(|token| doubt(receiver.spec.host, token));
    let outcome = match token {
        Err(error) => Err(error.into()),
        Ok(_) if !is_listening => Err(Error::ListenerDisabled),
        Ok(_) => Ok(()),
    };

    let (reason, mut message) = match &outcome {
        Ok(()) => {
            let host = receiver.spec.host.name();
            (
                "Succeeded",
                format!("serving {host} deliveries at status.webhookPath"),
            )
        }
        Err(error) => (error.reason(), describe(error)),
    };
    if let Some(doubt) = doubt {
        message = format!("{message}; {doubt}");
    }

    let generation = receiver.metadata.generation;
    let mut status = receiver.status.clone().unwrap_or_default();
    let ready = conditions::find(&status.conditions, READY);
    let doubt_is_news = ready.is_none_or(|ready| ready.message != message);
    let mut set = |type_, holds| {
        let finding = Finding {
            type_,
            status: holds,
            reason,
            message: &message,
        };
        conditions::set(&mut status.conditions, finding, generation, now)
    };
    let ready_changed = set(READY, outcome.is_ok());
    set(RECONCILING, false);
    set(STALLED, outcome.is_err());

    let mut events = Vec::new();
    if ready_changed {
        events.push(match outcome {
            Ok(()) => Event::normal(reason, &message),
            Err(_) => Event::warning(reason, &message),
        });
    }
    if old_path
        .zip(new_path.as_deref())
        .is_some_and(|(old, new)| old != new)
    {
        events.push(Event::warning("WebhookPathChanged", PATH_CHANGED));
    }
    if let Some(doubt) = doubt.filter(|_| doubt_is_news) {
        events.push(Event::warning("TokenSuspect", doubt));
    }

    status.webhook_path = new_path;
    status.observed_generation = generation;
    (Some(Report { status, events }), outcome)
}

/// Why the Git host is unlikely to hold this very token. Repairing it here would move the path.
fn doubt(host: Host, token: &SecretValue) -> Option<&'static str> {
    let token = token.expose();
    if token.trim_ascii().len() != token.len() {
        Some(
            "the token starts or ends with whitespace, such as a newline, which Git hosts drop; remove it",
        )
    } else if host == Host::AzureDevops && !token.contains(&b':') {
        Some("the token has no colon, but Azure DevOps needs the form user:password")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use operator_core::error::{ApiError, Retry};
    use serde_json::json;

    use super::*;

    fn receiver(host: &str) -> GitReceiver {
        let receiver = json!({
            "metadata": {"namespace": "team", "name": "hook", "generation": 1},
            "spec": {"type": host, "secretRef": {"name": "token"}},
        });
        serde_json::from_value(receiver).unwrap()
    }

    /// Runs a pass with `token`, keeps its status, and returns its Events.
    fn pass(receiver: &mut GitReceiver, token: &str) -> Vec<Event> {
        let token = Ok(SecretValue::new(token));
        let report = report(receiver, token, true, Timestamp::now()).0.unwrap();
        receiver.status = Some(report.status);
        report.events
    }

    #[test]
    fn a_passing_fault_reports_nothing_and_backs_off() {
        let answer = serde_json::from_value(json!({"code": 500})).unwrap();
        let fault = ApiError::new("read the Secret", kube::Error::Api(answer));
        let (report, outcome) = report(
            &receiver("github"),
            Err(fault.into()),
            true,
            Timestamp::now(),
        );
        assert!(report.is_none());
        assert_eq!(outcome.unwrap_err().retry(), Retry::Backoff);
    }

    #[test]
    fn a_suspect_token_is_warned_of_once() {
        for (host, token) in [("github", "token\n"), ("azure-devops", "password")] {
            let mut receiver = receiver(host);
            let doubt = doubt(receiver.spec.host, &SecretValue::new(token)).unwrap();
            let warning = Event::warning("TokenSuspect", doubt);
            assert_eq!(pass(&mut receiver, token).last(), Some(&warning));
            assert_eq!(pass(&mut receiver, token), []);

            let moved = Event::warning("WebhookPathChanged", PATH_CHANGED);
            assert_eq!(pass(&mut receiver, "user:password"), [moved]);
        }
    }
}
