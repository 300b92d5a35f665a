//! The path, the conditions, and the Events and series that follow them.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{GIT_RECEIVER, SECRET};
use e2e::{ApiError, Mark, Object, Scenario, consistently, eventually};
use serde_json::{Value, json};

use crate::fixture::{
    CONDITION, DELIVERIES, TOKEN, add_receiver, commit, receiver, restore, revoke, scenario,
    wait_events,
};
use crate::hook::Hook;

/// Waits for Ready's reason, checks the whole status against it, and returns the path.
async fn wait_state(scenario: &Scenario, reason: &str) -> Result<Option<String>> {
    let receiver = scenario
        .wait_reason(GIT_RECEIVER, "hook", "Ready", reason)
        .await?;
    let generation = &receiver["metadata"]["generation"];
    let (ready, stalled) = match reason {
        "Succeeded" => ("True", "False"),
        _ => ("False", "True"),
    };
    for (type_, status) in [
        ("Ready", ready),
        ("Reconciling", "False"),
        ("Stalled", stalled),
    ] {
        let condition = receiver.condition(type_);
        assert_eq!(
            (condition.text("/status"), condition.text("/reason")),
            (status, reason)
        );
        assert_eq!(&condition["observedGeneration"], generation);
    }
    assert_eq!(&receiver["status"]["observedGeneration"], generation);
    assert_eq!(receiver["metadata"]["finalizers"], Value::Null);
    Ok(receiver["status"]["webhookPath"]
        .as_str()
        .map(str::to_owned))
}

/// A new generation brings a reconcile, so that the test need not wait for the timer.
async fn refer_to(scenario: &Scenario, secret: &str) -> Result<()> {
    let patch = json!({"spec": {"secretRef": {"name": secret}}});
    scenario.patch(GIT_RECEIVER, "hook", patch).await.map(drop)
}

#[tokio::test]
async fn the_status_follows_the_secret_with_one_event_for_each_change() -> Result<()> {
    let scenario = scenario().await?;
    scenario.put_secret("keyless", &[("other", TOKEN)]).await?;
    scenario.put_secret("empty", &[("token", "")]).await?;
    scenario.put_secret("good", &[("token", TOKEN)]).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let path = Hook::derived(&scenario, &operator, "hook", TOKEN).path;

    scenario.apply(receiver("hook", "github")).await?;
    assert_eq!(wait_state(&scenario, "SecretNotFound").await?, None);
    for (secret, reason, path) in [
        ("keyless", "SecretMalformed", None),
        ("empty", "SecretMalformed", None),
        ("good", "Succeeded", Some(path)),
        ("../good", "SecretNotFound", None),
    ] {
        refer_to(&scenario, secret).await?;
        assert_eq!(wait_state(&scenario, reason).await?, path, "{secret}");
    }
    let events = [
        "Warning SecretNotFound",
        "Warning SecretMalformed",
        "Normal Succeeded",
        "Warning SecretNotFound",
    ];
    wait_events(&scenario, "hook", &events).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_secret_that_comes_later_is_found_without_being_watched() -> Result<()> {
    let scenario = scenario().await?;
    scenario.launch().with_webhook().start().await?;
    scenario.apply(receiver("hook", "github")).await?;
    wait_state(&scenario, "SecretNotFound").await?;

    scenario.put_secret("hook", &[("token", TOKEN)]).await?;
    wait_state(&scenario, "Succeeded").await?;
    let requests = scenario.requests_since(Mark::START)?;
    assert!(
        requests
            .iter()
            .all(|request| request.resource != "secrets" || request.verb == "get")
    );
    scenario.finish().await
}

#[tokio::test]
async fn the_path_is_published_though_the_listener_is_off() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "gitlab").await?;
    let operator = scenario.start().await?;
    let path = Hook::derived(&scenario, &operator, "hook", TOKEN).path;
    assert_eq!(wait_state(&scenario, "ListenerDisabled").await?, Some(path));
    wait_events(&scenario, "hook", &["Warning ListenerDisabled"]).await?;

    scenario.delete(SECRET, "hook").await?;
    operator.restart().await?;
    assert_eq!(wait_state(&scenario, "SecretNotFound").await?, None);
    scenario.finish().await
}

