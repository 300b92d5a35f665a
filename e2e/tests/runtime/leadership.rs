//! At most one replica writes, whatever happens to the others.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::kinds::LEASE;
use e2e::proxy::{Exchange, Fault, Proxy};
use e2e::{Launch, Object, Operator, Process, Replica, Signal, consistently, eventually, programs};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::for_each_operator;
use crate::subject::Subject;

const LEASE_NAME: &str = "gitreceiver-operator";
const SHORT_TERM: Duration = Duration::from_secs(6);

/// With a Lease that expires within a test's patience.
fn short_lived(launch: Launch<'_>) -> Launch<'_> {
    launch.args([
        "--leader-elect",
        "--leader-elect-lease-duration=6s",
        "--leader-elect-renew-deadline=4s",
        "--leader-elect-retry-period=500ms",
    ])
}

/// With a Lease that outlasts every test, so that only a release lets a standby in.
pub fn long_lived(launch: Launch<'_>) -> Launch<'_> {
    launch.args([
        "--leader-elect",
        "--leader-elect-lease-duration=1h",
        "--leader-elect-renew-deadline=50m",
    ])
}

async fn leads(replica: &Replica) -> Result<bool> {
    let status = replica
        .metrics()
        .await?
        .value("leader_election_master_status", &[]);
    Ok(status.context("no leader series")? > 0.0)
}

async fn wait_leads(replica: &Replica) -> Result<()> {
    eventually("a replica to lead", async || {
        leads(replica).await?.then_some(()).context("a standby")
    })
    .await
}

async fn ensure_stays_standby(replica: &Replica, period: Duration) -> Result<()> {
    consistently("a standby", period, async || {
        (!leads(replica).await?).then_some(()).context("it leads")
    })
    .await
}

/// When the replica behind `proxy` first asked for the Lease and got it.
fn acquired_at(proxy: &Proxy) -> Result<Instant> {
    let is_claim = |request: &Exchange| request.is_for("leases") && request.method != "GET";
    let claim = proxy
        .exchanges()
        .into_iter()
        .find(|request| is_claim(request) && matches!(request.answer, Some(..300)));
    Ok(claim.context("it never got the Lease")?.at)
}

fn ensure_no_write_after(proxy: &Proxy, moment: Instant) -> Result<()> {
    let late: Vec<_> = proxy
        .exchanges()
        .into_iter()
        .filter(|request| request.is_work() && request.at >= moment)
        .collect();
    ensure!(late.is_empty(), "the deposed leader wrote: {late:#?}");
    Ok(())
}

for_each_operator!(a_ready_standby_does_nothing_until_the_leader_releases_the_lease);
async fn a_ready_standby_does_nothing_until_the_leader_releases_the_lease(
    subject: &Subject,
) -> Result<()> {
    let leader = subject.start_working(long_lived(subject.launch())).await?;
    let standby_proxy = Proxy::start(subject.identity()).await?;
    let started = Instant::now();
    let standby = long_lived(subject.launch_behind(&standby_proxy))
        .start()
        .await?;
    subject.see_work_done().await?;
    ensure!(leads(&leader).await? && !leads(&standby).await?);
    ensure_no_write_after(&standby_proxy, started)?;

    leader.stop().await?;
    wait_leads(&standby).await?;
    subject.see_work_done().await?;
    standby.stop().await
}

/// A handover is the leader's two requests, one pause of the standby, and its two requests. A busy machine
/// stretches each of them, so this counts the requests and takes the shortest pause.
#[tokio::test]
async fn after_sigterm_the_standby_leads_at_its_next_look_and_it_looks_every_second() -> Result<()>
{
    let subject = Subject::new(Operator::GitReceiver).await?;
    let launch =
        |proxy| long_lived(subject.launch_behind(proxy)).arg("--leader-elect-retry-period=10m");
    let on_lease = |proxy: &Proxy, since: Instant| {
        let mut requests = proxy.exchanges();
        requests.retain(|request| request.is_for("leases") && request.at >= since);
        requests
    };
    let leader = subject.start_working(launch(&subject.proxy)).await?;
    let (standby_proxy, started) = (Proxy::start(subject.identity()).await?, Instant::now());
    let standby = launch(&standby_proxy).start().await?;
    eventually("two looks a second apart", async || {
        let looks = on_lease(&standby_proxy, started);
        let pause = looks.windows(2).map(|pair| pair[1].at - pair[0].at).min();
        ensure!(
            pause.is_some_and(|pause| pause < Duration::from_millis(1500)),
            "{pause:?}"
        );
        Ok(())
    })
    .await?;

    let signalled = Instant::now();
    leader.stop().await?;
    let released = Instant::now();
    wait_leads(&standby).await?;
    let release = on_lease(&subject.proxy, signalled);
    ensure!(
        release
            .iter()
            .map(|request| request.method.as_str())
            .eq(["GET", "PUT"]),
        "{release:?}"
    );
    let mut looks = on_lease(&standby_proxy, released);
    looks.retain(|request| request.method == "GET");
    ensure!(looks.len() <= 1, "{looks:?}");
    standby.stop().await?;
    subject.finish().await
}

#[tokio::test]
async fn a_leader_cut_off_from_its_lease_stops_before_its_successor_starts() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let leader = subject.start_working(short_lived(subject.launch())).await?;
    let successor_proxy = Proxy::start(subject.identity()).await?;
    let successor = short_lived(subject.launch_behind(&successor_proxy))
        .start()
        .await?;

    // Its reconciles still get through, slowly, and there is always another to run.
    subject.proxy.inject(|request| {
        Some(if request.is_for("leases") {
            Fault::Hang
        } else {
            Fault::Delay(Duration::from_millis(300))
        })
    });
    eventually("a successor", async || {
        subject.give_work().await?;
        leads(&successor).await?.then_some(()).context("a standby")
    })
    .await?;

    ensure!(!leader.exited().await?.success());
    ensure!(leader.logs().contains("could not be renewed in time"));
    ensure_no_write_after(&subject.proxy, acquired_at(&successor_proxy)?)?;
    subject.see_work_done().await?;
    subject.finish().await
}

#[tokio::test]
async fn a_leader_that_wakes_from_a_long_pause_writes_nothing() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let leader = subject.start_working(short_lived(subject.launch())).await?;
    let successor_proxy = Proxy::start(subject.identity()).await?;
    let successor = short_lived(subject.launch_behind(&successor_proxy))
        .start()
        .await?;

    // It is paused in mid-reconcile: on waking it finds its read answered, and a write to make.
    subject
        .proxy
        .inject_first(1, Fault::Delay(Duration::from_secs(2)), |request| {
            request.is_for("secrets")
        });
    let work = subject.give_work().await?;
    subject.proxy.wait_faults(1).await?;
    leader.signal(Signal::STOP)?;
    wait_leads(&successor).await?;
    leader.signal(Signal::CONT)?;

    ensure!(!leader.exited().await?.success());
    ensure_no_write_after(&subject.proxy, acquired_at(&successor_proxy)?)?;
    subject.wait_done(&work).await?;
    subject.finish().await
}

