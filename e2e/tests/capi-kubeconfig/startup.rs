//! Bad settings.

use anyhow::{Result, ensure};
use e2e::Launch;
use e2e::kinds::SECRET;

use crate::support::{OUTPUT, launch, plain, wait_working};

async fn assert_refused(launch: Launch<'_>, cause: &str) -> Result<()> {
    let operator = launch.spawn().await?;
    let (status, logs) = (operator.exited().await?, operator.logs());
    ensure!(status.code() == Some(1), "{status}: {logs}");
    ensure!(logs.contains(cause), "expected {cause:?} in: {logs}");
    Ok(())
}

#[tokio::test]
async fn a_bad_setting_names_itself_and_leaves_the_kubeconfig_alone() -> Result<()> {
    let scenario = plain().await?;
    let operator = launch(&scenario).start().await?;
    wait_working(&scenario, |_| true).await?;
    operator.stop().await?;
    let stored = scenario.get(SECRET, OUTPUT).await?;

    assert_refused(scenario.launch(), "--cluster-name is required").await?;
    scenario.allow_forbidden("namespaces");
    for (flag, cause) in [
        ("--token-source=file", "request, secret"),
        ("--token-lifetime=5m", "from 10m"),
        ("--token-renew-at=1", "at most 0.9"),
        ("--token-max-age=30", "such as 30m"),
        ("--token-rotation=delete", "needs OpenShift"),
        ("--server=api.invalid", "https://HOST"),
        ("--cluster-name=My Cluster", "--cluster-name"),
        ("--namespace=absent", "namespace absent does not exist, or"),
    ] {
        assert_refused(launch(&scenario).arg(flag), cause).await?;
    }
    let mut unencrypted = scenario.identity().clone();
    unencrypted.server = unencrypted.server.replace("https:", "http:");
    assert_refused(launch(&scenario).kubeconfig(unencrypted), "set --server").await?;

    let as_admin = launch(&scenario).kubeconfig(scenario.kubeconfig().clone());
    let cause = "namespace absent does not exist: create it";
    assert_refused(as_admin.arg("--namespace=absent"), cause).await?;

    assert_eq!(scenario.get(SECRET, OUTPUT).await?, stored);
    scenario.finish().await
}
