//! AWS Marketplace, when it says no, says nothing or cannot be believed.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::SECRET;
use e2e::{Object, Operator, Port, Scenario, consistently, eventually};
use serde_json::json;

use crate::marketplace::{Answer, Marketplace, Signing, token};
use crate::support::{
    AWS, NAME, annotate_namespace, namespace_uid, touch_secret, wait_data, wait_metric, wait_valid,
};

/// Waits until the newest Event is a warning with this reason that mentions `text`.
async fn wait_warning(scenario: &Scenario, reason: &str, text: &str) -> Result<()> {
    eventually(&format!("{reason}: {text}"), async || {
        let newest = scenario
            .events(SECRET, NAME)
            .await?
            .pop()
            .unwrap_or_default();
        let matches = newest["type"] == "Warning" && newest["reason"] == reason;
        ensure!(matches && newest.text("/note").contains(text), "{newest}");
        Ok(())
    })
    .await
}

/// Gives the answers in order. Each must cost one call, store nothing and explain itself.
async fn assert_permanent(cases: Vec<(Answer, &str, &str)>) -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let aws = Marketplace::start(cases[0].0.clone()).await?;
    let launch = aws.launch(&scenario)?.arg("--min-retry-delay=1ms");
    let operator = launch.start().await?;

    for (index, (answer, reason, text)) in cases.iter().enumerate() {
        if index > 0 {
            aws.answer_with(answer.clone());
            annotate_namespace(&scenario).await?;
        }
        wait_warning(&scenario, reason, text).await?;
        touch_secret(&scenario, &operator).await?;
        wait_data(&scenario, &[("vendor", AWS)]).await?;
        assert_eq!(aws.calls()?.len(), index + 1, "{answer:?}");
    }
    consistently("no further call", Duration::from_secs(1), async || {
        ensure!(aws.calls()?.len() == cases.len());
        Ok(())
    })
    .await?;
    wait_valid(&operator, false).await?;

    aws.answer_with(Answer::genuine());
    annotate_namespace(&scenario).await?;
    wait_valid(&operator, true).await?;
    for token in aws.issued() {
        scenario.plant_secret(token);
    }
    scenario.finish().await
}

#[tokio::test]
async fn permanent_errors_are_explained_and_not_retried_soon() -> Result<()> {
    let (not_entitled, refused) = ("NotEntitled", "RegistrationRefused");
    let cases = [
        ("CustomerNotEntitledException", not_entitled, "subscribe"),
        (
            "CustomerNotSubscribedException",
            not_entitled,
            "NotSubscribed",
        ),
        ("InvalidProductCodeException", refused, "--aws-product-code"),
        ("InvalidPublicKeyVersionException", refused, "key-version"),
        ("InvalidRegionException", refused, "AWS_REGION"),
        ("PlatformNotSupportedException", refused, "EKS"),
        ("DisabledApiException", refused, "a region that offers"),
        ("AccessDeniedException", refused, "IAM role"),
    ];
    let case = |(name, reason, text)| (Answer::Error(400, name), reason, text);
    assert_permanent(cases.map(case).into()).await
}

#[tokio::test]
async fn a_token_that_does_not_verify_is_never_stored() -> Result<()> {
    let cases = [
        (Signing::AlgorithmNone, json!({}), "format"),
        (Signing::HmacWithPublicKey, json!({}), "PS256"),
        (Signing::OtherKey, json!({}), "signature"),
        (Signing::Genuine, json!({"productCode": "x"}), "product"),
        (Signing::Genuine, json!({"nonce": "x"}), "UID"),
        (Signing::Genuine, json!({"publicKeyVersion": 2}), "version"),
        (Signing::Genuine, json!({"exp": 1}), "expired"),
    ];
    let case = |(signing, claims, text)| (Answer::Token(signing, claims), "TokenRejected", text);
    assert_permanent(cases.map(case).into()).await
}

#[tokio::test]
async fn a_refusal_is_retried_after_the_longest_delay() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let aws = Marketplace::start(Answer::Error(400, "CustomerNotEntitledException")).await?;
    let launch = aws.launch(&scenario)?.arg("--max-retry-delay=1s");
    let operator = launch.start().await?;
    wait_valid(&operator, false).await?;

    aws.answer_with(Answer::genuine());
    wait_valid(&operator, true).await?;
    scenario.finish().await
}

#[tokio::test]
async fn transient_errors_are_retried_with_backoff() -> Result<()> {
    let fault = "InternalServiceErrorException";
    for (answer, text) in [
        (Answer::Error(400, "ThrottlingException"), "Throttling"),
        (Answer::Error(500, fault), fault),
        (Answer::NotJson, "HTTP 502"),
    ] {
        let scenario = Scenario::new(Operator::Entitlement).await?;
        let aws = Marketplace::start(answer).await?;
        let launch = aws.launch(&scenario)?.arg("--min-retry-delay=20ms");
        let operator = launch.start().await?;
        wait_warning(&scenario, "VendorUnavailable", text).await?;
        operator.wait_reconciles(3.0).await?;
        assert!(aws.calls()?.len() >= 3);
        assert_eq!(scenario.events(SECRET, NAME).await?.len(), 1);

        aws.answer_with(Answer::genuine());
        wait_valid(&operator, true).await?;
        let registered = [("result", "Registered")];
        wait_metric(
            &operator,
            "entitlement_registrations_total",
            &registered,
            1.0,
        )
        .await?;
        scenario.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_unreachable_vendor_deletes_nothing() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let doubtful = token(Signing::Genuine, "another namespace", &json!({}))?;
    let data = [("token", doubtful.as_str()), ("vendor", AWS)];
    let stored = scenario.put_secret(NAME, &data).await?;
    let aws = Marketplace::start(Answer::genuine()).await?;
    let closed = Port::reserve()?;
    let launch = aws.launch(&scenario)?.env("AWS_ENDPOINT_URL", closed.url());
    let operator = launch.start().await?;

    wait_warning(&scenario, "VendorUnavailable", "Connection refused").await?;
    wait_valid(&operator, false).await?;
    assert_eq!(scenario.get(SECRET, NAME).await?, stored);
    scenario.finish().await
}

/// With the wrong key in the file, the stored token and every new one look forged.
#[tokio::test]
async fn a_verifier_with_the_wrong_key_deletes_nothing() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let paid_for = token(
        Signing::OtherKey,
        &namespace_uid(&scenario).await?,
        &json!({}),
    )?;
    let data = [("token", paid_for.as_str()), ("vendor", AWS)];
    let stored = scenario.put_secret(NAME, &data).await?;
    let aws = Marketplace::start(Answer::Token(Signing::OtherKey, json!({}))).await?;
    aws.launch(&scenario)?.start().await?;

    wait_warning(&scenario, "TokenRejected", "--aws-public-key-file").await?;
    assert_eq!(scenario.get(SECRET, NAME).await?, stored);
    scenario.finish().await
}
