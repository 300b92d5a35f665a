//! The API server asks for patience.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::proxy::{Exchange, Fault};
use e2e::web::Reply;
use e2e::{Api, Operator, eventually};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::subject::Subject;

#[tokio::test]
async fn retry_after_is_honoured_within_a_requests_deadline_and_beyond_it() -> Result<()> {
    for deadline in ["30s", "2s"] {
        Box::pin(throttle_a_write(deadline)).await?;
    }
    Ok(())
}

async fn throttle_a_write(deadline: &str) -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    subject
        .start_working(subject.launch().arg(format!("--api-timeout={deadline}")))
        .await?;
    subject
        .proxy
        .inject_first(1, Fault::Throttle(3), Exchange::is_work);
    subject.see_work_done().await?;

    let writes: Vec<_> = subject
        .proxy
        .exchanges()
        .into_iter()
        .filter(Exchange::is_work)
        .collect();
    let [.., throttled, repeated] = writes.as_slice() else {
        anyhow::bail!("{writes:?}")
    };
    ensure!(
        throttled.fault.is_some() && repeated.at - throttled.at >= Duration::from_secs(3),
        "{writes:?}"
    );
    subject.finish().await
}

#[tokio::test]
async fn retry_after_is_honoured_by_a_watch() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let lists_receivers = |request: &Exchange| request.is_list() && request.is_for("gitreceivers");
    subject
        .proxy
        .inject_first(1, Fault::Throttle(2), lists_receivers);
    subject.start_working(subject.launch()).await?;

    let mut lists = subject.proxy.exchanges();
    lists.retain(lists_receivers);
    ensure!(
        lists[1].at - lists[0].at >= Duration::from_secs(2),
        "{lists:?}"
    );
    subject.finish().await
}

#[tokio::test]
async fn the_proxy_throttles_as_priority_and_fairness_does() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let (name, version) = (subject.namespace(), "flowcontrol.apiserver.k8s.io/v1");
    let no_share = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let rule = json!({
        "subjects": [{"kind": "User", "user": {"name": subject.user()}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}],
    });
    for (kind, spec) in [
        (
            "PriorityLevelConfiguration",
            json!({"type": "Limited", "limited": no_share}),
        ),
        (
            "FlowSchema",
            json!({"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 500, "rules": [rule]}),
        ),
    ] {
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        subject.create(object).await?;
    }

    let path = subject.path(e2e::kinds::GIT_RECEIVER).await?;
    let list = async |api: &Api| {
        api.send("GET", &path, "application/json", &Value::Null)
            .await
    };
    let direct = Api::new(subject.identity().clone())?;
    let real = eventually("a request of a burst to be throttled", async || {
        let replies = try_join_all((0..32).map(|_| list(&direct))).await?;
        replies
            .into_iter()
            .find(|reply| reply.status == 429)
            .context("none was")
    })
    .await?;
    let seconds = real
        .header("retry-after")
        .context("no Retry-After")?
        .parse()?;
    subject
        .proxy
        .inject(move |_| Some(Fault::Throttle(seconds)));
    let ours = list(&Api::new(subject.proxy.kubeconfig())?).await?;
    let form = |reply: &Reply| {
        let headers =
            ["content-type", "retry-after"].map(|name| reply.header(name).map(str::to_owned));
        (reply.status, headers, reply.text())
    };
    assert_eq!(form(&ours), form(&real));
    subject.finish().await
}
