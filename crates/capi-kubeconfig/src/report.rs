//! Shows how a pass ended in Events, metrics and, on OpenShift, the ClusterOperator.

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::Resource;
use operator_core::Key;
use operator_core::error::{ApiError, Failure, describe};
use operator_core::events::{Event, Events};
use tracing::instrument;

use crate::api::{Infrastructure, InfrastructureSpec};
use crate::cluster::{Cluster, INFRASTRUCTURE};
use crate::cluster_operator::{Health, StatusReporter};
use crate::error::Error;
use crate::metrics::Metrics;
use crate::output;
use crate::reconcile::Outcome;
use crate::token_request::Cause;

/// Events of one action replace each other, so that a lasting state is announced once.
const RECONCILING: &str = "Reconciling";

/// What a pass found and did, also when it then failed.
#[derive(Default)]
pub struct Findings {
    pub cluster: Option<Cluster>,
    /// Something that happened.
    pub news: Option<Event>,
    /// A state that deserves attention, though the pass succeeded.
    pub caveat: Option<Event>,
}

pub struct Reporter {
    pub namespace: String,
    pub events: Events,
    pub metrics: Metrics,
    pub cluster_operator: Option<StatusReporter>,
}

impl Reporter {
    #[instrument(skip_all)]
    pub async fn report(
        &self,
        findings: Findings,
        result: &Result<Outcome, Error>,
    ) -> Result<(), ApiError> {
        let failure = result.as_ref().err();
        if failure.is_some_and(|failure| failure.reason() == ApiError::CONFLICT) {
            return Ok(());
        }
        let health = health(result);
        self.metrics
            .set_synced(matches!(health, Health::Healthy { .. }));

        let subject = self.subject(findings.cluster.as_ref());
        if let Some(news) = findings.news {
            self.events.publish(&subject, news).await;
        }
        let state = failure.map(Event::failure).or(findings.caveat);
        self.announce(&subject, state).await;

        if let Some(cluster_operator) = &self.cluster_operator {
            let platform = findings.cluster.map(|c| c.platform).unwrap_or_default();
            let operator = cluster_operator.report(&health, &platform).await?;
            let state = failure.map(|failure| Event::warning("Status degraded", describe(failure)));
            self.announce(&operator, state).await;
        }
        Ok(())
    }

    async fn announce(&self, subject: &ObjectReference, state: Option<Event>) {
        match state {
            Some(event) => {
                let event = event.action(RECONCILING);
                self.events.publish_once(subject, event).await;
            }
            None => self.events.reset(subject, RECONCILING),
        }
    }

    /// The kubeconfig's Secret, or the object that should have named it.
    fn subject(&self, cluster: Option<&Cluster>) -> ObjectReference {
        let infrastructure = Infrastructure::new(INFRASTRUCTURE, InfrastructureSpec {});
        let Some(cluster) = cluster else {
            return infrastructure.object_ref(&());
        };
        self.events
            .reset(&infrastructure.object_ref(&()), RECONCILING);
        let key = output::key(&self.namespace, &cluster.name);
        ObjectReference {
            namespace: Some(key.namespace),
            name: Some(key.name),
            ..Secret::default().object_ref(&())
        }
    }
}

fn health(result: &Result<Outcome, Error>) -> Health {
    match result {
        Ok(Outcome::Published { secret, .. }) => Health::Healthy {
            reason: "Published",
            message: format!("Secret {secret} holds the kubeconfig"),
        },
        Ok(Outcome::NoPlatform) => Health::Healthy {
            reason: "NoPlatform",
            message: "Infrastructure cluster has no platformStatus, so no kubeconfig is needed"
                .into(),
        },
        Ok(Outcome::Waiting(wait)) => Health::Progressing {
            reason: Health::WAITING_FOR_TOKEN,
            message: wait.message.clone(),
        },
        Err(failure) => Health::Degraded {
            reason: failure.reason(),
            message: describe(failure),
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

pub fn never_rotated(token_secret: &Key) -> Event {
    let note = format!(
        "Secret {token_secret} is not a service-account token Secret, so nothing would refill it \
         and it is never rotated"
    );
    Event::warning("RotationSkipped", note)
}
