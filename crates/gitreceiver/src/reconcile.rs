//! Publishes a GitReceiver's path. It has no children, so there is nothing to apply.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use kube::api::ObjectMeta;
use operator_core::conditions::{self, Finding, READY, RECONCILING, STALLED};
use operator_core::controller::Next;
use operator_core::error::{Failure, describe};
use operator_core::events::{Event, Events};
use operator_core::reconcile::{ForResource, Lookup, ResourceReconciler};
use operator_core::secrets::{SecretError, SecretValue};
use operator_core::{Key, objects};
use serde_json::json;
use tracing::{Instrument, info_span, instrument};

use crate::NAME;
use crate::api::{GitReceiver, GitReceiverStatus, Host, PREVIOUS_PATH};
use crate::context::Context;
use crate::error::{Error, RECHECK};
use crate::receivers::Receivers;
use crate::tokens::Tokens;

const PATH_CHANGED: &str =
    "the token changed and status.webhookPath with it; give the Git host the new path and token";

/// What follows from the token, if it could be read.
#[derive(Default)]
pub struct Findings {
    path: Option<String>,
    doubt: Option<&'static str>,
}

/// A reconciler that reads and writes with `client`.
pub fn reconciler(
    client: Client,
    receivers: &Receivers,
    is_listening: bool,
) -> ForResource<Context> {
    let context = Context {
        client: client.clone(),
        receivers: receivers.cache.clone(),
        is_listening,
    };
    let events = Events::new(client.clone(), NAME);
    ForResource::new(Arc::new(context), client, events).detect_contention(receivers.writes.clone())
}

impl ResourceReconciler for Context {
    type Object = GitReceiver;
    type Status = GitReceiverStatus;
    type Findings = Findings;
    type Error = Error;

    fn conditions(status: &GitReceiverStatus) -> Vec<conditions::Finding<'_>> {
        conditions::findings(&status.conditions)
    }

    async fn get(&self, key: &Key) -> Result<Lookup<GitReceiver>, Error> {
        Ok(self.receivers.try_get(key))
    }

    async fn converge(
        &self,
        receiver: &mut Arc<GitReceiver>,
        findings: &mut Findings,
    ) -> Result<Next, Error> {
        // Never read from a cache: two replicas with different versions of the token would keep
        // changing the path back and forth.
        let tokens = Tokens::read(&self.client, receiver)
            .instrument(info_span!("read"))
            .await?;
        // Write the previous-path annotation before the status, so that the old path is served
        // without a gap.
        let known = receiver.previous_paths();
        let returning = Some(&*tokens.path)
            .filter(|path| known.contains(path) && receiver.published_path() != Some(path));
        let paths: Vec<_> = tokens
            .previous_path
            .as_deref()
            .into_iter()
            .chain(returning)
            .collect();
        if known != paths {
            let paths = (!paths.is_empty()).then(|| paths.join(","));
            findings.path = receiver.published_path().map(str::to_owned);
            let metadata = json!({"resourceVersion": receiver.metadata.resource_version, "annotations": {PREVIOUS_PATH: paths}});
            let stored = objects::merge(
                &self.client,
                &Key::of(&**receiver),
                &json!({"metadata": metadata}),
            )
            .await?;
            *receiver = Arc::new(stored);
        }
        *findings = build(receiver, tokens);
        if self.is_listening {
            Ok(Next::After(RECHECK))
        } else {
            Err(Error::ListenerDisabled)
        }
    }

    fn report(
        &self,
        meta: &ObjectMeta,
        receiver: Option<&GitReceiver>,
        findings: &Findings,
        failure: Option<&Error>,
        status: &mut GitReceiverStatus,
    ) -> Vec<Event> {
        let host = receiver.map_or("", |receiver| receiver.spec.host.name());
        report(meta.generation, host, findings, failure, status)
    }

    fn reported(&self, receiver: &GitReceiver, _: &Findings) {
        self.receivers.remember(receiver);
    }
}

#[instrument(skip_all)]
fn build(receiver: &GitReceiver, tokens: Tokens) -> Findings {
    Findings {
        path: Some(tokens.path),
        doubt: doubt(receiver.spec.host, &tokens.current),
    }
}

