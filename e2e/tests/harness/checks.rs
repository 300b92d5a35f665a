//! Each test plays a faulty operator, and expects `Scenario::finish` to say so.

use anyhow::{Context, Result, ensure};
use e2e::kinds::{CONFIG_MAP, GIT_REPO, SECRET};
use e2e::{Api, Mark, Operator, Replica, Scenario, eventually, manifests};
use serde_json::json;

const MANIFESTS: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: fake, namespace: home}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fake, namespace: home}
rules:
  - {apiGroups: [''], resources: [configmaps], verbs: [list, watch, create]}
  - {apiGroups: [''], resources: [secrets], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [fleet.cattle.io], resources: [gitrepos/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fake, namespace: home}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fake}
subjects: [{kind: ServiceAccount, name: fake, namespace: home}]
---
kind: Deployment
metadata: {name: fake, namespace: home}
spec: {template: {spec: {serviceAccountName: fake}}}
";

/// A scenario, and a client with its operator's identity.
async fn scenario() -> Result<(Scenario, Api)> {
    let builder = Scenario::builder(Operator::FleetGitops).manifests(manifests::parse(MANIFESTS)?);
    let scenario = builder.build().await?;
    let operator = Api::new(scenario.identity().clone())?;
    Ok((scenario, operator))
}

/// Runs a shell command in the operator's place.
async fn shell(scenario: &Scenario, command: &str) -> Result<Replica> {
    scenario
        .launch()
        .program("/bin/sh")
        .args(["-c", command])
        .spawn()
        .await
}

async fn audited(scenario: &Scenario, resource: &str) -> Result<()> {
    eventually("the audit log", async || {
        let requests = scenario.requests_since(Mark::START)?;
        ensure!(
            requests.iter().any(|request| request.resource == resource),
            "{requests:?}"
        );
        Ok(())
    })
    .await
}

async fn assert_fails_with(scenario: Scenario, expected: &str) -> Result<()> {
    let error = scenario.finish().await.err().context("the checks passed")?;
    ensure!(format!("{error:#}").contains(expected), "{error:#}");
    Ok(())
}

#[tokio::test]
async fn a_well_behaved_operator_passes_and_its_writes_are_listed() -> Result<()> {
    let (scenario, operator) = scenario().await?;
    operator.list(CONFIG_MAP).await?;
    let mark = Mark::now();
    operator
        .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}))
        .await?;
    let write = eventually("the write", async || {
        scenario.writes_since(mark)?.pop().context("none")
    })
    .await?;
    assert_eq!(
        (&*write.verb, &*write.resource, &*write.name, write.code),
        ("create", "configmaps", "a", 201)
    );
    assert_eq!(scenario.requests_since(mark)?.len(), 1);
    scenario.finish().await
}

#[tokio::test]
async fn a_forbidden_request_fails_the_test() -> Result<()> {
    for query in ["", "?watch=true"] {
        let (scenario, operator) = scenario().await?;
        let path = format!("{}{query}", operator.path(SECRET).await?);
        assert!(operator.read(&path).await.is_err());
        audited(&scenario, "secrets").await?;
        assert_fails_with(scenario, "forbidden").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_planted_secret_in_the_log_fails_the_test() -> Result<()> {
    // The second is the first in base64.
    for printed in ["correct-horse", "Y29ycmVjdC1ob3JzZQ=="] {
        let (scenario, _) = scenario().await?;
        scenario
            .put_secret("login", &[("password", "correct-horse")])
            .await?;
        scenario.delete(SECRET, "login").await?;
        shell(&scenario, &format!("echo {printed}"))
            .await?
            .exited()
            .await?;
        assert_fails_with(scenario, "is in the log").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_generated_secret_in_an_event_fails_the_test() -> Result<()> {
    let (scenario, operator) = scenario().await?;
    operator
        .create(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "made"},
            "stringData": {"token": "battery-staple"},
        }))
        .await?;
    operator
        .create(json!({
            "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"name": "made"},
            "regarding": {"kind": "Secret", "name": "made", "namespace": scenario.namespace()},
            "eventTime": "2026-01-01T00:00:00.000000Z", "type": "Normal", "action": "Make",
            "reportingController": "example.com/fake", "reportingInstance": "fake",
            "reason": "Made", "note": "made battery-staple",
        }))
        .await?;
    scenario.wait_event(SECRET, "made", "Made").await?;
    assert_fails_with(scenario, "is in the Event Made").await
}

#[tokio::test]
async fn a_status_without_ready_fails_the_test() -> Result<()> {
    let (scenario, operator) = scenario().await?;
    scenario
        .apply(json!({
            "apiVersion": GIT_REPO.api_version, "kind": GIT_REPO.kind, "metadata": {"name": "app"},
            "spec": {"repo": "http://127.0.0.1/app.git"},
        }))
        .await?;
    operator
        .patch_status(GIT_REPO, "app", json!({"commit": "abc"}))
        .await?;
    audited(&scenario, "gitrepos").await?;
    assert_fails_with(scenario, "without Ready").await
}

#[tokio::test]
async fn an_unnoticed_crash_fails_the_test() -> Result<()> {
    let (scenario, _) = scenario().await?;
    let replica = shell(&scenario, "exit 3").await?;
    assert!(replica.ready().await.is_err());
    assert_fails_with(scenario, "exit status: 3").await
}

#[tokio::test]
async fn a_scenario_is_in_the_ledger_until_it_is_finished() -> Result<()> {
    let ledger = std::path::PathBuf::from(std::env::var(e2e::ledger::VARIABLE)?);
    let is_listed = || {
        let outcome = e2e::ledger::ensure_all_finished(&ledger);
        outcome.is_err_and(|error| error.to_string().contains("in_the_ledger_until"))
    };
    let (scenario, _) = scenario().await?;
    // Other tests remove their entries meanwhile, which can spoil one reading.
    eventually("the entry", async || {
        is_listed().then_some(()).context("absent")
    })
    .await?;
    scenario.finish().await?;
    assert!(!is_listed());
    Ok(())
}
