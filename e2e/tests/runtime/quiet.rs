//! At rest an operator writes nothing, so its own writes cannot keep it busy.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::proxy::Exchange;
use e2e::{Operator, Replica, consistently, eventually};
use serde_json::json;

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

/// A restart forces a pass over every object.
async fn ensure_restart_is_silent(subject: &Subject, replica: &Replica) -> Result<()> {
    wait_for_rest(subject).await?;
    let restarted = Instant::now();
    replica.restart().await?;
    replica.wait_passes(1.0).await?;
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

for_each_operator!(a_failing_object_is_not_written_again: gitreceiver GitReceiver, ironic Ironic, fleet_gitops FleetGitops);
async fn a_failing_object_is_not_written_again(subject: &Subject) -> Result<()> {
    let (Some(kind), Some(mut object)) = (subject.operator().own_kind(), subject.object("failing"))
    else {
        anyhow::bail!("the operator has no kind of its own");
    };
    let (condition, field) = match subject.operator() {
        Operator::Ironic => ("Ready", "apiCredentialsName"),
        Operator::FleetGitops => ("GitPolling", "branch"),
        _ => ("Ready", "secretRef"),
    };
    object["spec"][field] = if field == "secretRef" {
        json!({"name": "missing"})
    } else {
        json!("missing")
    };
    subject.apply(object).await?;
    let replica = subject.launch().start().await?;
    subject
        .wait_for(kind, "failing", |object| {
            e2e::Object::condition(object, condition)["status"] == "False"
        })
        .await?;
    ensure_restart_is_silent(subject, &replica).await
}
