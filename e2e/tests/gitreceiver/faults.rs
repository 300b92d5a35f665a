//! An API server that fails or hangs, and a stored receiver that does not fit the API.

use anyhow::Result;
use e2e::kinds::{CRD, GIT_RECEIVER};
use e2e::proxy::{Fault, Proxy};
use e2e::{Crds, Operator, Scenario};
use serde_json::{Value, json};

use crate::fixture::{DROPPED, add_receiver, add_shop, commit, counted, scenario, webhook_commit};
use crate::hook::Hook;

#[tokio::test]
async fn a_failing_token_read_gets_503_and_leaves_the_status_alone() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    let proxy = Proxy::start(scenario.identity()).await?;
    let operator = scenario
        .launch()
        .with_webhook()
        .kubeconfig(proxy.kubeconfig())
        .start()
        .await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    let before = scenario.get(GIT_RECEIVER, "hook").await?;

    proxy.inject(|request| request.is_for("secrets").then_some(Fault::Refuse(500)));
    operator.restart().await?;
    proxy.wait_faults(2).await?;
    assert_eq!(hook.push(&commit(1)).await?, 503);
    assert_eq!(scenario.get(GIT_RECEIVER, "hook").await?, before);

    proxy.heal();
    assert_eq!(hook.push(&commit(1)).await?, 202);
    scenario.finish().await
}

#[tokio::test]
async fn a_throttled_wake_waits_and_is_stored() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let proxy = Proxy::start(scenario.identity()).await?;
    let operator = scenario
        .launch()
        .with_webhook()
        .kubeconfig(proxy.kubeconfig())
        .start()
        .await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    proxy.inject_first(2, Fault::Throttle(1), |request| {
        request.is_for("gitrepos") && request.is_work()
    });
    assert_eq!(hook.push(&commit(1)).await?, 202);
    proxy.wait_faults(2).await?;
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
    scenario.finish().await
}

#[tokio::test]
async fn a_hanging_wake_gets_503_and_the_push_behind_it_is_still_stored() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let proxy = Proxy::start(scenario.identity()).await?;
    // Longer than the listener takes to give up on a delivery.
    let launch = scenario.launch().with_webhook().arg("--api-timeout=12s");
    let operator = launch.kubeconfig(proxy.kubeconfig()).start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    proxy.inject_first(1, Fault::Hang, |request| {
        request.is_for("gitrepos") && request.is_work()
    });
    assert_eq!(hook.push(&commit(1)).await?, 503);
    operator
        .wait_log("the API server took more than 9s")
        .await?;
    assert_eq!(counted(&operator, DROPPED, "unavailable").await?, "1");

    assert_eq!(hook.push(&commit(2)).await?, 202);
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(2));
    scenario.finish().await
}

#[tokio::test]
async fn an_undecodable_receiver_fails_alone_and_can_be_repaired() -> Result<()> {
    let operator = Operator::GitReceiver;
    let scenario = Scenario::dedicated(operator, &Crds::shipped(operator)?).await?;
    let mut crd = scenario.get(CRD, "gitreceivers.configbutler.ai").await?;
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"]["type"]["enum"] = Value::Null;
    scenario
        .patch(
            CRD,
            "gitreceivers.configbutler.ai",
            json!({"spec": crd["spec"]}),
        )
        .await?;
    e2e::eventually("the looser schema", async || {
        add_receiver(&scenario, "odd", "svn").await
    })
    .await?;
    add_receiver(&scenario, "hook", "github").await?;

    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    assert_eq!(hook.push(&commit(1)).await?, 202);
    scenario
        .wait_event(GIT_RECEIVER, "odd", "Undecodable")
        .await?;
    scenario
        .wait_reason(GIT_RECEIVER, "odd", "Ready", "Undecodable")
        .await?;

    add_receiver(&scenario, "odd", "github").await?;
    Hook::ready(&scenario, &operator, "odd").await?;
    scenario.finish().await
}
