//! The API server hangs, refuses, forgets and restarts. Each operator recovers without help.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::SERVICE;
use e2e::pki::openssl;
use e2e::proxy::{Exchange, Fault};
use e2e::{Operator, consistently, eventually, eventually_within};
use serde_json::Value;

use crate::for_each_operator;
use crate::quiet::wait_for_rest;
use crate::subject::{Subject, probe};

/// A silent watch is then reopened after 9 s.
const SHORT_DEADLINES: &str = "--api-timeout=1s";

for_each_operator!(a_hung_list_watch_and_write_each_end_at_their_deadline);
async fn a_hung_list_watch_and_write_each_end_at_their_deadline(subject: &Subject) -> Result<()> {
    subject
        .proxy
        .inject_first(1, Fault::Hang, Exchange::is_list);
    let replica = subject
        .start_working(subject.launch().arg(SHORT_DEADLINES))
        .await?;
    subject.proxy.wait_faults(1).await?;

    subject.proxy.freeze_watches();
    subject
        .proxy
        .inject_first(1, Fault::Hang, Exchange::is_work);
    subject.see_work_done().await?;
    subject.proxy.wait_faults(2).await?;
    replica.ensure_running()
}

for_each_operator!(refused_writes_are_retried_with_growing_pauses);
async fn refused_writes_are_retried_with_growing_pauses(subject: &Subject) -> Result<()> {
    let replica = subject.start_working(subject.launch()).await?;
    for code in [500, 409, 403] {
        let before = subject.proxy.wait_faults(0).await?.len();
        subject
            .proxy
            .inject(move |request| request.is_work().then_some(Fault::Refuse(code)));
        let work = subject.give_work().await?;
        subject.proxy.wait_faults(before + 1).await?;
        // A busy loop would make hundreds of attempts.
        consistently("few attempts", Duration::from_secs(2), async || {
            let refused = subject.proxy.wait_faults(0).await?.split_off(before);
            ensure!(refused.len() <= 30, "{refused:#?}");
            Ok(())
        })
        .await?;
        ensure!(probe(&replica, "healthz").await? == 200);
        subject.proxy.heal();
        subject.wait_done(&work).await?;
    }
    Ok(())
}

for_each_operator!(a_throttled_write_is_repeated_later);
async fn a_throttled_write_is_repeated_later(subject: &Subject) -> Result<()> {
    subject.start_working(subject.launch()).await?;
    subject
        .proxy
        .inject_first(1, Fault::Throttle(2), Exchange::is_work);
    subject.see_work_done().await?;
    subject.proxy.wait_faults(1).await.map(drop)
}

for_each_operator!(a_permission_withdrawn_while_it_runs_is_used_again_once_restored);
async fn a_permission_withdrawn_while_it_runs_is_used_again_once_restored(
    subject: &Subject,
) -> Result<()> {
    let replica = subject.start_working(subject.launch()).await?;
    subject
        .proxy
        .inject(|request| (!request.is_for("leases")).then_some(Fault::Refuse(403)));
    subject.proxy.cut_watches();
    replica.wait_log("cannot watch").await?;
    let work = subject.give_work().await?;
    consistently(
        "few attempts for each watch",
        Duration::from_secs(1),
        async || {
            let refused = subject.proxy.wait_faults(0).await?;
            let attempts = |path| refused.iter().filter(|other| other.path == path).count();
            ensure!(
                refused
                    .iter()
                    .all(|request| attempts(request.path.as_str()) <= 30),
                "{refused:#?}"
            );
            ensure!(probe(&replica, "healthz").await? == 200);
            ensure!(probe(&replica, "readyz").await? == 200);
            Ok(())
        },
    )
    .await?;
    subject.proxy.heal();
    subject.wait_done(&work).await
}

#[tokio::test]
async fn a_child_deleted_while_no_watch_works_returns() -> Result<()> {
    let subject = Subject::new(Operator::Ironic).await?;
    subject.launch().start().await?;
    let work = subject.see_work_done().await?;
    // A reconcile that is still due would restore the child by itself.
    wait_for_rest(&subject).await?;
    subject
        .proxy
        .inject(|request| request.is_watch().then_some(Fault::Expire));
    subject.proxy.cut_watches();
    subject.proxy.wait_faults(1).await?;

    subject.delete(SERVICE, &work.0).await?;
    subject.wait_exists(SERVICE, &work.0).await?;
    subject.finish().await
}

