//! The floor: how long the API server takes over an operator's writes, when nothing else is done.
//!
//! The operator works on one specimen, and the audit log keeps its writes. A bare client then
//! repeats those up to the goal for every object, without a read, a watch or a condition.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use e2e::{ApiRequest, Kind, Launch, Mark, Object, RECORDED_NAMESPACE};
use serde_json::{Value, json};

use crate::bare::Bare;
use crate::stage::{Created, Stage};

pub const SPECIMEN: &str = "specimen";

/// The writes for one object.
pub struct Recording {
    uid: String,
    writes: Vec<Write>,
}

struct Write {
    method: &'static str,
    uri: String,
    body: String,
}

impl Recording {
    /// Runs the operator on an object like `model`, whose goal is to have a child of kind `goal`.
    pub async fn make(
        stage: &Stage,
        launch: Launch<'_>,
        mut model: Value,
        goal: Kind,
    ) -> Result<Self> {
        let api = stage.create_namespace(RECORDED_NAMESPACE).await?;
        model["metadata"] = json!({"name": SPECIMEN});
        let uid = api.create(model).await?.text("/metadata/uid").to_owned();
        let count = stage.count(goal).await? + 1;
        let (audit, operator) = (stage.audit(), launch.start().await?);
        stage.wait_count(goal, count, &[&operator]).await?;
        operator.stop().await?;

        let mut requests = audit.since(Mark::START)?;
        let goal = requests
            .iter()
            .position(|request| is_recorded(request) && request.body["kind"] == goal.kind);
        requests.truncate(goal.context("the write of the goal was not recorded")? + 1);
        Self::of(&uid, requests)
    }

    /// Takes the specimen's writes from among the operator's requests.
    pub fn of(uid: &str, requests: Vec<ApiRequest>) -> Result<Self> {
        let writes = requests.into_iter().filter(is_recorded).map(Write::of);
        Ok(Self {
            uid: uid.to_owned(),
            writes: writes.collect::<Result<_>>()?,
        })
    }

    /// Seconds until every object has reached its goal, with the operator's rights and workers.
    pub fn replay(&self, stage: &Stage, objects: &[Created], workers: usize) -> Result<f64> {
        ensure!(!objects.is_empty(), "nothing to replay");
        let prepare = |client: &mut Bare, number: usize| {
            let writes = self.writes.iter();
            writes
                .map(|write| write.for_object(client, &self.uid, &objects[number]))
                .collect::<Result<Vec<_>>>()
        };
        let prepared = Bare::for_each(stage.identity(), workers, objects.len(), prepare)?;
        let start = Instant::now();
        Bare::for_each(
            stage.identity(),
            workers,
            objects.len(),
            |client, number| {
                let mut writes = prepared[number].iter();
                writes.try_for_each(|write| {
                    client.send(write.method, &write.uri, &write.body).map(drop)
                })
            },
        )?;
        Ok(start.elapsed().as_secs_f64())
    }
}

fn is_recorded(request: &ApiRequest) -> bool {
    request.is_write() && request.namespace == RECORDED_NAMESPACE && request.code < 300
}

impl Write {
    /// The specimen's write, addressed to another object.
    fn for_object(&self, client: &mut Bare, specimen_uid: &str, object: &Created) -> Result<Self> {
        let adapt = |text: &str| {
            text.replace(SPECIMEN, &object.name)
                .replace(RECORDED_NAMESPACE, &object.namespace)
                .replace(specimen_uid, &object.uid)
        };
        let (uri, mut body) = (adapt(&self.uri), adapt(&self.body));
        // An update must name the version that it replaces. That read is not timed.
        if self.method == "PUT" {
            let live: Value = serde_json::from_str(&client.send("GET", &uri, "")?)?;
            let mut update: Value = serde_json::from_str(&body)?;
            update["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            body = update.to_string();
        }
        Ok(Self {
            method: self.method,
            uri,
            body,
        })
    }

    fn of(mut request: ApiRequest) -> Result<Self> {
        let method = match request.verb.as_str() {
            "create" => "POST",
            "patch" => "PATCH",
            "update" => "PUT",
            _ => bail!("cannot repeat {request:?}"),
        };
        if let Some(metadata) = request
            .body
            .get_mut("metadata")
            .and_then(Value::as_object_mut)
        {
            metadata
                .retain(|field, _| !matches!(&**field, "resourceVersion" | "uid" | "generation"));
        }
        Ok(Self {
            method,
            uri: request.uri,
            body: request.body.to_string(),
        })
    }
}
