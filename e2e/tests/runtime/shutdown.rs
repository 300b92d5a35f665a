//! SIGTERM ends the whole process with 0, at whatever point it comes. The end of every other test
//! shows that for an idle operator.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::kinds::LEASE;
use e2e::proxy::{Exchange, Fault};
use e2e::{Object, Operator};

use crate::for_each_operator;
use crate::leadership::long_lived;
use crate::subject::Subject;

for_each_operator!(before_the_api_server_has_answered);
async fn before_the_api_server_has_answered(subject: &Subject) -> Result<()> {
    subject.proxy.inject(|_| Some(Fault::Hang));
    let replica = long_lived(subject.launch())
        .arg("--api-timeout=1h")
        .spawn()
        .await?;
    subject.proxy.wait_faults(1).await?;
    replica.stop().await
}

for_each_operator!(during_a_write_the_lease_is_released_after_it);
async fn during_a_write_the_lease_is_released_after_it(subject: &Subject) -> Result<()> {
    const SLOW_WRITE: Duration = Duration::from_secs(3);
    let replica = subject.start_working(long_lived(subject.launch())).await?;
    subject
        .proxy
        .inject_first(1, Fault::Delay(SLOW_WRITE), Exchange::is_work);
    subject.give_work().await?;
    let slow_write = subject.proxy.wait_faults(1).await?.remove(0);
    replica.stop().await?;

    let requests = subject.proxy.exchanges();
    let last_write = requests
        .iter()
        .rfind(|request| request.method != "GET")
        .context("no write")?;
    ensure!(
        last_write.is_for("leases") && last_write.at >= slow_write.at + SLOW_WRITE,
        "{requests:#?}"
    );
    let leases = subject.list(LEASE).await?;
    ensure!(
        leases.len() == 1 && leases[0].text("/spec/holderIdentity").is_empty(),
        "{leases:?}"
    );
    Ok(())
}

#[tokio::test]
async fn on_a_standby_the_leaders_lease_is_left_alone() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    subject.start_working(long_lived(subject.launch())).await?;
    let holder = async || {
        anyhow::Ok(
            subject.list(LEASE).await?[0]
                .text("/spec/holderIdentity")
                .to_owned(),
        )
    };
    let before = holder().await?;
    long_lived(subject.launch()).start().await?.stop().await?;
    ensure!(!before.is_empty() && holder().await? == before);
    subject.finish().await
}

#[tokio::test]
async fn during_a_write_that_hangs_the_lease_is_kept() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let replica = subject
        .start_working(long_lived(subject.launch()).arg("--api-timeout=1h"))
        .await?;
    subject
        .proxy
        .inject_first(1, Fault::Hang, Exchange::is_work);
    subject.give_work().await?;
    subject.proxy.wait_faults(1).await?;
    replica.stop().await?;

    // The write may yet arrive, so a successor has to wait for the Lease to expire.
    ensure!(
        !subject.list(LEASE).await?[0]
            .text("/spec/holderIdentity")
            .is_empty()
    );
    subject.finish().await
}