/// Renews the Lease as a holder whose clock is off by `skew`.
async fn renew_as_other(subject: &Subject, skew: SignedDuration) -> Result<()> {
    let time = format!("{:.6}", Timestamp::now() + skew);
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 3, "renewTime": time});
    let lease = json!({"apiVersion": LEASE.api_version, "kind": "Lease", "metadata": {"name": LEASE_NAME}, "spec": spec});
    subject.apply(lease).await.map(drop)
}

#[tokio::test]
async fn a_holders_skewed_clock_neither_shortens_nor_lengthens_its_term() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let hour = SignedDuration::from_hours(1);
    renew_as_other(&subject, -hour).await?;
    let replica = short_lived(subject.launch()).spawn().await?;
    consistently("the slow holder keeps its Lease", SHORT_TERM, async || {
        renew_as_other(&subject, -hour).await?;
        ensure!(acquired_at(&subject.proxy).is_err());
        Ok(())
    })
    .await?;

    renew_as_other(&subject, hour).await?;
    wait_leads(&replica).await?;
    subject.finish().await
}

#[tokio::test]
async fn of_several_candidates_for_an_expired_lease_one_wins() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    renew_as_other(&subject, SignedDuration::ZERO).await?;
    // Slow answers make each read the expired Lease before any has taken it.
    subject.proxy.inject(|request| {
        request
            .is_for("leases")
            .then_some(Fault::Delay(Duration::from_secs(1)))
    });
    let candidates = (0..3).map(|_| long_lived(subject.launch()).spawn());
    let candidates = futures::future::try_join_all(candidates).await?;
    subject.see_work_done().await?;

    consistently("one leader", Duration::from_secs(3), async || {
        let mut leaders = 0;
        for candidate in &candidates {
            leaders += usize::from(leads(candidate).await?);
        }
        ensure!(leaders == 1, "{leaders} leaders");
        Ok(())
    })
    .await?;
    subject.finish().await
}

