//! AWS Marketplace, when it says yes.

use anyhow::{Result, ensure};
use e2e::kinds::SECRET;
use e2e::proxy::{Fault, Proxy};
use e2e::{Mark, Object, Operator, Scenario, eventually};
use serde_json::json;

use crate::marketplace::{Answer, Marketplace, Signing, token};
use crate::support::{
    AWS, NAME, OFFLINE, annotate_namespace, assert_no_writes, namespace_uid, offline_token,
    touch_secret, wait_data, wait_metric, wait_valid,
};

#[tokio::test]
async fn registers_once_and_stores_the_token_unchanged() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let aws = Marketplace::start(Answer::genuine()).await?;
    // At this level the SDK would print the token and the credentials, if it were let.
    let launch = aws.launch(&scenario)?.env("RUST_LOG", "trace");
    let operator = launch.start().await?;

    scenario.wait_event(SECRET, NAME, "Registered").await?;
    wait_data(&scenario, &[("token", &aws.issued()[0]), ("vendor", AWS)]).await?;
    wait_metric(
        &operator,
        "entitlement_token_valid",
        &[("vendor", AWS)],
        1.0,
    )
    .await?;

    let mark = Mark::now();
    operator.restart().await?;
    wait_valid(&operator, true).await?;
    annotate_namespace(&scenario).await?;
    operator.wait_reconciles(2.0).await?;
    assert_no_writes(&scenario, mark).await?;
    assert_eq!(aws.calls()?, [namespace_uid(&scenario).await?]);
    scenario.finish().await
}

#[tokio::test]
async fn keeps_a_token_issued_by_a_clock_that_is_ahead() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let ahead = json!({"iat": jiff::Timestamp::now().as_second() + 600});
    let aws = Marketplace::start(Answer::Token(Signing::Genuine, ahead)).await?;
    let operator = aws.launch(&scenario)?.start().await?;

    wait_valid(&operator, true).await?;
    touch_secret(&scenario, &operator).await?;
    wait_data(&scenario, &[("token", &aws.issued()[0]), ("vendor", AWS)]).await?;
    assert_eq!(aws.calls()?.len(), 1);
    scenario.finish().await
}

#[tokio::test]
async fn repairs_the_secret_without_asking_aws() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let uid = namespace_uid(&scenario).await?;
    let genuine = token(Signing::Genuine, &uid, &json!({}))?;
    let whole = [("token", genuine.as_str()), ("vendor", AWS)];
    scenario.put_secret(NAME, &whole).await?;
    let aws = Marketplace::start(Answer::NotJson).await?;
    wait_valid(&aws.launch(&scenario)?.start().await?, true).await?;

    let forged = token(Signing::HmacWithPublicKey, &uid, &json!({}))?;
    for damage in [
        json!({"data": null}),
        json!({"stringData": {"token": forged}}),
        json!({"stringData": {"vendor": OFFLINE}}),
    ] {
        scenario.patch(SECRET, NAME, damage).await?;
        wait_data(&scenario, &whole).await?;
    }
    scenario.delete(SECRET, NAME).await?;
    wait_data(&scenario, &whole).await?;
    assert!(aws.calls()?.is_empty());
    scenario.finish().await
}

#[tokio::test]
async fn moving_to_aws_never_passes_the_offline_token_off_as_its_own() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let offline = offline_token(OFFLINE, &namespace_uid(&scenario).await?);
    let before = [("token", offline.as_str()), ("vendor", OFFLINE)];
    scenario.put_secret(NAME, &before).await?;
    let aws = Marketplace::start(Answer::NotJson).await?;
    let launch = aws.launch(&scenario)?.arg("--max-retry-delay=1s");
    let operator = launch.start().await?;
    wait_data(&scenario, &[("vendor", AWS)]).await?;

    aws.answer_with(Answer::genuine());
    wait_valid(&operator, true).await?;
    wait_data(&scenario, &[("token", &aws.issued()[0]), ("vendor", AWS)]).await?;
    scenario.finish().await
}

#[tokio::test]
async fn warns_that_the_key_is_retired() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let aws = Marketplace::start(Answer::RetiredKey(1_767_225_600)).await?;
    let operator = aws.launch(&scenario)?.start().await?;

    let event = scenario.wait_event(SECRET, NAME, "KeyRetired").await?;
    assert_eq!(event["type"], "Warning");
    assert!(event.text("/note").contains("2026-01-01T00:00:00Z"));
    let retired = "entitlement_key_retired_timestamp_seconds";
    wait_metric(&operator, retired, &[], 1_767_225_600.0).await?;
    wait_valid(&operator, true).await?;
    scenario.finish().await
}

#[tokio::test]
async fn register_on_start_meters_every_replica_once_and_notices_a_cancellation() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let aws = Marketplace::start(Answer::genuine()).await?;
    let launch = || anyhow::Ok(aws.launch(&scenario)?.arg("--register-on-start"));

    wait_valid(&launch()?.start().await?, true).await?;
    let stored = scenario.get(SECRET, NAME).await?;
    let standby = launch()?.start().await?;
    eventually("the standby's call", async || {
        ensure!(aws.calls()?.len() == 2);
        Ok(())
    })
    .await?;

    aws.answer_with(Answer::Error(400, "CustomerNotEntitledException"));
    standby.restart().await?;
    scenario.wait_event(SECRET, NAME, "NotEntitled").await?;
    let refused = [("result", "NotEntitled")];
    wait_metric(&standby, "entitlement_registrations_total", &refused, 1.0).await?;
    assert_eq!(aws.calls()?.len(), 3);

    aws.answer_with(Answer::genuine());
    annotate_namespace(&scenario).await?;
    let registered = [("result", "Registered")];
    wait_metric(
        &standby,
        "entitlement_registrations_total",
        &registered,
        1.0,
    )
    .await?;
    assert_eq!(scenario.get(SECRET, NAME).await?, stored);
    scenario.finish().await
}

#[tokio::test]
async fn a_write_that_fails_or_loses_its_answer_costs_no_second_registration() -> Result<()> {
    for fault in [Fault::Refuse(500), Fault::LoseReply] {
        let scenario = Scenario::new(Operator::Entitlement).await?;
        let aws = Marketplace::start(Answer::genuine()).await?;
        let proxy = Proxy::start(scenario.identity()).await?;
        proxy.inject_first(1, fault, |r| r.method == "PUT" && r.is_for("secrets"));
        let launch = aws.launch(&scenario)?.kubeconfig(proxy.kubeconfig());
        let operator = launch.start().await?;

        proxy.wait_faults(1).await?;
        wait_valid(&operator, true).await?;
        wait_data(&scenario, &[("token", &aws.issued()[0]), ("vendor", AWS)]).await?;
        assert_eq!(aws.calls()?.len(), 1, "{fault:?}");
        scenario.finish().await?;
    }
    Ok(())
}
