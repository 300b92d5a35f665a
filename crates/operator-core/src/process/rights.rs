//! Asks the API server whether the operator may do what it needs to.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::Client;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::Readiness;
use crate::Key;
use crate::error::ApiError;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const REVIEWS_AT_ONCE: usize = 4;
const WHILE_LACKING: Duration = Duration::from_secs(2);
/// The least time between checks after a 403. Quotas and admission webhooks answer 403 too, and may
/// keep doing so.
const BETWEEN_REFUSALS: Duration = Duration::from_secs(30);

/// What an operator needs in one place. [`Process::require`](super::Process::require) takes it.
#[must_use]
pub struct Rights {
    place: Key,
    remedy: &'static str,
    all: Vec<Right>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Right {
    remedy: &'static str,
    place: Key,
    resource: String,
    verb: &'static str,
}

impl Rights {
    /// In one namespace, or in all if `None`.
    pub fn within(namespace: Option<&str>) -> Self {
        Self::on(&Key::new(namespace.unwrap_or_default(), ""))
    }

    /// On one object, which RBAC may grant by `resourceNames`.
    pub fn on(object: &Key) -> Self {
        let remedy = "add that to the operator's role, or correct the setting that calls for it";
        Self {
            place: object.clone(),
            remedy,
            all: Vec::new(),
        }
    }

    /// Says how to get the rights that are added from here on.
    pub fn remedy(self, remedy: &'static str) -> Self {
        Self { remedy, ..self }
    }

    /// Adds verbs on a resource, which is written as in `deployments.apps/status`.
    pub fn to(mut self, verbs: &[&'static str], resource: &str) -> Self {
        self.all.extend(verbs.iter().map(|verb| Right {
            remedy: self.remedy,
            place: self.place.clone(),
            resource: resource.trim_end_matches('.').to_owned(),
            verb,
        }));
        self
    }

    /// Adds the right to publish [Events](crate::events).
    pub fn to_publish_events(self) -> Self {
        self.to(&["create"], "events.events.k8s.io")
    }

    pub(super) fn into_vec(self) -> Vec<Right> {
        self.all
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        match (&*self.place.namespace, &*self.place.name) {
            ("", "") => f.write_str(" in all namespaces"),
            (namespace, "") => write!(f, " in {namespace}"),
            _ => write!(f, " {}", self.place),
        }
    }
}

impl Right {
    async fn is_lacking(&self, client: &Client) -> Result<bool, ApiError> {
        let (resource, subresource) = self
            .resource
            .split_once('/')
            .unwrap_or((&self.resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let Key { namespace, name } = &self.place;
        let review = json!({"spec": {"resourceAttributes": {
            "verb": self.verb, "group": group, "resource": resource, "subresource": subresource,
            "namespace": namespace, "name": name,
        }}});
        let ask = async {
            let request =
                Request::new(REVIEWS).create(&PostParams::default(), review.to_string().into());
            client
                .request::<Value>(request.map_err(kube::Error::BuildRequest)?)
                .await
        };
        match ask
            .await
            .map_err(|cause| ApiError::new("check the operator's rights", cause))
        {
            Ok(review) => Ok(review["status"]["allowed"] != true),
            // A cluster may forbid access reviews. A missing right then shows only when a request
            // is refused.
            Err(error) if error.status().is_some_and(|status| status.code == 403) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

/// Keeps the process from being Ready while it lacks a right. It asks at start, and again after the
/// API server has `refused` a request.
pub(super) async fn guard(
    client: Client,
    needed: BTreeSet<Right>,
    readiness: Readiness,
    refused: Arc<Notify>,
    mut checked: impl FnMut(),
) {
    loop {
        let mut doubtful: Vec<_> = needed.iter().cloned().collect();
        while !doubtful.is_empty() {
            match lacking(&client, &doubtful).await {
                Ok(lacking) => {
                    readiness.set_obstacle("rights", explain(&lacking));
                    doubtful = lacking;
                }
                Err(error) => tracing::warn!("{error}"),
            }
            if !doubtful.is_empty() {
                sleep(WHILE_LACKING).await;
            }
        }
        checked();
        tokio::join!(refused.notified(), sleep(BETWEEN_REFUSALS));
    }
}

async fn lacking(client: &Client, rights: &[Right]) -> Result<Vec<Right>, ApiError> {
    let questions: Vec<_> = rights
        .iter()
        .map(|right| right.is_lacking(client))
        .collect();
    let (mut answers, mut lacking) = (
        stream::iter(questions).buffered(REVIEWS_AT_ONCE),
        Vec::new(),
    );
    for right in rights {
        if answers.next().await.transpose()? == Some(true) {
            lacking.push(right.clone());
        }
    }
    Ok(lacking)
}

fn explain(lacking: &[Right]) -> Option<String> {
    let groups = lacking
        .chunk_by(|one, other| one.remedy == other.remedy)
        .map(|alike| {
            let rights: Vec<_> = alike.iter().map(ToString::to_string).collect();
            format!("it may not {}: {}", rights.join(", "), alike[0].remedy)
        });
    (!lacking.is_empty()).then(|| groups.collect::<Vec<_>>().join("; "))
}
