//! A reconcile of each operator, found through a real Jaeger's query API.

use anyhow::{Context, Result, ensure};
use e2e::jaeger::{Span, Trace};
use e2e::kinds::SECRET;
use e2e::proxy::Proxy;
use e2e::{GitServer, Jaeger, Operator, Protocol, Scenario};
use serde_json::json;

const NAME: &str = "traced";

/// Whether a span is a successful API request that wrote below `path`.
fn writes(span: &Span, path: &str) -> bool {
    span.tag("span.kind") == "client"
        && span.tag("http.request.method") != "GET"
        && span.tag("http.response.status_code").starts_with('2')
        && span.tag("url.path").starts_with(path)
}

/// Runs the operator, and finds the reconcile in which it wrote below `path`.
async fn find_reconcile(scenario: &Scenario, protocol: Protocol, path: &str) -> Result<Trace> {
    let jaeger = Jaeger::start().await?;
    let proxy = Proxy::start(scenario.identity()).await?;
    let launch = scenario.launch().kubeconfig(proxy.kubeconfig()).for_work();
    let replica = launch.traced(&jaeger, protocol).start().await?;
    let is_write = |span: &Span| writes(span, path);
    let has_write = |trace: &Trace| {
        let below = |span| trace.descendants(span).into_iter().any(is_write);
        trace
            .spans
            .iter()
            .any(|span| span.name.starts_with("reconcile") && below(span))
            || trace.root().is_some_and(below)
    };
    let trace = jaeger
        .wait_trace(&scenario.operator().binary_name(), has_write)
        .await?;
    let metrics = replica.metrics().await?;
    for series in [
        "process_resident_memory_bytes",
        "process_start_time_seconds",
        "workqueue_adds_total",
    ] {
        ensure!(metrics.value(series, &[]) > Some(0.0), "{series}");
    }
    replica.stop().await?;

    let outline = format!("{trace:#?}");
    let is_reconcile = |span: &&Span| span.name == format!("reconcile {}", span.tag("kind"));
    let reconcile = trace
        .spans
        .iter()
        .find(is_reconcile)
        .context("no reconcile")?;
    ensure!(
        !reconcile.tag("name").is_empty() && !reconcile.tag("outcome").is_empty(),
        "{outline}"
    );
    ensure!(
        reconcile.tag("k8s.namespace.name") == scenario.namespace(),
        "{outline}"
    );
    let reconciles = trace
        .spans
        .iter()
        .filter(|span| is_reconcile(span) || span.name == "apply");
    ensure!(
        reconciles
            .flat_map(|each| trace.descendants(each))
            .any(is_write),
        "the write is in no reconcile:\n{outline}"
    );

    let write = trace.spans.iter().find(|span| is_write(span));
    let context = format!(
        "00-{:0>32}-{:0>16}-01",
        trace.id,
        write.context("no write")?.id
    );
    let sent = proxy.exchanges();
    let mut contexts = sent
        .iter()
        .filter_map(|request| request.headers.get("traceparent"));
    ensure!(
        contexts.any(|sent| *sent == context),
        "no request told the API server {context}"
    );
    Ok(trace)
}

e2e::test_each_operator!(a_reconcile_is_traced);
async fn a_reconcile_is_traced(operator: Operator) -> Result<()> {
    let git = GitServer::start().await?;
    let repository = git.create("app").await?;
    let files = [("app.yaml", "kind: ConfigMap")];
    let commit = repository.commit(&files).await?;
    let scenario = Scenario::new(operator).await?;
    let labels = json!({"fleet.cattle.io/shard-ref": scenario.namespace()});
    let work = operator.work();
    work.give(&scenario, NAME, labels, repository.url()).await?;

    let written = match work.objects() {
        None => scenario.path(SECRET).await?,
        Some(objects) => match objects.child {
            Some(child) => scenario.path(child).await?,
            None => format!("{}/{NAME}/status", scenario.path(objects.kind).await?),
        },
    };
    // The exporter is the same in all, so each tries one of its protocols.
    let protocol = match Operator::ALL.iter().position(|each| *each == operator) {
        Some(index) if index.is_multiple_of(2) => Protocol::Grpc,
        _ => Protocol::Http,
    };
    let trace = find_reconcile(&scenario, protocol, &written).await?;
    let outline = format!("{trace:#?}");

    if let Some(objects) = work.objects() {
        let is_about_it = |span: &Span| {
            let subject = ["kind", "namespace", "name"].map(|key| span.tag(key));
            subject == [objects.kind.kind, scenario.namespace(), NAME]
        };
        ensure!(trace.spans.iter().any(is_about_it), "{outline}");
        if objects.needs_token {
            ensure!(!outline.contains(&scenario.secret_data(NAME).await?["token"]));
        }
    }
    if operator == Operator::FleetGitops {
        let names_commit = |span: &Span| span.tag("vcs.ref.head.revision") == commit;
        ensure!(trace.spans.iter().any(names_commit), "{outline}");
    }
    scenario.finish().await
}
