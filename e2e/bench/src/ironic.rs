//! 200 Ironics with `spec: {}`, from the start of the process until all their children exist.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use e2e::kinds::{DEPLOYMENT, IRONIC, SERVICE};
use e2e::{Launch, Mark, Operator, Port, progress};
use serde_json::json;

use crate::Options;
use crate::figure::Figure;
use crate::floor::Recording;
use crate::measure::{Memory, amount};
use crate::peers::Peers;
use crate::stage::{Contender, Created, Stage};

/// The operator's default.
const WORKERS: usize = 8;

#[derive(Default)]
struct Samples {
    seconds: Vec<f64>,
    requests: Vec<f64>,
    memory: Vec<f64>,
}

pub async fn run(options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
    let count = usize::from(options.size) / 5;
    let (mut ours, mut theirs, mut floor) = (Samples::default(), Samples::default(), Vec::new());
    for contender in options.run_order(&Contender::all(peers.ironic.as_ref())) {
        let measure = async {
            let stage = Stage::new(options, Operator::Ironic).await?;
            let ports = [Port::reserve()?, Port::reserve()?];
            let (launch, samples) = match contender {
                Contender::Ours => (stage.launch(), &mut ours),
                Contender::Peer(program) => (peer(&stage, program, &ports).await?, &mut theirs),
                Contender::Floor => {
                    let model = e2e::ironic::manifest("", &json!({}));
                    let writes = Recording::make(&stage, stage.launch(), model, SERVICE).await?;
                    floor.push(writes.replay(&stage, &create(&stage, count).await?, WORKERS)?);
                    return Ok(());
                }
            };
            create(&stage, count).await?;
            samples.take(&stage, launch, count).await
        };
        progress::step(&format!("{count} Ironics: {contender}"), Box::pin(measure)).await?;
    }
    let name = |what| format!("ironic, {count} objects: {what}");
    Ok(vec![
        Figure::new(name("time until all children exist"), "s", ours.seconds)
            .against_peer(theirs.seconds, 0.5)
            .against_floor(floor),
        Figure::new(name("API requests"), "", ours.requests).against_peer(theirs.requests, 0.5),
        Figure::new(name("peak memory"), "MiB", ours.memory).against_peer(theirs.memory, 1.0 / 3.0),
    ])
}

/// Upstream's manager as its manifests run it, less the admission webhook. Out of a pod, only
/// `--namespace` can say where its Lease is.
pub async fn peer<'a>(
    stage: &'a Stage,
    program: &Path,
    [metrics, probes]: &[Port; 2],
) -> Result<Launch<'a>> {
    Ok(stage.launch_peer(program).await?.args([
        "--leader-elect".into(),
        "--webhook-port=0".into(),
        format!("--metrics-bind-address={metrics}"),
        format!("--health-probe-bind-address={probes}"),
        format!("--namespace={}", stage.namespace()),
    ]))
}

async fn create(stage: &Stage, count: usize) -> Result<Vec<Created>> {
    let ironic = |number| json!({"metadata": {"namespace": stage.namespace(), "name": format!("site-{number}")}, "spec": {}});
    stage.create_all(IRONIC, count, ironic).await
}

impl Samples {
    async fn take(&mut self, stage: &Stage, launch: Launch<'_>, count: usize) -> Result<()> {
        let services = stage.count(SERVICE).await? + count;
        let (audit, start, operator) = (stage.audit(), Instant::now(), launch.spawn().await?);
        // Both operators make the Secret first.
        stage.wait_count(SERVICE, services, &[&operator]).await?;
        stage.wait_count(DEPLOYMENT, count, &[&operator]).await?;
        self.seconds.push(start.elapsed().as_secs_f64());
        self.memory.push(Memory::of(operator.pid())?.peak);
        operator.kill().await?;
        self.requests.push(amount(audit.since(Mark::START)?.len()));
        Ok(())
    }
}
