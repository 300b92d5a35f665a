//! A Secret, or a token in it, that is someone else's.

use anyhow::Result;
use e2e::kinds::{CONFIG_MAP, SECRET};
use e2e::{Object, Operator, Scenario};
use serde_json::json;

use crate::marketplace::{Answer, Marketplace, Signing, token};
use crate::support::{
    AWS, NAME, OFFLINE, namespace_uid, offline_token, touch_secret, wait_data, wait_valid,
};

#[tokio::test]
async fn another_vendors_token_is_left_alone_until_a_vendor_is_chosen() -> Result<()> {
    for (vendor, choice) in [
        (AWS, "--marketplace-type=controlplane"),
        ("", "--vendor=controlplane"),
        (OFFLINE, "--marketplace-type=controlplane"),
    ] {
        let scenario = Scenario::new(Operator::Entitlement).await?;
        let uid = namespace_uid(&scenario).await?;
        let paid = token(Signing::Genuine, &uid, &json!({}))?;
        let data = [("token", paid.as_str()), ("vendor", vendor)];
        let stored = scenario.put_secret(NAME, &data).await?;

        let launch = scenario.launch().env("MARKETPLACE_TYPE", "");
        let operator = launch.start().await?;
        let event = scenario.wait_event(SECRET, NAME, "OtherVendor").await?;
        assert!(event.text("/note").contains("set MARKETPLACE_TYPE"));
        wait_valid(&operator, false).await?;
        operator.stop().await?;
        assert_eq!(scenario.get(SECRET, NAME).await?, stored);

        scenario.launch().arg(choice).start().await?;
        let offline = offline_token(OFFLINE, &uid);
        wait_data(&scenario, &[("token", &offline), ("vendor", OFFLINE)]).await?;
        scenario.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_token_that_another_vendor_stores_later_is_not_repaired_away() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let operator = scenario.start().await?;
    wait_valid(&operator, true).await?;

    let theirs = [("token", "paid-for-token"), ("vendor", "acme")];
    scenario.put_secret(NAME, &theirs).await?;
    scenario.wait_event(SECRET, NAME, "OtherVendor").await?;
    touch_secret(&scenario, &operator).await?;
    wait_data(&scenario, &theirs).await?;

    scenario.delete(SECRET, NAME).await?;
    wait_valid(&operator, true).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_secret_with_another_controller_is_not_written_and_costs_no_registration() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let owner = scenario.wait_exists(CONFIG_MAP, "kube-root-ca.crt").await?;
    let theirs = json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": {"vendor": AWS},
        "metadata": {"name": NAME, "ownerReferences": [{
            "apiVersion": "v1", "kind": "ConfigMap", "name": owner.name(),
            "uid": owner["metadata"]["uid"], "controller": true,
        }]},
    });
    let theirs = scenario.create(theirs).await?;
    let aws = Marketplace::start(Answer::genuine()).await?;
    let operator = aws.launch(&scenario)?.start().await?;

    let event = scenario.wait_event(SECRET, NAME, "NotOwned").await?;
    assert!(event.text("/note").contains("ConfigMap kube-root-ca.crt"));
    assert_eq!(scenario.get(SECRET, NAME).await?, theirs);
    assert!(aws.calls()?.is_empty());

    let released = json!({"metadata": {"ownerReferences": null}});
    scenario.patch(SECRET, NAME, released).await?;
    wait_valid(&operator, true).await?;
    scenario.finish().await
}
