//! `--token-source=request`, which is the default.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{CONFIG_MAP, ROLE, SECRET, SERVICE_ACCOUNT};
use e2e::pki::Authority;
use e2e::{Api, ApiError, Mark, Object, eventually, patience, process, programs};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::{
    ACCOUNT, EXPIRY, OUTPUT, RENEW_OFTEN, assert_no_writes, launch, plain, probe, published,
    wait_note, wait_synced, wait_working, with_resource_name,
};

/// Outlasts the 10 s for which the API server remembers a good token.
const TOKEN_CACHE: Duration = Duration::from_secs(12);

#[tokio::test]
async fn kubectl_can_do_what_cluster_api_needs_and_no_more() -> Result<()> {
    let scenario = plain().await?;
    launch(&scenario).start().await?;
    wait_working(&scenario, |_| true).await?;

    let data = scenario.secret_data(OUTPUT).await?;
    let file = scenario.scratch().write("published", &data["value"])?;
    let kubectl = async |args: &str| {
        let mut command = programs::KUBECTL.command().await?;
        command.env("HOME", scenario.scratch().path());
        command.arg("--kubeconfig").arg(&file).args(args.split(' '));
        process::run(command).await
    };
    let user = kubectl("auth whoami -o jsonpath={.status.userInfo.username}").await?;
    let expected = format!("system:serviceaccount:{}:{ACCOUNT}", scenario.namespace());
    assert_eq!(user.trim(), expected);
    assert_ne!(expected, scenario.user());
    kubectl("get nodes").await?;
    let refusal = kubectl("get secrets").await.err().context("allowed")?;
    assert!(format!("{refusal:#}").contains("Forbidden"), "{refusal:#}");

    let client = Api::new(published(&scenario).await?)?;
    for (verb, group, resource, subresource, expected) in [
        ("patch", "", "nodes", "", true),
        ("delete", "", "nodes", "", true),
        ("list", "", "pods", "", true),
        ("create", "", "pods", "eviction", true),
        ("list", "", "namespaces", "", true),
        ("get", "apps", "daemonsets", "", true),
        ("list", "storage.k8s.io", "volumeattachments", "", true),
        ("list", "", "persistentvolumes", "", true),
        ("create", "", "pods", "", false),
        ("create", "", "serviceaccounts", "token", false),
    ] {
        let review = client.create(json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "namespace": scenario.namespace(),
                "verb": verb, "group": group, "resource": resource, "subresource": subresource,
            }},
        }));
        let allowed = review.await?["status"]["allowed"].clone();
        assert_eq!(allowed, expected, "{verb} {resource}/{subresource}");
    }
    scenario.finish().await
}

