//! Compares fleet-gitops-operator with Fleet's `fleetcontroller gitjob`.
//!
//! Each has a cluster of its own. Both poll the same Git servers and go through the same cases in
//! step, and then ours takes over upstream's cluster.

mod cases;
mod differences;
mod installation;
mod remotes;
mod side;
mod snapshot;
mod takeover;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use e2e::{Crds, Operator, Port, Scenario, progress};
use serde_json::{Value, json};
use tokio::try_join;

use self::cases::Cases;
use self::installation::Installation;
use self::remotes::Remotes;
use self::side::Stage;
use super::allowed::Verdict;
use super::{Peer, diff};

struct Comparison<'a> {
    peer: &'a Peer,
    remotes: Remotes,
    ours: Scenario,
    theirs: Scenario,
    verdict: Verdict,
}

pub async fn run(peer: &Peer) -> Result<()> {
    differences::check_documented()?;
    let crds = peer.choose_crds(Crds::plain(&[Operator::FleetGitops])?);
    let start = async { try_join!(Remotes::start(), side::start(&crds), side::start(&crds)) };
    let (remotes, ours, theirs) =
        progress::step("Starting two control planes", Box::pin(start)).await?;
    let verdict = Verdict::new(differences::ALL);
    let mut comparison = Comparison {
        peer,
        remotes,
        ours,
        theirs,
        verdict,
    };

    let played = Box::pin(comparison.play_all()).await;
    println!("Differences, by kind:");
    match (played, comparison.verdict.conclude()) {
        // The differences found before the failure may explain it.
        (Err(failure), Err(verdict)) => bail!("{failure:#}\nup to there, {verdict:#}"),
        (played, verdict) => played.and(verdict)?,
    }
    comparison.ours.finish().await?;
    comparison.theirs.finish().await
}

impl Comparison<'_> {
    async fn play_all(&mut self) -> Result<()> {
        for installation in [Installation::Plain, Installation::Rancher] {
            let cases = cases::read(installation.cases_file(), &self.remotes)?;
            self.play(installation, &cases).await?;
            println!(
                "{installation:?}: played {} cases, and taking over started no Job",
                cases.len()
            );
        }
        Ok(())
    }

    async fn play(&mut self, installation: Installation, cases: &Cases) -> Result<()> {
        let Self {
            peer,
            remotes,
            ours,
            theirs,
            verdict,
        } = self;
        let install = async |scenario: &Scenario| {
            installation.install(scenario, remotes).await?;
            for (name, case) in cases {
                let installed = case
                    .install(&scenario.in_namespace(name), installation.shard())
                    .await;
                installed.with_context(|| format!("cannot install {name}"))?;
            }
            anyhow::Ok(())
        };
        try_join!(install(ours), install(theirs))?;

        let webhook = Port::reserve()?;
        let operator = installation.start_ours(ours).await?;
        let upstream = installation
            .start_theirs(theirs, &peer.program, &webhook)
            .await?;
        let mut seen = BTreeSet::new();
        for stage in Stage::ALL {
            if stage == Stage::SecondJobRuns {
                remotes.push().await?;
            }
            let both = async {
                try_join!(
                    async {
                        side::advance(ours, &operator, cases, stage)
                            .await
                            .context("with ours")
                    },
                    async {
                        side::advance(theirs, &upstream, cases, stage)
                            .await
                            .context("with upstream")
                    },
                )
            };
            let label = format!("{installation:?}: {stage:?}");
            let (our_objects, their_objects) = progress::step(&label, Box::pin(both)).await?;
            for (name, case) in cases {
                let mut found =
                    diff::between(&json!(our_objects[name]), &json!(their_objects[name]));
                // A difference that lasts through several stages counts once.
                found.retain(|difference| seen.insert(format!("{name} {difference}")));
                let input =
                    json!({"case": case, "ours": our_objects[name], "theirs": their_objects[name]});
                verdict.add(&format!("{name}, {stage:?}"), &input, found);
            }
        }
        operator.stop().await?;

        let takeover = takeover::check(theirs, &upstream, installation, cases, remotes);
        progress::step(
            &format!("{installation:?}: taking over"),
            Box::pin(takeover),
        )
        .await
    }
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}