for_each_operator!(changes_missed_by_an_expired_watch_are_found_by_a_new_list);
async fn changes_missed_by_an_expired_watch_are_found_by_a_new_list(
    subject: &Subject,
) -> Result<()> {
    subject.start_working(subject.launch()).await?;
    // No watch works from here on, so only a list can tell of the work.
    subject
        .proxy
        .inject(|request| request.is_watch().then_some(Fault::Expire));
    subject.proxy.cut_watches();
    subject.proxy.wait_faults(1).await?;
    subject.see_work_done().await.map(drop)
}

for_each_operator!(without_permission_to_list_it_is_alive_but_not_ready);
async fn without_permission_to_list_it_is_alive_but_not_ready(subject: &Subject) -> Result<()> {
    subject
        .proxy
        .inject(|request| request.is_list().then_some(Fault::Refuse(403)));
    let work = subject.give_work().await?;
    let replica = subject.launch().spawn().await?;
    replica.wait_log("cannot watch").await?;
    consistently("alive and not ready", Duration::from_secs(1), async || {
        let answers = (
            probe(&replica, "healthz").await?,
            probe(&replica, "readyz").await?,
        );
        ensure!(answers == (200, 503), "{answers:?}");
        Ok(())
    })
    .await?;

    subject.proxy.heal();
    replica.ready().await?;
    subject.wait_done(&work).await
}

#[tokio::test]
async fn a_token_that_rotates_on_disk_is_picked_up() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let token_file = subject
        .scratch()
        .write("token", &subject.identity().token)?;
    let mut kubeconfig: Value =
        serde_json::from_str(&subject.proxy.kubeconfig().to_file_content())?;
    kubeconfig["users"][0]["user"] = serde_json::json!({"tokenFile": token_file});
    let kubeconfig = subject
        .scratch()
        .write("rotating.kubeconfig", kubeconfig.to_string())?;
    let launch = subject
        .launch()
        .arg(format!("--kubeconfig={}", kubeconfig.display()));
    subject.start_working(launch).await?;

    let new_token = subject.token_for("gitreceiver-operator").await?;
    std::fs::write(&token_file, &new_token)?;
    let bearer = format!("Bearer {new_token}");
    subject.proxy.inject(move |request| {
        (request.headers["authorization"] != bearer).then_some(Fault::Refuse(401))
    });
    // The file is read once a minute, long before the kubelet lets the old token expire.
    let work = subject.give_work().await?;
    eventually_within(
        "the new token to be used",
        Duration::from_mins(3),
        async || subject.check_done(&work).await,
    )
    .await?;
    subject.finish().await
}

#[tokio::test]
async fn every_operator_outlives_a_restart_of_the_api_server() -> Result<()> {
    let plane = e2e::ControlPlane::start(&e2e::Crds::plain(Operator::ALL)?).await?;
    let mut running = Vec::new();
    for &operator in Operator::ALL {
        let subject =
            Subject::within(e2e::Scenario::builder(operator).on(&plane).build().await?).await?;
        // Straight to the server, whose connections really break. A leader would rightly give up
        // during so long an outage, which the leadership tests show.
        let launch = subject
            .launch()
            .kubeconfig(subject.identity().clone())
            .arg("--leader-elect=false");
        let replica = subject.start_working(launch).await?;
        running.push((subject, replica));
    }

    plane.restart_api_server().await?;
    for (subject, replica) in running {
        let work = eventually("the API server to take a write", async || {
            subject.give_work().await
        })
        .await?;
        subject.wait_done(&work).await?;
        ensure!(probe(&replica, "readyz").await? == 200);
        // Until it has loaded RBAC, a starting API server forbids everything.
        for request in subject
            .requests_since(e2e::Mark::START)?
            .iter()
            .filter(|request| !request.is_write())
        {
            subject.allow_forbidden(&request.resource);
        }
        subject.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_client_certificate_of_version_1_is_named_as_the_cause() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let scratch = subject.scratch();
    openssl(
        scratch,
        "req -newkey rsa:2048 -nodes -keyout key -subj /CN=admin -out request",
    )
    .await?;
    openssl(
        scratch,
        "x509 -req -in request -signkey key -out certificate",
    )
    .await?;
    let mut kubeconfig: Value = serde_json::from_str(&subject.identity().to_file_content())?;
    kubeconfig["users"][0]["user"] =
        serde_json::json!({"client-certificate": "certificate", "client-key": "key"});
    let file = scratch.write("version-1", kubeconfig.to_string())?;
    let replica = subject
        .launch()
        .arg(format!("--kubeconfig={}", file.display()))
        .spawn()
        .await?;
    ensure!(!replica.exited().await?.success());
    ensure!(
        replica
            .logs()
            .contains("client certificate is X.509 version 1"),
        "{}",
        replica.logs()
    );
    subject.finish().await
}
