//! Bad settings, and replicas that start together.

use anyhow::{Result, ensure};
use e2e::kinds::{LEASE, SECRET};
use e2e::proxy::{Fault, Proxy};
use e2e::{Launch, Object, Operator, Scenario};

use crate::marketplace::{Answer, Marketplace, public_pem};
use crate::support::{AWS, NAME, OFFLINE, wait_data, wait_valid};

async fn assert_refused(launch: Launch<'_>, cause: &str) -> Result<()> {
    let operator = launch.spawn().await?;
    let (status, logs) = (operator.exited().await?, operator.logs());
    ensure!(status.code() == Some(1), "{status}: {logs}");
    ensure!(logs.contains(cause), "expected {cause:?} in: {logs}");
    Ok(())
}

#[tokio::test]
async fn a_bad_setting_names_itself_and_leaves_the_secret_alone() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let data = [("token", "paid-for-token"), ("vendor", AWS)];
    let stored = scenario.put_secret(NAME, &data).await?;

    for (flag, cause) in [
        ("--recheck-interval=30", "--recheck-interval"),
        ("--min-retry-delay=1h", "longer than --max-retry-delay"),
        ("--manager-name=Flux_Operator", "--manager-name"),
        ("--aws-public-key-version=0", "--aws-public-key-version"),
        ("--aws-product-code=x", "need MARKETPLACE_TYPE=aws"),
        ("--namespace=absent", "namespace absent does not exist"),
    ] {
        assert_refused(scenario.launch().arg(flag), cause).await?;
    }

    let aws = Marketplace::start(Answer::genuine()).await?;
    for marketplace in ["ControlPlane", AWS] {
        let launch = aws.launch(&scenario)?.env("MARKETPLACE_TYPE", marketplace);
        assert_refused(launch, "MARKETPLACE_TYPE must be").await?;
    }
    let half = scenario.scratch().write("half", &public_pem()?[..300])?;
    let absent = scenario.scratch().unique("absent");
    for (file, cause) in [(absent, "it cannot be read"), (half, "it has no block")] {
        let file = file.display();
        let flag = format!("--aws-public-key-file={file}");
        let cause = format!("--aws-public-key-file {file}: {cause}");
        assert_refused(aws.launch(&scenario)?.arg(flag), &cause).await?;
    }

    assert_eq!(scenario.get(SECRET, NAME).await?, stored);
    assert!(aws.calls()?.is_empty());
    scenario.finish().await
}

#[tokio::test]
async fn the_loser_of_the_race_to_create_the_secret_carries_on() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    wait_valid(&scenario.start().await?, true).await?;
    let stored = scenario.get(SECRET, NAME).await?;

    // The second replica is told what it would have seen just before the first one's write.
    let proxy = Proxy::start(scenario.identity()).await?;
    proxy.inject_first(1, Fault::Refuse(404), |request| request.is_for("secrets"));
    let launch = scenario.launch().kubeconfig(proxy.kubeconfig());
    launch.start().await?;

    assert!(proxy.exchanges().iter().any(|e| e.answer == Some(409)));
    assert_eq!(scenario.get(SECRET, NAME).await?, stored);
    let leases = scenario.list(LEASE).await?;
    let names: Vec<_> = leases.iter().map(Object::name).collect();
    assert_eq!(names, ["entitlement-operator"]);
    scenario.finish().await
}

#[tokio::test]
async fn a_standby_creates_the_secret_but_leaves_the_token_to_the_leader() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let held = serde_json::json!({
        "apiVersion": LEASE.api_version, "kind": "Lease",
        "metadata": {"name": "entitlement-operator"},
        "spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600},
    });
    scenario.create(held).await?;
    let standby = scenario.start().await?;

    wait_data(&scenario, &[("vendor", OFFLINE)]).await?;
    let metrics = standby.metrics().await?;
    assert_eq!(metrics.value("entitlement_token_valid", &[]), None);
    scenario.finish().await
}
