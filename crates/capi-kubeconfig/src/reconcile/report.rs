//! Shows how a reconcile ended in Events, metrics and, on OpenShift, the ClusterOperator.

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::Resource;
use operator_core::Key;
use operator_core::error::{ApiError, Failure, describe};
use operator_core::events::{Event, Events};

use crate::api::{self, Infrastructure, InfrastructureSpec};
use crate::cluster::{Cluster, INFRASTRUCTURE};
use crate::cluster_operator::Health;
use crate::context::Context;
use crate::error::Error;
use crate::renewal::Cause;

/// The action under which Events are deduplicated, so that a lasting state is announced once.
const RECONCILING: &str = "Reconciling";

/// What a reconcile found and did, also when it then failed.
#[derive(Default)]
pub struct Findings {
    pub cluster: Option<Cluster>,
    pub outcome: Outcome,
    /// An Event for something that this reconcile did, such as publishing a token.
    pub news: Option<Event>,
    /// A state that deserves attention, though the reconcile succeeded.
    pub caveat: Option<Event>,
}

/// How far a reconcile that did not fail got.
#[derive(Default)]
pub enum Outcome {
    #[default]
    NoPlatform,
    /// Waiting for a token. It holds the message to show.
    Waiting(String),
    Published(Key),
}

pub async fn report(
    context: &Context,
    findings: Findings,
    failure: Option<&Error>,
) -> Result<(), ApiError> {
    let (events, health) = (&context.events, health(findings.outcome, failure));
    let is_synced = matches!(health, Health::Healthy { .. });
    context.metrics.set_synced(is_synced);

    let subject = subject(
        events,
        &context.destination.namespace,
        findings.cluster.as_ref(),
    );
    if let Some(news) = findings.news {
        events.publish(&subject, news).await;
    }
    let state = failure.map(Event::failure).or(findings.caveat);
    announce(events, &subject, state).await;

    if let Some(cluster_operator) = &context.cluster_operator {
        let platform = findings.cluster.map(|c| c.platform).unwrap_or_default();
        let health = cluster_operator.temper(health);
        let operator = cluster_operator.report(&health, &platform).await?;
        let lasting = failure.filter(|_| matches!(health, Health::Degraded { .. }));
        let state = lasting.map(|failure| Event::warning("Status degraded", describe(failure)));
        announce(events, &operator, state).await;
    }
    Ok(())
}

async fn announce(events: &Events, subject: &ObjectReference, state: Option<Event>) {
    match state.map(|event| event.action(RECONCILING)) {
        Some(event) => events.publish_once(subject, event).await,
        None => events.reset(subject, RECONCILING),
    }
}

/// The object that Events refer to: the kubeconfig's Secret, or the `Infrastructure` while the
/// cluster's name is unknown.
fn subject(events: &Events, namespace: &str, cluster: Option<&Cluster>) -> ObjectReference {
    let infrastructure = Infrastructure::new(INFRASTRUCTURE, InfrastructureSpec {}).object_ref(&());
    let Some(cluster) = cluster else {
        return infrastructure;
    };
    events.reset(&infrastructure, RECONCILING);
    let key = api::secret_key(namespace, &cluster.name);
    ObjectReference {
        namespace: Some(key.namespace),
        name: Some(key.name),
        ..Secret::default().object_ref(&())
    }
}

fn health(outcome: Outcome, failure: Option<&Error>) -> Health {
    match (failure, outcome) {
        (Some(failure), _) => Health::Degraded {
            reason: failure.reason(),
            message: describe(failure),
        },
        (None, Outcome::Published(secret)) => Health::Healthy {
            reason: "Published",
            message: format!("Secret {secret} holds the kubeconfig"),
        },
        (None, Outcome::NoPlatform) => Health::Healthy {
            reason: "NoPlatform",
            message: "Infrastructure cluster has no platformStatus, so no kubeconfig is needed"
                .into(),
        },
        (None, Outcome::Waiting(message)) => Health::Progressing {
            reason: Health::WAITING_FOR_TOKEN,
            message,
        },
    }
}

pub fn published(cause: Option<Cause>) -> Event {
    let note = match cause {
        Some(cause) => format!("Published a new token, because {}", cause.describe()),
        None => "Published the kubeconfig".into(),
    };
    Event::normal("Published", note).action("Publishing")
}

pub fn rotated(token_secret: &Key) -> Event {
    let note =
        format!("Rotated Secret {token_secret}; the kubeconfig works again once it is filled");
    Event::normal("TokenRotated", note).action("Rotating")
}

pub fn never_rotated(token_secret: &Key, why: &str) -> Event {
    let note = format!("Secret {token_secret} is never rotated, because {why}");
    Event::warning("RotationSkipped", note)
}
