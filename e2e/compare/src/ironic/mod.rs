//! Compares ironic-operator with the manager of ironic-standalone-operator.
//!
//! Each works in a namespace of its own, on one Ironic for each spec in `testdata/valid.yaml`.

mod differences;
mod takeover;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::ironic::{self, workloads};
use e2e::kinds::{IRONIC, SERVICE};
use e2e::{Api, ControlPlane, Object, Operator, Replica, Scenario, eventually_within, progress};
use serde_json::{Value, json};

use super::allowed::{self, Verdict};
use super::{Peer, diff};

/// Upstream works on one Ironic at a time, and runs bcrypt in every reconcile.
const PATIENCE: Duration = Duration::from_mins(10);

/// Upstream never finishes these specs: in every reconcile it mistakes the API server's defaults in
/// their overrides for a change.
const NEVER_READY_UPSTREAM: [&str; 2] = ["override-containers", "override-probes"];

type Specs = BTreeMap<String, Value>;

pub async fn run(peer: &Peer) -> Result<()> {
    allowed::check_documented(Operator::Ironic, differences::OBJECTS)?;
    let specs = ironic::valid_specs()?;
    let crds = peer.choose_crds(ironic::crds()?);
    let plane = progress::step("Starting the control plane", ironic::start_plane(&crds)).await?;
    let (ours, theirs) = (
        scenario(&plane, &specs).await?,
        scenario(&plane, &specs).await?,
    );

    let operator = start(&ours).await?;
    progress::step("Installing with ours", settle(&ours, &operator, &[])).await?;
    operator.stop().await?;
    let manager = ironic::start_peer(&theirs, &peer.program).await?;
    progress::step(
        "Installing with upstream",
        settle(&theirs, &manager, &NEVER_READY_UPSTREAM),
    )
    .await?;
    manager.kill().await?;

    let (our_objects, their_objects) = (
        ironic::children(&ours).await?,
        ironic::children(&theirs).await?,
    );
    let mut verdict = Verdict::new(differences::OBJECTS);
    for (name, spec) in &specs {
        let found = diff::between(
            &json!(our_objects.get(name)),
            &json!(their_objects.get(name)),
        );
        verdict.add(name, spec, found);
    }
    let objects: usize = their_objects.values().map(ironic::Children::len).sum();
    println!(
        "{} specs gave {objects} objects. Differences, by kind:",
        specs.len()
    );
    verdict.conclude()?;

    takeover::check(&theirs, peer, &specs, &our_objects).await?;
    ours.finish().await?;
    theirs.finish().await
}

/// Starts ours with the default version of upstream's main branch.
async fn start(scenario: &Scenario) -> Result<Replica> {
    let launch = ironic::launch(scenario).arg("--ironic-version=latest");
    launch.start().await
}

async fn scenario(plane: &ControlPlane, specs: &Specs) -> Result<Scenario> {
    let scenario = Scenario::builder(Operator::Ironic)
        .on(plane)
        .build()
        .await?;
    ironic::create_linked_objects(&scenario).await?;
    for (name, spec) in specs {
        scenario.create(ironic::manifest(name, spec)).await?;
    }
    Ok(scenario)
}

/// Lets workloads succeed until every Ironic is ready, or for `exempt` ones, has its last child.
async fn settle(api: &Api, operator: &Replica, exempt: &[&str]) -> Result<()> {
    eventually_within("every Ironic to be ready", PATIENCE, async || {
        if operator.ensure_running().is_err() {
            return Ok(());
        }
        workloads::finish_all(api).await?;
        for ironic in api.list(IRONIC).await? {
            if exempt.contains(&ironic.name()) {
                api.get(SERVICE, ironic.name()).await?;
            } else {
                ensure!(
                    ironic::is_ready(&ironic),
                    "{}: {}",
                    ironic.name(),
                    ironic["status"]
                );
            }
        }
        Ok(())
    })
    .await?;
    operator.ensure_running()
}