#[tokio::test]
async fn a_forbidden_secret_is_reported_and_keeps_the_path() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    let rules = revoke(&scenario, "secrets").await?;
    hook.push_until(&commit(1), 503).await?;
    operator.restart().await?;
    assert_eq!(
        wait_state(&scenario, "SecretUnreadable").await?.as_ref(),
        Some(&hook.path)
    );

    restore(&scenario, rules).await?;
    assert_eq!(
        wait_state(&scenario, "Succeeded").await?.as_ref(),
        Some(&hook.path)
    );
    assert_eq!(hook.push(&commit(1)).await?, 202);
    scenario.finish().await
}

#[tokio::test]
async fn a_restart_rewrites_nothing() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    scenario.apply(receiver("broken", "github")).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    wait_events(&scenario, "hook", &["Normal Succeeded"]).await?;
    wait_events(&scenario, "broken", &["Warning SecretNotFound"]).await?;

    let mark = Mark::now();
    operator.restart().await?;
    eventually("both to be looked at again", async || {
        let requests = scenario.requests_since(mark)?;
        ensure!(
            requests
                .iter()
                .filter(|request| request.resource == "secrets")
                .count()
                >= 2
        );
        Ok(())
    })
    .await?;
    consistently("no write", Duration::from_secs(1), async || {
        let writes = scenario.writes_since(mark)?;
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_receivers_series_and_path_go_with_it() -> Result<()> {
    let scenario = scenario().await?;
    scenario.put_secret("good", &[("token", TOKEN)]).await?;
    scenario.apply(receiver("hook", "github")).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    wait_state(&scenario, "SecretNotFound").await?;
    refer_to(&scenario, "good").await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    assert_eq!(hook.push(&commit(1)).await?, 202);

    let metrics = operator.metrics().await?;
    let namespace = scenario.namespace();
    let own = [
        ("kind", "GitReceiver"),
        ("resource_namespace", namespace),
        ("reason", "Succeeded"),
    ];
    assert_eq!(metrics.samples(CONDITION, &[]).len(), 9);
    assert_eq!(metrics.value(CONDITION, &own), Some(3.0));
    let delivered = [
        ("receiver_namespace", namespace),
        ("receiver_name", "hook"),
        ("type", "github"),
    ];
    assert_eq!(metrics.value(DELIVERIES, &delivered), Some(1.0));

    scenario.delete(GIT_RECEIVER, "hook").await?;
    hook.push_until(&commit(1), 404).await?;
    eventually("the series to go", async || {
        let metrics = operator.metrics().await?.to_string();
        ensure!(!metrics.contains(namespace), "{metrics}");
        Ok(())
    })
    .await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_writer_that_keeps_undoing_the_status_is_named_and_left_alone() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    let undo = async || {
        scenario
            .patch_status(GIT_RECEIVER, "hook", json!({"webhookPath": "/other"}))
            .await
    };
    let is_repaired = |receiver: &Value| receiver["status"]["webhookPath"] == hook.path;

    undo().await?;
    scenario.wait_for(GIT_RECEIVER, "hook", is_repaired).await?;
    eventually("a backoff", async || {
        undo().await?;
        ensure!(operator.logs().contains("retry=Wait"), "it still repairs");
        Ok(())
    })
    .await?;
    assert!(!is_repaired(&scenario.get(GIT_RECEIVER, "hook").await?));

    wait_events(
        &scenario,
        "hook",
        &["Normal Succeeded", "Warning Contested"],
    )
    .await?;
    let event = scenario
        .wait_event(GIT_RECEIVER, "hook", "Contested")
        .await?;
    assert!(event.text("/note").contains("changed by e2e"), "{event}");
    scenario.finish().await
}

#[tokio::test]
async fn the_api_server_refuses_an_unknown_type_and_an_empty_secret_name() -> Result<()> {
    let scenario = scenario().await?;
    let mut nameless = receiver("hook", "github");
    nameless["spec"]["secretRef"]["name"] = "".into();
    for (object, field) in [
        (receiver("hook", "svn"), "spec.type"),
        (nameless, "spec.secretRef"),
    ] {
        let refusal: ApiError = scenario.apply(object).await.unwrap_err().downcast()?;
        assert!(
            refusal.code == 422 && refusal.message.contains(field),
            "{refusal}"
        );
    }
    scenario.finish().await
}