/// Why the token is unlikely to match the Git host's copy. It is not corrected here, because that
/// would change the path.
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

fn report(
    generation: Option<i64>,
    host: &str,
    findings: &Findings,
    failure: Option<&Error>,
    status: &mut GitReceiverStatus,
) -> Vec<Event> {
    let old_path = status.webhook_path.clone();
    status.webhook_path = match failure {
        // A passing fault of the API server says nothing about this receiver.
        Some(Error::Secret(SecretError::Unreadable(error))) if !error.is_forbidden() => {
            return Vec::new();
        }
        // Keep the path, because the Git host's webhook may still be correct.
        Some(Error::Secret(SecretError::Unreadable(_)) | Error::Undecodable(_)) => old_path.clone(),
        _ => findings.path.clone(),
    };
    status.observed_generation = generation;

    let reason = failure.map_or("Succeeded", Failure::reason);
    let mut message = match failure {
        Some(failure) => describe(failure),
        None => format!("serving {host} deliveries at status.webhookPath"),
    };
    if let Some(doubt) = findings.doubt {
        message = format!("{message}; {doubt}");
    }

    let ready = conditions::find(&status.conditions, READY);
    let doubt_is_news = ready.is_none_or(|ready| ready.message != message);
    let now = Timestamp::now();
    let mut set = |type_, holds| {
        let finding = Finding {
            type_,
            status: holds,
            reason,
            message: &message,
        };
        conditions::set(&mut status.conditions, finding, generation, now)
    };
    let ready_changed = set(READY, failure.is_none());
    set(RECONCILING, false);
    set(STALLED, failure.is_some());

    let mut events = Vec::new();
    if ready_changed {
        events.push(match failure {
            None => Event::normal(reason, &message),
            Some(_) => Event::warning(reason, &message),
        });
    }
    let paths = old_path.as_ref().zip(status.webhook_path.as_ref());
    if paths.is_some_and(|(old, new)| old != new) {
        events.push(Event::warning("WebhookPathChanged", PATH_CHANGED));
    }
    if let Some(doubt) = findings.doubt.filter(|_| doubt_is_news) {
        events.push(Event::warning("TokenSuspect", doubt));
    }
    events
}

#[cfg(test)]
mod tests {
    use operator_core::error::{ApiError, Retry};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_passing_fault_reports_nothing_and_backs_off() {
        let answer = serde_json::from_value(json!({"code": 500})).unwrap();
        let fault = ApiError::new("read the Secret", kube::Error::Api(answer));
        let fault = Error::Secret(fault.into());
        let stored = GitReceiverStatus {
            webhook_path: Some("/kept".into()),
            ..GitReceiverStatus::default()
        };
        let mut status = stored.clone();
        let events = report(Some(2), "", &Findings::default(), Some(&fault), &mut status);
        assert_eq!((status, events), (stored, Vec::new()));
        assert_eq!(fault.retry(), Retry::Backoff);
    }

    #[test]
    fn a_suspect_token_is_warned_of_once() {
        for (host, token) in [("github", "token\n"), ("azure-devops", "password")] {
            let receiver: GitReceiver = serde_json::from_value(json!({
                "metadata": {"namespace": "team", "name": "hook"},
                "spec": {"type": host, "secretRef": {"name": "token"}},
            }))
            .unwrap();
            let mut status = GitReceiverStatus::default();
            let mut events_with = |token| {
                let data = json!({"data": {"token": SecretValue::new(token).to_data()}});
                let tokens = Tokens::of(&receiver, Some(&serde_json::from_value(data).unwrap()));
                let findings = build(&receiver, tokens.unwrap());
                report(Some(1), host, &findings, None, &mut status)
            };
            let doubt = doubt(receiver.spec.host, &SecretValue::new(token)).unwrap();
            let warning = Event::warning("TokenSuspect", doubt);
            assert_eq!(events_with(token).last(), Some(&warning));
            assert_eq!(events_with(token), []);

            let moved = Event::warning("WebhookPathChanged", PATH_CHANGED);
            assert_eq!(events_with("user:password"), [moved]);
        }
    }
}