#[tokio::test]
async fn a_deleted_lease_is_restored_by_its_holder() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let leader = subject.start_working(long_lived(subject.launch())).await?;
    let before = subject.get(LEASE, LEASE_NAME).await?;
    subject.delete(LEASE, LEASE_NAME).await?;

    let after = subject
        .wait_for(LEASE, LEASE_NAME, |lease| {
            lease["metadata"]["uid"] != before["metadata"]["uid"]
        })
        .await?;
    ensure!(after["spec"]["holderIdentity"] == before["spec"]["holderIdentity"]);
    subject.see_work_done().await?;
    leader.ensure_running()?;
    subject.finish().await
}

/// A controller manager with nothing to do is client-go's election and little else.
async fn client_go_candidate(subject: &Subject) -> Result<Process> {
    let mut command = programs::KUBE_CONTROLLER_MANAGER.command().await?;
    command
        .arg(format!(
            "--kubeconfig={}",
            subject.plane().kubeconfig_file().display()
        ))
        .arg(format!(
            "--leader-elect-resource-namespace={}",
            subject.namespace()
        ))
        .arg(format!("--leader-elect-resource-name={LEASE_NAME}"))
        .args([
            "--secure-port=0",
            "--controllers=-serviceaccount-token-controller",
        ])
        .args([
            "--leader-elect-lease-duration=6s",
            "--leader-elect-renew-deadline=4s",
            "--leader-elect-retry-period=500ms",
        ]);
    Process::spawn(&mut command, subject.scratch().unique("client-go.log"))
}

#[tokio::test]
async fn ours_and_a_client_go_holder_exclude_each_other() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let holder = async || {
        anyhow::Ok(
            subject
                .get(LEASE, LEASE_NAME)
                .await?
                .text("/spec/holderIdentity")
                .to_owned(),
        )
    };
    let ours = subject.start_working(short_lived(subject.launch())).await?;
    let our_name = holder().await?;

    let theirs = client_go_candidate(&subject).await?;
    theirs
        .wait_until("to stand for election", async || {
            theirs
                .logs()
                .contains("attempting to acquire")
                .then_some(())
                .context("not yet")
        })
        .await?;
    let beyond_a_term = SHORT_TERM + Duration::from_secs(2);
    consistently("ours leads", beyond_a_term, async || {
        (holder().await? == our_name)
            .then_some(())
            .context("deposed")
    })
    .await?;

    ours.stop().await?;
    subject
        .wait_for(LEASE, LEASE_NAME, |lease| {
            !["", &our_name].contains(&lease.text("/spec/holderIdentity"))
        })
        .await?;
    ours.restart().await?;
    ensure_stays_standby(&ours, beyond_a_term).await?;

    drop(theirs);
    wait_leads(&ours).await?;
    subject.finish().await
}
