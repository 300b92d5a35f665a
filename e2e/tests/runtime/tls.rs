//! A webhook listener serves TLS from files, and follows their renewal.

use anyhow::Result;
use e2e::pki::Authority;
use e2e::web::{self, Client};
use e2e::{Operator, Scenario, Scratch, eventually};

async fn serves_and_reloads(operator: Operator) -> Result<()> {
    let (scenario, folder) = (Scenario::new(operator).await?, Scratch::new()?);
    let renew = || {
        let authority = Authority::new()?;
        let identity = authority.issue(&["127.0.0.1"])?;
        folder.write("tls.crt", identity.certificate)?;
        folder.write("tls.key", identity.key)?;
        anyhow::Ok(authority.certificate())
    };
    let flag = format!("--webhook-cert-dir={}", folder.path().display());
    let launch = || scenario.launch().with_webhook().arg(&flag);

    let without_files = launch().spawn().await?;
    assert!(!without_files.exited().await?.success());
    assert!(
        without_files.logs().contains("tls.crt"),
        "{}",
        without_files.logs()
    );

    let first = renew()?;
    let replica = launch().start().await?;
    let url = format!("https://{}/", replica.webhook_address());
    let connect = async |authority: &str| Client::trusting(authority)?.get(&url).await;
    connect(&first).await?;
    assert!(web::get(&replica.webhook_url()).await.is_err());

    let second = renew()?;
    eventually("the renewed certificate", async || connect(&second).await).await?;
    assert!(connect(&first).await.is_err());

    folder.write("tls.key", "cut short")?;
    eventually("the bad key to be noticed", async || {
        connect(&second).await?;
        anyhow::ensure!(replica.logs().contains("tls.key holds no"));
        Ok(())
    })
    .await?;
    connect(&second).await?;
    scenario.finish().await
}

#[tokio::test]
async fn gitreceiver_serves_a_renewed_certificate_and_keeps_it_over_a_bad_one() -> Result<()> {
    serves_and_reloads(Operator::GitReceiver).await
}

#[tokio::test]
async fn fleet_gitops_serves_a_renewed_certificate_and_keeps_it_over_a_bad_one() -> Result<()> {
    serves_and_reloads(Operator::FleetGitops).await
}