#[tokio::test]
async fn the_kubeconfig_never_fails_and_every_renewal_is_a_new_token() -> Result<()> {
    let scenario = plain().await?;
    launch(&scenario).args(RENEW_OFTEN).start().await?;
    let mut seen = vec![wait_working(&scenario, |_| true).await?];

    let deadline = Instant::now() + patience();
    let mut first_replaced = None;
    while seen.len() < 5 || first_replaced.is_none_or(|at: Instant| at.elapsed() < TOKEN_CACHE) {
        ensure!(Instant::now() < deadline, "only {} tokens", seen.len());
        let current = published(&scenario).await?;
        probe(&current).await?;
        if seen.last().is_some_and(|last| last.token != current.token) {
            ensure!(seen.iter().all(|earlier| earlier.token != current.token));
            first_replaced.get_or_insert_with(Instant::now);
            seen.push(current);
        }
        sleep(Duration::from_millis(50)).await;
    }

    // Cluster API goes on using the token that it connected with.
    for earlier in &seen {
        probe(earlier).await?;
    }
    wait_note(&scenario, "Published", "renewal point").await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_restart_mints_nothing_and_still_exports_the_expiry() -> Result<()> {
    let scenario = plain().await?;
    let before = Timestamp::now();
    let operator = launch(&scenario).start().await?;
    wait_note(&scenario, "Published", "new token").await?;

    let secret = scenario.get(SECRET, OUTPUT).await?;
    let annotation =
        &secret["metadata"]["annotations"]["capi-kubeconfig.quintet.dev/token-expires-at"];
    let expires = annotation.text("").parse::<Timestamp>()?.as_second();
    assert!((before.as_second()..=Timestamp::now().as_second()).contains(&(expires - 3600)));

    let mark = Mark::now();
    operator.restart().await?;
    wait_synced(&operator, true).await?;
    let exported = operator.metrics().await?.value(EXPIRY, &[]);
    assert_eq!(exported, Some(u32::try_from(expires)?.into()));
    assert_no_writes(&scenario, mark).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_recreated_service_account_revokes_the_token_and_renews_it() -> Result<()> {
    let scenario = plain().await?;
    launch(&scenario).start().await?;
    let old = wait_working(&scenario, |_| true).await?;

    scenario.delete(SERVICE_ACCOUNT, ACCOUNT).await?;
    wait_note(&scenario, "ServiceAccountMissing", ACCOUNT).await?;
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT}});
    scenario.create(account).await?;
    let new = wait_working(&scenario, |new| new.token != old.token).await?;
    wait_note(&scenario, "Published", "ServiceAccount changed").await?;

    eventually("the API server to forget the old token", async || {
        let refusal = probe(&old).await.err().context("it still works")?;
        ensure!(refusal.downcast_ref::<ApiError>().map(|e| e.code) == Some(401));
        Ok(())
    })
    .await?;
    probe(&new).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_changed_ca_renews_at_once() -> Result<()> {
    // Kubernetes would revert any edit of its own ConfigMap.
    let scenario = with_resource_name("kube-root-ca.crt", "api-ca").await?;
    let launch = launch(&scenario).arg("--ca-config-map=api-ca");
    launch.start().await?;
    wait_note(&scenario, "CAMissing", "api-ca").await?;

    let ca = &scenario.kubeconfig().ca;
    let map = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "api-ca"},
        "data": {"ca.crt": ca},
    });
    scenario.create(map).await?;
    let old = wait_working(&scenario, |_| true).await?;

    let bundle = format!("{}{ca}", Authority::new()?.certificate());
    let rotated = json!({"data": {"ca.crt": bundle}});
    scenario.patch(CONFIG_MAP, "api-ca", rotated).await?;
    let new = wait_working(&scenario, |new| new.ca == bundle).await?;
    assert_ne!(new.token, old.token);
    wait_note(&scenario, "Published", "CA changed").await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_changed_server_renews_at_once() -> Result<()> {
    let scenario = plain().await?;
    let first = launch(&scenario).start().await?;
    let old = wait_working(&scenario, |_| true).await?;
    assert_eq!(old.server, scenario.kubeconfig().server);
    first.stop().await?;

    let moved = launch(&scenario).arg("--server=https://api.invalid");
    moved.start().await?;
    wait_note(&scenario, "Published", "server address changed").await?;
    let new = published(&scenario).await?;
    assert_eq!(new.server, "https://api.invalid:443");
    assert_ne!(new.token, old.token);
    scenario.finish().await
}

#[tokio::test]
async fn a_failed_renewal_keeps_the_working_kubeconfig_and_shows() -> Result<()> {
    let scenario = plain().await?;
    scenario.allow_forbidden("serviceaccounts");
    let operator = launch(&scenario).args(RENEW_OFTEN).start().await?;
    wait_working(&scenario, |_| true).await?;

    let role = scenario.get(ROLE, "capi-kubeconfig-operator").await?;
    let mut rules = role.items("/rules").to_vec();
    rules.retain(|rule| rule["resources"][0] != "serviceaccounts/token");
    let narrowed = json!({"rules": rules});
    scenario.patch(ROLE, role.name(), narrowed).await?;
    wait_note(&scenario, "TokenRequestFailed", "forbidden").await?;
    let kept = published(&scenario).await?;

    wait_synced(&operator, false).await?;
    assert!(operator.metrics().await?.value(EXPIRY, &[]).is_some());
    operator.respawn().await?;
    operator
        .wait_not_ready("create serviceaccounts/token")
        .await?;
    assert_eq!(published(&scenario).await?.token, kept.token);
    probe(&kept).await?;

    let restored = json!({"rules": role["rules"]});
    scenario.patch(ROLE, role.name(), restored).await?;
    wait_working(&scenario, |new| new.token != kept.token).await?;
    wait_synced(&operator, true).await?;
    scenario.finish().await
}
