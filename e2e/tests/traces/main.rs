//! A pass of each operator, found through a real Jaeger's query API.

use anyhow::{Context, Result, ensure};
use e2e::jaeger::{Span, Trace};
use e2e::kinds::{GIT_RECEIVER, GIT_REPO, IRONIC};
use e2e::{GitServer, Jaeger, Kind, Launch, Operator, Protocol, Scenario};
use serde_json::{Value, json};

fn object(kind: Kind, spec: &Value) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "traced"}, "spec": spec})
}

/// Whether a span is a successful API request that wrote to `resource` in `namespace`.
fn writes(span: &Span, namespace: &str, resource: &str) -> bool {
    span.tag("span.kind") == "client"
        && span.tag("http.request.method") != "GET"
        && span.tag("http.response.status_code").starts_with('2')
        && span
            .tag("url.path")
            .contains(&format!("/namespaces/{namespace}/{resource}"))
}

/// Runs the operator, and finds the pass in which it wrote to `resource`.
async fn find_pass(
    scenario: &Scenario,
    launch: Launch<'_>,
    protocol: Protocol,
    resource: &str,
) -> Result<Trace> {
    let jaeger = Jaeger::start().await?;
    let replica = launch.traced(&jaeger, protocol).start().await?;
    let is_write = |span: &Span| writes(span, scenario.namespace(), resource);
    let has_write_below_root = |trace: &Trace| {
        trace
            .root()
            .is_some_and(|root| trace.descendants(root).into_iter().any(is_write))
    };
    let trace = jaeger
        .wait_trace(&scenario.operator().binary_name(), has_write_below_root)
        .await?;
    replica.stop().await?;

    let outline = trace.outline();
    let root = trace.root().context("no root")?;
    ensure!(
        root.name == format!("reconcile {}", root.tag("kind")),
        "{outline}"
    );
    ensure!(
        !root.tag("name").is_empty() && !root.tag("outcome").is_empty(),
        "{outline}"
    );
    let is_phase = |span: &&Span| ["apply", "report"].contains(&span.name.as_str());
    let mut below_phases = trace
        .spans
        .iter()
        .filter(is_phase)
        .flat_map(|phase| trace.descendants(phase));
    ensure!(
        below_phases.any(is_write),
        "the write is in no phase:\n{outline}"
    );
    Ok(trace)
}

fn ensure_about(trace: &Trace, scenario: &Scenario, kind: Kind) -> Result<()> {
    let root = trace.root().context("no root")?;
    let subject = ["kind", "namespace", "name"].map(|key| root.tag(key));
    ensure!(
        subject == [kind.kind, scenario.namespace(), "traced"],
        "{}",
        trace.outline()
    );
    Ok(())
}

#[tokio::test]
async fn entitlement_is_traced_over_grpc() -> Result<()> {
    let scenario = Scenario::new(Operator::Entitlement).await?;
    find_pass(&scenario, scenario.launch(), Protocol::Grpc, "secrets").await?;
    scenario.finish().await
}

#[tokio::test]
async fn capi_kubeconfig_is_traced_over_http() -> Result<()> {
    let scenario = Scenario::new(Operator::CapiKubeconfig).await?;
    let launch = scenario
        .launch()
        .args(["--cluster-name=traced", "--token-source=request"]);
    find_pass(&scenario, launch, Protocol::Http, "secrets").await?;
    scenario.finish().await
}

#[tokio::test]
async fn gitreceiver_is_traced_over_grpc() -> Result<()> {
    let scenario = Scenario::new(Operator::GitReceiver).await?;
    scenario
        .put_secret("hook", &[("token", "a-token-for-the-hook")])
        .await?;
    scenario
        .apply(object(
            GIT_RECEIVER,
            &json!({"type": "github", "secretRef": {"name": "hook"}}),
        ))
        .await?;
    let launch = scenario.launch().with_webhook();
    let trace = find_pass(
        &scenario,
        launch,
        Protocol::Grpc,
        "gitreceivers/traced/status",
    )
    .await?;
    ensure_about(&trace, &scenario, GIT_RECEIVER)?;
    assert!(!trace.outline().contains("a-token-for-the-hook"));
    scenario.finish().await
}

#[tokio::test]
async fn ironic_is_traced_over_http() -> Result<()> {
    let scenario = Scenario::new(Operator::Ironic).await?;
    scenario.apply(object(IRONIC, &json!({}))).await?;
    let trace = find_pass(&scenario, scenario.launch(), Protocol::Http, "deployments").await?;
    ensure_about(&trace, &scenario, IRONIC)?;
    scenario.finish().await
}

#[tokio::test]
async fn fleet_gitops_is_traced_over_grpc_with_its_commit() -> Result<()> {
    let git = GitServer::start().await?;
    let repository = git.create("app").await?;
    let commit = repository.commit(&[]).await?;
    let scenario = Scenario::new(Operator::FleetGitops).await?;
    let mut repo = object(
        GIT_REPO,
        &json!({"repo": repository.url(), "branch": "main"}),
    );
    repo["metadata"]["labels"] = json!({"fleet.cattle.io/shard-ref": scenario.namespace()});
    scenario.apply(repo).await?;
    let trace = find_pass(&scenario, scenario.launch(), Protocol::Grpc, "jobs").await?;
    ensure_about(&trace, &scenario, GIT_REPO)?;
    let names_commit = |span: &Span| span.tag("vcs.ref.head.revision") == commit;
    assert!(trace.spans.iter().any(names_commit), "{}", trace.outline());
    scenario.finish().await
}
