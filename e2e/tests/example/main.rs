//! Runs the example operator of `operator-core`: its work, leadership, metrics and traces.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{CONFIG_MAP, LEASE};
use e2e::{
    Crds, Kind, Metrics, Object, Operator, Port, Replica, Scenario, eventually, manifests, process,
    web,
};
use serde_json::{Value, json};

const NOTE: Kind = Kind::new("example.quintet.dev/v1", "Note");
const NAME: &str = "note-operator";

fn program() -> Result<PathBuf> {
    Ok(e2e::build_dir()?.join("examples").join(NAME))
}

struct Example {
    replica: Replica,
    metrics: Port,
}

impl Example {
    async fn start(scenario: &Scenario, collector: &web::Server) -> Result<Self> {
        let metrics = Port::reserve()?;
        let launch = scenario.peer(program()?).args([
            "--leader-elect".to_owned(),
            "--health-probe-bind-address=0".to_owned(),
            format!("--metrics-bind-address={metrics}"),
        ]);
        let replica = launch
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())
            .spawn()
            .await?;
        Ok(Self { replica, metrics })
    }

    async fn metric(&self, name: &str) -> Result<f64> {
        let reply = web::get(&format!("{}/metrics", self.metrics.url())).await?;
        let value = Metrics::parse(&reply.success()?.text())?.value(name, &[]);
        value.with_context(|| format!("there is no {name}"))
    }

    async fn wait_metric(&self, name: &str, accept: impl Fn(f64) -> bool) -> Result<()> {
        eventually(name, async || {
            let value = self.metric(name).await?;
            ensure!(accept(value), "{value}");
            Ok(())
        })
        .await
    }
}

async fn write_note(scenario: &Scenario, name: &str, text: &str) -> Result<Value> {
    let note = json!({
        "apiVersion": NOTE.api_version, "kind": NOTE.kind,
        "metadata": {"name": name}, "spec": {"text": text},
    });
    scenario.apply(note).await
}

async fn wait_copy(scenario: &Scenario, text: &str) -> Result<Value> {
    let is_copy = |map: &Value| map["data"]["text"] == text;
    scenario.wait_for(CONFIG_MAP, "hello", is_copy).await
}

#[tokio::test]
async fn copies_notes_fails_over_and_reports() -> Result<()> {
    const LEADS: &str = "leader_election_master_status";
    const RECONCILES: &str = "controller_runtime_reconcile_total";
    // Any operator's scenario serves: the example runs beside it, as an administrator.
    let scenario = Scenario::new(Operator::Entitlement).await?;
    let mut print_crds = Command::new(program()?);
    print_crds.arg("crds");
    let crds = manifests::parse(&process::run(print_crds).await?)?;
    let crds = crds.into_iter().fold(Crds::none(), Crds::with);
    crds.install(&scenario).await?;
    let collector = web::Server::start(|_| async { web::response(200, "") }).await?;

    let leader = Example::start(&scenario, &collector).await?;
    let note = write_note(&scenario, "hello", "first").await?;
    let copy = wait_copy(&scenario, "first").await?;
    let owner = copy.text("/metadata/ownerReferences/0/uid");
    assert_eq!(owner, note.text("/metadata/uid"));
    scenario
        .wait_reason(NOTE, "hello", "Ready", "Copied")
        .await?;
    scenario.get(LEASE, NAME).await?;

    let standby = Example::start(&scenario, &collector).await?;
    standby.wait_metric(LEADS, |leads| leads < 1.0).await?;
    scenario.delete(CONFIG_MAP, "hello").await?;
    wait_copy(&scenario, "first").await?;
    leader.wait_metric(RECONCILES, |count| count >= 2.0).await?;
    assert!(leader.metric(LEADS).await? > 0.0);
    assert!(standby.metric(RECONCILES).await? < 1.0);

    leader.replica.stop().await?;
    write_note(&scenario, "hello", "second").await?;
    wait_copy(&scenario, "second").await?;
    assert!(standby.metric(LEADS).await? > 0.0);

    let theirs = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "taken"}, "data": {"text": "theirs"},
    });
    let theirs = scenario.create(theirs).await?;
    write_note(&scenario, "taken", "ours").await?;
    scenario
        .wait_reason(NOTE, "taken", "Ready", "NotOwned")
        .await?;
    scenario.wait_event(NOTE, "taken", "NotOwned").await?;
    assert_eq!(scenario.get(CONFIG_MAP, "taken").await?, theirs);

    standby.replica.stop().await?;
    let exports = collector.requests();
    let mut bodies = exports
        .iter()
        .map(|export| String::from_utf8_lossy(export.body()));
    assert!(bodies.any(|body| body.contains(NAME) && body.contains("reconcile Note")));
    scenario.finish().await
}

#[test]
fn is_short() {
    let source = include_str!("../../../crates/operator-core/examples/note-operator.rs");
    assert!(source.lines().count() < 150);
}
