//! What must be true at the end of every test.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Scenario;
use crate::{Mark, Object, kinds};

/// What a test has told the checks.
#[derive(Clone, Default)]
pub(super) struct Expected {
    forbidden: BTreeSet<String>,
    secret: BTreeSet<String>,
}

impl Scenario {
    /// Declares a secret that is in no Secret, such as a URL's password or a webhook's path.
    ///
    /// The values of Secrets need no declaring, if they have at least 8 characters.
    pub fn plant_secret(&self, value: impl Into<String>) {
        self.expected.lock().secret.insert(value.into());
    }

    /// Tolerates 403 on a resource (a plural, such as `secrets`), in a test about refusals.
    pub fn allow_forbidden(&self, resource: &str) {
        self.expected.lock().forbidden.insert(resource.to_owned());
    }

    /// Stops the operator and checks that:
    ///
    /// - it was still running, never panicked, and exits with 0 on SIGTERM;
    /// - the API server never answered it with 403;
    /// - each status that it wrote on its own kind has Ready, is not both Stalled and Reconciling,
    ///   and observes no future generation;
    /// - no secret is in its logs, in an Event or in those conditions.
    ///
    /// `cargo xtask test` fails if a test never calls this.
    pub async fn finish(mut self) -> Result<()> {
        self.ledger.close()?;
        Box::pin(self.check()).await?;
        self.passed = true;
        Ok(())
    }

    async fn check(&self) -> Result<()> {
        let expected = self.expected.lock().clone();
        let replicas = self.replicas.lock().clone();
        let mut published = Vec::new();
        for replica in replicas.iter().filter(|replica| !replica.is_peer()) {
            replica.stop_unless_ended().await?;
            let logs = replica.logs();
            ensure!(!logs.contains("panicked at"), "the operator panicked");
            published.push(("the log".to_owned(), logs));
        }

        let mut forbidden = self.requests_since(Mark::START)?;
        forbidden.retain(|request| {
            request.code == 403 && !expected.forbidden.contains(&request.resource)
        });
        ensure!(
            forbidden.is_empty(),
            "the operator was forbidden: {forbidden:#?}"
        );

        for object in self.objects_reported_on().await? {
            let name = format!("{} {}", object.text("/kind"), object.name());
            if let Some(violation) = status_violation(&object) {
                anyhow::bail!("{name} {violation}: {:#}", object["status"]);
            }
            published.push((
                format!("the conditions of {name}"),
                object["status"]["conditions"].to_string(),
            ));
        }
        for namespace in self.namespaces_touched()? {
            let api = self.in_namespace(&namespace);
            // Listing the Secrets records the values that the operator generated. Skip namespaces
            // that this test does not own: those of other tests, and `default`, which gets the
            // Events about cluster-scoped objects.
            if self.in_place || namespace.starts_with(self.namespace()) {
                api.list(kinds::SECRET).await?;
            }
            for event in api.list(kinds::EVENT).await? {
                published.push((
                    format!("the Event {}", event.text("/reason")),
                    event.text("/note").to_owned(),
                ));
            }
        }

        let mut secrets = self.secrets_seen();
        secrets.extend(expected.secret);
        secrets.insert(self.identity.token.clone());
        for secret in &secrets {
            let encoded = BASE64_STANDARD.encode(secret);
            for (place, text) in &published {
                let leaked = text.contains(secret) || text.contains(encoded.trim_end_matches('='));
                ensure!(!leaked, "the secret {secret:?} is in {place}");
            }
        }
        Ok(())
    }

    /// The objects of the operator's own kind whose status it has written, if they still exist.
    async fn objects_reported_on(&self) -> Result<Vec<Value>> {
        let Some(kind) = self.operator.own_kind() else {
            return Ok(Vec::new());
        };
        let mut writes = self.writes_since(Mark::START)?;
        writes.retain(|write| {
            write.subresource == "status"
                && write.code == 200
                && write.uri.contains(kind.api_version)
        });
        let namespaces: BTreeSet<_> = writes.iter().map(|write| &write.namespace).collect();
        let mut objects = Vec::new();
        for namespace in namespaces {
            let listed = self.in_namespace(namespace).list(kind).await?;
            objects.extend(listed.into_iter().filter(|object| {
                is_reported(&object["status"])
                    && writes
                        .iter()
                        .any(|w| w.namespace == *namespace && w.name == object.name())
            }));
        }
        Ok(objects)
    }
}

/// An object that was recreated under the same name has no status yet, and a webhook can write its
/// two fields before the first reconcile reports.
fn is_reported(status: &Value) -> bool {
    let mut fields = status.as_object().into_iter().flatten();
    fields.any(|(field, _)| !matches!(field.as_str(), "webhookCommit" | "lastWebhookTime"))
}

fn status_violation(object: &Value) -> Option<&'static str> {
    let is_true = |type_| object.condition(type_)["status"] == "True";
    let generation = object["metadata"]["generation"].as_i64();
    let mut observers = object
        .items("/status/conditions")
        .iter()
        .chain([&object["status"]]);
    if object.condition("Ready").is_null() {
        Some("has a status without Ready")
    } else if is_true("Stalled") && is_true("Reconciling") {
        Some("is both Stalled and Reconciling")
    } else if observers.any(|observer| observer["observedGeneration"].as_i64() > generation) {
        Some("has observed a future generation")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_status_invariant_is_enforced() {
        let holds = |type_| json!({"type": type_, "status": "True", "observedGeneration": 2});
        let ahead = json!({"type": "Ready", "status": "True", "observedGeneration": 3});
        let future = Some("has observed a future generation");
        let cases = [
            (
                json!({"conditions": [holds("Ready"), holds("Stalled")], "observedGeneration": 1}),
                None,
            ),
            (
                json!({"conditions": [holds("Stalled")]}),
                Some("has a status without Ready"),
            ),
            (
                json!({"conditions": [holds("Ready"), holds("Stalled"), holds("Reconciling")]}),
                Some("is both Stalled and Reconciling"),
            ),
            (json!({"conditions": [ahead]}), future),
            (
                json!({"conditions": [holds("Ready")], "observedGeneration": 3}),
                future,
            ),
        ];
        for (status, violation) in cases {
            let object = json!({"metadata": {"generation": 2}, "status": status});
            assert_eq!(status_violation(&object), violation, "{status}");
        }
    }
}
