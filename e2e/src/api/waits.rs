//! Waiting on objects.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Api;
use crate::{Kind, Object, eventually};

impl Api {
    /// Waits until the object exists and `accept` returns true for it.
    pub async fn wait_for(
        &self,
        kind: Kind,
        name: &str,
        accept: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        self.wait_described(kind, name, "to match", accept).await
    }

    /// Waits until the object exists.
    pub async fn wait_exists(&self, kind: Kind, name: &str) -> Result<Value> {
        self.wait_described(kind, name, "to exist", |_| true).await
    }

    /// Waits until a condition has this status (`"True"`, `"False"`), for the current generation.
    pub async fn wait_condition(
        &self,
        kind: Kind,
        name: &str,
        type_: &str,
        status: &str,
    ) -> Result<Value> {
        let accept = |object: &Value| current(object, type_)["status"] == status;
        self.wait_described(kind, name, &format!("to have {type_}={status}"), accept)
            .await
    }

    /// Waits until a condition has this reason, for the current generation.
    pub async fn wait_reason(
        &self,
        kind: Kind,
        name: &str,
        type_: &str,
        reason: &str,
    ) -> Result<Value> {
        let accept = |object: &Value| current(object, type_)["reason"] == reason;
        self.wait_described(
            kind,
            name,
            &format!("to have {type_} with reason {reason}"),
            accept,
        )
        .await
    }

    /// Waits until the object does not exist.
    pub async fn wait_gone(&self, kind: Kind, name: &str) -> Result<()> {
        eventually(&format!("{} {name} to go", kind.kind), async || match self
            .find(kind, name)
            .await?
        {
            Some(object) => bail!(readable(object)),
            None => Ok(()),
        })
        .await
    }

    /// Waits for an Event with this reason about the object, and returns the newest.
    pub async fn wait_event(&self, kind: Kind, name: &str, reason: &str) -> Result<Value> {
        eventually(
            &format!("an Event {reason} about {} {name}", kind.kind),
            async || {
                let events = self.events(kind, name).await?;
                let found = events.iter().rfind(|event| event["reason"] == reason);
                found.cloned().with_context(|| {
                    let seen = events
                        .iter()
                        .map(|event| (event.text("/reason"), event.text("/note")));
                    format!("{:?}", seen.collect::<Vec<_>>())
                })
            },
        )
        .await
    }

    async fn wait_described(
        &self,
        kind: Kind,
        name: &str,
        wanted: &str,
        accept: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(&format!("{} {name} {wanted}", kind.kind), async || {
            let object = self.get(kind, name).await?;
            ensure!(accept(&object), readable(object));
            Ok(object)
        })
        .await
    }
}

/// A condition, or `null` if the object says that it describes an older generation.
fn current<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let condition = object.condition(type_);
    let observed = condition
        .get("observedGeneration")
        .or(object["status"].get("observedGeneration"));
    if observed.is_none_or(|observed| *observed == object["metadata"]["generation"]) {
        condition
    } else {
        &Value::Null
    }
}

fn readable(mut object: Value) -> String {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    format!("{object:#}")
}
