//! From SIGTERM for the leader until a standby holds the Lease.

use anyhow::{Context, Result, ensure};
use e2e::kinds::LEASE;
use e2e::{Mark, Object, Operator, eventually, progress};
use jiff::Timestamp;

use crate::Options;
use crate::figure::Figure;
use crate::stage::{self, Stage};

const LIMIT_SECONDS: f64 = 3.0;

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    options.binary(Operator::Entitlement).await?;
    let plane = stage::control_plane().await?;
    let mut figures = Vec::new();
    for &operator in Operator::ALL {
        let stage = Stage::on(&plane, options, operator).await?;
        let name = format!("{operator}: handover after SIGTERM");
        let seconds = progress::step(&name, hand_over(&stage, options.runs)).await?;
        figures.push(Figure::new(name, "s", seconds).within(LIMIT_SECONDS));
    }
    Ok(figures)
}

async fn hand_over(stage: &Stage, runs: u8) -> Result<Vec<f64>> {
    let mut leader = stage.launch().start().await?;
    let mut holder = next_holder(stage, "").await?;
    let mut seconds = Vec::new();
    for _ in 0..runs {
        let standby = stage.launch().start().await?;
        let (audit, start) = (stage.audit(), Timestamp::now());
        leader.stop().await?;
        holder = next_holder(stage, &holder).await?;
        let taken = eventually(
            "the audit log to have the release and the claim",
            async || {
                let mut writes = audit.since(Mark::START)?;
                writes.retain(|write| {
                    write.is_write() && write.resource == "leases" && write.code < 300
                });
                ensure!(writes.len() >= 2);
                writes
                    .iter()
                    .map(|write| write.answered)
                    .max()
                    .context("no write")
            },
        );
        seconds.push(taken.await?.duration_since(start).as_secs_f64());
        leader = standby;
    }
    Ok(seconds)
}

async fn next_holder(stage: &Stage, previous: &str) -> Result<String> {
    eventually("another holder of the Lease", async || {
        let lease = stage.list(LEASE).await?.pop().context("no Lease")?;
        let holder = lease.text("/spec/holderIdentity");
        ensure!(!holder.is_empty() && holder != previous, "it is {holder:?}");
        Ok(holder.to_owned())
    })
    .await
}
