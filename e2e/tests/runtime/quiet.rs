//! At rest an operator writes nothing, so its own writes cannot keep it busy.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::proxy::Exchange;
use e2e::{Object, Objects, Operator, Replica, consistently, eventually};
use futures::future::try_join_all;
use serde_json::Value;

use crate::for_each_operator;
use crate::subject::Subject;

/// Longer than the one-second precision of a condition's time.
const CALM: Duration = Duration::from_secs(2);

fn writes_since(subject: &Subject, since: Instant) -> Vec<Exchange> {
    let mut requests = subject.proxy.exchanges();
    requests.retain(|request| request.at >= since && request.is_work());
    requests
}

/// Waits until the operator has asked for nothing for a while, but for its Lease and absent kinds.
pub async fn wait_for_rest(subject: &Subject) -> Result<()> {
    eventually("the requests to stop", async || {
        let last = subject
            .proxy
            .exchanges()
            .into_iter()
            .rfind(|request| !request.is_for("leases") && !request.is_list());
        ensure!(
            last.as_ref().is_none_or(|last| last.at.elapsed() > CALM),
            "{last:?}"
        );
        Ok(())
    })
    .await
}

/// A restart forces a reconcile of every object.
async fn ensure_restart_is_silent(subject: &Subject, replica: &Replica) -> Result<()> {
    wait_for_rest(subject).await?;
    let restarted = Instant::now();
    replica.restart().await?;
    replica.wait_reconciles(1.0).await?;
    consistently("no write", CALM, async || {
        let writes = writes_since(subject, restarted);
        ensure!(writes.is_empty(), "{writes:#?}");
        Ok(())
    })
    .await
}

for_each_operator!(a_settled_object_is_not_written_again);
async fn a_settled_object_is_not_written_again(subject: &Subject) -> Result<()> {
    let replica = subject.start_working(subject.launch()).await?;
    ensure_restart_is_silent(subject, &replica).await
}

#[tokio::test]
async fn a_failing_object_is_not_written_again() -> Result<()> {
    let check = async |operator: Operator, objects: &Objects| {
        let subject = Subject::new(operator).await?;
        let mut object = subject.object("failing").context("no kind")?;
        json_patch::merge(&mut object["spec"], &(objects.failing)());
        subject.apply(object).await?;
        let replica = subject.launch().start().await?;
        let has_failed = |object: &Value| object.condition("Ready")["status"] == "False";
        subject
            .wait_for(objects.kind, "failing", has_failed)
            .await?;
        ensure_restart_is_silent(&subject, &replica).await?;
        subject.finish().await
    };
    let checks = Operator::ALL.iter().filter_map(|&operator| {
        let check = check(operator, operator.work().objects()?);
        Some(async move { check.await.context(operator) })
    });
    try_join_all(checks).await.map(drop)
}
